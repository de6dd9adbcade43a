"""Gives an order's later lines what only its first line says: the customer, time and status."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras.numerics.arrays import Array
from r3_keras.reading import cells, options

_OF_THE_ORDER = ("order", "user", "session", "time", "kind")


def _is_blank(column: pa.Array) -> Array:
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return cells.mask(pc.equal(cells.strings(column), ""))
    return cells.mask(pc.is_null(column, nan_is_null=True))


def _orders(order: pa.Array, blank: dict[str, Array]) -> Array:
    """Each row's order as a number, or -1. A row that says nothing of its own continues one."""
    names = cells.strings(order).dictionary_encode()
    numbers = names.indices.to_numpy()
    orders = np.where(cells.is_null_word(names.dictionary)[numbers], -1, numbers)
    if "time" not in blank:
        return orders
    continues = np.logical_and.reduce(list(blank.values()))
    return orders[np.maximum.accumulate(np.where(continues, 0, np.arange(len(orders))))]


def _filled(columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    blank = {role: _is_blank(column) for role, column in columns.items()}
    if not any(marks.any() for marks in blank.values()):
        return columns
    orders, filled = _orders(columns["order"], blank), {}
    for role, column in columns.items():
        givers = np.flatnonzero(~blank[role] & (orders >= 0))[::-1]
        first = np.full(orders.max() + 2, -1)  # The last place is that of -1.
        first[orders[givers]] = givers
        takes = blank[role] & (first[orders] >= 0)
        filled[role] = column.take(np.where(takes, first[orders], np.arange(len(orders))))
    return filled


def completed(batches: Iterable[options.Batch]) -> Iterator[options.Batch]:
    """The batches of one file, with the blank cells of each order filled from its other lines."""
    last: dict[str, pa.Array] = {}  # An order may run on into the next batch.
    for batch in batches:
        if "order" not in batch.cells or not len(batch.numbers):
            yield batch
            continue
        columns = {}
        for role in (role for role in _OF_THE_ORDER if role in batch.cells):
            own = cells.plain(batch.cells[role])
            is_alike = role in last and last[role].type == own.type
            columns[role] = pa.concat_arrays(
                [last[role] if is_alike else pa.nulls(1, own.type), own]
            )
        columns = {role: column[1:] for role, column in _filled(columns).items()}
        last = {role: column[-1:] for role, column in columns.items()}
        yield options.Batch({**batch.cells, **columns}, batch.numbers)
