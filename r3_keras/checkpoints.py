"""The state of a long fit, kept in the cache so that the same fit can resume."""

import contextlib
import contextvars
import os
import pathlib
import time
from collections.abc import Callable, Iterator

import numpy as np
from absl import logging

from r3_keras import arrays, files

_written: contextvars.ContextVar[set[pathlib.Path]] = contextvars.ContextVar("checkpoints")


@contextlib.contextmanager
def until_done() -> Iterator[None]:
    """Removes the checkpoints used inside, once the outermost such block has succeeded."""
    if _written.get(None) is not None:
        yield
        return
    paths: set[pathlib.Path] = set()
    token = _written.set(paths)
    try:
        yield
    finally:
        _written.reset(token)
    for path in paths:
        path.unlink(missing_ok=True)


class Checkpoint:
    """One stage of one fit. Use it inside `until_done`."""

    def __init__(self, key: str, *, writes: bool = True) -> None:
        self._path = files.cache() / "checkpoints" / f"{key}.npz"
        self._writes = writes
        # Short fits never pay for a write.
        self._interval = float(os.environ.get("R3_CHECKPOINT_SECONDS", "10"))
        self._saved_at = time.monotonic()
        if writes:
            _written.get(set()).add(self._path)

    def load(self) -> arrays.Arrays | None:
        """The state last saved, if any."""
        try:
            with np.load(self._path) as stored:
                state = dict(stored)
        except FileNotFoundError:
            return None
        logging.info("Resuming an interrupted fit after epoch %d.", state["epoch"])
        return state

    def save(self, epoch: int, state: Callable[[], arrays.Arrays]) -> None:
        """Stores `state()` as that after `epoch` epochs, unless the last save was just now."""
        if self._writes and time.monotonic() - self._saved_at >= self._interval:
            with files.atomic(self._path) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, epoch=epoch, **state())
            self._saved_at = time.monotonic()
