"""The left half of Figure 1: a user's and an item's vector in, a standardised rating out."""

import numpy as np

from r3_keras.network import keras, ops
from r3_keras.network.layers import value
from r3_keras.numerics.arrays import Array, Tensor

# Each side's [IDs, 1 + width] table of [offset, factors], and a constant.
Folded = tuple[Array, Array, float]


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
