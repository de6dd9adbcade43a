"""A catalogue file to fields: finds the column that joins, and gives each item one row."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
from absl import logging

from r3_keras import errors
from r3_keras.data import catalogue, columnar, ids, names
from r3_keras.data.events import Events
from r3_keras.data.schema import Schema
from r3_keras.reading import (
    account,
    cells,
    column_names,
    columns,
    fields,
    footers,
    options,
    placeholders,
    products,
    rows,
    sources,
)

_AS_TEXT = re.compile(cells.AS_TEXT)
# A catalogue that lacks up to this share of the items was probably meant to have them all.
_FEW_LACKING = 0.25


def _cell(value: object) -> object:
    """None for a blank cell."""
    if isinstance(value, str):
        value = value.removeprefix(cells.OBJECT).strip()
        return (_AS_TEXT.sub(r"\1", value) if value[:1] == "=" else value) or None
    return None if value != value else value


def _table(part: sources.Part, reading: options.Reading) -> tuple[products.Columns, list[int]]:
    """One file's columns, and its rows' numbers."""
    table: products.Columns = {}
    numbers: list[int] = []
    for batch in rows.unless_empty(sources.batches(part, reading)):
        reading.skip(is_footer := footers.marked(batch), "totals")
        for role, own in batch.cells.items():
            column = table.setdefault(reading.columns[role], [])
            column[len(numbers) :] = []  # Of two columns with one name, the later counts.
            column += [None] * (len(numbers) - len(column))
            column += map(_cell, own.filter(~is_footer).to_pylist())
        numbers += batch.numbers[~is_footer].tolist()
    return {name: own + [None] * (len(numbers) - len(own)) for name, own in table.items()}, numbers


def _id_column(
    table: products.Columns,
    reading: options.Reading,
    known: ids.IdIndex | None,
    usual: Sequence[str],
) -> str:
    """The column that was named; or else the most preferred of those that join well."""
    header = list(table)
    if asked := reading.options.items_id_column:
        if found := columns.named(asked, header):
            return header[found[0]]
        raise reading.error(
            f"no column is called {errors.quote(asked)} among {columns.listed(header)}."
        )
    groups = [columns.named(name, header) for name in usual]
    groups += column_names.ranked("item", header, is_catalogue=True)
    preferred = [header[at] for group in groups for at in group]
    if known:
        codes = list(dict.fromkeys([*preferred, *filter(column_names.is_code, header)]))
        for rivals in (codes, [header[0], *filter(names.is_title, header)]):
            joins = {name: _joined(sources.as_text(table[name]), known) for name in rivals}
            # Row numbers may join by chance, so a column has to do far better than a preferred one.
            if best := max(joins.values(), default=0):
                return next(name for name in rivals if 2 * joins[name] > best)
    if preferred:
        return preferred[0]
    raise reading.error(
        f"no column names the rows' items, among {columns.listed(header)}; pass --items-id-column. "
        "With no header, pass --items-columns.",
        options.NoTable,
    )


def _joined(column: pa.Array, known: ids.IdIndex) -> int:
    found = known.rows(columnar.id_keys(column))
    return len(np.unique(found[found >= 0]))


def _items(column: list[object], numbers: list[int], reading: options.Reading) -> list[str]:
    """Each row's ID, or "" where it has none or a bad one."""
    is_typed = any(isinstance(cell, float) for cell in column) and not any(
        isinstance(cell, str) for cell in column
    )
    raw = pa.array(column, pa.float64()) if is_typed else sources.as_text(column)
    items, bad = cells.identifiers(raw)
    batch = options.Batch({"item": raw}, np.array(numbers))
    reading.has_good_rows = not bad.all()
    keep = rows.reject_ids(batch, "item", items, bad, reading)
    distinct = cells.whole(items).dictionary_encode()
    places = distinct.indices.to_numpy()
    keep &= ~placeholders.among(distinct.dictionary, np.bincount(places))[places]
    found = np.where(keep, distinct.dictionary.to_numpy(zero_copy_only=False)[places], "")
    reading.skip((found == "") & ~bad, "no item")
    return found.tolist()


