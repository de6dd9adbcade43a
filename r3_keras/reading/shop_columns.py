"""The columns that a shop's log has beyond a review's: order, session, quantity and kind."""

import collections
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from absl import logging

from r3_keras import errors
from r3_keras.data import kinds, texts
from r3_keras.data.facts import Json
from r3_keras.data.names import plain
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.reading import cells, options

# For each role, its column of `Events`, and what a row without it has.
COLUMNS = {
    "order": ("orders", np.uint64(0)),
    "kind": ("kinds", np.int8(kinds.PURCHASE)),
    "quantity": ("quantities", np.float32(1)),
}
# The kinds that a message names. A column with more is hardly one of kinds.
_MAX_NAMED = 20


def of(batch: options.Batch, users: pa.Array | None, reading: options.Reading) -> Arrays:
    """A batch's values for those of `COLUMNS` that it has, and its users with the visitors."""
    values = {}
    names = {r: _names(batch.cells[r]) for r in ("session", "order") if r in batch.cells}
    if names:
        values["user"] = _with_visitors(users, names, reading)
    if "session" in names:
        values["session"] = names["session"]
    if "order" in names:
        values["order"] = texts.hashes_of(names["order"])
    if "kind" in batch.cells:
        values["kind"] = _uses(batch.cells["kind"], reading)
    if "quantity" in batch.cells:
        quantities = cells.numbers(batch.cells["quantity"])
        values["quantity"] = np.abs(np.where(np.isnan(quantities), 1, quantities)).astype(
            np.float32
        )
        uses = values.get("kind", np.full(len(quantities), kinds.PURCHASE, np.int8))
        is_purchase = uses == kinds.PURCHASE
        for name, use, marks in (
            ("a quantity below 0", kinds.RETURN, is_purchase & (quantities < 0)),
            ("a quantity of 0", kinds.IGNORE, is_purchase & (quantities == 0)),
        ):
            if marks.any():
                uses[marks] = use
                reading.kinds[name, kinds.USES[use]] += int(marks.sum())
        values["kind"] = uses
    return values


def _names(raw: pa.Array) -> pa.Array:
    """Orders' or sessions' IDs. None is really called NULL, or "(not set)"."""
    names = cells.identifiers(raw)[0]
    return pc.if_else(cells.is_null_word(names), "", names)


def _with_visitors(
    users: pa.Array | None, names: dict[str, pa.Array], reading: options.Reading
) -> pa.Array:
    """A row with no user is a one-off visitor's, who is named after its session or else order."""
    if users is None:  # No name can then be taken for a customer's.
        users = next(iter(names.values()))
        reading.visitors += int(pc.sum(pc.not_equal(users, "")).as_py())
    for role, own in names.items():
        is_visitor = pc.and_(pc.equal(users, ""), pc.not_equal(own, ""))
        reading.visitors += int(pc.sum(is_visitor).as_py())
        users = pc.if_else(is_visitor, pc.binary_join_element_wise(f"{role} #", own, ""), users)
    return users


def _uses(raw: pa.Array, reading: options.Reading) -> Array:
    distinct = cells.strings(cells.plain(raw)).dictionary_encode()
    places = distinct.indices.to_numpy()
    is_status = "status" in plain(reading.columns["kind"])
    given = {**reading.usual.kinds, **(reading.options.kinds or {})}
    given = {name.casefold(): use for name, use in given.items()}
    uses = []
    for name, count in zip(
        distinct.dictionary.to_pylist(), np.bincount(places).tolist(), strict=True
    ):
        use = given.get(name.casefold()) or kinds.use_of(name, is_status=is_status)
        reading.kinds[name, use] += count
        uses.append(kinds.USES.index(use))
    return np.array(uses, np.int8)[places]


def joined(batches: Sequence[Arrays], lengths: Sequence[int]) -> dict:
    """The columns of `Events` that any of the batches has."""
    return {
        column: np.concatenate(
            [b.get(role, np.full(n, default)) for b, n in zip(batches, lengths, strict=True)]
        )
        for role, (column, default) in COLUMNS.items()
        if any(role in batch for batch in batches)
    }


def kinds_found(readings: Sequence[options.Reading]) -> Json:
    """The use and the number of rows of the commonest kinds."""
    counts = sum((reading.kinds for reading in readings), collections.Counter())
    return {
        name: {"use": use, "rows": rows} for (name, use), rows in counts.most_common(_MAX_NAMED)
    }


def announce(readings: Sequence[options.Reading]) -> None:
    """Says how each kind is used, and how many rows are visitors'."""
    if found := kinds_found(readings):
        uses = (
            f"{errors.quote(name)} as {kind['use']} ({kind['rows']:,})"
            for name, kind in found.items()
        )
        logging.info("Rows are used by their kind: %s. --kinds changes that.", ", ".join(uses))
    if visitors := sum(reading.visitors for reading in readings):
        logging.info("%d rows have no user, and count as one-off visitors'.", visitors)
