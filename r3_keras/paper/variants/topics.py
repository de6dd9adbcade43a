"""The neural topic model that the paper's section 5 proposes (Cao et al., 2015), as a head.

    an item's topics = softmax(a linear map of its vector)
    a word's topics = sigmoid(a linear map of its frozen word vector)

A word of a review must match the review's item better than it matches another item, by a margin.
"""

import dataclasses

import numpy as np

from r3_keras import errors
from r3_keras.data.events import Events
from r3_keras.network import heads, keras, layers, ops, packing
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.paper import parts
from r3_keras.text import corpus, word_vectors
from r3_keras.text import tokens as tokens_module

# The words read of each review, the hinge's margin, and the words shown of each topic.
_WORDS_A_REVIEW, _MARGIN, _WORDS_SHOWN = 24, 0.5, 12
# Under the ratings' L2, the two maps would stay so small that most topics came out alike.
_ITEM_GAIN, _WORD_GAIN = 20.0, 5.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class TopicHead:
    """A regulariser on the item embedding. The trained model's `topics` has each topic's words.

    Attributes:
        topics: How many.
        vectors: "train", "google-news" or a word2vec file.
    """

    topics: int = 8
    vectors: str = "train"

    def __post_init__(self) -> None:
        errors.at_least(2, topics=self.topics)
        word_vectors.check_source(self.vectors)

    def head(self, towers: dict[str, keras.Model], train: Events) -> heads.Head | None:
        """Its prediction is the root of the mean hinge, and its target is 0. None with no text."""
        if (text := corpus.of(train)) is None:
            return None
        vectors, rows = text.word_vectors(self.vectors), np.flatnonzero(text.has_text)
        draws = arrays.mix(train.pair_hashes()[:, None] + np.arange(2, dtype=np.uint64))
        others = train.item_rows[draws[:, 0] % np.uint64(len(train))]

        def words_of(drawn: Array) -> Array:
            """Evenly spaced, from a start of the review's own."""
            lengths, starts = text.tokens.lengths[drawn, None], draws[drawn, 1:] % np.uint64(997)
            spaced = np.arange(_WORDS_A_REVIEW) * lengths // _WORDS_A_REVIEW
            places = (spaced + starts.astype(np.int64)) % lengths
            return text.tokens.ids[text.tokens.starts[drawn, None] + places]

        sampled = rows[:: len(rows) // 100_000 + 1]
        counts = np.bincount(words_of(sampled).ravel(), minlength=len(vectors.table))
        # Every item's reviews hold the commonest words, so those cannot tell two items apart.
        is_telling = (counts < 20 * counts.sum() / np.count_nonzero(counts)) & vectors.table.any(1)
        is_telling[: len(tokens_module.RESERVED)] = False
        table = _WORD_GAIN * vectors.table
        model = _topic_model(towers["item"], table, self.topics)
        distinct = packing.DistinctWords(len(vectors.table))

        def inputs(drawn: Array) -> Arrays:
            tokens = words_of(drawn)
            words, places = distinct(tokens * is_telling[tokens])
            pair = {"item": train.item_rows[drawn], "other": others[drawn]}
            return pair | {"words": words, "tokens": places}

        def stored() -> parts.Topics:
            """Each topic's words: those that it alone matches well, and that are used."""
            matches = layers.value(model.get_layer("word_topics")(table))
            lead = (matches - matches.mean(axis=1, keepdims=True)).T
            ranks = np.argsort(-lead * np.log1p(counts) * is_telling, axis=1)[:, :_WORDS_SHOWN]
            lines = (" ".join(text.public_words[word] for word in best) for best in ranks)
            return parts.Topics("\n".join(lines))

        return heads.Head(
            name="topic",
            model=model,
            rows=rows,
            targets=np.zeros(len(train), np.float32),
            inputs=inputs,
            notes={"word_vectors": vectors.name},
            stored=stored,
        )


def _topic_model(tower: keras.Model, word_table: Array, topics: int) -> keras.Model:
    shapes = {"item": (), "other": (), "words": (), "tokens": (_WORDS_A_REVIEW,)}
    inputs = {name: keras.Input(shape, dtype="int32", name=name) for name, shape in shapes.items()}
    of_item = keras.layers.Dense(topics, "softmax", use_bias=False, name="item_topics")
    own, other = (of_item(_ITEM_GAIN * tower(inputs[name])) for name in ("item", "other"))
    words = layers.frozen_table(word_table, "word_vectors")(inputs["words"])
    of_words = keras.layers.Dense(topics, "sigmoid", name="word_topics")(words)
    leads = ops.sum(layers.lookup(of_words, inputs["tokens"]) * (own - other)[:, None], axis=2)
    is_word = ops.cast(inputs["tokens"] > 0, "float32")
    hinge = ops.sum(is_word * ops.relu(_MARGIN - leads), axis=1) / (ops.sum(is_word, 1) + 1e-6)
    return keras.Model(inputs, ops.sqrt(hinge + 1e-6))
