"""Adam on large embedding tables, on a CPU.

Under L2 every row moves in every step, which takes most of the time. TensorFlow's own kernel does
that in one pass over the memory, where XLA takes four. And where a batch touches very few of the
rows, a few batches' gradients make one step, scaled so that it stands for as many steps.
"""

import contextlib
from collections.abc import Iterator

from r3_keras.network import keras, layers
from r3_keras.numerics.arrays import Tensor

# A smaller table fits in the cache, where XLA is as fast. More pooled batches would lag too far.
LEAST_SIZE, MOST_POOLED = 500_000, 16
# Batches are pooled until they have touched about one row in this many.
_SPARSE = 8


def large(objective: keras.Model) -> list[keras.Variable]:
    """The trained tables that are worth it: large `Embedding`s under a plain `layers.Penalty`."""
    return [
        weight
        for weight in objective.trainable_weights
        if weight.name == "embeddings"
        and weight.shape.num_elements() >= LEAST_SIZE
        and isinstance(weight.regularizer, layers.Penalty)
        and not weight.regularizer.centre.any()
    ]


class Adam:
    """Steps one table, with the settings and the step count of a Keras optimiser."""

    def __init__(self, optimizer: keras.optimizers.Adam, table: keras.Variable) -> None:
        import tensorflow as tf

        self._optimizer, self.table, self._penalty = optimizer, table, table.regularizer
        self.moments = [keras.Variable("zeros", table.shape) for _ in range(2)]
        self._pooled: list[tuple[Tensor, Tensor]] = []
        self._step = tf.function(self._apply, autograph=False, reduce_retracing=True)

    @contextlib.contextmanager
    def unpenalised(self) -> Iterator[None]:
        """Keeps the table's penalty out of a model's `losses`, since `flush` applies it."""
        self.table.regularizer = None
        try:
            yield
        finally:
            self.table.regularizer = self._penalty

    def add(self, rows: Tensor, values: Tensor) -> None:
        """Takes one batch's gradient, after the optimiser's own step."""
        self._pooled.append((rows, values))
        if len(self._pooled) >= min(self.table.shape[0] // (_SPARSE * len(rows)), MOST_POOLED):
            self.flush()

    def flush(self) -> None:
        """Takes the step for the batches so far."""
        if pooled := self._pooled:
            self._pooled = []
            rows, values = (keras.ops.concatenate(list(own)) for own in zip(*pooled, strict=True))
            self._step(rows, values, keras.ops.convert_to_tensor(len(pooled), "float32"))

    def _apply(self, rows: Tensor, values: Tensor, batches: Tensor) -> None:
        import tensorflow as tf

        own, table = self._optimizer, self.table.value
        count, penalty_gradient = (
            tf.cast(own.iterations, "float32"),
            2 * self._penalty.strength * table,
        )
        tf.raw_ops.ResourceApplyAdam(
            var=table.handle,
            m=self.moments[0].value.handle,
            v=self.moments[1].value.handle,
            beta1_power=own.beta_1**count,
            beta2_power=own.beta_2**count,
            lr=own.learning_rate * batches**0.5,
            beta1=own.beta_1**batches,
            beta2=own.beta_2**batches,
            epsilon=own.epsilon / batches**0.5,
            grad=tf.tensor_scatter_nd_add(penalty_gradient, rows[:, None], values / batches),
        )
