"""Raw cells to Unix seconds."""

import duckdb
import numpy as np
import pyarrow as pa

from r3_keras.data import datasets
from r3_keras.numerics.arrays import Array
from r3_keras.reading import cells as cells_module

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# Two-digit years come first: %Y would read 24 as the year 24.
_CLEAR = (
    *("%d.%m.%y", "%d.%m.%Y", "%d-%b-%y", "%d-%b-%Y", "%d %b %y", "%d %b %Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%a, %d %b %Y", "%A, %B %d, %Y"),
    "%m %d, %Y",  # Amazon's `reviewTime`.
)
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y")
_SPREADSHEET_1970 = 25_569


def _spelled(dates: tuple[str, ...]) -> str:
    formats = [date + clock for clock in _CLOCKS for date in dates]
    return f"epoch(try_strptime(cell, {formats}))"


def _dates(text: pa.Array) -> Array:
    """[2, cells]: each read day first and month first; infinite where that fails."""
    iso = r"CASE WHEN regexp_matches(cell, '^\d{4}\D') THEN epoch(TRY_CAST({} AS TIMESTAMPTZ)) END"
    iso = iso.replace("{}", r"regexp_replace(cell, '^(\d+)\.(\d+)\.(\d+)', '\1-\2-\3')")
    readings = [
        f"coalesce({iso}, {_spelled(_CLEAR + order)}, 'inf'::DOUBLE) AS reading{number}"
        for number, order in enumerate((_DAY_FIRST, _MONTH_FIRST))
    ]
    with duckdb.cursor() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        relation = connection.from_arrow(pa.table({"cell": text})).select(", ".join(readings))
        return np.stack(list(relation.fetchnumpy().values()))


def _from_numbers(values: Array) -> Array:
    """Seconds, or milli-, micro- or nanoseconds, told apart by size; or YYYYMMDD."""
    size = np.abs(values)
    seconds = values / np.select([size >= 1e17, size >= 1e14, size >= 1e11], [1e9, 1e6, 1e3], 1)
    compact = np.flatnonzero((values >= 19000101) & (values <= 21001231))
    if len(compact) and len(compact) == np.isfinite(values).sum():
        days = [f"{v // 10000:.0f}-{v // 100 % 100:.0f}-{v % 100:.0f}" for v in values[compact]]
        parsed = _dates(pa.array(days))[0]
        if np.isfinite(parsed).all():
            seconds[compact] = parsed
    return seconds


def readings(cells: pa.Array) -> Array:
    """[2, cells] of Unix seconds, day first and month first. NaN is empty; infinite is unread."""
    cells = cells_module.plain(cells)
    if pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type):
        stamps = cells.to_numpy(zero_copy_only=False).astype("datetime64[ms]")
        return np.tile((stamps - np.datetime64(0, "ms")) / np.timedelta64(1, "s"), (2, 1))
    both = np.tile(_from_numbers(cells_module.numbers(cells)), (2, 1))
    spelled = np.isinf(both[0])
    if spelled.any():
        distinct = cells_module.strings(cells.filter(spelled)).dictionary_encode()
        both[:, spelled] = _dates(distinct.dictionary)[:, distinct.indices.to_numpy()]
    return both


def undo_serials(times: Array) -> Array:
    """Converts a spreadsheet's day numbers, which as seconds would all fall on 1 January 1970."""
    known = times[np.isfinite(times)]
    if len(known) and known.min() >= 20_000 and known.max() <= 80_000:
        return np.round((times - _SPREADSHEET_1970) * datasets.DAY)
    return times
