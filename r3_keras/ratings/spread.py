"""How far ratings fall from their predictions, learned from the held-out rows."""

import dataclasses

import numpy as np

from r3_keras.data import intervals
from r3_keras.data.events import SIDES, Events
from r3_keras.numerics import newton
from r3_keras.numerics.arrays import Array

# The L2 counts as about ten held-out ratings. Fisher scoring settles within a few steps.
_L2, _STEPS = 5.0, 8
# An error beyond this many times its expected size counts as less than it is, as in Huber's loss.
_MAX_RATIO = 10
# A scale with more distinct ratings than 0 to 10 in halves is taken to be continuous.
_MOST_STEPS_OF_A_SCALE = 21
# Errors of a normal distribution, over their mean, which stand in while few rows are held out.
_NORMAL = np.array([0.08, 0.24, 0.4, 0.57, 0.75, 0.95, 1.17, 1.44, 1.8, 2.46])


def terms(columns: Array, gains: Array) -> Array:
    """Each ID's term, from its columns for the calibration: its noise, habits and activity."""
    return (np.tanh(2 * columns) @ gains).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class FittedSpread:
    """Each side's `gains`, and the rest of `intervals.Spreads`."""

    gains: dict[str, Array]
    curve: Array
    multiples: Array

    def for_columns(self, columns: dict[str, Array], ratings: Array) -> intervals.Spreads:
        """The spreads of these IDs. An unknown one is taken for rather erratic."""
        users, items = (terms(columns[side], self.gains[side]) for side in SIDES)
        steps = np.unique(ratings)
        return intervals.Spreads(
            user_terms=np.append(users, np.quantile(users, 0.8)),
            item_terms=np.append(items, np.quantile(items, 0.8)),
            curve=self.curve,
            multiples=self.multiples,
            steps=steps if len(steps) <= _MOST_STEPS_OF_A_SCALE else None,
        )


def fit(
    held: Events,
    predicted: Array,
    columns: dict[str, Array],
    scale: tuple[float, float],
    std: float,
) -> FittedSpread:
    """Regresses the size of each error on its IDs' columns and its prediction, by a log link."""
    places = (predicted - scale[0]) / ((scale[1] - scale[0]) or 1)
    hats = [np.interp(places, intervals.PLACES, one) for one in np.eye(len(intervals.PLACES))]
    blocks = [np.tanh(2 * columns[side][held.side(side)[0]]) for side in SIDES]
    design, sizes = np.column_stack([*blocks, *hats]), np.abs(predicted - held.ratings)
    usual, zeros = np.log(np.append(sizes, 0.8 * std).mean()), np.zeros(design.shape[1])
    information = design.T @ design

    def ratios(weights: Array) -> Array:
        return sizes / np.exp(usual + design @ weights)

    def loss(weights: Array) -> float:
        """That of an exponential distribution, whose slope is held at `_MAX_RATIO`."""
        excess = np.log(np.maximum(ratios(weights) / _MAX_RATIO, 1))
        return (np.minimum(ratios(weights), _MAX_RATIO) * (1 + excess) + design @ weights).sum()

    def surprises(weights: Array) -> Array:
        return np.minimum(ratios(weights), _MAX_RATIO) - 1

    weights = newton.minimise(
        loss,
        lambda weights: (-design.T @ surprises(weights), information),
        zeros,
        l2=zeros + _L2,
        centre=zeros,
        max_steps=_STEPS,
    )
    # Each error is judged as if it had been left out of the fit.
    curvature = information + 2 * _L2 * np.eye(len(weights))
    leverage = (design * np.linalg.solve(curvature, design.T).T).sum(axis=1)
    multiples = ratios(weights) * np.exp(leverage * surprises(weights))
    users, items, curve = np.split(weights, np.cumsum([block.shape[1] for block in blocks]))
    quantiles = np.quantile(np.append(multiples, _NORMAL), np.linspace(0, 1, 201))
    return FittedSpread({"user": users, "item": items}, usual + curve, quantiles)
