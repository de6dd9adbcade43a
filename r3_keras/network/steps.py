"""Adam's steps on an objective, on one device or many."""

import contextlib
import dataclasses
import functools
import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from r3_keras import errors
from r3_keras.network import devices, keras, layers, tables
from r3_keras.numerics import machine, parallel
from r3_keras.numerics.arrays import Array, Arrays, Tensor

# XLA takes seconds to compile a step. A fit to fewer rows would not win them back.
MIN_ROWS_FOR_XLA = 20_000


@dataclasses.dataclass(frozen=True)
class Share:
    """One replica's part of one epoch. All replicas draw the same rows and each takes its own."""

    seed: int
    epoch: int
    replica: int = 0
    replicas: int = 1

    def rng(self) -> np.random.Generator:
        """The epoch's random numbers, which a resumed fit draws alike."""
        return np.random.default_rng([self.seed, self.epoch])

    def of(self, rows: Array, size: int | None = None) -> tuple[Array, Array]:
        """This replica's rows of a batch, filled to a fixed size, and their error weights."""
        own = rows[self.replica :: self.replicas]
        filled = np.full(math.ceil((size or len(rows)) / self.replicas), rows[0])
        filled[: len(own)] = own
        weight = np.zeros(len(filled), np.float32)
        weight[: len(own)] = self.replicas / len(rows)
        return filled, weight

    def batches(
        self, count: int, size: int, rng: np.random.Generator
    ) -> Iterator[tuple[Array, Array]]:
        """`of` each batch of one shuffled pass over `count` rows."""
        steps = math.ceil(count / size)
        for rows in np.array_split(rng.permutation(count), steps):
            yield self.of(rows, math.ceil(count / steps))


@contextlib.contextmanager
def building(seed: int, *, distribute: bool = False) -> Iterator[None]:
    """The scope in which a model's weights are made, seeded without touching the caller's seeds."""
    state = random.getstate()
    random.seed(seed)  # Keras draws each layer's seed from here.
    try:
        with devices.strategy().scope() if distribute else contextlib.nullcontext():
            yield
    finally:
        random.setstate(state)


