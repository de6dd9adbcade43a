"""Exact top-k of each row of a matrix of scores."""

from collections.abc import Callable

import numpy as np

from r3_keras.numerics.arrays import Array

# The winners, by row and then best first: each one's row, its column and its score.
Winners = tuple[Array, Array, Array]
# From some rows and a size, to [rows, size] columns that have the largest scores, and the scores.
Shortlist = Callable[[Array, int], tuple[Array, Array]]
# From some rows and [rows, size] columns, to what their scores lose, which is 0 or more.
Penalty = Callable[[Array, Array], Array]

# Below these, the extra pass of `largest` costs more than it saves.
_MIN_GROUP_SIZE, _MIN_SCORES = 3, 4000
# A first shortlist of 2k and this many more seldom has to grow. When it must, it grows fourfold.
_SPARE_PLACES, _GROWTH = 16, 4


def largest(scores: Array, count: int) -> Array:
    """[rows, at most `count`] columns of each row's largest scores, in no order.

    One pass finds the maxima of groups of columns. The winners lie in the best `count` groups.
    """
    rows, columns = scores.shape
    if count >= columns:
        return np.tile(np.arange(columns), (rows, 1))
    group_size = int((columns / count) ** 0.5)
    if group_size < _MIN_GROUP_SIZE or scores.size < _MIN_SCORES:
        return np.argpartition(scores, -count, axis=1)[:, -count:]
    groups = columns // group_size
    maxima = scores[:, : groups * group_size].reshape(rows, group_size, groups).max(axis=1)
    members = largest(maxima, count)[:, :, None] + groups * np.arange(group_size)
    ungrouped = np.arange(groups * group_size, columns)[None].repeat(rows, axis=0)
    candidates = np.concatenate([members.reshape(rows, -1), ungrouped], axis=1)
    each_row = np.arange(rows)[:, None]
    candidate_scores = scores.ravel().take(candidates + each_row * columns)
    return candidates[each_row, np.argpartition(candidate_scores, -count, axis=1)[:, -count:]]


def best(scores: Array, k: int, penalty: Penalty | None = None) -> Winners:
    """Each row's `k` best finite scores, less any penalty. A tie goes to the first column."""

    def shortlist(rows: Array, size: int) -> tuple[Array, Array]:
        wanted = scores if len(rows) == len(scores) else scores[rows]
        columns = np.sort(largest(wanted, size), axis=1)
        return columns, wanted[np.arange(len(wanted))[:, None], columns]

    return best_of(shortlist, scores.shape, k, penalty)


def best_of(
    shortlist: Shortlist, shape: tuple[int, ...], k: int, penalty: Penalty | None
) -> Winners:
    """`best`, for a matrix of this shape that is known only through its shortlists.

    The penalty is computed for a shortlist alone, which grows until nothing outside it can win.
    """
    rows, columns = shape
    k = min(k, columns)
    best_columns, best_scores = np.empty((rows, k), np.int64), np.empty((rows, k))
    open_rows, size = np.arange(rows), k if penalty is None else 2 * k + _SPARE_PLACES
    while len(open_rows):
        candidates, scores = shortlist(open_rows, min(size, columns))
        penalised = scores if penalty is None else scores - penalty(open_rows, candidates)
        order = np.argsort(-penalised, axis=1, kind="stable")[:, :k]
        cells = np.arange(len(open_rows))[:, None], order
        best_columns[open_rows], best_scores[open_rows] = candidates[cells], penalised[cells]
        if size >= columns:
            break
        open_rows = open_rows[best_scores[open_rows, -1] < scores.min(axis=1)]
        size *= _GROWTH
    owners, places = np.nonzero(np.isfinite(best_scores))
    return owners, best_columns[owners, places], best_scores[owners, places]
