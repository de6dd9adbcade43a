"""What the paper's rating head lacks: other scorers, offsets and a link."""

import numpy as np

from r3_keras.network import keras, ops
from r3_keras.network.layers import value
from r3_keras.numerics import link
from r3_keras.numerics.arrays import Array, Tensor
from r3_keras.paper.rating_head import Folded, OuterProduct, Scorer


@keras.saving.register_keras_serializable("r3")
class Dot(Scorer):
    """A scaled dot product, plus a constant."""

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


@keras.saving.register_keras_serializable("r3")
class Offset(keras.layers.Layer):
    """One side's offset: a multiple of its vector's first column, at first 1."""

    def build(self, shape: tuple) -> None:
        self.kernel = self.add_weight(shape[-1:], "zeros", name="kernel")
        self.kernel.assign(np.eye(1, shape[-1], dtype=np.float32)[0])

    def call(self, columns: Tensor) -> Tensor:
        return ops.sum(columns * self.kernel, axis=1)


@keras.saving.register_keras_serializable("r3")
class Link(keras.layers.Layer):
    """The link, on a standardised score; at first the identity."""

    def build(self, shape: tuple) -> None:
        self.log_slopes = self.add_weight((len(link.BENDS),), "zeros", name="log_slopes")

    def slopes(self) -> Tensor:
        """Each piece's slope."""
        return ops.exp(2 * self.log_slopes)

    def call(self, score: Tensor) -> Tensor:
        return link.through_zero(score, ops.matmul(link.BENDS, self.slopes()), ops)


# These layers start as the plain model, and their L2 pulls towards that start and not towards 0.
ANCHORED = (Dot, Offset, Link)
BY_NAME = {"outer": OuterProduct, "dot": Dot, "mlp": Mlp}
