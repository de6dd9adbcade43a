"""Moments as Unix seconds, from whatever a caller has."""

import datetime
import re
import time
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.numerics.arrays import Array


def from_epoch(values: Array) -> Array:
    """Seconds, from seconds or milli-, micro- or nanoseconds, told apart by size."""
    size = np.abs(values)
    return values / np.select([size >= 1e17, size >= 1e14, size >= 1e11], [1e9, 1e6, 1e3], 1)


def _one(value: Any) -> float:
    if isinstance(value, str):
        if value == "now":
            return time.time()
        is_number = re.fullmatch(r"(?!(19|20)\d{6}$)-?[\d.]+", value)  # But for YYYYMMDD.
        value = float(value) if is_number else datetime.datetime.fromisoformat(value)
    if isinstance(value, datetime.date):
        moment = datetime.datetime.fromisoformat(value.isoformat())
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
    return np.nan if value is None else float(from_epoch(np.float64(value)))  # type: ignore[arg-type]


def seconds(given: Any) -> Array:
    """One or many of: Unix times, datetimes, ISO 8601 strings and "now". None gives NaN."""
    values = np.atleast_1d(np.asarray(given))
    if values.dtype.kind == "M":
        return (values.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
    try:
        numbers = values.dtype.kind in "iuf"
        found = from_epoch(values) if numbers else np.array(list(map(_one, values.tolist())))
        if found.ndim == 1 and not np.isinf(found).any():
            return found
    except (ValueError, TypeError):
        pass
    raise errors.InputError(
        f"at must be Unix seconds, a date such as 2024-01-31 or now; got {errors.quote(given)}."
    )
