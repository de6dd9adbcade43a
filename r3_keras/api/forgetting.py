"""Removes users or items from every part of a model."""

import dataclasses
import re
from typing import Any

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.api import loading
from r3_keras.data import fields, history, ids
from r3_keras.lists import lists, neighbours, popularity
from r3_keras.model import model as model_module
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.storage import files

# The stored arrays that have a row for each user, or each item. Some end with the unknown ID's.
_SOLVED = r"\.(vectors|damped|pull|texts|described|anchors|trained)"
_BY_ROW = {
    "user": re.compile(rf"user_table|user_vectors|spreads\.user_terms|weights|user{_SOLVED}"),
    "item": re.compile(
        rf"item_table|item_vectors|spreads\.item_terms|item{_SOLVED}|vectors|counts|is_\w+|"
        r"(followers|lookalikes)\.\w+|state\.(lengths|pull)|keywords\.w\w+|attention\.items"
    ),
}


def forget(
    model: model_module.Model | files.Path,
    *,
    users: ids.Ids = (),
    items: ids.Ids = (),
    out: files.Path | None = None,
) -> model_module.Model:
    """A new model without these IDs, their rows and their vectors.

    What their rows taught the other vectors stays until the next training. `model` and `out` are
    as for `update`.
    """
    return loading.changed(model, out, lambda loaded: _without(loaded, users, items))


def _kept(index: ids.IdIndex, gone: ids.Ids, side: str) -> Array:
    rows = index.rows(gone)
    if unknown := int((rows < 0).sum()):
        logging.warning("The model does not know %d of the %d %s(s).", unknown, len(rows), side)
    return ~np.isin(np.arange(len(index)), rows)


def _cut(stored: Any, kept: dict[str, Array]) -> Arrays:
    named = dict(stored)
    for side, marks in kept.items():
        for name in filter(_BY_ROW[side].fullmatch, stored):
            named[name] = named[name][np.append(marks, True)[: len(named[name])]]
    return named


def _renumbered(table: lists.Neighbours, kept: Array) -> lists.Neighbours:
    rows = (np.cumsum(kept, dtype=np.int32) - 1)[table.rows] * kept[table.rows]
    return lists.Neighbours(rows, table.weights * kept[table.rows])


def _without(model: model_module.Model, users: ids.Ids, items: ids.Ids) -> model_module.Model:
    kept = {"user": _kept(model.users, users, "user"), "item": _kept(model.items, items, "item")}
    indexes = model.users.take(kept["user"]), model.items.take(kept["item"])
    if not all(map(len, indexes)):
        raise errors.InputError("No user or no item would be left; delete the model instead.")
    parts, sizes, ranking = dict(model.parts), {}, model.lists
    if ranking:
        model.part("history", "forget")
    if "history" in parts:
        before = model.history.reviews(model.users, model.items)
        is_gone = ~(kept["user"][before.user_rows] & kept["item"][before.item_rows])
        if is_gone.all():
            raise errors.InputError("No row would be left; delete the model instead.")
        after = before.take(~is_gone)
        parts["history"] = {
            **parts["history"],
            **fields.flatten(history.History.of(after.reindex(*indexes))),
        }
        sizes["rows"] = len(after)
        if ranking:
            followers = neighbours.without(
                ranking.followers, before, is_gone, ranking.window.is_sequence
            )
            ranking = dataclasses.replace(
                ranking,
                counts=popularity.latest_counts(after, ranking.half_lives),
                followers=_renumbered(followers, kept["item"]),
                lookalikes=_renumbered(ranking.lookalikes, kept["item"]),
            )
            parts["lists"] = {**parts["lists"], **fields.flatten(ranking)}
    parts = {name: _cut(part, kept) for name, part in parts.items()}
    if model.catalogue.fields and not kept["item"].all():
        parts["catalogue"] = {
            **parts["catalogue"],
            **model.catalogue.for_items(indexes[1]).to_arrays(),
        }
    stars: Any = model.stars
    stars = stars and stars.from_arrays(*indexes, _cut(stars.to_arrays(), kept))
    counts: dict[str, Any] = sizes | {"users": len(indexes[0]), "items": len(indexes[1])}
    data = model.facts.data and dataclasses.replace(model.facts.data, **counts)
    return model_module.Model(*indexes, stars, model.facts, parts).with_facts(data=data)
