"""A short vector for each review: whitened SVD components of its TF-IDF."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from r3_keras.numerics import arrays, linalg, parallel, progress
from r3_keras.numerics.arrays import Array
from r3_keras.text import tokens as tokens_module

# The components are fitted to a sample of the reviews and the commonest words, to bound the time.
_SAMPLE_ROWS = 60_000
_MAX_WORDS = 20_000
# A word in fewer reviews has no weight.
_LEAST_REVIEWS = 3
# More passes give the rating model no better features.
_PASSES = 1
# Reviews that one thread takes at a time.
_BATCH = 8192


def word_counts(ids: Array, lengths: Array, words: int) -> sparse.csr_array:
    """[reviews, words] counts of the tokens laid end to end in `ids`, for IDs below `words`."""
    kept = (ids > tokens_module.UNKNOWN) & (ids < words)
    # One sort of narrow integers orders every row, so that `sum_duplicates` need not.
    narrow = np.uint32 if len(lengths) * words < 2**32 else np.uint64
    shifts = np.repeat(np.arange(len(lengths), dtype=narrow) * words, lengths)
    columns = (np.sort(shifts + (ids * kept).astype(narrow)) - shifts).astype(np.int32)
    bounds = np.append(0, np.cumsum(lengths)).astype(np.int32)
    cells = (columns > 0).astype(np.float32), columns, bounds
    counts = sparse.csr_array(cells, (len(lengths), words))
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def tfidf(tokens: tokens_module.Tokens, rows: Array | slice, idf: Array) -> sparse.csr_array:
    """[reviews, words] of (1 + log count) × idf, each row scaled to length 1."""
    return _weighted(word_counts(*tokens.gather(rows), len(idf)), idf)


def _weighted(matrix: sparse.csr_array, idf: Array) -> sparse.csr_array:
    """Turns counts into `tfidf`, in place."""
    matrix.data = (1 + np.log(matrix.data)) * idf[matrix.indices]
    norms = np.sqrt(matrix.power(2) @ np.ones(len(idf), np.float32))
    matrix.data /= np.repeat(np.maximum(norms, 1e-9), np.diff(matrix.indptr))
    return matrix


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """A review's vector is `tfidf` × `loadings` [words, width]."""

    vocabulary: str
    idf: Array
    loadings: Array

    @classmethod
    def fit(
        cls, tokens: tokens_module.Tokens, width: int, names: list[str] | None = None
    ) -> Encoder:
        """Finds up to `width` components, by randomised SVD of a bounded sample of the reviews.

        `names` is the vocabulary as it may be stored.
        """
        rng = np.random.default_rng(0)
        rows = rng.permutation(np.flatnonzero(tokens.lengths))[:_SAMPLE_ROWS]
        words = min(len(tokens.vocabulary), _MAX_WORDS)
        blocks = (rows[block] for block in arrays.slices(len(rows), _BATCH))
        counts = list(parallel.imap(lambda some: word_counts(*tokens.gather(some), words), blocks))
        reviews = sum(
            (np.bincount(own.indices, minlength=words) for own in counts), np.zeros(words)
        )
        idf = (1 + np.log((1 + len(rows)) / (1 + reviews))) * (reviews >= _LEAST_REVIEWS)
        idf = idf.astype(np.float32)
        # A word that too few reviews use has no weight, and could give away what one review said.
        kept = "\n".join(
            w if weight else "" for w, weight in zip(names or tokens.vocabulary, idf, strict=False)
        )
        if not idf.any():
            return cls(kept, idf, np.zeros((words, 0), np.float32))
        parts = list(parallel.imap(lambda own: _weighted(own, idf), counts))
        mean = np.sum([part.sum(axis=0) for part in parts], axis=0) / np.float32(len(rows))

        def covariance_times(basis: Array) -> Array:
            products = linalg.gram_times(parts, basis)
            return products / np.float32(len(rows)) - np.outer(mean, mean @ basis)

        variances, components = linalg.top_components(covariance_times, words, width, _PASSES)
        return cls(kept, idf, components / np.sqrt(variances))

    def batches(self, tokens: tokens_module.Tokens) -> Iterator[tuple[slice, Array]]:
        """Yields (rows, their vectors)."""
        parts = arrays.slices(len(tokens.lengths), _BATCH)
        return parallel.imap(
            lambda rows: (rows, tfidf(tokens, rows, self.idf) @ self.loadings), parts
        )

    def encode(self, tokens: tokens_module.Tokens, dtype: type = np.float32) -> Array:
        """[reviews, width]; zero for a review with no known word."""
        vectors: Array = np.empty((len(tokens.lengths), self.loadings.shape[1]), dtype)
        for rows, batch in progress.of_steps(
            self.batches(tokens), "review vectors", len(vectors), lambda step: step[0].stop
        ):
            vectors[rows] = batch
        return vectors
