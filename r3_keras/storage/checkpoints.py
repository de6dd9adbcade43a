"""The state of a long fit, kept in the cache so that the same fit can resume."""

import contextlib
import contextvars
import os
import pathlib
import time
import zipfile
from collections.abc import Callable, Iterator

import numpy as np
from absl import logging

from r3_keras.numerics import arrays
from r3_keras.storage import files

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
    """One stage of one fit. Use it inside `until_done`. With no key, it keeps nothing."""

    def __init__(self, key: str | None, *, writes: bool = True) -> None:
        self._path = files.cache() / "checkpoints" / f"{key}.npz"
        self._writes = writes and key is not None
        # Short fits never pay for a write.
        self._interval = float(os.environ.get("R3_CHECKPOINT_SECONDS", "10"))
        self._saved_at = time.monotonic()
        if self._writes:
            _written.get(set()).add(self._path)

    def load(self) -> arrays.Arrays | None:
        """The state last saved, if any."""
        try:
            with self._path.open("rb") as file:
                if zipfile.ZipFile(file).testzip() or file.seek(0):
                    raise zipfile.BadZipFile
                state = dict(np.load(file))
            if state.pop("names").tolist() != sorted(state):
                raise zipfile.BadZipFile
        except FileNotFoundError:
            return None
        except Exception:  # A damaged archive fails in a dozen ways, and all end alike.
            logging.warning("Discarded the damaged checkpoint %s.", self._path)
            return None
        logging.info("Resuming an interrupted fit after epoch %d.", state["epoch"])
        return state

    def save(self, epoch: int, state: Callable[[], arrays.Arrays]) -> None:
        """Stores `state()` as that after `epoch` epochs, unless the last save was just now."""
        if self._writes and time.monotonic() - self._saved_at >= self._interval:
            with files.atomic(self._path) as partial, partial.open("wb") as file:
                named = state() | {"epoch": np.array(epoch)}
                np.savez(file, allow_pickle=False, names=sorted(named), **named)
            self._saved_at = time.monotonic()
