"""DeepCoNN's documents: all the training reviews of a user, or of an item, end to end."""

import numpy as np

from r3_keras.data import datasets
from r3_keras.network import layers, packing
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.text import tokens as tokens_module


class Documents:
    """One side's documents, cut at the 85th percentile of their lengths or at `max_words`.

    They are held compactly and padded a batch at a time. Row -1 is an unknown ID's: empty.
    """

    def __init__(
        self, train: datasets.Reviews, tokens: tokens_module.Tokens, side: str, max_words: int
    ) -> None:
        own, size = train.side(side)
        totals = np.bincount(own, tokens.lengths, size).astype(np.int64)
        self.length = int(np.clip(np.quantile(totals, 0.85), layers.WINDOW, max_words))
        order = np.argsort(own, kind="stable")
        before = arrays.starts_of(tokens.lengths[order]) - arrays.starts_of(totals)[own[order]]
        kept = np.clip(self.length - before, 0, tokens.lengths[order])
        pieces = [
            tokens.ids[arrays.ranges(tokens.starts[order[part]], kept[part])]
            for part in arrays.slices(len(order), 65_536)
        ]
        ids = np.concatenate([*pieces, np.zeros(self.length, np.uint16)])
        self._windows = np.lib.stride_tricks.sliding_window_view(ids, self.length)
        self._lengths = np.append(np.minimum(totals, self.length), 0)
        self._starts = arrays.starts_of(self._lengths)
        self._distinct = packing.DistinctWords(len(tokens.vocabulary))

    def __len__(self) -> int:
        return len(self._lengths) - 1

    def batch(self, rows: Array) -> Arrays:
        """The distinct `words`, and `tokens` [rows, length] as positions among them."""
        padded = self._windows[self._starts[rows]] * (
            np.arange(self.length) < self._lengths[rows, None]
        )
        return dict(zip(("words", "tokens"), self._distinct(padded), strict=True))
