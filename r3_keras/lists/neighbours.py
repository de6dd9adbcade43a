"""Each item's closest few, which catch what a short vector misses. Cost is linear in the rows."""

import numpy as np
import sparse_dot_topn
from scipy import sparse

from r3_keras.data import content, datasets, ids
from r3_keras.lists import lists, popularity
from r3_keras.numerics import arrays, parallel
from r3_keras.numerics.arrays import Array

MOST = 40
_REACH, _BACKWARDS, _DAMPING = 8, 0.4, 3.0
# A term that more items share says little of any two, and would make the cost quadratic.
_MOST_SHARING = 1000
_YOUNG_SAY = 3.0
_MOST_PAIRS = 500_000
# A term with few pairs is taken to carry over to the next item this often.
_USUAL_CARRY, _CARRY_DAMPING = 0.02, 20.0


def none(items: int) -> lists.Neighbours:
    """No neighbours."""
    return lists.Neighbours(np.zeros((items, 0), np.int32), np.zeros((items, 0), np.float32))


def _best(
    left: sparse.sparray, right: sparse.sparray, items: ids.IdIndex, most: int
) -> sparse.csr_array:
    """The largest few in each row of a product. Ties fall by a hash, never by ID."""
    jitter = sparse.diags_array(1 + 1e-3 * (items.hashes() / 2.0**64))
    left, right = (sparse.csr_matrix(m, dtype=np.float32) for m in (left, right @ jitter))
    if not (left.nnz and right.nnz):
        return sparse.csr_array((left.shape[0], len(items)), dtype=np.float32)
    found = sparse_dot_topn.sp_matmul_topn(left, right, most, n_threads=parallel.cores())
    return sparse.csr_array(found)


def _table(weights: sparse.sparray, items: ids.IdIndex) -> lists.Neighbours:
    best = _best(weights, sparse.eye_array(len(items)), items, MOST)
    lengths = np.diff(best.indptr)
    filled = np.arange(lengths.max()) < lengths[:, None]
    table = lists.Neighbours(np.zeros(filled.shape, np.int32), np.zeros(filled.shape, np.float32))
    table.rows[filled], table.weights[filled] = best.indices, best.data
    return table


def _matrix(table: lists.Neighbours, size: int) -> sparse.csr_array:
    own, slots = np.nonzero(table.weights)
    return sparse.csr_array(
        (table.weights[own, slots], (own, table.rows[own, slots])), (size, size)
    )


def _scaled(matrix: sparse.csr_array, counts: Array, power: float) -> sparse.csr_array:
    """Scales the rows and the columns alike, in place."""
    scale = ((counts + _DAMPING) ** power).astype(np.float32)
    matrix.data *= scale[matrix.indices]
    matrix.data *= np.repeat(scale, np.diff(matrix.indptr))
    return matrix


def _pairs(rows: datasets.Reviews, is_sequence: bool, is_new: Array) -> sparse.csr_array:
    """[items, items]: how often one came soon after another, where either row `is_new`."""
    weights = popularity.user_weights(rows).astype(np.float32)
    total = sparse.csr_array((len(rows.items),) * 2, dtype=np.float32)
    for distance in range(1, (_REACH if is_sequence else 2 * _REACH) + 1):
        same = rows.user_rows[distance:] == rows.user_rows[:-distance]
        first = np.flatnonzero(same & (is_new[distance:] | is_new[:-distance]))
        strengths = weights[rows.user_rows[first]] * (1 / distance if is_sequence else 0.4)
        cells = rows.item_rows[first], rows.item_rows[first + distance]
        total += sparse.csr_array((strengths, cells), total.shape)
    backwards = total.T.tocsr()
    backwards.data *= _BACKWARDS if is_sequence else 1
    return total + backwards


def followers(rows: datasets.Reviews, is_sequence: bool) -> lists.Neighbours:
    """The items that people had close to each item, beyond what their counts explain."""
    pairs = _pairs(rows, is_sequence, np.ones(len(rows), bool))
    return _table(_scaled(pairs, rows.counts("item"), -0.5), rows.items)


def with_rows(
    table: lists.Neighbours, change: datasets.Change, is_sequence: bool
) -> lists.Neighbours:
    """`followers` after a change."""
    after = change.after
    before = arrays.grown(change.before.counts("item"), len(after.items))
    pairs = _scaled(_matrix(table, len(before)), before, 0.5) + _pairs(
        after, is_sequence, change.is_added
    )
    return _table(_scaled(pairs, after.counts("item"), -0.5), after.items)


def without(
    table: lists.Neighbours, rows: datasets.Reviews, is_gone: Array, is_sequence: bool
) -> lists.Neighbours:
    """`followers` less what the rows marked `is_gone` gave."""
    pairs = _scaled(_matrix(table, len(rows.items)), rows.counts("item"), 0.5)
    left = pairs - 1.001 * _pairs(rows, is_sequence, is_gone)  # No trace is left by rounding.
    return _table(_scaled(left.maximum(0), rows.take(~is_gone).counts("item"), -0.5), rows.items)


def worth(terms: sparse.csr_array, rows: datasets.Reviews) -> Array:
    """[terms] the log of how much likelier a user's next item is to have a term if this one does.

    A brand or a series is worth much, and a word that is merely rare is not.
    """
    if not terms.shape[1]:
        return np.empty(0, np.float32)
    first = np.flatnonzero(rows.user_rows[1:] == rows.user_rows[:-1])
    first = first[:: len(first) // _MOST_PAIRS + 1]
    weights, has = popularity.user_weights(rows)[rows.user_rows[first]], terms.sign()
    earlier, later = has[rows.item_rows[first]], has[rows.item_rows[first + 1]]
    both, either = weights @ earlier.multiply(later), (weights @ earlier + weights @ later) / 2
    carry = (both + _CARRY_DAMPING * _USUAL_CARRY) / (either + _CARRY_DAMPING)
    share = np.maximum(either / max(weights.sum(), 1), 1 / len(rows.items))
    return np.log(np.maximum(carry / share, 1.1)).astype(np.float32)


def lookalikes(
    table: lists.Neighbours,
    terms: sparse.csr_array,
    weights: Array | None,
    items: ids.IdIndex,
    changed: Array,
    is_young: Array,
) -> lists.Neighbours:
    """The items whose terms are most like each item's, given a `table` from before `changed`.

    Terms count by their `weights`, from `worth`, or else as they are given. Young items have
    places of their own and a larger say, since they have no followers.
    """
    if not terms.shape[1]:
        return none(len(items))
    if weights is not None:
        terms = content.unit_rows(terms.sign() @ sparse.diags_array(weights))
    sharing = np.bincount(terms.indices, minlength=terms.shape[1])
    rare = terms[:, np.flatnonzero(sharing <= min(max(len(items) / 10, 50), _MOST_SHARING))]
    only, others, young, old = (
        sparse.diags_array(mask.astype(np.float32))
        for mask in (changed, ~changed, is_young, ~is_young)
    )

    def alike(sources: sparse.sparray, targets: sparse.sparray) -> sparse.csr_array:
        found = _best(sources @ rare, rare.T @ targets, items, MOST + 1).power(2) * np.float32(0.3)
        return found - sparse.diags_array(found.diagonal())

    found = alike(only, old)
    kept = others @ (found.T + _matrix(table, len(items)) @ others) @ old
    first, second = (
        _table(found + kept, items),
        _table(alike(only + others, young) * _YOUNG_SAY, items),
    )
    return lists.Neighbours(np.c_[first.rows, second.rows], np.c_[first.weights, second.weights])
