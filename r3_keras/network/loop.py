"""Adam with early stopping, on one device or many, resumable after any epoch."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
from absl import logging

from r3_keras import arrays, checkpoints, errors, parallel
from r3_keras.arrays import Array, Arrays
from r3_keras.network import devices, scorers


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
        learning_rate: Any,
        *,
        distribute: bool = False,
        xla: bool = True,
    ) -> None:
        self.objective, self._xla = objective, xla
        self._strategy = devices.strategy() if distribute else None
        with building(0, distribute=distribute):
            self.optimizer = keras.optimizers.Adam(learning_rate)
            self.optimizer.build(objective.trainable_weights)
        self._replicas, self._local = 1, [0]
        self._step = self._tensorflow_step() if devices.on_tensorflow() else self._keras_step()

    def _keras_step(self) -> Callable[[list[Arrays]], Any]:
        def column(at: int) -> keras.metrics.Metric:
            return keras.metrics.MeanMetricWrapper(lambda _, out: out[:, at], name=f"error{at:02}")

        metrics = [column(at) for at in range(1, self.objective.output.shape[1])]
        self.objective.compile(self.optimizer, lambda _, out: out[:, 0], metrics=metrics)

        def step(batches: list[Arrays]) -> Array:
            self.objective.reset_metrics()
            return np.array(self.objective.train_on_batch(batches[0], np.zeros(1))[1:])

        return step

    def _tensorflow_step(self) -> Callable[[list[Arrays]], Any]:
        import tensorflow as tf

        strategy, weights = self._strategy, self.objective.trainable_weights

        def step(batch: Arrays) -> Any:
            with tf.GradientTape() as tape:
                out = self.objective(batch, training=True)[0]
                loss = (out[0] + sum(self.objective.losses)) / self._replicas
            # Keras's Adam does not merge repeated IDs in a sparse gradient, so make each dense.
            found = tape.gradient(loss, [weight.value for weight in weights])
            pairs = zip(found, weights, strict=True)
            self.optimizer.apply_gradients([(tf.convert_to_tensor(g), w) for g, w in pairs])
            return out[1:]

        if strategy is None:
            compiled = tf.function(step, jit_compile=self._xla, autograph=False)
            return lambda batches: compiled(batches[0])

        self._replicas = strategy.num_replicas_in_sync
        numbers = strategy.experimental_distribute_values_from_function(
            lambda context: context.replica_id_in_sync_group
        )
        self._local = [int(number) for number in strategy.experimental_local_results(numbers)]

        @tf.function(autograph=False, reduce_retracing=True)
        def mirrored(batches: list[Arrays]) -> Any:
            own = strategy.experimental_distribute_values_from_function(
                lambda context: batches[self._local.index(context.replica_id_in_sync_group)]
            )
            return strategy.reduce("MEAN", strategy.run(step, (own,)), axis=None)

        return lambda batches: self._together(lambda: mirrored(batches))

    def _together(self, work: Callable[[], Any]) -> Any:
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

    def require_same_start(self, epoch: int) -> None:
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

    def epoch(self, batches: Callable[[Share], Iterator[Arrays]], seed: int, number: int) -> Array:
        """Trains on one epoch's batches, and returns each task's mean raw error."""
        streams = zip(
            *(batches(Share(seed, number, r, self._replicas)) for r in self._local), strict=True
        )
        results = [self._step(list(batch)) for batch in parallel.prefetch(streams)]
        return np.mean([np.asarray(result) for result in results], axis=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schedule:
    """At most `epochs`, ending after `patience` epochs with no better validation RMSE."""

    epochs: int
    patience: int
    seed: int


def fit(
    trainer: Trainer,
    batches: Callable[[Share], Iterator[Arrays]],
    validate: Callable[[], float] | None,
    schedule: Schedule,
    checkpoint: checkpoints.Checkpoint,
    tasks: Sequence[str] = ("rating",),
) -> dict[str, Any]:
    """Trains, then restores the weights of the best epoch (the last, with no validation).

    Returns:
        The "best_epoch", its validation "rmse", and the number of "epochs" run.
    """
    model = trainer.objective
    variables = [*model.trainable_weights, *trainer.optimizer.variables]

    def snapshot(chosen: Sequence[Any]) -> Arrays:
        return {str(at): scorers.value(variable) for at, variable in enumerate(chosen)}

    def restore(values: Arrays) -> None:
        for at, value in values.items():
            variables[int(at)].assign(value)

    def state() -> Arrays:
        now = arrays.prefixed("now", snapshot(variables))
        return now | arrays.prefixed("best", best) | {"scores": np.array(scores)}

    scores: list[float] = []
    best: Arrays = {}
    if saved := checkpoint.load():
        scores, best = saved["scores"].tolist(), arrays.under("best", saved)
        restore(arrays.under("now", saved))
    trainer.require_same_start(len(scores))
    while len(scores) < schedule.epochs:
        if validate and scores and len(scores) - 1 - np.argmin(scores) >= schedule.patience:
            break
        raw = trainer.epoch(batches, schedule.seed, len(scores))
        # The global mean's error is 1. Only the first epoch may stray far above that.
        if not (np.isfinite(raw).all() and raw[0] < (10 if scores else 1000)):
            raise errors.TrainingError(
                f"Training diverged in epoch {len(scores) + 1}; lower the learning rate."
            )
        scores.append(validate() if validate else -len(scores))
        if np.argmin(scores) == len(scores) - 1:
            best = snapshot(model.trainable_weights)
        weights = np.exp(-2 * scorers.value(model.get_layer("tasks").log_sigma))
        parts = [
            f"{t} error {e:.4f} (weight {w:.2f})"
            for t, e, w in zip(tasks, raw, weights, strict=True)
        ]
        parts += [f"validation RMSE {scores[-1]:.4f}"] if validate else []
        logging.info("epoch %d: %s", len(scores), ", ".join(parts))
        checkpoint.save(len(scores), state)
    restore(best)
    if not np.isfinite(scores).all() or _has_wild_weights(model):
        raise errors.TrainingError("Training diverged; lower the learning rate.")
    rmse = float(min(scores)) if validate else None
    return {"best_epoch": int(np.argmin(scores)) + 1, "rmse": rmse, "epochs": len(scores)}


def _has_wild_weights(model: keras.Model) -> bool:
    """Whether any trained weight is beyond all reason for standardised ratings."""
    return not all(np.abs(scorers.value(w)).max(initial=0) < 100 for w in model.trainable_weights)
