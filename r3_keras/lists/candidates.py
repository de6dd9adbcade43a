"""The few hundred items that the re-ranker orders for each request."""

import functools

import numpy as np

from r3_keras.data.requests import ItemLists
from r3_keras.numerics.arrays import Array

# Each request has a filter of this many cells, by an item row's last bits. With a few hundred
# candidates it rules out nine in ten other items, and a block's filters still fit in the cache.
_FILTER_SIZE = 2048


class Candidates:
    """Distinct items for each request.

    Attributes:
        item_rows: [requests, most], rising. Those that are not valid come last, and are 0.
        is_valid: [requests, most].
    """

    def __init__(self, proposed: Array, items: int) -> None:
        """From [requests, any] item rows, with -1 for none. An item may come several times."""
        rows = np.sort(np.where(proposed < 0, items, proposed), axis=1)
        rows[:, 1:][rows[:, 1:] == rows[:, :-1]] = items
        rows.sort(axis=1)
        rows = rows[:, : max(int((rows < items).sum(axis=1).max(initial=0)), 1)]
        self._stride, self.is_valid = items + 1, rows < items
        self._keys = (np.arange(len(rows))[:, None] * self._stride + rows).ravel()
        self.item_rows = np.where(self.is_valid, rows, 0)

    @functools.cached_property
    def _filters(self) -> Array:
        filters = np.zeros(len(self.item_rows) * _FILTER_SIZE, bool)
        filters[self._filter_cells(self.item_rows)] = True
        return filters

    @staticmethod
    def _filter_cells(item_rows: Array) -> Array:
        starts = np.arange(len(item_rows), dtype=np.int32)[:, None] * _FILTER_SIZE
        return (starts + (item_rows & (_FILTER_SIZE - 1))).ravel()

    def find(self, item_rows: Array) -> tuple[Array, Array]:
        """Where [requests, any] items are their request's candidates: flat cells there and here."""
        maybe = np.flatnonzero(self._filters.take(self._filter_cells(item_rows)))
        found, cells = self.find_pairs(
            ItemLists(maybe // item_rows.shape[1], item_rows.ravel()[maybe])
        )
        return maybe[found], cells

    def find_pairs(self, pairs: ItemLists) -> tuple[Array, Array]:
        """The positions of the pairs that are candidates, and their flat cells here."""
        keys = pairs.keys(self._stride)
        cells = np.searchsorted(self._keys, keys)
        found = np.flatnonzero(self._keys.take(cells, mode="clip") == keys)
        return found, cells[found]

    def marks(self, pairs: ItemLists) -> Array:
        """[requests, most] marks the candidates that are among the pairs."""
        marks = np.zeros(self.item_rows.shape, bool)
        marks.ravel()[self.find_pairs(pairs)[1]] = True
        return marks
