"""How far ratings fall from their predictions, learned from the held-out rows."""

import dataclasses

import numpy as np

from r3_keras.data import datasets, intervals
from r3_keras.numerics.arrays import Array

_L2, _STEPS, _MOST_STEPS_OF_A_SCALE = 10.0, 8, 21
# Errors of a normal distribution, over their mean, which stand in while few rows are held out.
_NORMAL = np.array([0.08, 0.24, 0.4, 0.57, 0.75, 0.95, 1.17, 1.44, 1.8, 2.46])


def terms(columns: Array, gains: Array) -> Array:
    """Each ID's term, from its columns for the head: its noise, habits and activity."""
    return (np.tanh(2 * columns) @ gains).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """Each side's `gains`, and the rest of `intervals.Spreads`."""

    gains: dict[str, Array]
    curve: Array
    multiples: Array

    def for_columns(self, columns: dict[str, Array], ratings: Array) -> intervals.Spreads:
        """The spreads of these IDs. An unknown one is taken for rather erratic."""
        users, items = (terms(columns[side], self.gains[side]) for side in datasets.SIDES)
        steps = np.unique(ratings)
        return intervals.Spreads(
            user_terms=np.append(users, np.quantile(users, 0.8)),
            item_terms=np.append(items, np.quantile(items, 0.8)),
            curve=self.curve,
            multiples=self.multiples,
            steps=steps if len(steps) <= _MOST_STEPS_OF_A_SCALE else None,
        )


def fit(
    held: datasets.Ratings,
    predicted: Array,
    columns: dict[str, Array],
    scale: tuple[float, float],
    spread: float,
) -> Fitted:
    """Regresses the size of each error on its IDs' columns and its prediction, by a log link."""
    places = (predicted - scale[0]) / ((scale[1] - scale[0]) or 1)
    hats = [np.interp(places, intervals.PLACES, one) for one in np.eye(len(intervals.PLACES))]
    blocks = [np.tanh(2 * columns[side][held.side(side)[0]]) for side in datasets.SIDES]
    design, sizes = np.column_stack([*blocks, *hats]), np.abs(predicted - held.ratings)
    usual, weights = np.log(np.append(sizes, 0.8 * spread).mean()), np.zeros(design.shape[1])
    for _ in range(_STEPS):
        expected = np.exp(usual + design @ weights)
        ratio = np.minimum(sizes / expected, 10)
        curvature = design.T @ design + _L2 * np.eye(len(weights))
        weights += 0.7 * np.linalg.solve(curvature, design.T @ (ratio - 1) - _L2 * weights)
    # Each error is judged as if it had been left out of the fit.
    leverage = (design * np.linalg.solve(curvature, design.T).T).sum(axis=1)
    multiples = sizes / np.exp(usual + design @ weights - leverage * (ratio - 1))
    users, items, curve = np.split(weights, np.cumsum([block.shape[1] for block in blocks]))
    quantiles = np.quantile(np.append(multiples, _NORMAL), np.linspace(0, 1, 201))
    return Fitted({"user": users, "item": items}, usual + curve, quantiles)
