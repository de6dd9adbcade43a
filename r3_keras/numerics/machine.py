"""The machine: its processor, which every result names, and its memory."""

import contextlib
import ctypes
import functools
import pathlib
import platform
import re
from collections.abc import Iterator

from r3_keras.numerics import parallel

# M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD, by their numbers in malloc.h. The usual values
# are those that glibc settles on by itself in a program with large arrays.
_USUAL = {-1: 64 << 20, -2: 128 << 10, -3: 32 << 20}
_KEEPING = {-1: 512 << 20, -2: 64 << 20, -3: 256 << 20}


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _set_malloc(settings: dict[int, int]) -> None:
    if glibc := _glibc():
        for setting, size in settings.items():
            glibc.mallopt(setting, size)


def release_memory() -> None:
    """Hands freed memory back, which threads' allocators would keep from the next stage."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    if glibc := _glibc():
        glibc.malloc_trim(0)


@contextlib.contextmanager
def reusing_memory() -> Iterator[None]:
    """Meanwhile, has glibc keep freed blocks for reuse.

    A compiled step frees its scratch memory each time. By default that goes back to the system,
    and faulting it in again can take as long as the step's arithmetic. Other work must not run
    this way, since each of its threads would keep hundreds of megabytes.
    """
    _set_malloc(_KEEPING)
    try:
        yield
    finally:
        _set_malloc(_USUAL)


def processor() -> str:
    """Such as "CPU (AMD EPYC, 2 cores)"."""
    details = pathlib.Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
    cores = f"{parallel.cores()} core" + "s" * (parallel.cores() > 1)
    return f"CPU ({found[1] if found else platform.machine()}, {cores})"
