"""DeepCoNN's documents: all the training reviews of a user, or of an item, end to end."""

import numpy as np

from r3_keras.data.events import Events
from r3_keras.network.layers import WINDOW
from r3_keras.numerics import arrays, parallel
from r3_keras.numerics.arrays import Array
from r3_keras.text import tokens as tokens_module

_BLOCK, _BLOCKS_AT_ONCE = 16, 256


class Documents:
    """One side's documents, cut at the 85th percentile of their lengths, or at `max_words`.

    Each is padded to whole blocks of windows. The last is an unknown ID's, which is empty.
    """

    def __init__(
        self,
        train: Events,
        tokens: tokens_module.Tokens,
        side: str,
        max_words: int | None,
    ) -> None:
        own, size = train.side(side)
        totals = np.bincount(own, tokens.lengths, size + 1).astype(np.int64)
        self.length = int(min(np.quantile(totals[:-1], 0.85), max_words or np.inf))
        self.lengths = np.minimum(totals, self.length)
        self._blocks = self.lengths // _BLOCK + 1
        self._starts = arrays.starts_of(self._blocks * _BLOCK + WINDOW - 1)
        self._ids = np.zeros(self._starts[-1] + self.length + _BLOCK + WINDOW, np.uint16)
        order = np.argsort(own, kind="stable")
        before = arrays.starts_of(tokens.lengths[order]) - arrays.starts_of(totals)[own[order]]
        kept = np.clip(self.length - before, 0, tokens.lengths[order])
        for part in arrays.slices(len(order), 65_536):
            places = arrays.ranges(self._starts[own[order[part]]] + before[part], kept[part])
            self._ids[places] = tokens.ids[arrays.ranges(tokens.starts[order[part]], kept[part])]

    def padded(self, rows: Array) -> Array:
        """[rows, `length` + WINDOW] tokens."""
        size = self.length + WINDOW
        text = np.lib.stride_tricks.sliding_window_view(self._ids, size)[self._starts[rows]]
        return text * (np.arange(size) < self.lengths[rows, None])

    def best_windows(self, projected: Array) -> Array:
        """[documents, WINDOW, filters] the words of the window to which each filter responds most.

        Args:
            projected: [vocabulary, WINDOW, filters] what each word adds at each place.
        """
        # Sums are rounded to 16 bits, whose lowest hold the window's place in its block. A maximum
        # then finds the place too, many times faster than an argmax would.
        steps = np.abs(projected).max(axis=0).sum(axis=0) / (2**15 // _BLOCK - WINDOW)
        tables = np.rint(projected / np.maximum(steps, 1e-12)).astype(np.int16) * _BLOCK
        tables = np.ascontiguousarray(tables.swapaxes(0, 1))
        places = np.arange(_BLOCK + WINDOW - 1, dtype=np.int16)[:, None]

        def search(rows: Array) -> Array:
            blocks = self._blocks[rows]
            starts = np.repeat(self._starts[rows], blocks) + arrays.places_in_runs(blocks) * _BLOCK
            best = np.empty((len(starts), tables.shape[2]), np.int64)
            for part in arrays.slices(len(starts), _BLOCKS_AT_ONCE):
                tokens = self._ids[starts[part] + places]
                sums = tables[0].take(tokens[:_BLOCK], axis=0)
                for at in range(1, WINDOW):
                    sums += tables[at].take(tokens[at : at + _BLOCK], axis=0)
                sums |= places[:_BLOCK, None]
                best[part] = sums.max(axis=0)
            best <<= 40
            best |= starts[:, None]
            best = np.maximum.reduceat(best, arrays.starts_of(blocks))
            first = best % 2**40 + (best >> 40) % _BLOCK
            return self._ids[first[:, None] + places[:WINDOW]]

        ends = arrays.ends_of_runs(np.cumsum(self._blocks) // (8 * _BLOCKS_AT_ONCE))
        groups = np.split(np.arange(len(ends)), np.flatnonzero(ends)[:-1] + 1)
        return np.concatenate(list(parallel.imap(search, groups)))
