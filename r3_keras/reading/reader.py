"""The one reader behind every command: any source to checked `Events`."""

import dataclasses
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras import errors
from r3_keras.data import columnar, ids, texts
from r3_keras.data.events import SIDES, Events
from r3_keras.data.schema import Schema
from r3_keras.numerics import machine, parallel
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.reading import (
    account,
    cells,
    options,
    placeholders,
    rows,
    shop_columns,
    sources,
    times,
)

_ORDERS = ("day-first", "month-first")


def _settle_date_order(parts: Sequence[Array], readings: Sequence[options.Reading]) -> list[Array]:
    """Picks day first or month first for each part, whichever reads all its dates.

    Where both do, it is the usual order, or else the one on which the other parts agree.
    """
    works = np.array([~np.isinf(both).any(axis=1) for both in parts])
    agreed = _ORDERS[works.all(axis=0).argmax()] if works.all(axis=0).sum() == 1 else None
    for own, reading in zip(works, readings, strict=True):
        reading.date_order = reading.options.date_order
        if reading.first_unclear_date and not reading.date_order and own.any():
            reading.date_order = (
                (reading.usual.date_order or agreed) if own.all() else _ORDERS[own.argmax()]
            )
        if not own.any() or (reading.first_unclear_date and not reading.date_order):
            problem = "could be either" if own.any() else "are partly one and partly the other of"
            raise reading.error(
                f"the dates in column {errors.quote(reading.columns['time'])}, such as "
                f"{reading.first_unclear_date}, {problem} day first or month first; pass "
                "--date-order day-first or --date-order month-first."
            )
    orders = (_ORDERS.index(reading.date_order or _ORDERS[0]) for reading in readings)
    return [both[order] for both, order in zip(parts, orders, strict=True)]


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
    for own, reading in zip(numbers, readings, strict=True):
        if (part := off[start : start + len(own)]).any():
            detail = (
                f"{ratings[start + part.argmax()]:g} in column "
                f"{errors.quote(reading.columns['rating'])} is off the scale of {low:g} to "
                f"{high:g}.{remedy}"
            )
            reading.has_good_rows = not off.all()
            reading.reject(part, own, "off the scale", lambda _, detail=detail: detail)  # type: ignore[misc]
        start += len(own)
    return ~off


def _index(parts: list[pa.Array]) -> tuple[ids.IdIndex, Array]:
    """The distinct IDs, sorted so that row order does not matter, and each row's place."""
    chunks = pa.chunked_array(parts).dictionary_encode().chunks
    whole = cells.whole(chunks[-1].dictionary).dictionary_encode()
    distinct = whole.dictionary
    order = pc.sort_indices(distinct).to_numpy()
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    places = places[whole.indices.to_numpy()]
    own = np.concatenate([places[chunk.indices.to_numpy()] for chunk in chunks])
    return columnar.id_index(distinct.take(order)), own


def read_with_account(
    source: sources.Source,
    settings: options.Options,
    optional: Sequence[str] = (),
    text_file: pathlib.Path | None = None,
    usual: Schema | None = None,
) -> tuple[Events, list[options.Reading]]:
    """Like `read`, and also tells how each file was read. `text_file` is to hold the text."""
    store, readings = texts.Store(text_file), []
    like = options.Reading("", settings, optional=optional, usual=usual or Schema())
    users, items, sessions, ratings, hashes, stamps, numbers = [], [], [], [], [], [], []
    of_shop: list[Arrays] = []
    for part, reading in sources.parts(source, like):
        both, own = [np.empty((2, 0))], [np.empty(0, np.int64)]
        for values in rows.unless_empty(rows.checked(part, reading)):
            count = len(values["number"])
            users.append(values["user"])
            items.append(values["item"])
            sessions.append(values.get("session", pa.nulls(count, pa.string())))
            ratings.append(values.get("rating", np.full(count, np.nan)))
            own.append(values["number"])
            both.append(values["time"].T if "time" in values else np.full((2, count), np.nan))
            of_shop.append({role: values[role] for role in shop_columns.COLUMNS if role in values})
            text = values.get("text")
            store.append(pa.nulls(count, pa.string()) if text is None else text)
            hashes.append(np.zeros(count, np.uint64) if text is None else texts.hashes_of(text))
        stamps.append(np.hstack(both))
        numbers.append(np.concatenate(own))
        readings.append(reading)
        if reading.has_good_rows:
            like.usual = reading.with_its_ids()
    if not sum(map(len, numbers)):
        reasons = "".join(f" ({why}: {n:,})" for why, n in account.skipped(readings).items())
        raise readings[0].error(
            f"no row has a user and an item{reasons}; check the file."
            if reasons
            else "it is empty, with no row; check it.",
            errors.InputError if reasons else options.NoRows,
        )
    (user_index, user_rows), (item_index, item_rows) = parallel.imap(_index, (users, items))
    text_hashes = np.concatenate(hashes)
    seconds, time_unit = times.settle_units(
        _settle_date_order(stamps, readings), like.usual.time_unit
    )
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
    is_none = {
        side: placeholders.of_side(
            reviews, side, usual.placeholders.get(side, ()) if usual else None
        )
        for side in SIDES
    }
    has_item = ~is_none["item"][item_rows]
    readings[0].skip(on_scale & ~has_item, options.NO_ID)
    account.announce(readings)
    shop_columns.announce(readings)
    if not (keep := on_scale & has_item).any():
        problem = "no row has an item" if on_scale.any() else "no rating is on the scale"
        raise readings[0].error(f"{problem}; check the file.")
    found = {
        "user": user_index.strings(is_none["user"]),
        "item": item_index.strings(is_none["item"]),
    }
    reviews = placeholders.told_apart(reviews, is_none["user"], pa.chunked_array(sessions))
    reviews = reviews if keep.all() else reviews.take(keep).compact()
    schema = _schema_of(readings, time_unit, settings.scale or _range_of(reviews))
    schema = dataclasses.replace(schema, placeholders={s: own for s, own in found.items() if own})
    return dataclasses.replace(reviews, schema=schema), readings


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
    readings = []
    for part, reading in sources.parts(source, options.Reading("", settings, SIDES, usual=usual)):
        for values in rows.checked(part, reading, keep_empty=True):
            yield values["user"], values["item"]
        readings.append(reading)
    account.announce(readings)
