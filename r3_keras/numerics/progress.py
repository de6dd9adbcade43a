"""Progress bars, which appear on a terminal once work has lasted a few seconds."""

import contextlib
from collections.abc import Iterable
from typing import IO, Any, TypeVar

from absl import logging

Step = TypeVar("Step")
DELAY_SECONDS = 2.0


def _settings(label: str) -> dict[str, Any]:
    is_quiet = not logging.get_absl_logger().isEnabledFor(20)
    # With `disable=None`, tqdm draws only on a terminal.
    return {"desc": label, "delay": DELAY_SECONDS, "leave": False, "disable": is_quiet or None}


def of_steps(steps: Iterable[Step], label: str, total: int | None = None) -> Iterable[Step]:
    """The same steps, counted."""
    import tqdm

    return tqdm.tqdm(steps, total=total, **_settings(label))


def of_bytes(
    file: IO[bytes], method: str = "write", *, target: str, total: int, done: int = 0
) -> contextlib.AbstractContextManager[Any]:
    """The same file, with the bytes that its `method` moves counted."""
    import tqdm

    size = total if total > 0 else None
    return tqdm.tqdm.wrapattr(file, method, size, initial=done, **_settings(target))
