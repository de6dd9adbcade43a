"""The machine: its processor, which every result names, and its memory."""

import pathlib
import platform
import re

from r3_keras.numerics import parallel


def release_memory() -> None:
    """Hands freed memory back, which threads' allocators would keep from the next stage."""
    import pyarrow as pa

    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()


def processor() -> str:
    """Such as "CPU (AMD EPYC, 2 cores)"."""
    details = pathlib.Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
    cores = f"{parallel.cores()} core" + "s" * (parallel.cores() > 1)
    return f"CPU ({found[1] if found else platform.machine()}, {cores})"
