"""A catalogue's rows to one row an item, where a product has several rows or variants."""

import collections
import re
from collections.abc import Sequence

from absl import logging

from r3_keras import errors
from r3_keras.data import ids, names

# Each column's cells by its name. A blank cell is None.
type Columns = dict[str, list[object]]

# Columns that all of a product's rows share, and those in which a variant names its product's row.
_SHARED = ("handle", "urlhandle", "itemgroupid", "productid")
_PARENT = ("parent", "parentid", "parentsku")
# These describe one variant or one picture, so they may differ, and a blank is just a blank.
_OWN = re.compile(r"variant|image|option\d+value")


def _product_rows(table: Columns, id_columns: Sequence[str]) -> list[int] | None:
    """For each row, the row that describes its product."""
    by_name = {names.plain(name): column for name, column in table.items()}
    if keys := next((by_name[name] for name in _PARENT if name in by_name), None):
        columns = [table[name] for name in id_columns if table[name] is not keys]
    elif keys := next((by_name[name] for name in _SHARED if name in by_name), None):
        columns = [keys]
    else:
        return None
    rows: dict[str, int] = {}
    for column in columns:
        for at, cell in enumerate(column):
            rows.setdefault(ids.canonical(cell), at)
    wanted = (ids.canonical(key).removeprefix("id:") for key in keys)
    return [rows.get(key, at) if key else at for at, key in enumerate(wanted)]


def inherited(table: Columns, id_column: str, id_columns: Sequence[str]) -> Columns:
    """With each variant's blank cells filled from its product's row. Its IDs stay its own."""
    if (rows := _product_rows(table, id_columns)) is None:
        return table
    return {
        name: column
        if name == id_column or name in id_columns or _OWN.match(names.plain(name))
        else [column[row] if cell is None else cell for cell, row in zip(column, rows, strict=True)]
        for name, column in table.items()
    }


def merged(table: Columns, items: Sequence[str], file: str) -> tuple[list[str], Columns]:
    """The distinct items but for "", and one cell of each column for each.

    An item's fullest row counts, or the last of equals, and its other rows fill the blanks. Rows
    that disagree are pointed out.
    """
    rows = collections.defaultdict(list)
    for at, item in enumerate(items):
        rows[item].append(at)
    rows.pop("", None)
    repeated = {item: own for item, own in rows.items() if own[1:]}
    for own in repeated.values():
        own.sort(key=lambda at: (-sum(c[at] is not None for c in table.values()), -at))
    result, disputes = {}, collections.defaultdict(list)
    for name, column in table.items():
        cells = {item: column[own[0]] for item, own in rows.items()}
        is_option = re.fullmatch(r"option\d+value", names.plain(name))
        may_differ = _OWN.match(names.plain(name))
        for item, own in repeated.items():
            found = [column[at] for at in own if column[at] is not None]
            cells[item] = found[0] if found else None
            if is_option:
                cells[item] = list(dict.fromkeys(map(str, found)))
            elif not may_differ and any(cell != found[0] for cell in found):
                disputes[item].append(name)
        result[name] = list(cells.values())
    if disputes:
        item, columns = next(iter(disputes.items()))
        logging.warning(
            "%s: the rows of %d item(s) disagree, such as those of %s in %s. The fullest row "
            "counts, or the last of equals.",
            *(
                file,
                len(disputes),
                errors.quote(item),
                " and ".join(map(errors.quote, columns[:3])),
            ),
        )
    return list(rows), result
