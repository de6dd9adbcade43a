"""Exact top-k of each row of a matrix of scores."""

import numpy as np

from r3_keras.numerics.arrays import Array

# The winners, by row and then best first: each one's row, its column and its score.
Winners = tuple[Array, Array, Array]
# Below these, the extra pass of `largest` costs more than it saves.
_MIN_GROUP_SIZE, _MIN_SCORES = 3, 4000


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


def _first_of_ties(scores: Array, columns: Array) -> None:
    """Where more columns tie for a row's last places than it has, gives those to the first."""
    lowest = np.take_along_axis(scores, columns, 1).min(axis=1, keepdims=True)
    is_tied = np.count_nonzero(scores >= lowest, axis=1) > columns.shape[1]
    for row in np.flatnonzero(is_tied & np.isfinite(lowest[:, 0])):
        above, tied = (
            np.flatnonzero(m) for m in (scores[row] > lowest[row], scores[row] == lowest[row])
        )
        columns[row] = np.append(above, tied)[: columns.shape[1]]


def best(scores: Array, k: int, *, is_nested: bool = False) -> Winners:
    """Each row's `k` best finite scores, with ties in the order of their columns.

    Which of those tied for the last place win is open, unless the winners must be nested in those
    of any larger `k`. That takes one more pass.
    """
    each_row, columns = np.arange(len(scores))[:, None], largest(scores, k)
    if is_nested:
        _first_of_ties(scores, columns)
    columns.sort(axis=1)
    columns = columns[each_row, np.argsort(-scores[each_row, columns], axis=1, kind="stable")]
    best_scores = scores[each_row, columns]
    owners, places = np.nonzero(np.isfinite(best_scores))
    return owners, columns[owners, places], best_scores[owners, places]
