"""Items of the categories that go with each item's own, as salsa goes with tortilla chips.

A shop has dozens of each, so any one pair is too rare to count. Their categories are not.
"""

import numpy as np
from scipy import sparse

from r3_keras.data import baskets
from r3_keras.data.events import Events
from r3_keras.data.item_features import ItemFeatures
from r3_keras.lists import item_knn, popularity, recent
from r3_keras.lists.neighbours import Neighbours

# Added to a pair's count and to what chance would give, so that a few baskets show no lift.
_SHRINKAGE = 3.0
# Two categories that share more of their sales are one kind of thing, such as a brand and its type.
_MAX_OVERLAP = 0.02
# An item gets the best sellers of a few categories. More of either would bury the best.
_CATEGORIES, _BEST_SELLERS = 8, 3
# This brings the weights to the size of the followers'.
_SCALE = 0.1


def of(events: Events, features: ItemFeatures) -> Neighbours:
    """Empty unless the rows are orders, and the catalogue has categories."""
    members = item_knn.without_common(
        features.terms[:, np.flatnonzero(features.is_category)].sign()
    )
    if not members.nnz or (events.orders is None and not recent.has_large_baskets(events)):
        return Neighbours.none(len(events.items))
    weights = popularity.user_weights(events)[events.user_rows] * popularity.row_strengths(events)
    sales = sparse.diags_array(np.bincount(events.item_rows, weights, len(events.items)))
    shared_sales = (members.T @ sales @ members).tocsr()
    totals = np.maximum(shared_sales.diagonal(), 1e-9)

    lifts = _log_lifts(events, members)
    overlaps = shared_sales[lifts.row, lifts.col] / np.minimum(totals[lifts.row], totals[lifts.col])
    lifts.data = np.where(overlaps < _MAX_OVERLAP, np.maximum(lifts.data, 0) ** 2, 0)
    lifts.eliminate_zeros()

    categories = item_knn.top_of_product(members, lifts, _CATEGORIES)
    shares = sparse.diags_array(1 / totals) @ members.T @ sales
    best = item_knn.top_of_product(shares, item_knn.tie_breaker(events.items), _BEST_SELLERS)
    found = _SCALE * categories @ best.sqrt()
    return item_knn.to_table(found - sparse.diags_array(found.diagonal()), events.items)


def _log_lifts(events: Events, members: sparse.csr_array) -> sparse.coo_array:
    """[categories, categories]: how much more often than by chance two were in one basket."""
    starts, sizes = baskets.bounds(events)
    rows = np.flatnonzero(sizes <= item_knn.MAX_BASKET)
    cells = np.ones(len(rows), np.float32), (starts[rows], events.item_rows[rows])
    contents = (sparse.csr_array(cells, (len(events), len(events.items))) @ members).sign()
    # A large basket says less of each pair, and so does a heavy account.
    weights = popularity.user_weights(events)[events.user_rows] / np.sqrt(sizes)
    pairs = (contents.T.tocsr() @ (sparse.diags_array(weights, dtype="f") @ contents)).tocoo()
    totals = pairs.sum(axis=1)
    by_chance = totals[pairs.row] * totals[pairs.col] / max(totals.sum(), 1e-9)
    pairs.data = np.log((pairs.data + _SHRINKAGE) / (by_chance + _SHRINKAGE))
    return pairs
