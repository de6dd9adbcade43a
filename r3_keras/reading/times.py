"""Raw cells to Unix seconds."""

import datetime
import re
import warnings
from collections.abc import Sequence

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
# The abbreviations that mean one zone in practice. CST and IST each mean several.
_HOURS_EAST = {
    **dict.fromkeys(("Z", "UTC", "GMT", "WET"), 0),
    **{"BST": 1, "WEST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3},
    **{"MSK": 3, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11},
    **{"NZST": 12, "NZDT": 13, "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7},
    **{"PDT": -7, "PST": -8, "AKDT": -8, "AKST": -9, "HST": -10},
}
_OFFSET = r"(?:GMT|UTC)? ?[-+]\d\d?:?(?:\d\d)?(?: ?\(.*\)| [A-Z]{3,4}$)?"
_ZONED = (
    r"(?s)^(?P<before>.*?\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp]\.?[Mm]\b\.?)?)"
    rf"(?: ?(?P<zone>{_OFFSET}|\(?[A-Z]{{1,5}}\)?(?: |$)|(?:[a-z]{{1,3}}t|utc)$))?(?P<after>.*)$"
)
_PLAIN = r"^[\d/.: T]*$|^\d{4}-\d\d-\d\d([ T][\d:.]+(Z|[-+]\d\d:\d\d)?)?$"
# A whole date among other words. Only English months count: "5 mars" must not be read as May.
_MONTH = (
    r"\b(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|"
    r"oct(ober)?|nov(ember)?|dec(ember)?)(?![^\W\d])"
)
_WHOLE_DATE = re.compile(
    rf"(?i){_MONTH}[-.,/ ]*(\d\d?(st|nd|rd|th)?[-,/ ]+([\d:]+ +)?)?\d{{4}}|\d+[-/.]\d\d?[-/.]\d+"
)


def _seconds_east(zone: str) -> float:
    """What a zone adds to UTC; infinite if that is not certain."""
    if offset := re.search(r"([-+])(\d\d?):?(\d\d)?(?!\d)", zone):
        seconds = 3600 * int(offset[2]) + 60 * int(offset[3] or 0)
        return np.inf if seconds > 14 * 3600 else seconds * (-1 if offset[1] == "-" else 1)
    return 3600 * _HOURS_EAST.get(zone.strip("() ").upper(), np.inf) if zone else 0


def _without_zones(text: pa.Array) -> tuple[pa.Array, Array]:
    """The cells less the zones that follow their clocks, and what each zone adds to UTC."""
    seconds = np.zeros(len(text))
    is_zoned = pc.invert(pc.match_substring_regex(text, _PLAIN))
    if not pc.any(is_zoned).as_py():
        return text, seconds
    odd = text.filter(is_zoned)
    before, zones, after = pc.extract_regex(odd, _ZONED).flatten()
    bare = pc.coalesce(pc.binary_join_element_wise(before, after, " "), odd)
    zones = zones.fill_null("").dictionary_encode()
    own = np.array([_seconds_east(zone) for zone in zones.dictionary.to_pylist()], float)
    seconds[cells_module.mask(is_zoned)] = own[zones.indices.to_numpy()]
    bare = pc.replace_substring_regex(cells_module.strings(bare), "  +", " ")
    return pc.replace_with_mask(text, is_zoned, bare), seconds


def _spelled(dates: tuple[str, ...]) -> str:
    formats = [date + clock for clock in _CLOCKS for date in dates]
    formats.append("%a %b %d %H:%M:%S %Y")  # Goodreads and Twitter.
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

    if not _WHOLE_DATE.search(text) or re.search(r"[a-z]/[A-Z]|(GMT|UTC) ?[-+]", text):
        return np.inf  # Such a zone would be passed over, or have its sign reversed.
    day_first &= not re.search(r"\d{4}[-/.]\d", text)
    try:
        with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
            first, second = (
                parser.parse(text, default=default, fuzzy=True, dayfirst=day_first)
                for default in (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 1))
            )
    except ValueError, OverflowError, parser.UnknownTimezoneWarning:
        return np.inf
    return times.of_date(first) if first == second and str(first.year) in text else np.inf


def _with_sentences(text: pa.Array) -> Array:
    """`_dates`, with a slower and wider parser for the cells that it cannot read."""
    text, east = _without_zones(text)
    both = _dates(text)
    for at in np.flatnonzero(np.isinf(both).all(axis=0)):
        cell = text[at].as_py()
        if len(cell) < 200 and re.search(r"[^\W\d]", cell) and re.search(r"\d{4}", cell):
            both[:, at] = _in_a_sentence(cell, True), _in_a_sentence(cell, False)
    return np.where(np.isinf(east), np.inf, both - np.nan_to_num(east, posinf=0))


def why_unread(cell: str) -> str:
    """The rest of a sentence about a cell that is no time."""
    if (parts := re.match(_ZONED, cell[:200])) and np.isinf(_seconds_east(parts["zone"] or "")):
        return "has a zone that is unknown or has several meanings: write its offset, as in +01:00."
    is_foreign = re.search(r"\d\W+[^\W\d]{3,}.*\d{4}", cell[:200])
    cause = "months must be in English or in digits. Write" if is_foreign else "write"
    return f"is not a time: {cause} Unix seconds or a date such as 2024-01-31."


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