def read(
    source: sources.Source,
    settings: options.Options,
    events: Events | None = None,
    like: catalogue.Catalogue | None = None,
) -> catalogue.Catalogue:
    """One row an item, sorted by ID.

    Args:
        source: Any file or table that the reader takes. Of several, a later one's cells count.
        settings: The reader's settings.
        events: The rows that the catalogue goes with, and how they were read.
        like: A model's catalogue, whose ID column comes first and whose fields keep their kinds.
    """
    schema = (None if events is None else events.schema) or Schema()
    own = options.Options(
        items_id_column=settings.items_id_column,
        columns=settings.items_columns,
        encoding=settings.items_encoding,
        skip_bad_rows=settings.skip_bad_rows,
    )
    id_column = like.id_column if like else None
    usual = [*filter(None, [id_column]), *settings.named("item"), *schema.columns.get("item", ())]
    hint = Schema(columns={"item": usual[:1]}, encoding=settings.encoding or schema.encoding)
    by_name: dict[str, dict[str, object]] = {}
    items: set[str] = set()
    readings = []
    for part, reading in sources.parts(
        source, options.Reading("", own, ("item", "fields"), usual=hint)
    ):
        readings.append(reading)
        table, numbers = _table(part, reading)
        if not numbers:
            continue
        known = None if events is None else events.items
        # New items join nothing, so a model keeps to its own column.
        is_settled = id_column is not None and columns.named(id_column, list(table))
        id_column = _id_column(table, reading, None if is_settled else known, usual)
        if known and not own.columns and known.rows([id_column])[0] >= 0:
            raise columns.no_header(list(table), reading)
        reading.columns, usual = {"item": id_column}, [id_column, *usual]
        codes = [name for name in table if re.search("(id|sku)$", names.plain(name))]
        table = products.inherited(table, id_column, codes)
        own_items = _items(table.pop(id_column), numbers, reading)
        own_items, table = products.merged(table, own_items, reading.name)
        items.update(own_items)
        for name, column in table.items():
            by_name.setdefault(name, {}).update(zip(own_items, column, strict=True))
    account.announce(readings)
    order = sorted(items)
    found = tuple(
        fields.of(name, list(map(column.get, order)), _continued(name, by_name, like))
        for name, column in by_name.items()
    )
    _note_stale(found, like)
    return catalogue.Catalogue(ids.IdIndex.of(order), found, id_column)


def _continued(
    name: str, header: Collection[str], like: catalogue.Catalogue | None
) -> catalogue.Field | None:
    """The model's field of this name, however it is now spelled."""
    known = [f for f in (like.fields if like else ()) if f.name == name or f.name not in header]
    found = columns.named(name, [field.name for field in known])
    return known[found[0]] if found else None


def _note_stale(found: Sequence[catalogue.Field], like: catalogue.Catalogue | None) -> None:
    """Warns where a column may have been renamed, since the old one keeps its values."""
    old, new = {f.name for f in (like.fields if like else ())}, {field.name for field in found}
    if old - new and new - old:
        logging.warning(
            "The catalogue adds %s, and lacks %s, whose old values stay. If a column was renamed, "
            "train again.",
            *(columns.listed(sorted(new - old)), columns.listed(sorted(old - new))),
        )


def require_join(given: catalogue.Catalogue, items: ids.IdIndex) -> int:
    """How many of `items` the catalogue has. None is an error."""
    if not (joined := int((given.items.rows(items.keys) >= 0).sum())):
        ours, theirs = (
            ", ".join(map(errors.quote, i.strings(slice(3)))) for i in (given.items, items)
        )
        raise errors.InputError(
            f"No ID of the catalogue ({ours or 'it is empty'}) is among the rows' ({theirs}); "
            "check that both files name items alike."
        )
    return joined


def on_sale(
    given: catalogue.Catalogue, items: ids.IdIndex, *, complete: bool
) -> catalogue.Catalogue:
    """The catalogue, marked if it is `complete`. Says how many of the listable `items` it lacks."""
    lacking = items.take(given.items.rows(items.keys) < 0)
    examples = ", ".join(map(errors.quote, lacking.strings(slice(3))))
    if complete:
        require_join(given, items)
        if len(lacking):
            logging.info(
                "%d item(s) that the catalogue lacks, such as %s, will not be listed.",
                *(len(lacking), examples),
            )
    elif 0 < len(lacking) <= _FEW_LACKING * len(items):
        logging.warning(
            "The catalogue lacks %d of the %d items, such as %s, and those can still be listed. If "
            "it has all that is on sale, pass --complete.",
            *(len(lacking), len(items), examples),
        )
    return given.complete() if complete else given


def require_given(source: sources.Source | None, *, complete: bool) -> None:
    """Refuses `complete` with no catalogue."""
    if complete and source is None:
        raise errors.InputError("complete describes a catalogue; give one with --items.")
