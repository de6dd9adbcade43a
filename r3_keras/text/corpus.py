"""The text of some rows in each form that methods need, computed once and shared.

Whatever is learned from text without a rating, such as the vocabulary, is learned from training
rows alone. `share` lets a first fit and its refit use one such set of tokens and vectors.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.texts import Texts
from r3_keras.numerics.arrays import Array
from r3_keras.text import own_vectors, public_words, review_vectors, word_vectors
from r3_keras.text import tokens as tokens_module

# A user's own encoder: from texts to [texts, any width] vectors.
Encode = Callable[[list[str]], npt.ArrayLike]
# Arrays of this many bytes are worth freeing between stages, at the price of making them again.
_LARGE = 1 << 28
# A review vector has a component for each 500 reviews, within these bounds.
_REVIEWS_PER_COMPONENT, _MIN_WIDTH, _MAX_WIDTH = 500, 96, 256
# On millions of rows it is narrower still, so that all the vectors take at most 600 MB.
_MAX_NUMBERS, _NARROWEST = 300_000_000, 32


class _Encodings:
    """The tokens and vectors of some texts, learned from those that are marked `is_training`."""

    def __init__(self, texts: Texts, user_rows: Array, is_training: Array) -> None:
        self._texts = dataclasses.replace(texts, shared=None)  # A copy, so that there is no cycle.
        self._user_rows, self._is_training = user_rows, is_training
        # The last place is for -1, which is a row with no text.
        self.position_of_stored = np.zeros(texts.rows.max(initial=0) + 2, np.int32)
        self.position_of_stored[texts.rows] = np.arange(len(texts.rows))
        self._word_vectors: dict[str, word_vectors.WordVectors] = {}
        self._review_vectors: dict[int | None, tuple[review_vectors.Encoder, Array]] = {}
        self._own_vectors: dict[Encode, Array] = {}

    @functools.cached_property
    def tokens(self) -> tokens_module.Tokens:
        return tokens_module.tokenize(self._texts, counted=self._is_training)

    @functools.cached_property
    def public_words(self) -> list[str]:
        return public_words.of(self.tokens, self._user_rows)

    def review_vectors(self, width: int | None) -> tuple[review_vectors.Encoder, Array]:
        if width not in self._review_vectors:
            training = self.tokens.take(self._is_training)
            usual = int(np.count_nonzero(training.lengths)) // _REVIEWS_PER_COMPONENT
            affordable = max(_MAX_NUMBERS // len(self._is_training), _NARROWEST)
            default = min(max(usual, _MIN_WIDTH), _MAX_WIDTH, affordable)
            encoder = review_vectors.Encoder.fit(training, width or default, self.public_words)
            self._review_vectors[width] = encoder, encoder.encode(self.tokens, np.float16)
        return self._review_vectors[width]

    def own_vectors(self, encode: Encode) -> Array:
        if encode not in self._own_vectors:
            has_text = self.tokens.lengths > 0
            vectors = own_vectors.of(self._texts, has_text, self._is_training, encode)
            self._own_vectors[encode] = vectors
        return self._own_vectors[encode]

    def word_vectors(self, source: str) -> word_vectors.WordVectors:
        if source not in self._word_vectors:
            training = self.tokens.take(self._is_training)
            self._word_vectors[source] = word_vectors.load(source, training)
        return self._word_vectors[source]

    def release(self) -> None:
        if self.tokens.ids.nbytes >= _LARGE:
            del self.tokens
        encoded = self._review_vectors.items()
        self._review_vectors = {width: pair for width, pair in encoded if pair[1].nbytes < _LARGE}


class Corpus:
    """The text of some rows.

    Attributes:
        tokens: Each row's.
        has_text: Marks the rows with at least one word.
        positions: Each row's place in the tables of review vectors, which may have other rows too.
    """

    def __init__(self, encodings: _Encodings, texts: Texts) -> None:
        self._encodings = encodings
        self.positions = encodings.position_of_stored[texts.rows]
        self.tokens = encodings.tokens.take(self.positions)
        self.has_text = self.tokens.lengths > 0

    @property
    def public_words(self) -> list[str]:
        """The vocabulary as a model may store it; see `public_words.of`."""
        return self._encodings.public_words

    def review_vectors(self, width: int | None) -> tuple[review_vectors.Encoder, Array]:
        """An encoder, which sees no rating, and the table of vectors at half precision."""
        return self._encodings.review_vectors(width)

    def own_vectors(self, encode: Encode) -> Array:
        """The table of vectors by the user's encoder; see `own_vectors.of`."""
        return self._encodings.own_vectors(encode)

    def word_vectors(self, source: str) -> word_vectors.WordVectors:
        """The vectors of the vocabulary; see `word_vectors.load`."""
        return self._encodings.word_vectors(source)

    def release(self) -> None:
        """Frees the shared tokens and review vectors if they are large."""
        self._encodings.release()


def of(events: Events) -> Corpus | None:
    """The corpus of these rows; None if they hold no word."""
    if (texts := events.texts) is None:
        return None
    encodings = texts.shared or texts.derived.get(_Encodings)
    if not isinstance(encodings, _Encodings):
        encodings = _Encodings(texts, events.user_rows, np.ones(len(events), bool))
        texts.derived[_Encodings] = encodings
    corpus = Corpus(encodings, texts)
    return corpus if corpus.has_text.any() else None


def share(*holdouts: Holdout) -> list[Holdout]:
    """The same hold-outs with one corpus, learned from the rows that none of them holds out.

    The final rows of one of them must include those of all the others.
    """
    largest = max((data.final for data in holdouts), key=len)
    if (every := largest.texts) is None or every.shared is not None:
        return list(holdouts)
    times_held_out = np.zeros(every.rows.max() + 2, np.int8)
    for data in holdouts:
        assert data.final.texts is not None and data.train.texts is not None
        times_held_out[data.final.texts.rows] += 1
        times_held_out[data.train.texts.rows] -= 1
    encodings = _Encodings(every, largest.user_rows, times_held_out[every.rows] == 0)

    def sharing(events: Events) -> Events:
        assert events.texts is not None
        return dataclasses.replace(
            events, texts=dataclasses.replace(events.texts, shared=encodings)
        )

    return [
        dataclasses.replace(data, train=sharing(data.train), final=sharing(data.final))
        for data in holdouts
    ]
