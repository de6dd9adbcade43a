"""Raw cells to Unix seconds."""

import datetime
import re
import warnings
from collections.abc import Sequence

import duckdb
import numpy as np
import pyarrow as pa

from r3_keras.data import times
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
_HOURS_WEST = {
    "EDT": 4,
    "EST": 5,
    "CDT": 5,
    "MDT": 6,
    "MST": 7,
    "PDT": 7,
    "PST": 8,
    "CET": -1,
    "CEST": -2,
}
_ZONES = {name: -3600 * hours for name, hours in _HOURS_WEST.items()}


def _spelled(dates: tuple[str, ...]) -> str:
    formats = [date + clock for clock in _CLOCKS for date in dates]
    formats.append("%a %b %d %H:%M:%S %z %Y")  # Goodreads and Twitter.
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


def _in_a_sentence(text: str, day_first: bool) -> float:
    """A date among other words. It must give a year of four digits and a month."""
    from dateutil import parser

    day_first &= not re.search(r"\d{4}[-/.]\d", text)
    try:
        with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
            first, second = (
                parser.parse(text, default=default, fuzzy=True, dayfirst=day_first, tzinfos=_ZONES)
                for default in (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 1))
            )
    except ValueError, OverflowError, parser.UnknownTimezoneWarning:
        return np.inf
    return times.of_date(first) if first == second and str(first.year) in text else np.inf


def _with_sentences(text: pa.Array) -> Array:
    """`_dates`, with a slower and wider parser for the cells that it cannot read."""
    both = _dates(text)
    for at in np.flatnonzero(np.isinf(both).all(axis=0)):
        cell = text[at].as_py()
        if len(cell) < 200 and re.search(r"[^\W\d]", cell) and re.search(r"\d{4}", cell):
            both[:, at] = _in_a_sentence(cell, True), _in_a_sentence(cell, False)
    return both


def readings(cells: pa.Array) -> Array:
    """[2, cells] of Unix seconds, day first and month first. NaN is empty; infinite is unread.

    Numbers that are too small for Unix times stay as they are, until `settle_units`.
    """
    cells = cells_module.plain(cells)
    if pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type):
        return np.tile(times.of_datetimes(cells.to_numpy(zero_copy_only=False)), (2, 1))
    both = np.tile(times.in_seconds(cells_module.numbers(cells), times.UNIX), (2, 1))
    spelled = np.isinf(both[0])
    if spelled.any():
        distinct = cells_module.strings(cells.filter(spelled)).dictionary_encode()
        both[:, spelled] = _with_sentences(distinct.dictionary)[:, distinct.indices.to_numpy()]
    return both


def settle_units(parts: Sequence[Array], usual: str | None) -> tuple[Array, str | None]:
    """Joins the times of a source's parts, with small numbers converted; and gives their unit.

    Parts may differ in unit, but where one holds counts, none is taken for years or dates.
    """
    units = [times.unit_of(part, usual) for part in parts]
    if times.COUNT in units:
        units = [times.COUNT] * len(parts)
    for part, unit in zip(parts, units, strict=True):
        is_small = np.abs(part) < times.MIN_UNIX
        part[is_small] = times.in_seconds(part[is_small], unit)
    return np.concatenate(parts), next(filter(None, units), None)
