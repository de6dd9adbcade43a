"""What the item-kNN tables share, and the table of lookalikes: items with similar catalogue terms.

The tables catch what a short vector misses.
"""

import numpy as np
import sparse_dot_topn
from scipy import sparse

from r3_keras.data import ids, item_features
from r3_keras.data.events import Events
from r3_keras.lists import popularity
from r3_keras.lists.neighbours import Neighbours
from r3_keras.numerics import parallel
from r3_keras.numerics.arrays import Array

# An item's neighbours. A request sums this many for each recent item, so more would slow it.
MAX_NEIGHBOURS = 40
# Weights differ by up to this share, by a hash of the ID, so that ties never fall by ID.
_TIE_JITTER = 1e-3

# A larger basket is cut into pieces or left out, since the cost of its pairs is quadratic.
MAX_BASKET = 100

# A term's lift is measured on a sample of consecutive rows, which bounds its time.
_MAX_SAMPLED_PAIRS = 500_000
# A term with few pairs is shrunk towards carrying over this often, by this many pairs.
_PRIOR_CARRY_RATE, _PRIOR_PAIRS = 0.02, 20.0
# Every term keeps a little weight, since the sample may lack its items.
_MIN_LIFT = 1.1
# A term that over a tenth of the items share, within these bounds, says little of any two. It
# would also make the cost quadratic.
_COMMON_SHARE, _MIN_COMMON, _MAX_COMMON = 0.1, 50, 1000
# A lookalike's weight is its squared cosine times this, which is about a close follower's.
_LOOKALIKE_SCALE = 0.3
# A cold item is no one's follower, so it counts for more as a lookalike.
_COLD_WEIGHT = 3.0


def top_of_product(left: sparse.sparray, right: sparse.sparray, count: int) -> sparse.csr_array:
    """The `count` largest in each row of a product."""
    left, right = (sparse.csr_matrix(m, dtype=np.float32) for m in (left, right))
    if not (left.nnz and right.nnz):
        return sparse.csr_array((left.shape[0], right.shape[1]), dtype=np.float32)
    # With no threshold, it miscounts a row that has a zero, and returns garbage.
    largest = sparse_dot_topn.sp_matmul_topn(
        left, right, count, threshold=0.0, n_threads=parallel.cores()
    )
    return sparse.csr_array(largest)


def tie_breaker(items: ids.IdIndex) -> sparse.sparray:
    """[items, items]: nearly the identity."""
    return sparse.diags_array(1 + _TIE_JITTER * (items.hashes() / 2.0**64))


def to_table(weights: sparse.sparray, items: ids.IdIndex) -> Neighbours:
    """The largest in each row of [items, items] weights."""
    best = top_of_product(weights, tie_breaker(items), MAX_NEIGHBOURS)
    lengths = np.diff(best.indptr)
    is_filled = np.arange(lengths.max()) < lengths[:, None]
    table = Neighbours(np.zeros(is_filled.shape, np.int32), np.zeros(is_filled.shape, np.float32))
    table.rows[is_filled], table.weights[is_filled] = best.indices, best.data
    return table


def _to_matrix(table: Neighbours, items: int) -> sparse.csr_array:
    sources, places = np.nonzero(table.weights)
    cells = table.weights[sources, places], (sources, table.rows[sources, places])
    return sparse.csr_array(cells, (items, items))


def term_weights(terms: sparse.csr_array, events: Events) -> Array:
    """[terms] log lifts: how much likelier a user's next item is to have a term if this one does.

    A brand or a series gets a large weight, and a word that is merely rare does not.
    """
    if not terms.shape[1]:
        return np.empty(0, np.float32)
    first = np.flatnonzero(events.user_rows[1:] == events.user_rows[:-1])
    first = first[:: len(first) // _MAX_SAMPLED_PAIRS + 1]
    weights, has_term = popularity.user_weights(events)[events.user_rows[first]], terms.sign()
    earlier, later = has_term[events.item_rows[first]], has_term[events.item_rows[first + 1]]
    in_both, in_one = weights @ earlier.multiply(later), (weights @ earlier + weights @ later) / 2
    carry_rate = (in_both + _PRIOR_PAIRS * _PRIOR_CARRY_RATE) / (in_one + _PRIOR_PAIRS)
    base_rate = np.maximum(in_one / max(weights.sum(), 1), 1 / len(events.items))
    return np.log(np.maximum(carry_rate / base_rate, _MIN_LIFT)).astype(np.float32)


def _only(marks: Array) -> sparse.sparray:
    """A matrix that keeps the marked rows, or columns, of one that it multiplies."""
    return sparse.diags_array(marks.astype(np.float32))


def without_common(terms: sparse.csr_array) -> sparse.csr_array:
    """[items, terms] less the terms that many of the items have."""
    max_items = np.clip(_COMMON_SHARE * terms.shape[0], _MIN_COMMON, _MAX_COMMON)
    is_rare = np.bincount(terms.indices, minlength=terms.shape[1]) <= max_items
    return terms[:, np.flatnonzero(is_rare)]


def lookalikes(
    terms: sparse.csr_array,
    weights: Array | None,
    items: ids.IdIndex,
    is_cold: Array,
    earlier: tuple[Neighbours, Array] | None = None,
) -> Neighbours:
    """The items whose terms are most like each item's. Cold items have places of their own.

    Args:
        terms: [items, terms].
        weights: From `term_weights`; with None, the terms count as they are given.
        items: The items.
        is_cold: Marks those that had no row in training.
        earlier: An earlier table, and marks for the items whose terms have changed since.
    """
    if not terms.shape[1]:
        return Neighbours.none(len(items))
    if weights is not None:
        terms = item_features.unit_rows(terms.sign() @ sparse.diags_array(weights))
    terms = without_common(terms)

    def closest(sources: Array, targets: Array) -> sparse.csr_array:
        left, right = _only(sources) @ terms, terms.T @ _only(targets) @ tie_breaker(items)
        cosines = top_of_product(left, right, MAX_NEIGHBOURS + 1)  # One is the item itself.
        found = cosines.power(2) * np.float32(_LOOKALIKE_SCALE)
        return found - sparse.diags_array(found.diagonal())

    every = np.ones(len(items), bool)
    table, is_changed = earlier or (Neighbours.none(len(items)), every)
    of_changed = closest(is_changed, ~is_cold)
    # An unchanged item keeps its unchanged lookalikes, and gains the changed items like it.
    kept = _to_matrix(table, len(items)) @ _only(~is_changed)
    of_unchanged = _only(~is_changed) @ (of_changed.T + kept) @ _only(~is_cold)
    warm = to_table(of_changed + of_unchanged, items)
    cold = to_table(closest(every, is_cold) * _COLD_WEIGHT, items)
    return Neighbours(np.c_[warm.rows, cold.rows], np.c_[warm.weights, cold.weights])
