"""The one reader behind every command: any source to checked `Events`."""

import contextlib
import dataclasses
import pathlib
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from absl import logging

from r3_keras import errors
from r3_keras.data import columnar, ids, texts
from r3_keras.data.events import SIDES, Events
from r3_keras.data.schema import Schema
from r3_keras.data.times import DAY
from r3_keras.numerics import machine, parallel
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.reading import cells, guests, options, shop_columns, sources, times

# Some rows' cells by role, as NumPy or Arrow arrays, with each row's "number" in its file.
Values = dict[str, Any]

_ORDERS = ("day-first", "month-first")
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
    for batch in sources.batches(part, reading):
        try:
            if len(batch.numbers):
                yield _check(batch, reading, keep_empty)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            kinds = ", ".join(f"{reading.columns[r]}: {c.type}" for r, c in batch.cells.items())
            raise reading.error(
                f"a column holds neither text nor numbers ({kinds}); choose another."
            ) from error


def _check(batch: options.Batch, reading: options.Reading, keep_empty: bool) -> Values:
    values: Values = {"number": batch.numbers}
    keep, unusable = np.ones(len(batch.numbers), bool), {}
    for role in (role for role in SIDES if role in batch.cells):
        values[role], unusable[role] = cells.identifiers(batch.cells[role])
    values |= shop_columns.of(batch, values.get("user"), reading)
    for role in (role for role in SIDES if role in values):
        keep &= pc.binary_length(values[role]).to_numpy() >= (not keep_empty)
    reading.skip(~keep, "no user or item")
    if "rating" in batch.cells:
        found = cells.ratings(batch.cells["rating"], reading.out_of)
        values["rating"] = np.where(found == reading.unrated, np.nan, found)
        rule = "is not a rating: write a plain number, such as 4 or 4.5."
        keep &= _reject(batch, "rating", keep & np.isinf(values["rating"]), rule, reading)
    if "quantity" in values:
        rule = "is not a quantity: write a plain number, or pass --quantity-column none."
        keep &= _reject(batch, "quantity", keep & np.isinf(values["quantity"]), rule, reading)
    for role in unusable:
        bad = keep & unusable[role]
        is_rounded = re.match(cells.ROUNDED, values[role][bad.argmax()].as_py())
        keep &= _reject(batch, role, bad, _ROUNDED_RULE if is_rounded else _ID_RULE, reading)
    if "time" in batch.cells:
        both = times.readings(batch.cells["time"])
        order = {"day-first": [0, 0], "month-first": [1, 1]}.get(reading.options.date_order or "")
        values["time"] = both[order or [0, 1]].T
        rule = "is not a time: write Unix seconds or a date such as 2024-01-31."
        keep &= _reject(batch, "time", keep & np.isinf(values["time"]).all(axis=1), rule, reading)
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
    values |= {role: own for role, own in batch.cells.items() if role.startswith("field")}
    reading.has_good_rows |= bool(keep.any())
    if keep.all():
        return values
    return {k: v[keep] if isinstance(v, np.ndarray) else v.filter(keep) for k, v in values.items()}


def _settle_date_order(both: Array, reading: options.Reading) -> Array:
    """Picks day first or month first, whichever reads every date; if both do, the usual one."""
    works = ~np.isinf(both).any(axis=1)
    reading.date_order = reading.options.date_order
    if reading.first_unclear_date and not reading.date_order and works.any():
        reading.date_order = reading.usual.date_order if works.all() else _ORDERS[works.argmax()]
    if not works.any() or (reading.first_unclear_date and not reading.date_order):
        problem = "could be either" if works.any() else "are partly one and partly the other of"
        raise reading.error(
            f"the dates in column {errors.quote(reading.columns['time'])}, such as "
            f"{reading.first_unclear_date}, {problem} day first or month first; pass "
            "--date-order day-first or --date-order month-first."
        )
    return both[_ORDERS.index(reading.date_order or _ORDERS[0])]


