"""Names the processor, so that every result can say what it ran on."""

import pathlib
import platform
import re

from r3_keras.numerics import parallel


def processor() -> str:
    """Such as "CPU (AMD EPYC, 2 cores)"."""
    details = pathlib.Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
    cores = f"{parallel.cores()} core" + "s" * (parallel.cores() > 1)
    return f"CPU ({found[1] if found else platform.machine()}, {cores})"
