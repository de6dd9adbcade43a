"""Times as Unix seconds. A number means the same in a file and in a request's `at`."""

import datetime
import re
import time

import numpy as np

from r3_keras import errors
from r3_keras.numerics.arrays import Array

DAY = 86_400
# The time of a request that names none. It is later than every row.
NOW = np.inf

# What numbers can mean. Unix times may be in milli-, micro- or nanoseconds, which their size tells.
# Counts, such as day numbers, are no dates: they are kept as they are.
UNIX, YEARS, SPREADSHEET_DAYS, YYYYMMDD, COUNT = UNITS = (
    "unix",
    "years",
    "spreadsheet days",
    "YYYYMMDD",
    "count",
)
# As Unix seconds this is March 1973, before any log. Only smaller numbers can have another unit.
MIN_UNIX = 1e8
_SPREADSHEET_1970 = 25_569  # A spreadsheet's number for 1 January 1970.


def of_datetimes(values: Array) -> Array:
    """Seconds, from NumPy's datetimes."""
    return (values.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s")


def _as_dates(numbers: Array) -> Array:
    """Seconds, from numbers such as 20240131; NaN for one that is no date."""
    whole = numbers.astype(np.int64)
    month, day = whole // 100 % 100, whole % 100
    months = ((whole // 10_000 - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    is_date = (month >= 1) & (month <= 12) & (days.astype(months.dtype) == months)
    return np.where(is_date, of_datetimes(days), np.nan)


def unit_of(numbers: Array, usual: str | None = None) -> str | None:
    """What a column of numbers means, given the `usual` unit of its kind. None if it is empty."""
    numbers = numbers[np.isfinite(numbers)]
    small = numbers[np.abs(numbers) < MIN_UNIX]
    if not numbers.any():
        return None
    if usual == COUNT:
        return COUNT
    if not len(small):
        return UNIX
    low, high, is_whole = small.min(), small.max(), (small == np.floor(small)).all()
    if is_whole and low >= 1800 and high <= 2100:
        return YEARS
    if low >= 20_000 and high <= 80_000:  # From 1954 to 2119.
        return SPREADSHEET_DAYS
    if (
        is_whole
        and low >= 1900_01_01
        and high <= 2100_12_31
        and np.isfinite(_as_dates(small)).all()
    ):
        return YYYYMMDD
    if usual in (YEARS, SPREADSHEET_DAYS) and low > 0 and high < 100_000:
        return usual  # It has outgrown the range by which it was recognised.
    return COUNT if len(small) == len(numbers) else UNIX


def in_seconds(numbers: Array, unit: str | None) -> Array:
    """Unix seconds, from numbers in one of `UNITS`."""
    size = np.abs(numbers)
    seconds = numbers / np.select([size >= 1e17, size >= 1e14, size >= 1e11], [1e9, 1e6, 1e3], 1)
    is_small = size < MIN_UNIX
    small = seconds[is_small]
    if unit == YEARS:
        seconds[is_small] = of_datetimes((small - 1970).astype(np.int64).astype("datetime64[Y]"))
    elif unit == SPREADSHEET_DAYS:
        seconds[is_small] = np.round((small - _SPREADSHEET_1970) * DAY)
    elif unit == YYYYMMDD:
        seconds[is_small] = _as_dates(small)
    return seconds


def of_date(value: datetime.date) -> float:
    """Seconds, from a date or a datetime. With no zone, it is in UTC."""
    moment = datetime.datetime.fromisoformat(value.isoformat())
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def _of_numbers(numbers: Array, usual: str | None) -> Array:
    """Seconds, from numbers that each have a unit of their own."""
    seconds = in_seconds(numbers, UNIX)
    if usual != COUNT:
        for number in np.unique(numbers[np.abs(numbers) < MIN_UNIX])[:, None]:
            seconds[numbers == number] = in_seconds(number, unit_of(number, usual))
    return seconds


def _of_value(value: object, usual: str | None) -> float:
    if value is None:
        return np.nan
    if value == "now":
        return time.time()
    if isinstance(value, str) and not re.fullmatch(r"-?[\d.]+", value):
        value = datetime.datetime.fromisoformat(value)
    if isinstance(value, datetime.date):
        return of_date(value)
    return _of_numbers(np.array([value], float), usual).item()


def of_request(at: object, usual: str | None) -> Array:
    """Seconds, from one or many numbers, datetimes, ISO 8601 strings and "now". None is `NOW`."""
    try:
        values = np.atleast_1d(np.asarray(at))
        if values.dtype.kind == "M":
            seconds = of_datetimes(values)
        elif values.dtype.kind in "iuf":
            seconds = _of_numbers(values.astype(float), usual)
        else:
            seconds = np.array([_of_value(value, usual) for value in values.tolist()])
        if seconds.ndim == 1 and not np.isinf(seconds).any():
            return np.where(np.isnan(seconds), NOW, seconds)
    except ValueError, TypeError:
        pass
    raise errors.InputError(
        f"at must be Unix seconds, a date such as 2024-01-31 or now; got {errors.quote(at)}."
    )
