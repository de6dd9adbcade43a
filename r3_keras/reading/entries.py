"""A record with a list of items, such as an order or a GA4 event, as one row for each entry."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras.reading import columns, options


def is_list(cells: pa.Array) -> bool:
    """Whether each cell is a list."""
    return pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type)


def names_an_item(names: Sequence[str], reading: options.Reading) -> bool:
    """Whether one of these columns could be the item's."""
    return "item" in reading.roles and bool(columns.candidates("item", names, reading))


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def regrouped(values: pa.Array, like: pa.Array) -> pa.Array:
    """The values, in lists as long as those of `like`."""
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(_lengths(like))), values)


def as_rows(batch: options.Batch, reading: options.Reading) -> options.Batch:
    """Repeats a record's other cells for each entry. One with no entry is counted as skipped."""
    if "item" not in batch.cells or not is_list(batch.cells["item"]):
        return batch
    lengths = _lengths(batch.cells["item"])
    reading.skip(lengths == 0, options.NO_ID)
    records = np.repeat(np.arange(len(lengths)), lengths)
    cells = {
        role: own.flatten()
        if is_list(own) and np.array_equal(_lengths(own), lengths)
        else own.take(records)
        for role, own in batch.cells.items()
    }
    return options.Batch(cells, batch.numbers[records])
