"""From a user's recent items to their query vector. Keras trains this, and NumPy serves it.

The items' vectors are pooled by attention on their basket's place and age, once for the short term
and once for the long. A small network adds to the mean of the pools, and a gate, which goes by how
long the user has been away, weighs the result against popularity.
"""

import dataclasses
from types import ModuleType

import numpy as np

from r3_keras.numerics.arrays import Array, Tensor

POOLS = 2
# Cosines are divided by this. Lower makes the softmax sharper, and its gradients noisier.
_TEMPERATURE = 0.15
# Pooled unit vectors are short. This brings the hidden layer's inputs up to the size that its
# initial weights expect, and its outputs back down.
_HIDDEN_GAIN = 3
# Added to the query's squared length before it is normalised, so that a weak history, such as one
# disliked item, gives a short query, and no history gives none.
_SOFTENING = 0.05
# A gate under which only the counts of all time matter, and the history only settles their ties.
POPULARITY_GATE = np.array([-9, 0, 0, 0, 1], np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Weights:
    """The weights above the item embedding. Those "by age" go by the newest item's.

    Attributes:
        slot_logits: [slots, POOLS] the attention on each basket's place.
        age_logits: [ages, POOLS] the attention on each item's own age.
        hidden_kernel: [(POOLS + 1) × width, units] from the pools and the newest basket.
        hidden_bias_by_age: [ages, units].
        output_kernel: [units, width].
        gate: [1 + half-lives] the log of the history's weight, then popularity's weights.
        gate_by_age: [ages, 1 + half-lives] added to those.
    """

    slot_logits: Array
    age_logits: Array
    hidden_kernel: Array
    hidden_bias_by_age: Array
    output_kernel: Array
    gate: Array
    gate_by_age: Array

    def for_popularity(self) -> Weights:
        """Weights under which only the counts of all time matter."""
        no_change = np.zeros_like(self.gate_by_age)
        return dataclasses.replace(self, gate=POPULARITY_GATE, gate_by_age=no_change)


def query(
    network: Weights,
    vectors: Tensor,
    weights: Tensor,
    ages: Tensor,
    places: Tensor,
    *,
    is_sequence: bool,
    dropout_mask: Tensor = 1.0,
    ops: ModuleType = np,
) -> tuple[Tensor, Tensor]:
    """The query [requests, width], and popularity's weights [requests, half-lives].

    Args:
        network: Arrays, or Keras's variables.
        vectors: [requests, slots, width] vectors of the recent items.
        weights: [requests, slots]; see `RecentItems`.
        ages: The same.
        places: The same.
        is_sequence: If not, every slot is alike, and no item is the newest.
        dropout_mask: [requests, POOLS + 1, width].
        ops: NumPy or `keras.ops`.
    """
    # A set multiplies by 0 and does not skip, so that every weight has a gradient.
    order_weight, newest_age = 1.0 if is_sequence else 0.0, ages[:, 0]

    logits = order_weight * ops.take(network.slot_logits, places, axis=0) + ops.take(
        network.age_logits, ages, axis=0
    )
    attention = ops.exp(logits) * ops.sign(weights)[:, :, None]  # [requests, slots, POOLS]
    attention = attention / (ops.sum(attention, axis=1, keepdims=True) + 1e-6) * weights[:, :, None]
    is_newest = ops.where(places == 0, ops.sign(weights), 0.0)
    shares = (
        is_newest * weights / ops.sqrt(ops.maximum(ops.sum(is_newest, axis=1, keepdims=True), 1))
    )
    # The pools, and then the newest basket.
    mixes = ops.concatenate([ops.swapaxes(attention, 1, 2), order_weight * shares[:, None]], axis=1)
    inputs = ops.matmul(mixes, vectors) * dropout_mask

    flat = ops.reshape(inputs, (-1, network.hidden_kernel.shape[0]))
    bias = ops.take(network.hidden_bias_by_age, newest_age, axis=0)
    hidden = ops.maximum(_HIDDEN_GAIN * ops.matmul(flat, network.hidden_kernel) + bias, 0)
    residual = ops.matmul(hidden, network.output_kernel) / _HIDDEN_GAIN
    direction = ops.mean(inputs[:, :POOLS], axis=1) + residual

    gate = network.gate + ops.take(network.gate_by_age, newest_age, axis=0)
    length = ops.sqrt(ops.sum(direction * direction, axis=1, keepdims=True) + _SOFTENING)
    strength = ops.exp(gate[:, :1]) * ops.max(weights, axis=1, keepdims=True) / _TEMPERATURE
    return direction / length * strength, gate[:, 1:]
