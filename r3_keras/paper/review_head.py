"""The right half of Figure 1: the item's vector, attending to a review, predicts its rating."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data import datasets
from r3_keras.network import heads, keras, layers, packing
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.paper import attention
from r3_keras.text import corpus, word_vectors

Tensor = Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReviewHead:
    """The paper's regulariser.

    Attributes:
        side: Whose vector is the query. The paper uses the item's.
        vectors: "train", "google-news" or a word2vec file.
        min_words: Shorter reviews are not drawn.
        max_words: The paper's L, which it leaves unspecified. Longer reviews are cut.
    """

    side: str = "item"
    vectors: str = "train"
    min_words: int = 3
    max_words: int = 200

    def __post_init__(self) -> None:
        errors.one_of(datasets.SIDES, side=self.side)
        errors.at_least(1, min_words=self.min_words, max_words=self.max_words)
        word_vectors.check_source(self.vectors)

    def head(self, towers: dict[str, keras.Model], train: datasets.Reviews) -> heads.Head | None:
        """Builds on one of the towers; None if no review is long enough."""
        text = corpus.of(train)
        if text is None or not len(rows := np.flatnonzero(text.tokens.lengths >= self.min_words)):
            return None
        vectors = text.word_vectors(self.vectors)
        model = review_model(towers[self.side], vectors.table)
        pack, own = packing.Packer(text.tokens, self.max_words), train.side(self.side)[0]

        def stored() -> Arrays:
            if self.side != "item":
                return {}
            filters, score = model.get_layer("filters"), model.get_layer("score")
            weights = {weight.name: layers.value(weight) for weight in score.weights}
            kept = {
                "projected": layers.value(filters(vectors.table)),
                "items": layers.value(towers["item"](np.arange(len(train.items)))),
                "vocabulary": np.array("\n".join(text.tokens.vocabulary).encode()),
                "max_words": np.array(self.max_words),
            }
            return arrays.prefixed("attention", kept | weights)

        return heads.Head(
            name="review" if self.side == "item" else "user review",
            model=model,
            rows=rows,
            targets=train.standardised(),
            inputs=lambda drawn: {"id": own[drawn], **pack(drawn)},
            notes={"word_vectors": vectors.name},
            stored=stored,
        )


def review_model(tower: keras.Model, word_table: Array) -> keras.Model:
    """From an ID and a packed review to the review's standardised rating."""
    shapes = {"id": (), "words": (), "tokens": (packing.BLOCK,), "owner": ()}
    inputs = {name: keras.Input(shape, dtype="int32", name=name) for name, shape in shapes.items()}
    vector = tower(inputs["id"])  # [reviews, rank]
    words = layers.frozen_table(word_table, "word_vectors")(inputs["words"])  # [words, 300]
    projected = layers.Filters(vector.shape[-1], name="filters")(words)  # [words, 3 × rank]
    score, _ = attention.ReviewScore(name="score")(
        vector, projected, inputs["tokens"], inputs["owner"]
    )
    return keras.Model(inputs, score)


def read_attention(stored: Arrays, item_row: int, tokens: Any) -> list[Array]:
    """The attention that an item's vector gives each word of each of these reviews."""
    rows, limit = np.arange(len(tokens.lengths)), int(stored["max_words"])
    batch = packing.Packer(tokens, limit)(rows)
    vector = np.tile(stored["items"][item_row], (len(rows), 1))
    inputs = (vector, stored["projected"][batch["words"]], batch["tokens"], batch["owner"])
    layer = attention.ReviewScore()
    layer.build(vector.shape)
    layer.set_weights([stored[weight.name] for weight in layer.weights])
    weights = layers.value(layer(*inputs)[1])[batch["tokens"] > 0]
    return np.split(weights, np.cumsum(np.minimum(tokens.lengths, limit))[:-1])
