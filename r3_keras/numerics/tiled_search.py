"""Exact maximum inner-product search, in tiles of items that stay in the processor's cache.

Each vector begins with a few bias columns, which are large for items that most queries like. Items
are scanned from the largest bias down. A query skips a tile when an upper bound on its scores there
cannot beat the k-th best that it has: the bias columns at their best, plus the Cauchy-Schwarz bound
on the other columns.
"""

import numpy as np

from r3_keras.numerics import arrays, top
from r3_keras.numerics.arrays import Array

# A block of 512 queries then has 2 MB of scores at a time.
_TILE_ITEMS = 1024
# Bounds are raised by these shares, so that rounding in single precision skips no winner.
_NORM_MARGIN, _BOUND_MARGIN = 1e-3, 1e-5


class TiledSearch:
    """Searches the `candidates` among [items, width] vectors, which have `biases` bias columns."""

    def __init__(self, items: Array, candidates: Array, biases: int) -> None:
        self._biases = biases
        scan_order = np.argsort(-items[candidates, :biases].sum(axis=1), kind="stable")
        self._item_rows = candidates[scan_order]
        self._vectors = items[self._item_rows]
        self._places = np.full(len(items), -1)  # Of each item in the scan; -1 for no candidate.
        self._places[self._item_rows] = np.arange(len(candidates))
        bias = self._vectors[:, :biases]
        norms = np.linalg.norm(self._vectors[:, biases:], axis=1) * (1 + _NORM_MARGIN)
        tile_starts = np.arange(0, len(candidates), _TILE_ITEMS)
        self._extremes = np.maximum.reduceat(np.c_[bias, -bias, norms], tile_starts)

    def _upper_bounds(self, queries: Array, tile_size: int) -> Array:
        """[tiles, queries] bounds on the scores."""
        starts = np.arange(0, len(self._extremes), tile_size // _TILE_ITEMS)
        extremes = np.maximum.reduceat(self._extremes, starts)
        bias = queries[:, : self._biases]
        norms = np.linalg.norm(queries[:, self._biases :], axis=1)
        bounds = extremes @ np.c_[np.maximum(bias, 0), np.maximum(-bias, 0), norms].T
        return bounds + _BOUND_MARGIN * np.abs(bounds)

    def best(self, queries: Array, hidden: tuple[Array, Array], k: int) -> top.Winners:
        """The `k` best items for each of [queries, width], but for the `hidden` (query, item)."""
        tile_size = (2 * k // _TILE_ITEMS + 1) * _TILE_ITEMS  # The first tile must fill a list.
        tiles = list(arrays.slices(len(self._vectors), tile_size))

        # Group the hidden pairs by tile. Integers of 16 bits or fewer sort in linear time.
        places = self._places[hidden[1]]
        tile_numbers = (places // tile_size).astype(np.min_scalar_type(-len(tiles) - 1))
        order = np.argsort(tile_numbers, kind="stable")[np.count_nonzero(places < 0) :]
        owners = hidden[0][order]
        places, tile_numbers = places[order], tile_numbers[order].astype(np.int64)
        starts = np.searchsorted(tile_numbers, np.arange(len(tiles) + 1))

        bounds = self._upper_bounds(queries, tile_size)
        leaders = _Leaders(len(queries), k)
        for number, tile in enumerate(tiles):
            is_active = bounds[number] >= leaders.thresholds
            if len(active := np.flatnonzero(is_active)):
                scores = queries[active] @ self._vectors[tile].T
                in_tile = slice(starts[number], starts[number + 1])
                applied = in_tile.start + np.flatnonzero(is_active[owners[in_tile]])
                score_rows = (np.cumsum(is_active) - 1)[owners[applied]]
                cells = score_rows * scores.shape[1] + places[applied] - tile.start
                scores.ravel()[cells] = -np.inf
                leaders.add(active, scores, tile.start)
            if (number + 1).bit_count() == 1:  # Thresholds rise ever more slowly.
                leaders.prune()
        owners, places, scores = leaders.prune()
        return owners, self._item_rows[places], scores


class _Leaders:
    """The scores that may yet win, and for each query the threshold that a new one must pass."""

    def __init__(self, queries: int, k: int) -> None:
        self.thresholds, self._k = np.full(queries, -np.inf, np.float32), k
        self._found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]

    def add(self, active: Array, scores: Array, first_place: int) -> None:
        """Takes the `active` queries' scores for the tile that starts at `first_place`."""
        thresholds = self.thresholds[active]
        if first_place == 0 and scores.shape[1] > self._k:
            kth_best = np.partition(scores, -self._k, axis=1)[:, -self._k]
            thresholds = np.nextafter(kth_best, -np.inf)
        cells = np.flatnonzero(scores > thresholds[:, None])
        rows, columns = np.divmod(cells, scores.shape[1])
        self._found.append((active[rows], first_place + columns, scores.ravel()[cells]))

    def prune(self) -> top.Winners:
        """Keeps and returns each query's best k, and raises its threshold to the last of them."""
        owners, places, scores = map(np.concatenate, zip(*self._found, strict=True))
        # A float's bits, with the sign handled, sort as the float does: one key for both orders.
        bits = scores.view(np.int32).astype(np.int64)
        score_keys = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
        order = np.argsort((owners << 33) - score_keys, kind="stable")
        ranks = arrays.places_in_runs(np.bincount(owners))
        last, kept = order[ranks == self._k - 1], order[ranks < self._k]
        self.thresholds[owners[last]] = scores[last]
        self._found = [(owners[kept], places[kept], scores[kept])]
        return self._found[0]
