"""Scorers: a user's and an item's vector in, a standardised rating out."""

from typing import Any

import keras
import numpy as np
from keras import ops

from r3_keras.arrays import Array

Tensor = Any
# Each side's [IDs, 1 + width] table of [offset, factors], and a constant.
Folded = tuple[Array, Array, float]


def value(variable: Tensor) -> Array:
    """A variable or tensor as a NumPy array."""
    return np.array(ops.convert_to_numpy(variable))


class Scorer(keras.layers.Layer):
    """Maps two [batch, rank] vectors to [batch] scores. Subclass it to add your own."""

    def fold(self, users: Array, items: Array) -> Folded | None:
        """Rewrites the scorer as offsets plus a dot product, or None if it has no such form."""
        return None


@keras.saving.register_keras_serializable("r3")
class OuterProduct(Scorer):
    """The paper's scorer: a linear regressor on [u, v, u ⊗ v]."""

    def build(self, user_shape: tuple, item_shape: tuple) -> None:
        rank = user_shape[-1]
        self.kernel = self.add_weight((rank * (rank + 2),), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((), "zeros", name="bias")

    def call(self, user: Tensor, item: Tensor) -> Tensor:
        outer = ops.reshape(user[:, :, None] * item[:, None, :], (-1, user.shape[-1] ** 2))
        return ops.sum(ops.concatenate([user, item, outer], axis=1) * self.kernel, 1) + self.bias

    def fold(self, users: Array, items: Array) -> Folded:
        """The regressor is linear, so it equals a·u + b·v + (Wᵀu)·v exactly."""
        rank = users.shape[1]
        a, b, w = np.split(value(self.kernel), [rank, 2 * rank])
        factors = users @ w.reshape(rank, rank)
        return np.c_[users @ a, factors], np.c_[items @ b, items], float(value(self.bias))


@keras.saving.register_keras_serializable("r3")
class Dot(Scorer):
    """A scaled dot product, plus a constant."""

    anchored = True

    def build(self, user_shape: tuple, item_shape: tuple) -> None:
        self.scale = self.add_weight((), "ones", name="scale")
        self.bias = self.add_weight((), "zeros", name="bias")

    def call(self, user: Tensor, item: Tensor) -> Tensor:
        return self.scale * ops.sum(user * item, axis=1) + self.bias

    def fold(self, users: Array, items: Array) -> Folded:
        """The scale goes into the users."""
        padding = ((0, 0), (1, 0))
        scaled = users * value(self.scale)
        return np.pad(scaled, padding), np.pad(items, padding), float(value(self.bias))


@keras.saving.register_keras_serializable("r3")
class Mlp(Scorer):
    """One hidden layer on [u, v, u·v by element]. It cannot fold, so Keras serves it."""

    def build(self, user_shape: tuple, item_shape: tuple) -> None:
        rank = user_shape[-1]
        self.hidden = keras.layers.Dense(4 * rank, activation="relu")
        self.out = keras.layers.Dense(1)
        self.hidden.build((None, 3 * rank))
        self.out.build((None, 4 * rank))

    def call(self, user: Tensor, item: Tensor) -> Tensor:
        return self.out(self.hidden(ops.concatenate([user, item, user * item], axis=1)))[:, 0]


BY_NAME = {"outer": OuterProduct, "dot": Dot, "mlp": Mlp}
