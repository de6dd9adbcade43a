"""Checks each batch of a file's cells, and gives the values of its usable rows."""

import contextlib
import re
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras import errors
from r3_keras.data import ids
from r3_keras.data.events import SIDES
from r3_keras.data.times import DAY
from r3_keras.numerics.arrays import Array
from r3_keras.reading import cells, footers, options, order_lines, shop_columns, sources, times

# Some rows' cells by role, as NumPy or Arrow arrays, with each row's "number" in its file.
Values = dict[str, Any]

# Tomorrow ends within this time in every zone.
_MAX_LEAD = 2 * DAY
_FUTURE_RULE = "is later than tomorrow. For simulated data, pass --allow-future."
_ID_RULE = (
    f"is not a usable ID: it must be text of at most {ids.MAX_BYTES:,} bytes with no NUL, or a "
    "whole number that its type holds exactly; never an object."
)
_ROUNDED_RULE = (
    "is an ID that a spreadsheet has rounded (or a float), so different IDs look alike; export "
    "the column again, as text."
)


def _reject(
    batch: options.Batch, role: str, bad: Array, rule: str, reading: options.Reading
) -> Array:
    def detail(at: int) -> str:
        value, column = batch.cells[role][at], reading.columns[role]
        return f"{errors.quote(value)} in column {errors.quote(column)} {rule}"

    reading.reject(bad, batch.numbers, f"bad {role}", detail)
    return ~bad


def checked(
    part: sources.Part, reading: options.Reading, *, keep_empty: bool = False
) -> Iterator[Values]:
    """Yields the usable rows' values by role, with their numbers. The others are counted."""
    for batch in order_lines.completed(sources.batches(part, reading)):
        try:
            if len(batch.numbers):
                yield _check(batch, reading, keep_empty)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            kinds = ", ".join(f"{reading.columns[r]}: {c.type}" for r, c in batch.cells.items())
            raise reading.error(
                f"a column holds neither text nor numbers ({kinds}); choose another."
            ) from error


def reject_ids(
    batch: options.Batch, role: str, names: pa.Array, bad: Array, reading: options.Reading
) -> Array:
    """Takes the marked IDs for bad rows, and marks the others."""
    is_rounded = re.match(cells.ROUNDED, names[bad.argmax()].as_py())
    return _reject(batch, role, bad, _ROUNDED_RULE if is_rounded else _ID_RULE, reading)


def _check(batch: options.Batch, reading: options.Reading, keep_empty: bool) -> Values:
    values: Values = {"number": batch.numbers}
    keep, unusable = np.ones(len(batch.numbers), bool), {}
    for role in (role for role in SIDES if role in batch.cells):
        values[role], unusable[role] = cells.identifiers(batch.cells[role])
    values |= shop_columns.of(batch, values.get("user"), reading)
    for role in (role for role in SIDES if role in values):
        keep &= pc.binary_length(values[role]).to_numpy() >= (not keep_empty)
    is_footer = footers.marked(batch)
    reading.skip(~keep & ~is_footer, options.NO_ID)
    reading.skip(is_footer, "totals")
    keep &= ~is_footer
    if "rating" in batch.cells:
        found = cells.ratings(batch.cells["rating"], reading.out_of)
        values["rating"] = np.where(found == reading.unrated, np.nan, found)
        rule = "is not a rating: write a plain number, such as 4 or 4.5."
        keep &= _reject(batch, "rating", keep & np.isinf(values["rating"]), rule, reading)
    if "quantity" in values:
        rule = "is not a quantity: write a plain number, or pass --quantity-column none."
        keep &= _reject(batch, "quantity", keep & np.isinf(values["quantity"]), rule, reading)
    for role in unusable:
        keep &= reject_ids(batch, role, values[role], keep & unusable[role], reading)
    if "time" in batch.cells:
        both = times.readings(batch.cells["time"])
        order = {"day-first": [0, 0], "month-first": [1, 1]}.get(reading.options.date_order or "")
        values["time"] = both[order or [0, 1]].T
        bad = keep & np.isinf(values["time"]).all(axis=1)
        rule = times.why_unread(str(batch.cells["time"][bad.argmax()]))
        keep &= _reject(batch, "time", bad, rule, reading)
        if not (reading.options.allow_future or reading.usual.allow_future):
            is_future = keep & (values["time"].min(axis=1) > time.time() + _MAX_LEAD)
            keep &= _reject(batch, "time", is_future, _FUTURE_RULE, reading)
        if (differ := keep & (both[0] != both[1]) & ~np.isnan(both[0])).any():
            at = int(differ.argmax())
            reading.first_unclear_date = reading.first_unclear_date or (
                f"{errors.quote(batch.cells['time'][at])} in {reading.unit} {batch.numbers[at]}"
            )
    if parts := [
        cells.strings(own) for role, own in batch.cells.items() if role.startswith("text")
    ]:
        values["text"] = (
            cells.strings(pc.binary_join_element_wise(*parts, "\n")) if parts[1:] else parts[0]
        )
    reading.has_good_rows |= bool(keep.any())
    if keep.all():
        return values
    return {k: v[keep] if isinstance(v, np.ndarray) else v.filter(keep) for k, v in values.items()}


def unless_empty[Step](batches: Iterator[Step]) -> Iterator[Step]:
    """An empty part is no fault while another has rows."""
    with contextlib.suppress(options.NoRows):
        yield from batches
