"""The layers around the scorer: offsets, the link, and the loss."""

from typing import Any

import keras
import numpy as np
from keras import ops

from r3_keras.arrays import Array
from r3_keras.network import scorers

Tensor = Any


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


@keras.saving.register_keras_serializable("r3")
class Offset(keras.layers.Layer):
    """One side's offset: a weighted sum of [its own offset, its habits], at first the former."""

    anchored = True

    def build(self, shape: tuple) -> None:
        self.kernel = self.add_weight(shape[-1:], "zeros", name="kernel")
        self.kernel.assign(np.eye(1, shape[-1], dtype=np.float32)[0])

    def call(self, columns: Tensor) -> Tensor:
        return ops.sum(columns * self.kernel, axis=1)


@keras.saving.register_keras_serializable("r3")
class Link(keras.layers.Layer):
    """A rising, piecewise linear function of the standardised score, at first the identity.

    Ratings bunch at the top of their scale, where a point of score is worth less than lower down.
    """

    anchored = True
    KNOTS = np.array([-50, -1.2, -0.6, -0.25, 0, 0.25, 0.6, 1.2, 50], np.float32)

    def build(self, shape: tuple) -> None:
        self.log_slopes = self.add_weight((len(self.KNOTS) - 1,), "zeros", name="log_slopes")

    def call(self, score: Tensor) -> Tensor:
        low, high = self.KNOTS[:-1], self.KNOTS[1:]
        covered = ops.minimum(ops.maximum(score[:, None], low), high) - np.clip(0, low, high)
        return ops.sum(covered * ops.exp(2 * self.log_slopes), axis=1)

    def points(self) -> Array:
        """[2, knots]: the scores and the values between which the link is linear."""
        return np.stack([self.KNOTS, scorers.value(self(self.KNOTS))])


class SquaredError(keras.layers.Layer):
    """Eq. 3 and 4. `share` is 1 / batch size on real rows and 0 on those that fill a batch."""

    def call(self, predicted: Tensor, target: Tensor, share: Tensor) -> Tensor:
        return ops.sum(share * ops.square(predicted - target), keepdims=True)


class UncertaintyWeights(keras.layers.Layer):
    """Eq. 5 less its L2: Σ error / σ² + log Π σ. A lone error is its own loss."""

    def build(self, shape: tuple) -> None:
        self.log_sigma = self.add_weight(shape, "zeros", trainable=shape[0] > 1, name="log_sigma")

    def call(self, errors: Tensor) -> Tensor:
        """[1, 1 + tasks]: the loss, then the raw errors."""
        loss = ops.sum(errors * ops.exp(-2 * self.log_sigma) + self.log_sigma, keepdims=True)
        return ops.concatenate([loss, errors])[None]


def objective(inputs: dict[str, Tensor], errors: list[Tensor]) -> keras.Model:
    """A model from a batch to [1, 1 + tasks]: the loss before L2, then each task's raw error."""
    joined = ops.concatenate(errors) if len(errors) > 1 else errors[0]
    return keras.Model(inputs, UncertaintyWeights(name="tasks")(joined), name="objective")
