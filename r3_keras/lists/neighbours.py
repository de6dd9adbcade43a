"""A stored item-kNN table, and what a history's items add to their neighbours' scores."""

import dataclasses

import numpy as np

from r3_keras.data import changes
from r3_keras.lists.recent import RecentItems
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# A neighbour's boost is summed over the last few items, over all the recent ones, and the newest.
BOOSTS = ("last few", "all", "newest")
# In "last few", each item counts this much of the one after it, so about three matter.
_DECAY = 0.6
# These bring a close neighbour's boosts near 1, like the score's other terms. The two sums go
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

    def boosts(self, recent: RecentItems, is_sequence: bool) -> tuple[Array, Array]:
        """The neighbours as rising keys, request × items + item; and their [keys, BOOSTS]."""
        if not self.rows.size:
            return np.empty(0, np.int64), np.empty((0, len(BOOSTS)))
        owners, slots = np.nonzero(recent.weights)
        sources = recent.items[owners, slots]
        strengths = self.weights[sources] * recent.weights[owners, slots, None]
        keys = owners[:, None] * len(self.rows) + self.rows[sources]
        keys, places = np.unique(keys.ravel(), return_inverse=True)

        def summed(slot_weights: Array) -> Array:
            return np.bincount(places, (strengths * slot_weights[:, None]).ravel(), len(keys))

        filled_slots = np.minimum(recent.lengths, recent.items.shape[1])[owners]
        boosts = np.zeros((len(keys), len(BOOSTS)))
        boosts[:, 1] = _SUM_SCALE * np.sqrt(summed(filled_slots**-0.5))
        if is_sequence:
            boosts[:, 0] = _SUM_SCALE * np.sqrt(summed(_DECAY**slots))
            boosts[:, 2] = _NEWEST_SCALE * summed(slots == 0)
        return keys, boosts

    def without(self, removal: changes.Removal) -> Neighbours:
        """The neighbours of the items that are left, less the removed ones."""
        is_kept = removal.is_kept["item"]
        rows, weights = self.rows[is_kept], self.weights[is_kept]
        return Neighbours(
            np.where(is_kept[rows], arrays.places_among(is_kept)[rows], np.int32(0)),
            np.where(is_kept[rows], weights, np.float32(0)),
        )
