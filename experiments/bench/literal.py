"""The paper's review head, written literally: padded lookup, Conv1D, attention.

It is the reference for the packed form: a test holds their outputs and gradients equal, and the
benchmark times one against the other. Nothing trains with it.
"""

import dataclasses
from typing import Any

import numpy as np

from r3_keras.data.events import Events
from r3_keras.network import heads, keras, layers
from r3_keras.numerics.arrays import Array
from r3_keras.paper import review_head
from r3_keras.text import corpus
from r3_keras.text import tokens as tokens_module


def review_model(tower: keras.Model, word_table: Array, length: int) -> keras.Model:
    """From an ID and [batch, length] padded tokens to the review's standardised rating."""
    row = keras.Input((), dtype="int32", name="id")
    tokens = keras.Input((length,), dtype="int32", name="tokens")
    vector = tower(row)
    rank = vector.shape[-1]
    words = layers.frozen_table(word_table, "word_vectors")(tokens)
    phrases = keras.layers.Conv1D(
        rank, layers.WINDOW, padding="same", activation="relu", name="filters"
    )(words)

    def linear(name: str) -> Any:
        return keras.layers.Dense(rank, use_bias=False, name=name)

    query = keras.ops.expand_dims(linear("query")(vector), 1)
    summary = keras.layers.Attention()(
        [query, linear("value")(phrases), linear("key")(phrases)],
        mask=[None, keras.ops.not_equal(tokens, tokens_module.PADDING)],
    )
    return keras.Model({"id": row, "tokens": tokens}, keras.ops.sum(vector * summary[:, 0], axis=1))


def padded(tokens: tokens_module.Tokens, rows: Array, length: int) -> Array:
    """[rows, length] tokens, with padding after each review."""
    ids, lengths = tokens.gather(rows, length)
    batch = np.zeros((len(rows), length), np.int32)
    batch[np.arange(length) < lengths[:, None]] = ids
    return batch


@dataclasses.dataclass(frozen=True, kw_only=True)
class LiteralReviewHead(review_head.ReviewHead):
    """`ReviewHead` with the literal model and batches."""

    def head(self, towers: dict[str, keras.Model], train: Events) -> heads.Head | None:
        """The same task as the packed head's."""
        packed, text = super().head(towers, train), corpus.of(train)
        if packed is None or text is None:
            return None
        own, table = train.side(self.side)[0], text.word_vectors(self.vectors).table
        # Padding beyond the longest review would only slow the reference down.
        length = min(self.max_words, int(text.tokens.lengths.max()))
        return dataclasses.replace(
            packed,
            model=review_model(towers[self.side], table, length),
            inputs=lambda rows: {"id": own[rows], "tokens": padded(text.tokens, rows, length)},
            stored=lambda: None,
        )
