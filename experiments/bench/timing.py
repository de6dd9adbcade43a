"""Clocks for functions and for whole commands."""

import dataclasses
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from r3_keras import errors
from r3_keras.evaluation import reports

# A child's peak memory starts at its parent's, so a small launcher stands between them.
_LAUNCHER = """import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""


@dataclasses.dataclass(frozen=True)
class Request:
    """What to benchmark on: "small" or "large" generated inputs, and any real files."""

    sizes: tuple[str, ...]
    data: str | None = None
    test: str | None = None
    hft_program: str | None = None
    items: str | None = None
    sasrec_python: str | None = None
    encoder: str | None = None

    def file(self, name: str) -> str:
        """The file of this name, which this benchmark needs."""
        if (path := getattr(self, name)) is None:
            raise errors.InputError(f"This benchmark needs a file; pass {name.upper()}=FILE.")
        return path

    @property
    def name(self) -> str:
        """What tables call the real data."""
        return pathlib.Path(self.file("data")).name.split(".")[0]


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The shortest of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def python(*arguments: object) -> tuple[float, float]:
    """The seconds and peak gigabytes of a new Python process, from start to exit."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=log, text=True)
        if done.returncode:
            log.seek(0)
            raise errors.R3Error(f"A benchmarked command failed: {log.read()[-500:]}")
    elapsed, peak = map(float, done.stdout.split())
    return elapsed, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def r3(*arguments: object) -> tuple[float, float]:
    """The same for the `r3` command."""
    return python("-m", "r3_keras", *arguments)


def median(run: Callable[[], tuple[float, float]]) -> tuple[float, float]:
    """The middle one of three runs of a command, to set beside a far longer baseline."""
    return sorted(run() for _ in range(3))[1]


def side_by_side(title: str, columns: dict[str, dict[str, str]]) -> reports.Table:
    """A column for each input, and a row for each kind of work."""
    names = next(iter(columns.values()))
    rows = [[name, *(own[name] for own in columns.values())] for name in names]
    return reports.Table(title, ["Work", *columns], rows)


def show(elapsed: float, peak: float | None = None) -> str:
    """Such as "12 s, 0.85 GB". Runs differ by more than a third digit says."""
    amount, unit = (elapsed, "s") if elapsed >= 0.1 else (1000 * elapsed, "ms")
    return f"{amount:,.{0 if amount >= 10 else 1 if amount >= 1 else 2}f} {unit}" + (
        "" if peak is None else f", {peak:.2f} GB"
    )