class Trainer:
    """Takes Adam steps on an objective; see `layers.objective`."""

    def __init__(
        self,
        objective: keras.Model,
        learning_rate: float,
        *,
        distribute: bool = False,
        xla: bool = True,
        weight_decay: float | None = None,
        undecayed: Sequence[keras.Variable] = (),
    ) -> None:
        self.objective, self.weights, self._xla = objective, objective.trainable_weights, xla
        self._strategy = devices.strategy() if distribute else None
        is_plain = xla and not (distribute or weight_decay) and devices.on_tensorflow()
        large = tables.large(objective) if is_plain and devices.on_cpu() else []
        self._others = [w for w in self.weights if not any(w is table for table in large)]
        with building(0, distribute=distribute):
            self.optimizer = keras.optimizers.Adam(learning_rate, weight_decay=weight_decay)
            self.optimizer.exclude_from_weight_decay(undecayed)
            self.optimizer.build(self._others)
        self._tables = [tables.Adam(self.optimizer, table) for table in large]
        self._state = [*self.weights, *self.optimizer.variables]
        self._state += [moment for own in self._tables for moment in own.moments]
        objective.optimizer = self.optimizer  # Where Keras's callbacks look for it.
        self._replicas, self._local = 1, [0]
        self._step = self._tensorflow_step() if devices.on_tensorflow() else self._jax_step()

    def snapshot(self) -> Arrays:
        """The weights and Adam's state."""
        return {str(at): layers.value(variable) for at, variable in enumerate(self._state)}

    def restore(self, snapshot: Arrays) -> None:
        """Undoes whatever happened since `snapshot`."""
        for at, variable in enumerate(self._state):
            variable.assign(snapshot[str(at)])

    def _jax_step(self) -> Callable[[list[Arrays]], Tensor]:
        import jax

        groups = self.weights, self.objective.non_trainable_variables, self.optimizer.variables

        def loss(weights: Tensor, frozen: Tensor, batch: Arrays) -> Tensor:
            out, frozen, penalties = self.objective.stateless_call(
                weights, frozen, batch, training=True, return_losses=True
            )
            return out[0, 0] + sum(penalties), (out[0], frozen)

        @functools.partial(jax.jit, donate_argnums=(0, 1, 2))
        def compiled(weights: Tensor, frozen: Tensor, adam: Tensor, batch: Arrays) -> Tensor:
            found, (out, frozen) = jax.grad(loss, has_aux=True)(weights, frozen, batch)
            weights, adam = self.optimizer.stateless_apply(adam, found, weights)
            return out, [*weights, *frozen, *adam]

        def step(batches: list[Arrays]) -> Tensor:
            out, values = compiled(*([own.value for own in group] for group in groups), batches[0])
            for variable, value in zip(itertools.chain(*groups), values, strict=True):
                variable.assign(value)
            return out

        return step

    def _tensorflow_step(self) -> Callable[[list[Arrays]], Tensor]:
        import tensorflow as tf

        strategy, weights = self._strategy, [*self._others, *(own.table for own in self._tables)]

        def step(batch: Arrays) -> Tensor:
            with tf.GradientTape() as tape, contextlib.ExitStack() as stack:
                for own in self._tables:
                    stack.enter_context(own.unpenalised())
                out = self.objective(batch, training=True)[0]
                loss = (out[0] + sum(self.objective.losses)) / self._replicas
            # Keras's Adam does not merge repeated IDs in a sparse gradient, so make each dense.
            found = tape.gradient(loss, [weight.value for weight in weights])
            pairs = zip(found, self._others, strict=False)
            self.optimizer.apply_gradients([(tf.convert_to_tensor(g), w) for g, w in pairs])
            return out, [_by_rows(gradient) for gradient in found[len(self._others) :]]

        if strategy is None:
            compiled = tf.function(step, jit_compile=self._xla, autograph=False)

            def alone(batches: list[Arrays]) -> Tensor:
                out, found = compiled(batches[0])
                for own, gradient in zip(self._tables, found, strict=True):
                    own.add(*gradient)
                return out

            return alone

        self._replicas = strategy.num_replicas_in_sync
        numbers = strategy.experimental_distribute_values_from_function(
            lambda context: context.replica_id_in_sync_group
        )
        self._local = [int(number) for number in strategy.experimental_local_results(numbers)]

        @tf.function(autograph=False, reduce_retracing=True)
        def mirrored(batches: list[Arrays]) -> Tensor:
            own = strategy.experimental_distribute_values_from_function(
                lambda context: batches[self._local.index(context.replica_id_in_sync_group)]
            )
            return strategy.reduce("MEAN", strategy.run(step, (own,))[0], axis=None)

        return lambda batches: self._together(lambda: mirrored(batches))

    def _together(self, work: Callable[[], Tensor]) -> Tensor:
        import tensorflow as tf

        try:
            return work()
        except (
            tf.errors.UnavailableError,
            tf.errors.AbortedError,
            tf.errors.CancelledError,
            tf.errors.FailedPreconditionError,
        ) as error:
            raise errors.R3Error("A worker was lost; restart all of them to resume.") from error

    def require_same_epoch(self, epoch: int) -> None:
        """Refuses to go on if the workers would resume from different epochs."""
        if self._strategy is not None:
            strategy = self._strategy
            own = strategy.experimental_distribute_values_from_function(
                lambda _: keras.ops.convert_to_tensor([epoch, epoch**2], "float32")
            )
            mean, square = self._together(lambda: strategy.reduce("MEAN", own, axis=None).numpy())
            if square - mean**2 > 1e-3:
                raise errors.R3Error(
                    "The workers see different checkpoints; point R3_CACHE at one shared folder."
                )

    def each_step(
        self, batches: Callable[[Share], Iterator[Arrays]], seed: int, number: int
    ) -> Iterator[Callable[[], Tensor]]:
        """Yields one epoch's steps. Each, when called, returns the loss and each task's error."""
        streams = zip(
            *(batches(Share(seed, number, r, self._replicas)) for r in self._local), strict=True
        )
        with machine.reusing_memory():
            for batch in parallel.prefetch(streams):
                yield functools.partial(self._step, list(batch))
        for own in self._tables:
            own.flush()


def _by_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """A table's gradient as rows and their values. Only a lookup gives a sparse one."""
    if hasattr(gradient, "indices"):
        return gradient.indices, gradient.values
    return keras.ops.arange(gradient.shape[0]), gradient
