"""Progress bars, which appear on a terminal once work has lasted a few seconds."""

import contextlib
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from absl import logging

DELAY_SECONDS = 2.0


def _is_shown() -> bool:
    return logging.get_absl_logger().isEnabledFor(20) and bool(sys.stderr and sys.stderr.isatty())


def _settings(label: str) -> dict[str, Any]:
    return {"desc": label, "delay": DELAY_SECONDS, "leave": False, "disable": not _is_shown()}


def of_steps[Step](
    steps: Iterable[Step],
    label: str,
    total: int | None = None,
    reached: Callable[[Step], int] | None = None,
) -> Iterator[Step]:
    """The same steps, counted, or else measured by how far each has `reached`."""
    if not _is_shown():
        yield from steps
        return
    import tqdm

    total = total or operator.length_hint(steps) or None
    with tqdm.tqdm(total=total, unit="", unit_scale=bool(reached), **_settings(label)) as bar:
        for step in steps:
            yield step
            bar.update(max(reached(step) - bar.n, 0) if reached else 1)


def of_bytes(
    file: IO[bytes], method: str = "write", *, target: str, total: int, done: int = 0
) -> contextlib.AbstractContextManager[Any]:
    """The same file, with the bytes that its `method` moves counted."""
    import tqdm

    size = total if total > 0 else None
    return tqdm.tqdm.wrapattr(file, method, size, initial=done, **_settings(target))
