"""The few numbers above the vectors, fitted to ratings that the vectors have not seen.

    rating = link(constant + scale · factors · factors + each side's columns · its gains)

A side's columns are its solved offset, its habits and its damped offset. L2 holds every number
near a neutral start, so a few held-out rows cannot move it far.
"""

import dataclasses

import numpy as np

from r3_keras.data import datasets
from r3_keras.numerics import link
from r3_keras.numerics.arrays import Array

_ANCHOR, _CONSTANT_ANCHOR, _SLOPE_ANCHOR = 100.0, 400.0, 100.0
_STEPS, _FOLDS, _LEAST_SLOPE = 3, 5, 0.2
# With this many ratings beyond each user's first, the solves and the damped offsets start level.
_ROWS_FOR_HALF_TRUST = 2000


@dataclasses.dataclass(frozen=True, eq=False)
class Head:
    """The fitted numbers. `gains` has each side's, and `slopes` is None with no link."""

    constant: float
    dot_scale: float
    gains: dict[str, Array]
    slopes: Array | None


def _predict(weights: Array, slopes: Array, design: Array) -> Array:
    return link.through_zero(design @ weights, link.BENDS @ slopes)


def _least_squares(design: Array, targets: Array, start: Array, bend: bool) -> tuple[Array, Array]:
    """Gauss-Newton steps on the weights and, if `bend`, the link's slopes."""
    pieces = len(link.BENDS)
    start = np.append(start, np.ones(pieces))
    anchors = np.repeat(
        [_CONSTANT_ANCHOR, _ANCHOR, _SLOPE_ANCHOR], [1, design.shape[1] - 1, pieces]
    )
    point = start.copy()
    weights, slopes = point[:-pieces], point[-pieces:]
    for _ in range(_STEPS):
        scores = design @ weights
        steepness = slopes[np.searchsorted(link.KNOTS[1:-1], scores)]
        covered = [bend * link.through_zero(scores, bends) for bends in link.BENDS.T]
        jacobian = np.column_stack([design * steepness[:, None], *covered])
        pull = jacobian.T @ (targets - _predict(weights, slopes, design)) - anchors * (
            point - start
        )
        point += np.linalg.solve(jacobian.T @ jacobian + np.diag(anchors), pull)
        np.maximum(slopes, _LEAST_SLOPE, out=slopes)
    return weights, slopes


def fit(
    held: datasets.Ratings,
    targets: Array,
    vectors: dict[str, Array],
    columns: dict[str, Array],
    *,
    repeats: int,
    bend: bool,
) -> tuple[Head, Array]:
    """Fits the head.

    Args:
        held: The held-out rows.
        targets: Their ratings, standardised.
        vectors: Each side's [IDs, 1 + rank].
        columns: Each side's [IDs, columns].
        repeats: How many of the solved ratings are not their user's first.
        bend: Whether there is a link.

    Returns:
        The head, and each row's prediction by a head that was fitted without that row.
    """
    users, items = (vectors[side][held.side(side)[0], 1:] for side in datasets.SIDES)
    blocks = [columns[side][held.side(side)[0]] for side in datasets.SIDES]
    design = np.column_stack([np.ones(len(held)), (users * items).sum(axis=1), *blocks])
    trust = repeats / (repeats + _ROWS_FOR_HALF_TRUST)
    neutral = [[trust, *np.zeros(block.shape[1] - 2), 1 - trust] for block in blocks]
    start = np.concatenate([[0, trust], *neutral])
    folds, predicted = held.user_rows % _FOLDS, np.empty(len(held))
    for fold in range(_FOLDS):
        own = folds == fold
        fitted = _least_squares(design[~own], targets[~own], start, bend)
        predicted[own] = _predict(*fitted, design[own])
    weights, slopes = _least_squares(design, targets, start, bend)
    gains = dict(zip(datasets.SIDES, np.split(weights[2:], [blocks[0].shape[1]]), strict=True))
    return Head(float(weights[0]), float(weights[1]), gains, slopes if bend else None), predicted
