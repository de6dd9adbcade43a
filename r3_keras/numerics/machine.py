"""The machine: its processor, which every result names, and its memory."""

import ctypes
import pathlib
import platform
import re

from r3_keras.numerics import parallel

# By their numbers in malloc.h: M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD.
_MALLOC_SETTINGS = {-1: 512 << 20, -2: 64 << 20, -3: 256 << 20}


def release_memory() -> None:
    """Hands freed memory back, which threads' allocators would keep from the next stage."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def reuse_memory() -> None:
    """Has glibc keep freed blocks for reuse, until `release_memory`.

    A compiled step frees its scratch memory each time. By default that goes back to the system,
    and faulting it in again can take as long as the step's arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        for setting, size in _MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, size)


def processor() -> str:
    """Such as "CPU (AMD EPYC, 2 cores)"."""
    details = pathlib.Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
    cores = f"{parallel.cores()} core" + "s" * (parallel.cores() > 1)
    return f"CPU ({found[1] if found else platform.machine()}, {cores})"
