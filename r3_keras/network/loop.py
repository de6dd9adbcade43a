"""Epochs of Adam with early stopping, resumable after any one, and Keras's callbacks on them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.data.holdout import Holdout, Predictor
from r3_keras.evaluation import metrics, stopping
from r3_keras.network import keras, layers, steps
from r3_keras.numerics import progress
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.storage import checkpoints

# From an epoch's mean raw errors to its validation loss, if any, a log line, and named figures.
Judge = Callable[[Array], tuple[float | None, str, dict[str, float]]]


def fit(
    trainer: steps.Trainer,
    batches: Callable[[steps.Share], Iterator[Arrays]],
    judge: Judge,
    *,
    epochs: int,
    patience: int,
    seed: int,
    checkpoint: checkpoints.Checkpoint,
    length: int,
    least_gain: float = 0.0,
    loss_to_beat: float = np.inf,
    anneal: bool = False,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> stopping.Outcome:
    """Trains, then restores the best epoch (the last, with no validation).

    Args:
        trainer: Takes the steps.
        batches: One epoch's.
        judge: Judges an epoch.
        epochs: The most epochs.
        patience: Epochs with no lower loss before stopping.
        seed: Draws the batches.
        checkpoint: Where the state is kept between epochs, unless there are callbacks, whose own
            state it cannot hold.
        length: The batches of an epoch.
        least_gain: See `stopping.until_no_gain`.
        loss_to_beat: The same.
        anneal: Lets the learning rate fall to near 0 by the last step.
        callbacks: Keras's. Their model is the objective.
    """
    objective, optimizer = trainer.objective, trainer.optimizer
    rate, objective.stop_training = float(layers.value(optimizer.learning_rate)), False
    hooks = keras.callbacks.CallbackList(
        list(callbacks), model=objective, epochs=epochs, steps=length, verbose=1
    )

    def epoch(number: int) -> float | None:
        trainer.require_same_epoch(number)
        hooks.on_epoch_begin(number)
        # A running sum: keeping each step's small result would pin that step's scratch memory.
        sums, count = 0.0, 0
        each = progress.of_steps(trainer.each_step(batches, seed, number), "steps", length)
        for at, step in enumerate(each):
            if anneal:
                done = (number * length + at) / (epochs * length)
                optimizer.learning_rate.assign(rate * max(1 - done, 0.02))
            hooks.on_train_batch_begin(at)
            result = step()
            sums, count = sums + result, count + 1
            if callbacks:  # Otherwise nothing waits for the device.
                hooks.on_train_batch_end(at, {"loss": float(result[0])})
        total, *raw = (np.asarray(sums) / count).tolist()
        # Standardised ratings need no large weight or error, but for the first epoch's.
        largest = max(np.abs(layers.value(w)).max(initial=0) for w in trainer.weights)
        if not (np.isfinite(raw).all() and raw[0] < (30 if number else 1000) and largest < 100):
            raise errors.TrainingError(
                f"Training diverged in epoch {number + 1}; lower the learning rate."
            )
        loss, line, figures = judge(np.array(raw))
        logging.info("epoch %d: %s", number + 1, line)
        hooks.on_epoch_end(number, {"loss": total, **figures})
        return loss

    hooks.on_train_begin()
    try:
        return stopping.until_no_gain(
            trainer,
            epoch,
            epochs=epochs,
            patience=patience,
            checkpoint=checkpoints.Checkpoint(None) if callbacks else checkpoint,
            least_gain=least_gain,
            loss_to_beat=loss_to_beat,
            is_stopped=lambda: objective.stop_training,
        )
    finally:
        hooks.on_train_end()


def judge_by_rmse(
    predictor: Callable[[], Predictor],
    data: Holdout,
    describe: Callable[[Array], str] = lambda raw: f"rating error {raw[0]:.4f}",
    tasks: Sequence[str] = ("rating",),
) -> Judge:
    """A `Judge` that goes by the validation RMSE of the network as it stands."""

    def judge(raw: Array) -> tuple[float | None, str, dict[str, float]]:
        line = f"{describe(raw)}, as shares of the ratings' variance"
        names = (f"{task.replace(' ', '_')}_error" for task in tasks)
        figures = dict(zip(names, raw.tolist(), strict=True))
        if not len(data.validation):
            return None, line, figures
        rmse = metrics.validation_rmse(predictor(), data)
        return rmse, f"{line}; validation RMSE {rmse:.4f}", figures | {"val_rmse": rmse}

    return judge