def _on_scale(
    ratings: Array, numbers: Sequence[Array], readings: Sequence[options.Reading]
) -> Array:
    """Marks the ratings on the given scale or, with none given, not far from all the others."""
    settings, rated = readings[0].options, ratings[~np.isnan(ratings)]
    if len(tops := sorted({top for reading in readings for top in reading.out_of})) > 1:
        raise readings[0].error(
            f"some ratings are out of {tops[0]:g} and some out of {tops[1]:g}; use one scale."
        )
    if settings.scale:
        (low, high), remedy = settings.scale, ' If it means "not rated", pass --unrated with it.'
    elif (usual := readings[0].usual.scale) and ((rated >= usual[0]) & (rated <= usual[1])).all():
        return np.ones(len(ratings), bool)
    elif readings[0].unrated is None and (value := cells.stand_in_for_none(rated)) is not None:
        raise readings[0].error(
            f'{np.mean(rated == value):.0%} of the ratings are {value:g}, which may mean "not '
            f'rated". If so, pass --unrated {value:g}; if it is a rating, pass '
            f"--scale {value:g} {rated.max():g}."
        )
    else:
        (low, high), remedy = cells.usual_range(rated), " If it is right, pass --scale LOW HIGH."
    off = (ratings < low) | (ratings > high)
    start = 0
    for rows, reading in zip(numbers, readings, strict=True):
        if (part := off[start : start + len(rows)]).any():
            detail = (
                f"{ratings[start + part.argmax()]:g} in column "
                f"{errors.quote(reading.columns['rating'])} is off the scale of {low:g} to "
                f"{high:g}.{remedy}"
            )
            reading.has_good_rows = not off.all()
            reading.reject(part, rows, "off the scale", lambda _, detail=detail: detail)  # type: ignore[misc]
        start += len(rows)
    return ~off


def _index(parts: list[pa.Array]) -> tuple[ids.IdIndex, Array]:
    """The distinct IDs, sorted so that row order does not matter, and each row's place."""
    chunks = pa.chunked_array(parts).dictionary_encode().chunks
    distinct = chunks[-1].dictionary
    order = pc.sort_indices(distinct).to_numpy()
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    rows = np.concatenate([places[chunk.indices.to_numpy()] for chunk in chunks])
    return columnar.id_index(distinct.take(order)), rows


def announce(reading: options.Reading) -> None:
    """Warns of another encoding than UTF-8, of skipped rows, and of likely unused columns."""
    if reading.encoding and not reading.options.encoding:
        name = re.sub("^cp", "Windows-", reading.encoding).replace("utf", "UTF")
        logging.warning("%s: read as %s; if that is wrong, pass --encoding.", reading.name, name)
    if reading.skipped:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in reading.skipped.items())
        logging.warning(
            "%s: skipped %s row(s) (%s).", reading.name, reading.skipped.total(), reasons
        )
    for name, role in reading.unused.items():
        if role not in reading.columns:
            logging.warning(
                "%s: column %s looks like the %s and was not used; to use it, pass --%s-column.",
                *(reading.name, errors.quote(name), role, role),
            )


def unless_empty(batches: Iterator[Values]) -> Iterator[Values]:
    """An empty part is no fault while another has rows."""
    with contextlib.suppress(options.NoRows):
        yield from batches


def read_with_account(
    source: sources.Source,
    settings: options.Options,
    optional: Sequence[str] = (),
    text_file: pathlib.Path | None = None,
    usual: Schema | None = None,
) -> tuple[Events, list[options.Reading]]:
    """Like `read`, and also tells how each file was read. `text_file` is to hold the text."""
    store, readings, usual = texts.Store(text_file), [], usual or Schema()
    users, items, ratings, hashes, stamps, numbers = [], [], [], [], [], []
    of_shop: list[Arrays] = []
    for part, reading in sources.parts(
        source, options.Reading("", settings, optional=optional, usual=usual)
    ):
        both, rows = [np.empty((2, 0))], [np.empty(0, np.int64)]
        for values in unless_empty(checked(part, reading)):
            count = len(values["number"])
            users.append(values["user"])
            items.append(values["item"])
            ratings.append(values.get("rating", np.full(count, np.nan)))
            rows.append(values["number"])
            both.append(values["time"].T if "time" in values else np.full((2, count), np.nan))
            of_shop.append({role: values[role] for role in shop_columns.COLUMNS if role in values})
            text = values.get("text")
            store.append(pa.nulls(count, pa.string()) if text is None else text)
            hashes.append(np.zeros(count, np.uint64) if text is None else texts.hashes_of(text))
        stamps.append(_settle_date_order(np.hstack(both), reading))
        numbers.append(np.concatenate(rows))
        readings.append(reading)
    if not sum(map(len, numbers)):
        reasons = "".join(f" ({why}: {n:,})" for why, n in readings[0].skipped.items())
        raise readings[0].error(
            f"no row has a user and an item{reasons}; check the file."
            if reasons
            else "it is empty, with no row; check it.",
            errors.InputError if reasons else options.NoRows,
        )
    (user_index, user_rows), (item_index, item_rows) = parallel.imap(_index, (users, items))
    text_hashes = np.concatenate(hashes)
    seconds, time_unit = times.settle_units(stamps, usual.time_unit)
    reviews = Events(
        *(user_index, item_index, user_rows, item_rows, np.concatenate(ratings)),
        times=seconds,
        **shop_columns.joined(of_shop, [len(part) for part in ratings]),
        texts=texts.Texts(store, np.arange(len(user_rows)), text_hashes),
    )
    if not text_hashes.any():
        reviews = dataclasses.replace(reviews, texts=None)
    del users, items
    machine.release_memory()
    on_scale = _on_scale(reviews.ratings, numbers, readings)
    for reading in readings:
        announce(reading)
    shop_columns.announce(readings)
    if not on_scale.any():
        raise readings[0].error("no rating is on the scale; check the scale.")
    reviews = reviews if on_scale.all() else reviews.take(on_scale).compact()
    schema = _schema_of(readings, time_unit, settings.scale or _range_of(reviews))
    return dataclasses.replace(guests.told_apart(reviews), schema=schema), readings


