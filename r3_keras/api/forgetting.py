"""Removes users or items from every part of a model."""

import dataclasses

import numpy as np

from r3_keras import errors
from r3_keras.api import loading
from r3_keras.data import changes, ids
from r3_keras.model.model import Model
from r3_keras.numerics.arrays import Array
from r3_keras.storage import files


def forget(
    model: Model | files.Path,
    *,
    users: ids.Ids = (),
    items: ids.Ids = (),
    out: files.Path | None = None,
) -> Model:
    """A new model without these IDs, their rows and their vectors.

    Stars are solved again for the IDs that lose a rating. What the rows taught the rest stays until
    the next training. An unknown ID is an error. `model` and `out` are as for `update`.
    """
    return loading.changed(model, out, lambda loaded: _without(loaded, users, items))


def _kept(index: ids.IdIndex, gone: ids.Ids, side: str) -> Array:
    rows = index.rows(gone)
    if unknown := [name for name, row in zip(gone, rows, strict=True) if row < 0]:
        raise errors.InputError(
            f"The model does not know {len(unknown)} {side}(s), such as "
            f"{', '.join(map(errors.quote, unknown[:5]))}, so nothing was changed; check the IDs."
        )
    return ~np.isin(np.arange(len(index)), rows)


def _without(model: Model, users: ids.Ids, items: ids.Ids) -> Model:
    is_kept = {"user": _kept(model.users, users, "user"), "item": _kept(model.items, items, "item")}
    removal = changes.Removal(
        users=model.users.take(is_kept["user"]),
        items=model.items.take(is_kept["item"]),
        is_kept=is_kept,
        before=model.parts.history.require("forget") if model.lists else model.history,
    )
    if not (len(removal.users) and len(removal.items)):
        raise errors.InputError("No user or no item would be left; delete the model instead.")
    facts = model.facts.resized(users=len(removal.users), items=len(removal.items))
    if removal.before:
        if not (rows := int((~removal.removes(removal.before.events)).sum())):
            raise errors.InputError("No row would be left; delete the model instead.")
        facts = facts.resized(rows=rows)
    parts = model.parts.without(removal)
    return dataclasses.replace(
        model, users=removal.users, items=removal.items, facts=facts, parts=parts
    )
