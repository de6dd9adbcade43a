"""The text of a training set in each form that methods need, computed once and shared."""

import functools
import weakref

from r3_keras.arrays import Array
from r3_keras.data import datasets, texts
from r3_keras.text import tokens as tokens_module
from r3_keras.text import word_vectors


class Corpus:
    """Lazily computed tokens and word vectors."""

    def __init__(self, reviews: texts.Texts) -> None:
        self._texts = reviews
        self._vectors: dict[str, word_vectors.WordVectors] = {}

    @functools.cached_property
    def tokens(self) -> tokens_module.Tokens:
        """The tokens of every row."""
        return tokens_module.tokenize(self._texts)

    @property
    def has_text(self) -> Array:
        """Marks the rows with at least one word."""
        return self.tokens.lengths > 0

    def word_vectors(self, source: str) -> word_vectors.WordVectors:
        """The vectors of the vocabulary; see `word_vectors.load`."""
        if source not in self._vectors:
            self._vectors[source] = word_vectors.load(source, self.tokens)
        return self._vectors[source]


_corpora: weakref.WeakKeyDictionary[datasets.Reviews, Corpus] = weakref.WeakKeyDictionary()


def of(reviews: datasets.Reviews) -> Corpus | None:
    """The corpus of these reviews, kept as long as they are; None if they hold no word."""
    if reviews.texts is None:
        return None
    if reviews not in _corpora:
        _corpora[reviews] = Corpus(reviews.texts)
    return _corpora[reviews] if _corpora[reviews].has_text.any() else None
