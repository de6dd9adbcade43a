"""The Keras network: one item embedding under the history and the candidates.

    item vector = unit(free embedding + a map of its reviews' profile + a bag of its fields)
    score = query(recent items' vectors) · item vector + gated popularity before that moment

The loss is a softmax over the next item and a sample of the others.
"""

import dataclasses
from typing import Any

import numpy as np

from r3_keras.data import content as content_module
from r3_keras.data import ids
from r3_keras.lists import lists, query, recent
from r3_keras.network import keras, layers, ops
from r3_keras.numerics.arrays import Array

Tensor = Any
POOLS, DROPOUT, _UNITS = 2, 0.4, 128


def _normal(spread: float) -> Any:
    return keras.initializers.RandomNormal(stddev=spread)


class ItemEmbedding(keras.layers.Layer):
    """Every item's vector, before it is given length 1."""

    def __init__(
        self,
        width: int,
        profiles: Array,
        content: content_module.Content,
        worth: Array,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._terms, self._own = content.terms.tocoo(), content.vectors
        # A term of one item would be a second free embedding, which no new item could have.
        sharing = np.maximum(np.bincount(self._terms.col, minlength=len(worth)), 1)
        self._say = (worth / 2 * (sharing - 1) / (sharing + 2)).astype(np.float32)[:, None]
        self.free = self.add_weight((len(profiles), width), _normal(0.02), name="free")
        self.profiles = self.add_weight(profiles.shape, "zeros", trainable=False, name="profiles")
        self.profiles.assign(profiles)
        self.text_map, self.term_vectors, self.vector_map = (
            self.add_weight((size, width), _normal(spread), name=name) if size else None
            for name, size, spread in (
                ("text_map", profiles.shape[1], 0.03),
                ("term_vectors", self._terms.shape[1], 0.1),
                ("vector_map", self._own.shape[1], 0.1),
            )
        )

    def term_table(self) -> Tensor:
        """[terms, width] what each term adds."""
        return ops.multiply(self.term_vectors, self._say)

    def call(self, is_free: Tensor, uses: Tensor) -> Tensor:
        """`is_free` [items] drops free embeddings, and `uses` [2] the text and the fields."""
        total, terms = self.free * is_free[:, None], self._terms
        if self.text_map is not None:
            total += ops.matmul(self.profiles, uses[0] * self.text_map)
        if self.term_vectors is not None:
            each = layers.lookup(uses[1] * self.term_table(), terms.col) * terms.data[:, None]
            total += ops.segment_sum(each, terms.row, terms.shape[0])
        if self.vector_map is not None:
            total += ops.matmul(self._own, uses[1] * self.vector_map)
        return total

    def compute_output_shape(self, *_: tuple, **__: tuple) -> tuple:
        return self.free.shape


class Query(keras.layers.Layer):
    """`query.query`, with its weights."""

    def __init__(self, width: int, window: recent.Window, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._is_sequence, gaps, seen = window.is_sequence, recent.NO_GAP + 1, (POOLS + 1) * width
        self.slots = self.add_weight((window.slots, POOLS), "zeros", name="slots")
        self.slots.assign(-np.outer(np.arange(window.slots), [0.3, 0.02]))  # One short, one long.
        self.gaps = self.add_weight((gaps, POOLS), "zeros", name="gaps")
        self.hidden = self.add_weight((seen, _UNITS), _normal(seen**-0.5), name="hidden")
        self.away = self.add_weight((gaps, _UNITS), "zeros", name="away")
        self.out = self.add_weight((_UNITS, width), _normal(0.01), name="out")
        self.gate = self.add_weight((1 + lists.HALF_LIVES,), "zeros", name="gate")
        self.gate.assign([0, 0.1, 0.1, 0.2, 0.1])
        self.gate_shifts = self.add_weight((gaps, *self.gate.shape), "zeros", name="gate_shifts")

    def read(self, convert: Any) -> query.Weights:
        """The weights, each through `convert`."""
        return query.Weights(
            *(convert(getattr(self, f.name)) for f in dataclasses.fields(query.Weights))
        )

    def call(
        self, vectors: Tensor, pulls: Tensor, gaps: Tensor, kept: Tensor
    ) -> tuple[Tensor, Tensor]:
        weights, kept = self.read(ops.convert_to_tensor), ops.where(kept, 1 / (1 - DROPOUT), 0.0)
        return query.query(
            weights, vectors, pulls, gaps, is_sequence=self._is_sequence, kept=kept, ops=ops
        )


class SampledSoftmax(keras.layers.Layer):
    """[1]: the mean of -log p(next item), from its score and those of shared negatives."""

    def call(
        self, table: Tensor, queries: Tensor, gates: Tensor, batch: dict[str, Tensor]
    ) -> Tensor:
        """Rows come in groups that are close in time, and share the negatives' popularity."""
        own = ops.sum(queries * layers.lookup(table, batch["target"]), axis=1)
        own += ops.sum(gates * batch["target_popularity"], axis=1)
        groups = ops.shape(batch["popularity"])[0]
        by_group = ops.matmul(
            ops.reshape(gates, (groups, -1, lists.HALF_LIVES)), batch["popularity"]
        )
        others = ops.matmul(queries, ops.transpose(layers.lookup(table, batch["negatives"])))
        others += ops.reshape(by_group, ops.shape(others))
        odds = ops.exp(ops.minimum(others - own[:, None], 50.0))
        odds *= ops.where(batch["is_rival"], batch["stands_for"], 0.0)
        return ops.sum(batch["share"] * ops.log1p(ops.sum(odds, axis=1)), keepdims=True)

    def compute_output_shape(self, *_: Any, **__: Any) -> tuple:
        return (1,)


class Network:
    """The Keras models of one fit.

    Attributes:
        item_embedding: The layer that the history and the candidates share.
        query: The weights above it.
        objective: From one of `batches.Batches`' batches to its loss.
    """

    def __init__(
        self,
        items: ids.IdIndex,
        width: int,
        window: recent.Window,
        profiles: Array,
        content: content_module.Content,
        worth: Array,
        negatives: int,
    ) -> None:
        self._items, slots = items, (window.slots,)
        whole = {"history": slots, "gaps": slots, "target": (), "negatives": ()}
        real = {"pulls": slots, "is_free": (), "uses": (), "share": (), "stands_for": ()}
        real |= {"target_popularity": (lists.HALF_LIVES,)}
        real |= {"popularity": (lists.HALF_LIVES, negatives)}
        masks = {"kept": (POOLS + 1, width), "is_rival": (negatives,)}
        inputs = {
            name: keras.Input(shape, dtype=dtype, name=name)
            for dtype, shapes in {"int32": whole, "float32": real, "bool": masks}.items()
            for name, shape in shapes.items()
        }
        self.item_embedding = ItemEmbedding(width, profiles, content, worth, name="item_embedding")
        self.query = Query(width, window, name="query")
        table = keras.layers.UnitNormalization()(
            self.item_embedding(inputs["is_free"], inputs["uses"])
        )
        recent_vectors = layers.lookup(table, inputs["history"])
        queries, gates = self.query(recent_vectors, inputs["pulls"], inputs["gaps"], inputs["kept"])
        loss = SampledSoftmax(name="sampled_softmax")(table, queries, gates, inputs)
        self.objective = layers.objective(inputs, loss, loss)

    @property
    def item_ids(self) -> list[str]:
        """The item of each row of the embedding."""
        return self._items.strings()

    @property
    def undecayed(self) -> list[Any]:
        """The weights that decay leaves alone: all but the embedding and the two dense layers."""
        return [w for w in self.query.weights if w.name not in ("hidden", "out")]
