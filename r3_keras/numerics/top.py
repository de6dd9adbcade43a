"""Exact top-k of each row of a matrix of scores. Ties go to the first column."""

import numpy as np

from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# The winners, by row and then best first: each one's row, its column and its score.
Winners = tuple[Array, Array, Array]
# With this many groups for each winner, only a tenth more scores than winners reach the floor.
# Fewer groups in all would be too short for the processor's vector instructions.
_GROUPS_PER_WINNER, _MIN_GROUPS = 5, 256


def floor(scores: Array, k: int) -> Array:
    """[rows, 1]: at most each row's `k`-th best score, and seldom far below it.

    It is the `k`-th best of the maxima of groups of columns, which one pass finds.
    """
    rows, columns = scores.shape
    if k >= columns:
        return np.full((rows, 1), -np.inf, scores.dtype)
    groups = max(_GROUPS_PER_WINNER * k, _MIN_GROUPS)
    if (size := columns // groups) > 1:
        scores = scores[:, : groups * size].reshape(rows, size, groups).max(axis=1)
    return np.partition(scores, -k, axis=1)[:, -k, None]


def best_columns(scores: Array, k: int, *, above: float = -np.inf) -> Array:
    """[rows, at most `k`] columns of the best scores `above` a limit, best first, and then -1."""
    rows, columns = scores.shape
    least = np.maximum(floor(scores, k), np.nextafter(above, np.inf, dtype=scores.dtype))
    owners, contenders = np.divmod(np.flatnonzero(scores >= least), max(columns, 1))
    grid = arrays.padded(owners, contenders, rows, columns)
    each_row = np.arange(rows)[:, None]
    losses = np.where(grid < 0, np.inf, -scores[each_row, grid])
    return grid[each_row, np.argsort(losses, axis=1, kind="stable")[:, :k]]


def best(scores: Array, k: int) -> Winners:
    """Each row's `k` best finite scores."""
    grid = best_columns(scores, k)
    owners, places = np.nonzero(grid >= 0)
    columns = grid[owners, places]
    return owners, columns, scores[owners, columns]
