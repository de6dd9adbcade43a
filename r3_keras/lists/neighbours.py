"""A stored item-kNN table, and what a history's items say of their neighbours."""

import dataclasses

import numpy as np

from r3_keras.data import changes
from r3_keras.lists.candidates import Candidates
from r3_keras.lists.recent import RecentItems
from r3_keras.numerics import arrays, top
from r3_keras.numerics.arrays import Array

# A neighbour's weights are summed over the last few baskets, over all recent ones and over the
# newest. The largest of them is a signal too, since one close link can matter more than many loose.
SUMS = ("last_few", "all", "newest", "strongest")
# In "last_few", each basket counts this much of the one after it, so about three matter.
_DECAY = 0.6
# These bring a close neighbour's sums near 1, like the other signals. All but "newest" go
# through a square root, so that many weak links do not outweigh a strong one.
_SUM_SCALE, _NEWEST_SCALE = 3, 10


@dataclasses.dataclass(frozen=True, eq=False)
class Neighbours:
    """Each item's neighbours: [items, most] `rows`, with `weights` that are 0 for none."""

    rows: Array
    weights: Array

    @classmethod
    def none(cls, items: int) -> Neighbours:
        """No neighbours."""
        return cls(np.zeros((items, 0), np.int32), np.zeros((items, 0), np.float32))

    def of(self, recent: RecentItems) -> Links:
        """The neighbours of each request's recent items."""
        filled = slice(max(int(recent.lengths.max(initial=0)), 1))
        sources = recent.items[:, filled]
        weights = self.weights.take(sources, axis=0) * recent.weights[:, filled, None]
        return Links(self.rows.take(sources, axis=0), weights, recent.places[:, filled])

    def grown(self, items: int) -> Neighbours:
        """With more items, which have none."""
        return Neighbours(arrays.grown(self.rows, items), arrays.grown(self.weights, items))

    def without(self, removal: changes.Removal) -> Neighbours:
        """The neighbours of the items that are left, less the removed ones."""
        is_kept = removal.is_kept["item"]
        rows, weights = self.rows[is_kept], self.weights[is_kept]
        return Neighbours(
            np.where(is_kept[rows], arrays.places_among(is_kept)[rows], np.int32(0)),
            np.where(is_kept[rows], weights, np.float32(0)),
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Links:
    """[requests, slots, most] neighbours and their weights, and each slot's basket's place."""

    rows: Array
    weights: Array
    places: Array

    def strongest(self, count: int, is_sequence: bool) -> Array:
        """[requests, at most `count`] item rows, with -1 for none. An item may come twice."""
        weights = self.weights
        if is_sequence:
            weights = weights / (1 + self.places[:, :, None]).astype(np.float32)
        best = top.best_columns(weights.reshape(len(weights), -1), count, above=0)
        rows = self.rows.reshape(len(weights), -1)[np.arange(len(weights))[:, None], best]
        return np.where(best < 0, -1, rows)

    def sums(self, candidates: Candidates, recent: RecentItems, is_sequence: bool) -> Array:
        """[SUMS, requests, candidates]."""
        sums = np.zeros((len(SUMS), *candidates.item_rows.shape), np.float32)
        links, cells = candidates.find(self.rows.reshape(len(self.rows), -1))
        weights, slots = self.weights.ravel()[links], links // self.rows.shape[2]

        def summed(slot_weights: Array) -> Array:
            totals = np.bincount(cells, weights * slot_weights.ravel()[slots], sums[0].size)
            return totals.reshape(sums[0].shape)

        def evenly(is_counted: Array) -> Array:
            return is_counted / np.sqrt(np.maximum(is_counted.sum(axis=1, keepdims=True), 1))

        is_filled = recent.weights[:, : self.places.shape[1]] > 0
        sums[1] = _SUM_SCALE * np.sqrt(summed(evenly(is_filled)))
        np.maximum.at(sums[3].ravel(), cells, _SUM_SCALE * np.sqrt(weights))
        if is_sequence:
            sums[0] = _SUM_SCALE * np.sqrt(summed(_DECAY**self.places))
            sums[2] = _NEWEST_SCALE * summed(evenly(is_filled & (self.places == 0)))
        return sums
