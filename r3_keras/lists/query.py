"""From a user's recent items to their query. Keras trains this function, and NumPy serves it."""

import dataclasses
from typing import Any

import numpy as np

from r3_keras.numerics.arrays import Array

TEMPERATURE = 0.15


@dataclasses.dataclass(frozen=True, eq=False)
class Weights:
    """The weights above the item embedding.

    Attributes:
        slots: [slots, pools] each slot's say in each pool.
        gaps: [gaps, pools] the same for how long ago an item was.
        hidden: [(pools + 1) × width, units] from the pools and the last item.
        away: [gaps, units] the hidden layer's bias, by how long the user has been away.
        out: [units, width].
        gate: [1 + half-lives] the log of the history's weight, and popularity's weights.
        gate_shifts: [gaps, 1 + half-lives] added to those, by how long the user has been away.
    """

    slots: Array
    gaps: Array
    hidden: Array
    away: Array
    out: Array
    gate: Array
    gate_shifts: Array


def query(
    weights: Weights,
    vectors: Any,
    pulls: Any,
    gaps: Any,
    *,
    is_sequence: bool,
    kept: Any = 1.0,
    ops: Any = np,
) -> tuple[Any, Any]:
    """Pools the recent items twice, and adds what a small network makes of those and the last.

    Args:
        weights: Arrays, or Keras's variables.
        vectors: [requests, slots, width] vectors of the recent items.
        pulls: [requests, slots]; see `Recent`.
        gaps: The same.
        is_sequence: If not, every slot is alike.
        kept: A dropout mask [requests, pools + 1, width].
        ops: NumPy or `keras.ops`.

    Returns:
        The query [requests, width], and popularity's weights [requests, half-lives].
    """
    order, away = float(is_sequence), gaps[:, 0]
    say = ops.exp(order * weights.slots + ops.take(weights.gaps, gaps, axis=0))
    say = say * ops.sign(pulls)[:, :, None]
    say = say / (ops.sum(say, axis=1, keepdims=True) + 1e-6) * pulls[:, :, None]
    pools = ops.matmul(ops.swapaxes(say, 1, 2), vectors)
    last = vectors[:, :1] * (order * pulls[:, :1, None])
    seen = ops.concatenate([pools, last], axis=1) * kept
    hidden = 3 * ops.matmul(ops.reshape(seen, (-1, weights.hidden.shape[0])), weights.hidden)
    hidden = ops.maximum(hidden + ops.take(weights.away, away, axis=0), 0)
    joined = ops.mean(seen[:, :-1], axis=1) + ops.matmul(hidden, weights.out) / 3
    gate = weights.gate + ops.take(weights.gate_shifts, away, axis=0)
    # A weak history, such as one disliked item, gives a short query; none gives none.
    length = ops.sqrt(ops.sum(joined * joined, axis=1, keepdims=True) + 0.05)
    strength = ops.exp(gate[:, :1]) * ops.max(pulls, axis=1, keepdims=True) / TEMPERATURE
    return joined / length * strength, gate[:, 1:]
