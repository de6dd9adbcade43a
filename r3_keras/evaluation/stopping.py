"""Early stopping, resumable after any epoch, for any fit whose state is arrays."""

import dataclasses
from collections.abc import Callable
from typing import Protocol

import numpy as np

from r3_keras.numerics import arrays, progress
from r3_keras.numerics.arrays import Arrays
from r3_keras.storage import checkpoints


class Resumable(Protocol):
    """A fit under way."""

    def snapshot(self) -> Arrays:
        """A copy of all that an epoch changes."""

    def restore(self, snapshot: Arrays) -> None:
        """Undoes whatever happened since `snapshot`."""


@dataclasses.dataclass(frozen=True)
class Outcome:
    """How many `epochs` ran, which was the best (from 1), its validation loss, and the first's."""

    epochs: int
    best_epoch: int
    loss: float | None
    first_loss: float


def until_no_gain(
    fit: Resumable,
    epoch: Callable[[int], float | None],
    *,
    epochs: int,
    patience: int,
    checkpoint: checkpoints.Checkpoint,
    least_gain: float = 0.0,
    loss_to_beat: float = np.inf,
    is_stopped: Callable[[], bool] = bool,
) -> Outcome:
    """Runs epochs until `patience` of them bring no lower loss, and restores the best.

    Args:
        fit: What the epochs change.
        epoch: Runs the epoch of this number, from 0, and returns the validation loss. With None
            in its place, every epoch runs and the last one stands.
        epochs: The most epochs.
        patience: See above.
        checkpoint: Where the state is kept between epochs.
        least_gain: The share by which those epochs together must lower the loss to count.
        loss_to_beat: If the first epoch's loss is higher, no other runs.
        is_stopped: Whether something else has ended the fit.
    """
    losses: list[float] = []  # NaN with no validation.
    best: Arrays = {}
    if saved := checkpoint.load():
        losses, best = saved["losses"].tolist(), arrays.under("best", saved)
        fit.restore(arrays.under("now", saved))

    def since_best() -> int:
        return len(losses) - 1 - int(np.argmin(losses)) if best else 0

    def is_flat() -> bool:
        before = min(losses[:-patience], default=np.nan)
        return bool(best) and min(losses[-patience:]) >= before - least_gain * abs(before)

    def state() -> Arrays:
        now = arrays.prefixed("now", fit.snapshot())
        return now | arrays.prefixed("best", best) | {"losses": np.array(losses)}

    for number in progress.of_steps(range(len(losses), epochs), "epochs, at most"):
        if is_flat() or is_stopped() or (losses and losses[0] > loss_to_beat):
            break
        loss = epoch(number)
        if loss is not None and loss < min(losses, default=np.inf):
            best = fit.snapshot()
        losses.append(np.nan if loss is None else loss)
        checkpoint.save(len(losses), state)
    if best:
        fit.restore(best)
    lowest, first = min(losses) if best else None, losses[0] if losses else np.nan
    return Outcome(len(losses), len(losses) - since_best(), lowest, first)
