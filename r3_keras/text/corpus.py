"""The text of a training set in each form that methods need, computed once and shared."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from r3_keras.data import datasets, texts
from r3_keras.numerics import arrays, parallel
from r3_keras.numerics.arrays import Array
from r3_keras.text import own_vectors, review_vectors, word_vectors
from r3_keras.text import tokens as tokens_module

Encode = Callable[[list[str]], Any]
_LARGE = 1 << 28


class Corpus:
    """Lazily computed tokens, word vectors and review vectors."""

    def __init__(self, reviews: texts.Texts) -> None:
        self._texts = dataclasses.replace(reviews)  # A copy, so that the two form no cycle.
        self._vectors: dict[str, word_vectors.WordVectors] = {}
        self._encoded: dict[int | None, tuple[review_vectors.Encoder, Array]] = {}
        self._own: dict[Encode, Array] = {}

    @functools.cached_property
    def tokens(self) -> tokens_module.Tokens:
        """The tokens of every row."""
        return tokens_module.tokenize(self._texts)

    @property
    def has_text(self) -> Array:
        """Marks the rows with at least one word."""
        return self.tokens.lengths > 0

    def review_vectors(self, width: int | None) -> tuple[review_vectors.Encoder, Array]:
        """An encoder, which sees no rating, and each review's vector at half precision.

        By default the width is one for each 500 reviews, from 96 to 256, and less again on
        millions of rows, to bound memory.
        """
        if width not in self._encoded:
            usual = min(max(int(self.has_text.sum()) // 500, 96), 256)
            affordable = max(300_000_000 // len(self.has_text), 32)
            encoder = review_vectors.Encoder.fit(self.tokens, width or min(usual, affordable))
            self._encoded[width] = encoder, encoder.encode(self.tokens, np.float16)
        return self._encoded[width]

    def release(self) -> None:
        """Frees the tokens and the review vectors if they are large. They can be made again."""
        if self.tokens.ids.nbytes >= _LARGE:
            del self.tokens
        self._encoded = {w: own for w, own in self._encoded.items() if own[1].nbytes < _LARGE}

    def own_vectors(self, encode: Encode) -> Array:
        """Each review's vector by the user's encoder; see `own_vectors.of`."""
        if encode not in self._own:
            self._own[encode] = own_vectors.of(self._texts, self.has_text, encode)
        return self._own[encode]

    def word_vectors(self, source: str) -> word_vectors.WordVectors:
        """The vectors of the vocabulary; see `word_vectors.load`."""
        if source not in self._vectors:
            self._vectors[source] = word_vectors.load(source, self.tokens)
        return self._vectors[source]


def of(reviews: datasets.Reviews) -> Corpus | None:
    """The corpus of these reviews, which their texts keep; None if they hold no word."""
    if reviews.texts is None:
        return None
    corpus = reviews.texts.derived.setdefault(Corpus, Corpus(reviews.texts))
    return corpus if corpus.has_text.any() else None


@dataclasses.dataclass(frozen=True, eq=False)
class Summary:
    """What some reviews say of each ID.

    Attributes:
        encoder: From tokens to review vectors, unless they are the user's own.
        centre: The mean review vector.
        sums: For each side, [IDs, width] sums of the vectors less `centre`.
        counts: For each side, [IDs] numbers of reviews with text.
    """

    encoder: review_vectors.Encoder | None
    centre: Array
    sums: dict[str, Array]
    counts: dict[str, Array]

    def means(self, damping: float) -> dict[str, Array]:
        """Each side's sums over its counts plus `damping`."""
        return {s: sums / (self.counts[s] + damping)[:, None] for s, sums in self.sums.items()}


def summary(
    reviews: datasets.Reviews,
    visible: Array,
    sides: Sequence[str],
    width: int,
    *,
    exactly: bool = False,
    encode: Encode | None = None,
) -> Summary | None:
    """Sums up to `width` components of the visible reviews; None if they have no usable text."""
    text = of(reviews)
    if text is None or not len(used := np.flatnonzero(visible & text.has_text)):
        return None
    encoder, vectors = (
        (None, text.own_vectors(encode))
        if encode
        else text.review_vectors(width if exactly else None)
    )
    if not (width := min(width, vectors.shape[1])):
        return None
    sums = {side: np.zeros((reviews.side(side)[1], width), np.float32) for side in sides}
    total = np.zeros(width, np.float32)

    def summed(part: slice) -> tuple[Array, dict[str, tuple[Array, Array]]]:
        batch, found = vectors[used[part], :width].astype(np.float32), {}
        for side in sides:
            present, own = np.unique(reviews.side(side)[0][used[part]], return_inverse=True)
            cells = (np.ones(len(own), np.float32), (own, np.arange(len(own))))
            found[side] = present, sparse.csr_array(cells) @ batch
        return batch.sum(axis=0), found

    for whole, found in parallel.imap(summed, arrays.slices(len(used), 16_384)):
        total += whole
        for side, (present, own) in found.items():
            sums[side][present] += own
    counts = {side: reviews.take(used).counts(side).astype(np.float32) for side in sides}
    for side in sides:
        sums[side] -= np.outer(counts[side], total / len(used))
    narrowed = encoder and dataclasses.replace(encoder, loadings=encoder.loadings[:, :width])
    return Summary(narrowed, total / len(used), sums, counts)
