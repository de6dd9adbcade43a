"""The Keras network: one item embedding under the history and the candidates.

    item vector = unit(free vector + a map of its reviews' profile + a bag of its fields)
    score = query(recent items' vectors) · item vector + gated popularity before that time

The loss is a softmax over the next item and an importance-weighted sample of the others.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from r3_keras.lists import query, recent
from r3_keras.lists.inputs import Inputs
from r3_keras.lists.popularity import HALF_LIVES
from r3_keras.network import keras, layers, ops
from r3_keras.numerics.arrays import Array, Tensor

# Of the query's inputs. Most items have few rows, which the network would otherwise learn by heart.
DROPOUT = 0.4
# Twice the default width. The pools do most of the work, and the hidden layer only corrects them.
_HIDDEN_UNITS = 128
# Initial standard deviations. The free vector starts small, so that text and fields shape the
# embedding first. So does the hidden layer's output, so that the query starts as the pools' mean.
_FREE_STD, _TEXT_STD, _FIELD_STD, _OUTPUT_STD = 0.02, 0.03, 0.1, 0.01
# How fast each pool's attention falls with position at first: over about 3 items, and about 50.
_POOL_DECAYS = (0.3, 0.02)
# Popularity's initial weights, which add up to a half: the odds by which negatives are drawn.
_COUNT_WEIGHTS = (0.1, 0.1, 0.2, 0.1)
# A term that this many other items share has half of its full weight.
_ITEMS_FOR_HALF_WEIGHT = 3
# A term that makes the next item about seven times likelier then counts as 1.
_TERM_WEIGHT_SCALE = 0.5
# Caps an exponent, which would overflow single precision near 88.
_MAX_LOGIT = 50.0


def _normal(std: float) -> keras.initializers.Initializer:
    return keras.initializers.RandomNormal(stddev=std)


class ItemEmbedding(keras.layers.Layer):
    """Every item's vector, before it is given length 1."""

    def __init__(self, width: int, inputs: Inputs, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self._terms, own_vectors = inputs.features.terms.tocoo(), inputs.features.vectors
        # A term of one item would be a second free vector, which no new item could have.
        others = np.maximum(np.bincount(self._terms.col, minlength=self._terms.shape[1]) - 1, 0)
        weights = (
            _TERM_WEIGHT_SCALE * inputs.term_weights * others / (others + _ITEMS_FOR_HALF_WEIGHT)
        )
        self._term_weights = weights.astype(np.float32)[:, None]

        def kernel(rows: int, std: float, name: str) -> keras.Variable | None:
            return self.add_weight((rows, width), _normal(std), name=name) if rows else None

        def frozen(values: Array, name: str) -> keras.Variable:
            """A variable, since a graph cannot hold a constant of over 2 GB."""
            variable = self.add_weight(values.shape, "zeros", trainable=False, name=name)
            variable.assign(values)
            return variable

        items, profile_width = inputs.profiles.shape
        self.free = self.add_weight((items, width), _normal(_FREE_STD), name="free")
        self.profiles = frozen(inputs.profiles, "profiles")
        self.own_vectors = frozen(own_vectors, "own_vectors")
        self.text_map = kernel(profile_width, _TEXT_STD, "text_map")
        self.term_vectors = kernel(self._terms.shape[1], _FIELD_STD, "term_vectors")
        self.vector_map = kernel(own_vectors.shape[1], _FIELD_STD, "vector_map")

    def term_table(self) -> Tensor:
        """[terms, width] what each term adds."""
        return ops.multiply(self.term_vectors, self._term_weights)

    def call(self, free_mask: Tensor, sources: Tensor) -> Tensor:
        """`free_mask` [items] drops free vectors, and `sources` [2] the text and the fields."""
        total, terms = self.free * free_mask[:, None], self._terms
        uses_text, uses_fields = sources[0], sources[1]
        if self.text_map is not None:
            total += ops.matmul(self.profiles, uses_text * self.text_map)
        if self.term_vectors is not None:
            vectors = layers.lookup(uses_fields * self.term_table(), terms.col)
            total += ops.segment_sum(vectors * terms.data[:, None], terms.row, terms.shape[0])
        if self.vector_map is not None:
            total += ops.matmul(self.own_vectors, uses_fields * self.vector_map)
        return total

    def compute_output_shape(self, *_: tuple, **__: tuple) -> tuple:
        return self.free.shape


class Query(keras.layers.Layer):
    """`query.query`, with its weights."""

    def __init__(self, width: int, window: recent.Window, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self._is_sequence, inputs = window.is_sequence, (query.POOLS + 1) * width

        def zeros(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", name=name)

        def kernel(name: str, rows: int, columns: int, std: float) -> keras.Variable:
            return self.add_weight((rows, columns), _normal(std), name=name)

        self.slot_logits = zeros("slot_logits", window.slots, query.POOLS)
        self.slot_logits.assign(-np.outer(np.arange(window.slots), _POOL_DECAYS))
        self.age_logits = zeros("age_logits", recent.AGES, query.POOLS)
        self.hidden_kernel = kernel("hidden_kernel", inputs, _HIDDEN_UNITS, inputs**-0.5)
        self.hidden_bias_by_age = zeros("hidden_bias_by_age", recent.AGES, _HIDDEN_UNITS)
        self.output_kernel = kernel("output_kernel", _HIDDEN_UNITS, width, _OUTPUT_STD)
        self.gate = zeros("gate", 1 + HALF_LIVES)
        self.gate.assign([0, *_COUNT_WEIGHTS])
        self.gate_by_age = zeros("gate_by_age", recent.AGES, 1 + HALF_LIVES)

    def read(self, convert: Callable[[keras.Variable], Tensor]) -> query.Weights:
        """The weights, each through `convert`."""
        names = (field.name for field in dataclasses.fields(query.Weights))
        return query.Weights(**{name: convert(getattr(self, name)) for name in names})

    def call(
        self, vectors: Tensor, weights: Tensor, ages: Tensor, places: Tensor, dropout_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        return query.query(
            self.read(ops.convert_to_tensor),
            vectors,
            weights,
            ages,
            places,
            is_sequence=self._is_sequence,
            dropout_mask=ops.where(dropout_mask, 1 / (1 - DROPOUT), 0.0),
            ops=ops,
        )


class SampledSoftmax(keras.layers.Layer):
    """[1]: the mean of -log p(next item), from its score and those of shared negatives."""

    def call(
        self, table: Tensor, queries: Tensor, gates: Tensor, batch: dict[str, Tensor]
    ) -> Tensor:
        """Rows come in groups that are close in time, and share the negatives' popularity."""
        target_scores = ops.sum(queries * layers.lookup(table, batch["target"]), axis=1)
        target_scores += ops.sum(gates * batch["target_counts"], axis=1)
        groups, _, negatives = batch["negative_counts"].shape
        vectors = ops.transpose(layers.lookup(table, batch["negatives"]))
        # One product gives each negative's score less the target's. Each further pass over
        # [rows, negatives] would cost about as much as that product.
        left = ops.concatenate([queries, gates, target_scores[:, None]], axis=1)
        right = ops.concatenate(
            [
                ops.broadcast_to(vectors, (groups, *vectors.shape)),
                batch["negative_counts"],
                ops.full((groups, 1, negatives), -1.0),
            ],
            axis=1,
        )
        leads = ops.matmul(ops.reshape(left, (groups, -1, left.shape[1])), right)
        leads = ops.reshape(leads, (-1, negatives))
        leads += ops.stop_gradient(ops.minimum(leads, _MAX_LOGIT) - leads)
        odds = ops.exp(leads) * ops.cast(batch["is_negative"], "float32") * batch["importance"]
        return ops.sum(batch["share"] * ops.log1p(ops.sum(odds, axis=1)), keepdims=True)

    def compute_output_shape(self, *_: object, **__: object) -> tuple:
        return (1,)


class Network:
    """The Keras models of one fit.

    Attributes:
        item_embedding: The layer that the history and the candidates share.
        query: The weights above it.
        objective: From one of `batches.Batches`' batches to its loss.
    """

    def __init__(self, inputs: Inputs, width: int, negatives: int) -> None:
        self._items, slots = inputs.events.items, inputs.window.slots
        shapes = {  # After the first axis, which the comments name where it is not the rows.
            "history": ("int32", (slots,)),
            "history_weights": ("float32", (slots,)),
            "ages": ("int32", (slots,)),
            "places": ("int32", (slots,)),
            "dropout_mask": ("bool", (query.POOLS + 1, width)),
            "target": ("int32", ()),
            "target_counts": ("float32", (HALF_LIVES,)),
            "is_negative": ("bool", (negatives,)),
            "share": ("float32", ()),
            "negatives": ("int32", ()),  # Negatives.
            "importance": ("float32", ()),  # Negatives.
            "negative_counts": ("float32", (HALF_LIVES, negatives)),  # Groups.
            "free_mask": ("float32", ()),  # Items.
            "sources": ("float32", ()),  # Text and fields.
        }
        batch = {
            name: keras.Input(shape, dtype=dtype, name=name)
            for name, (dtype, shape) in shapes.items()
        }
        self.item_embedding = ItemEmbedding(width, inputs, name="item_embedding")
        self.query = Query(width, inputs.window, name="query")
        sums = self.item_embedding(batch["free_mask"], batch["sources"])
        table = keras.layers.UnitNormalization()(sums)  # [items, width]
        history = layers.lookup(table, batch["history"])  # [rows, slots, width]
        queries, gates = self.query(
            history, batch["history_weights"], batch["ages"], batch["places"], batch["dropout_mask"]
        )
        loss = SampledSoftmax(name="sampled_softmax")(table, queries, gates, batch)
        self.objective = layers.objective(batch, loss, loss)

    @property
    def item_ids(self) -> list[str]:
        """The item of each row of the embedding."""
        return self._items.strings()

    @property
    def undecayed(self) -> list[keras.Variable]:
        """The weights that decay leaves alone: all but the embedding and the two kernels."""
        return [weight for weight in self.query.weights if not weight.name.endswith("kernel")]
