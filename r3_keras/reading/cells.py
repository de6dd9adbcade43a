"""Raw cells to IDs, ratings and text."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras.data import columnar, ids
from r3_keras.numerics.arrays import Array

# What programs write for "no value". An ID or a text is never taken for one of these.
NULLS = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?")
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


def identifiers(cells: pa.Array) -> tuple[pa.Array, Array]:
    """The cells as IDs, and which are unusable: too long, with a NUL, or rounded by their type."""
    cells, rounded = plain(cells), np.zeros(len(cells), bool)
    if pa.types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False)
        rounded = np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant + 1)
        whole = (values == np.round(values)) & ~rounded
        digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
        cells = pc.if_else(whole, digits, pa.array(values, from_pandas=True).cast(pa.string()))
    text = strings(cells)
    bad = rounded | (pc.binary_length(text).to_numpy() > ids.MAX_BYTES)
    if b"\0" in columnar.bytes_of(text)[0]:
        bad |= mask(pc.match_substring(text, "\0"))
    return text, bad


def _number(cell: str) -> float:
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").lower()
    if text in NULLS:
        return np.nan
    if text in ("true", "false"):
        return float(text == "true")
    if _NUMBER.fullmatch(text) and not _THOUSANDS_OR_DECIMAL.fullmatch(text):
        return float(text.replace(",", "."))
    return np.inf


def numbers(cells: pa.Array) -> Array:
    """The cells as floats: NaN where a cell is empty, infinite where it is not a number."""
    try:
        return plain(cells).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        distinct = strings(cells).dictionary_encode()
        values = np.array([_number(cell) for cell in distinct.dictionary.to_pylist()])
        return values[distinct.indices.to_numpy()]


def off_scale(ratings: Array) -> tuple[Array, float, float]:
    """Marks lone ratings far from all others, and gives the range of the others."""
    if len(ratings) < 4:
        return np.zeros(len(ratings), bool), -np.inf, np.inf
    lone = max(1, len(ratings) // 500) if len(ratings) < 50 else max(2, len(ratings) // 500)
    low, high = np.partition(ratings, [lone, -1 - lone])[[lone, -1 - lone]]
    # A few rows may show only a corner of their scale, so they get more room.
    margin = max(high - low, abs(low), abs(high), 5) * (1 if len(ratings) >= 50 else 3)
    far = (ratings >= high + margin) | (ratings <= low - margin)
    return far, float(ratings[~far].min()), float(ratings[~far].max())
