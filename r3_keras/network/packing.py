"""Lays reviews end to end, so that a batch holds next to no padding."""

import numpy as np

from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.text import tokens as tokens_module

BLOCK = tokens_module.SPARE


class Budget:
    """A size that grows only when it is exceeded, so that XLA seldom sees a new shape."""

    def __init__(self, most: int | None = None) -> None:
        self._size, self._most = 0, most

    def fit(self, needed: int) -> int:
        """A size of at least `needed`."""
        if needed > self._size:
            self._size = min(int(needed * 1.01 + 3 * needed**0.5), self._most or 2 * needed + 8)
        return self._size


class DistinctWords:
    """Renumbers a batch's tokens by its distinct words, so that each is projected only once."""

    def __init__(self, vocabulary_size: int) -> None:
        self._size, self._budget = vocabulary_size, Budget(vocabulary_size)

    def __call__(self, tokens: Array) -> tuple[Array, Array]:
        """The distinct words, padding first, and the tokens as positions among them."""
        tokens = tokens.astype(np.intp, copy=False)
        seen = np.zeros(self._size, bool)
        seen[tokens.ravel()] = True
        seen[tokens_module.PADDING] = True
        present = seen.nonzero()[0]
        words, places = (
            np.zeros(self._budget.fit(len(present)), np.int32),
            np.empty(self._size, np.int32),
        )
        words[: len(present)], places[present] = present, np.arange(len(present))
        return words, places.take(tokens, mode="wrap")


class Packer:
    """Packs reviews into blocks of `BLOCK` tokens. Each review ends in at least one padding."""

    def __init__(self, tokens: tokens_module.Tokens, max_words: int) -> None:
        self._tokens, self._max_words = tokens, max_words
        self._distinct, self._blocks = DistinctWords(len(tokens.vocabulary)), Budget()
        self._ids = np.lib.stride_tricks.sliding_window_view(tokens.ids, BLOCK)
        self._masks = np.tri(BLOCK + 1, BLOCK, -1, np.uint16)

    def __call__(self, rows: Array) -> Arrays:
        """`words` [distinct], `tokens` [blocks, BLOCK] among them, and each block's `owner` row."""
        lengths = np.minimum(self._tokens.lengths[rows], self._max_words)
        blocks = lengths // BLOCK + 1
        used, size = int(blocks.sum()), self._blocks.fit(int(blocks.sum()))
        owner = np.full(size, len(rows) - 1, np.int32)
        owner[:used] = own = np.repeat(np.arange(len(rows)), blocks)
        skipped = arrays.ranges(np.zeros(len(rows), np.int64), blocks) * BLOCK
        packed = np.zeros((size, BLOCK), np.uint16)
        mask = self._masks.take(lengths[own] - skipped, axis=0, mode="clip")
        np.multiply(self._ids[self._tokens.starts[rows][own] + skipped], mask, out=packed[:used])
        words, tokens = self._distinct(packed)
        return {"words": words, "tokens": tokens, "owner": owner}
