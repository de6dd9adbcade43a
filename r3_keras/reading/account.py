"""Says how a source was read: each thing once, however many parts it has."""

import collections
import re
from collections.abc import Sequence

from absl import logging

from r3_keras import errors
from r3_keras.reading import options


def _files(readings: Sequence[options.Reading]) -> str:
    more = f" and {len(readings) - 1:,} more file(s)" if readings[1:] else ""
    return readings[0].name + more


def skipped(readings: Sequence[options.Reading]) -> collections.Counter[str]:
    """How many rows were left out, by reason."""
    return sum((reading.skipped for reading in readings), collections.Counter())


def unused(readings: Sequence[options.Reading]) -> dict[str, str]:
    """The columns that look like a role's in most of the files, and that role."""
    found = collections.Counter(
        (name, role) for r in readings for name, role in r.unused.items() if role not in r.columns
    )
    files = sum(bool(reading.columns) for reading in readings)
    return {name: role for (name, role), count in found.items() if 2 * count >= files}


def announce(readings: Sequence[options.Reading]) -> None:
    """Warns of another encoding than UTF-8, of skipped rows, and of likely unused columns."""
    guessed = [r for r in readings if r.encoding and not r.options.encoding]
    for encoding in dict.fromkeys(str(reading.encoding) for reading in guessed):
        own = [reading for reading in guessed if reading.encoding == encoding]
        name = re.sub("^cp", "Windows-", encoding).replace("utf", "UTF")
        example = f", as in {errors.quote(own[0].decoded)}" if own[0].decoded else ""
        logging.warning(
            "%s: read as %s%s; if that is wrong, pass %s.",
            *(_files(own), name, example, own[0].flag("encoding")),
        )
    if counts := skipped(readings):
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in counts.items())
        own = [reading for reading in readings if reading.skipped]
        logging.warning("%s: skipped %s row(s) (%s).", _files(own), counts.total(), reasons)
    for name, role in unused(readings).items():
        logging.warning(
            "%s: column %s looks like the %s and was not used; to use it, pass --%s-column.",
            *(_files([r for r in readings if name in r.unused]), errors.quote(name), role, role),
        )
