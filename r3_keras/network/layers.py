"""Layers and losses that several networks use."""

import numpy as np

from r3_keras.data.events import Standardisation
from r3_keras.network import keras, ops
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Tensor

WINDOW = 3


def value(variable: Tensor) -> Array:
    """A variable or tensor as a NumPy array."""
    return np.array(ops.convert_to_numpy(variable))


class Penalty(keras.regularizers.Regularizer):
    """Σ strength · (weight − centre)². `strength` may differ by column."""

    def __init__(self, strength: float | Array, centre: float | Array = 0.0) -> None:
        self.strength, self.centre = np.float32(strength), np.float32(centre)

    def __call__(self, weights: Tensor) -> Tensor:
        return ops.sum(self.strength * ops.square(weights - self.centre))


def frozen_table(values: Array, name: str) -> keras.layers.Embedding:
    """A lookup of fixed rows."""
    layer = keras.layers.Embedding(*values.shape, "zeros", trainable=False, name=name)
    layer.build()
    layer.embeddings.assign(values)
    return layer


class Filters(keras.layers.Layer):
    """[words, width] vectors to [words, WINDOW × filters]: what each adds at each window place."""

    def __init__(
        self,
        filters: int,
        initializer: str | keras.initializers.Initializer = "glorot_uniform",
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        self._filters, self._initializer = filters, initializer

    def build(self, shape: tuple) -> None:
        self.kernel = self.add_weight(
            (WINDOW, shape[-1], self._filters), self._initializer, name="kernel"
        )

    def call(self, vectors: Tensor) -> Tensor:
        stacked = ops.reshape(ops.transpose(self.kernel, (0, 2, 1)), (-1, vectors.shape[-1]))
        # This way round, the gradient never transposes the large operand.
        return ops.matmul(vectors, ops.transpose(stacked))


def lookup(table: Tensor, rows: Tensor) -> Tensor:
    """The given rows of a table."""
    return ops.take(table, rows, axis=0)


def squared_error(predicted: Tensor, target: Tensor, share: Tensor) -> Tensor:
    """[1]. `share` is 1 / batch size on real rows and 0 on those that fill a batch."""
    return ops.sum(share * ops.square(predicted - target), keepdims=True)


def objective(inputs: dict[str, Tensor], loss: Tensor, errors: Tensor) -> keras.Model:
    """What the loop trains: from a batch to [1, 1 + tasks], the loss and then each task's error."""
    return keras.Model(
        inputs, ops.expand_dims(ops.concatenate([loss, errors]), 0), name="objective"
    )


def predict_ratings(
    scoring: keras.Model,
    vectors: tuple[Array, Array],
    rows: tuple[Array, Array],
    standardisation: Standardisation,
    scale: tuple[float, float],
) -> Array:
    """Ratings from a model that maps a user's and an item's vector to a standardised score."""
    scores = np.empty(len(rows[0]))
    for part in arrays.slices(len(scores), 65_536):
        pair = [table[own[part]] for table, own in zip(vectors, rows, strict=True)]
        scores[part] = value(scoring(pair))
    return np.clip(standardisation.undo(scores), *scale)