def _range_of(events: Events) -> tuple[float, float] | None:
    return None if np.isnan(events.ratings).all() else events.scale


def _schema_of(
    readings: Sequence[options.Reading], time_unit: str | None, scale: Sequence[float] | None
) -> Schema:
    """How these files were read. Where they differ, the last one counts."""
    settings = readings[0].options
    columns = {role: ["none"] for role in options.ROLES if settings.named(role) == ["none"]}
    for reading in readings:
        for role in options.ROLES:  # The roles text2, text3 and so on belong to text.
            if names := [name for own, name in reading.columns.items() if own.startswith(role)]:
                columns[role] = names
    return Schema(
        columns=columns,
        header=[name.strip() for name in settings.columns] if settings.columns else None,
        encoding=settings.encoding,
        date_order=next((r.date_order for r in reversed(readings) if r.date_order), None),
        time_unit=time_unit,
        kinds=dict(settings.kinds or {}) | {name: use for r in readings for name, use in r.kinds},
        allow_future=settings.allow_future,
        scale=(scale[0], scale[1]) if scale else None,
        unrated=None if settings.unrated is None else float(settings.unrated),
    )


def read(source: sources.Source, *, usual: Schema | None = None, **settings: Any) -> Events:
    """Reads reviews in file order, with repeats kept. Skipped rows are counted in a warning.

    Args:
        source: A file, a folder of parts, a list of those, a DataFrame or an Arrow table.
            `Events` pass through.
        usual: How earlier files of this kind were read, such as a model's `schema`.
        **settings: Fields of `Options`.

    Raises:
        InputError: The source cannot be read without a guess or a loss.
    """
    chosen = errors.made(options.Options, "The reader", settings)
    if not isinstance(source, Events):
        return read_with_account(source, chosen, usual=usual)[0]
    schema, found = source.schema or Schema(), _range_of(source)
    is_on_scale = (
        schema.scale and found and schema.scale[0] <= found[0] and found[1] <= schema.scale[1]
    )
    scale = chosen.scale or (schema.scale if is_on_scale else found)  # They may have been edited.
    schema = dataclasses.replace(schema, scale=(scale[0], scale[1]) if scale else None)
    return dataclasses.replace(source, schema=schema)


def read_like(usual: Schema | None, source: sources.Source, **settings: Any) -> Events:
    """Reads held-out rows as their training file was read. They need not have its text."""
    if isinstance(source, Events):
        return source
    optional = "time", "text", *options.SHOP_ROLES
    return read_with_account(source, options.Options(**settings), optional, usual=usual)[0]


def stream_ids(
    source: sources.Source, settings: options.Options, usual: Schema
) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Yields batches of (user IDs, item IDs) in file order, empty ones too, in bounded memory."""
    for part, reading in sources.parts(source, options.Reading("", settings, SIDES, usual=usual)):
        for values in checked(part, reading, keep_empty=True):
            yield values["user"], values["item"]
        announce(reading)
