"""The link: a rising, piecewise linear function of a score.

Ratings bunch at the top of their scale, where a point of score is worth less than lower down.
"""

from types import ModuleType

import numpy as np

from r3_keras.numerics.arrays import Array, Tensor

# In standard deviations of the rating. No score reaches the outer two.
KNOTS = np.array([-50, -1.2, -0.6, -0.25, 0, 0.25, 0.6, 1.2, 50], np.float32)
# From each piece's slope to the change of slope where it starts.
BENDS = np.eye(len(KNOTS) - 1, dtype=np.float32) - np.eye(len(KNOTS) - 1, k=-1, dtype=np.float32)


def bent(scores: Tensor, knots: Array, bends: Tensor, ops: ModuleType = np) -> Tensor:
    """Σ bend · max(score, knot), for a column of `knots`. `ops` may be Keras's or TensorFlow."""
    return ops.einsum("k,kn->n", bends, ops.maximum(scores, knots))


def through_zero(scores: Tensor, bends: Tensor, ops: ModuleType = np) -> Tensor:
    """The link on `KNOTS` that has these bends and leaves 0 where it is."""
    knots = KNOTS[:-1, None]
    return bent(scores, knots, bends, ops) - bent(np.zeros(1, np.float32), knots, bends, ops)


def points(slopes: Array) -> Array:
    """[2, knots]: the scores and the values between which that link is straight."""
    return np.stack([KNOTS, through_zero(KNOTS, BENDS @ slopes.astype(np.float64))])
