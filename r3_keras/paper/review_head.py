"""The right half of Figure 1: the item's vector, attending to a review, predicts its rating."""

import dataclasses

import numpy as np

from r3_keras import errors
from r3_keras.data.events import SIDES, Events
from r3_keras.network import heads, keras, layers, packing
from r3_keras.numerics.arrays import Array
from r3_keras.paper import attention, parts
from r3_keras.text import corpus, word_vectors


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
        errors.one_of(SIDES, side=self.side)
        errors.at_least(1, min_words=self.min_words, max_words=self.max_words)
        word_vectors.check_source(self.vectors)

    def prepare(self, train: Events) -> None:
        """Does ahead the slow part of `head`: the word vectors."""
        if text := corpus.of(train):
            text.word_vectors(self.vectors)

    def head(self, towers: dict[str, keras.Model], train: Events) -> heads.Head | None:
        """Builds on one of the towers; None if no review is long enough."""
        text = corpus.of(train)
        if text is None or not len(rows := np.flatnonzero(text.tokens.lengths >= self.min_words)):
            return None
        vectors = text.word_vectors(self.vectors)
        model = review_model(towers[self.side], vectors.table)
        pack, own = packing.Packer(text.tokens, self.max_words), train.side(self.side)[0]

        def stored() -> parts.Attention | None:
            if self.side != "item":
                return None
            filters, score = model.get_layer("filters"), model.get_layer("score")
            return parts.Attention(
                vocabulary="\n".join(text.public_words),
                max_words=self.max_words,
                item_vectors=layers.value(towers["item"](np.arange(len(train.items)))),
                projected=layers.value(filters(vectors.table)),
                **{weight.name: layers.value(weight) for weight in score.weights},
            )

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
