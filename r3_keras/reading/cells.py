"""Raw cells to IDs, ratings and text."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras.data import amounts, columnar, ids
from r3_keras.numerics.arrays import Array

# What stands for "nothing" in a column of IDs. An ID may be spelled so too: see `placeholders`.
_NULL_WORDS = (*amounts.NULLS, "undefined", "(not set)", "-")
# Put before an object or a list that stands among plain values, so that it is never an ID.
OBJECT = "\0"
# How a spreadsheet shows, and then saves, a long number.
ROUNDED = r"^\d([.,]\d+)?[eE]\+\d\d$"
# How an export keeps a spreadsheet from taking an ID for a number.
AS_TEXT = r'^="([^"]*)"$'
# A whole number, which pandas saves with ".0" if its column has a gap; or a visitor's name.
WHOLE = r"^(-?\d+(\.0)?$|(session|order) #)"
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?")
_STARS = re.compile(
    r"(?:rated:? )?(-?\d+(?:[.,]\d+)?) ?(?:stars? ?|★)?"
    r"(?:(?:/|out of|of) ?(\d+(?:[.,]0)?))? ?(?:stars?)?\.?"
)
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def mask(flags: pa.Array) -> Array:
    """Arrow booleans as a NumPy mask, with null as false."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def plain(cells: pa.Array) -> pa.Array:
    """The cells with any dictionary encoding undone."""
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def strings(cells: pa.Array) -> pa.Array:
    """The cells as strings, without the spaces around them, and with "" for null."""
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


def is_null_word(text: pa.Array) -> Array:
    """Marks the strings that are empty, or spell "nothing"."""
    return mask(pc.is_in(pc.ascii_lower(text), pa.array(_NULL_WORDS)))


def filled(cells: pa.Array) -> pa.Array:
    """The cells that hold a plain value, as strings."""
    if pa.types.is_nested(cells.type):
        return pa.array([], pa.string())
    text = strings(cells)
    return text.filter(~is_null_word(text))


def identifiers(cells: pa.Array) -> tuple[pa.Array, Array]:
    """The cells as IDs, and which are unusable: too long, with a NUL, or rounded."""
    cells, rounded = plain(cells), np.zeros(len(cells), bool)
    if pa.types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False)
        rounded = np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant + 1)
        whole = (values == np.round(values)) & ~rounded
        digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
        cells = pc.if_else(whole, digits, pa.array(values, from_pandas=True).cast(pa.string()))
    text = strings(cells)
    bad = rounded | (pc.binary_length(text).to_numpy() > ids.MAX_BYTES)
    data = columnar.bytes_of(text)[0]
    if b'="' in data:
        text = pc.replace_substring_regex(text, AS_TEXT, r"\1")
    for sign, pattern in ((b"\0", r"\x00"), (b"+", ROUNDED)):
        if sign in data:
            bad |= mask(pc.match_substring_regex(text, pattern))
    return text, bad


def whole(names: pa.Array) -> pa.Array:
    """The IDs, less any ".0" if all are whole numbers."""
    if not pc.any(pc.ends_with(names, ".0")).as_py():
        return names
    if not (mask(pc.match_substring_regex(names, WHOLE)) | is_null_word(names)).all():
        return names
    return pc.replace_substring_regex(names, r"^(-?\d+)\.0$", r"\1")


def number(cell: str) -> float:
    """One cell of `numbers`."""
    text = unicodedata.normalize("NFKC", cell[:200]).replace("−", "-").lower()
    if text in amounts.NULLS:
        return np.nan
    if text in amounts.TRUTHS:
        return amounts.TRUTHS[text]
    if len(cell) < 200 and _NUMBER.fullmatch(text) and not _THOUSANDS_OR_DECIMAL.fullmatch(text):
        return float(text.replace(",", "."))
    return np.inf


def numbers(cells: pa.Array, parse: Callable[[str], float] = number) -> Array:
    """The cells as floats: NaN where a cell is empty, infinite where it is not a number."""
    try:
        return plain(cells).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        distinct = strings(cells).dictionary_encode()
        values = np.array([parse(cell) for cell in distinct.dictionary.to_pylist()])
        return values[distinct.indices.to_numpy()]


def ratings(cells: pa.Array, out_of: set[float]) -> Array:
    """`numbers`, which may also be spelled "1 star", "8/10" or "★★☆". Tops go into `out_of`."""

    def parse(cell: str) -> float:
        if re.fullmatch("[★⭐\ufe0f]+☆*", cell):
            return cell.count("★") + cell.count("⭐")
        if not (spelled := _STARS.fullmatch(cell[:200].lower())):
            return number(cell)
        out_of.update([number(spelled[2])] if spelled[2] else [])
        return number(spelled[1])

    return numbers(cells, parse)


def stand_in_for_none(ratings: Array) -> float | None:
    """A 0 or -1 that lies below a scale of several steps from 1 up, and is commoner than 1."""
    values, counts = np.unique(ratings, return_counts=True)
    is_below = len(values) > 3 and values[0] in (0, -1) and values[1] >= 1
    return float(values[0]) if is_below and counts[0] > counts[values == 1].sum() else None


def usual_range(ratings: Array) -> tuple[float, float]:
    """The range of the ratings, but for lone ones that are far from all others."""
    if len(ratings) < 4:
        return -np.inf, np.inf
    lone = max(1, len(ratings) // 500) if len(ratings) < 50 else max(2, len(ratings) // 500)
    low, high = np.partition(ratings, [lone, -1 - lone])[[lone, -1 - lone]]
    # A few rows may show only a corner of their scale, so they get more room.
    margin = max(high - low, abs(low), abs(high), 5) * (1 if len(ratings) >= 50 else 3)
    far = (ratings >= high + margin) | (ratings <= low - margin)
    return float(ratings[~far].min()), float(ratings[~far].max())
