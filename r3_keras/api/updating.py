"""Folds new rows into a trained model."""

import dataclasses
from typing import Any

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.api import loading
from r3_keras.data import catalogue, changes, content, datasets, factors, fields, history, splits
from r3_keras.lists import state as lists_state
from r3_keras.model import model as model_module
from r3_keras.numerics.arrays import Arrays
from r3_keras.ratings import foldin as ratings_foldin
from r3_keras.ratings import state as ratings_state
from r3_keras.reading import catalogues, options, reader, sources
from r3_keras.storage import files
from r3_keras.text import item_terms

Contents = tuple[content.Content, content.Content]


def update(
    model: model_module.Model | files.Path,
    reviews: sources.Source | None = None,
    *,
    items: sources.Source | None = None,
    out: files.Path | None = None,
    **reading: Any,
) -> model_module.Model:
    """A new model with these rows and items folded in. Untouched IDs keep their predictions.

    Args:
        model: A model, or its folder.
        reviews: The new rows. There may be none.
        items: Catalogue rows, which add items or change their fields.
        out: A folder to save to. It is locked from before `model` is read, so that several
            updates of one folder wait for each other and none is lost.
        **reading: The reader's `Options`.
    """
    return loading.changed(model, out, lambda loaded: _updated(loaded, reviews, items, reading))


def _updated(
    model: model_module.Model,
    reviews: sources.Source | None,
    items: sources.Source | None,
    reading: dict[str, Any],
) -> model_module.Model:
    model.part("history", "update")
    before = model.history.reviews(model.users, model.items)
    rows = _new_rows(model, reviews, reading)
    rows = before.take(np.empty(0, int)).compact() if rows is None else rows
    added = (
        None
        if items is None
        else catalogues.read(items, options.Options(**reading), model.catalogue)
    )
    every = model.items.union(rows.items)
    change = changes.merge(before, rows, every if added is None else every.union(added.items))
    logging.info(
        "Folding in %d of %d rows, with %d new users and %d new items.",
        *(len(change.news), len(rows)),
        *(len(change.after.users) - len(model.users), len(change.after.items) - len(model.items)),
    )
    return (
        _folded_in(model, change, added)
        if len(change.news) or (added and len(added.items))
        else model
    )


def _new_rows(
    model: model_module.Model, reviews: sources.Source | None, reading: dict[str, Any]
) -> datasets.Reviews | None:
    scale = model.folded("update").scale if model.stars else None
    try:
        rows = reader.read([] if reviews is None else reviews, **{"scale": scale} | reading)
    except options.NoRows:
        return None
    if scale and (rows.scale[0] < scale[0] or rows.scale[1] > scale[1]):
        raise errors.InputError(
            f"The new ratings run from {rows.scale[0]:g} to {rows.scale[1]:g}, beyond the model's "
            f"scale of {scale[0]:g} to {scale[1]:g}; correct them, or train again."
        )
    if model.lists is None:
        return rows.rated().compact()
    return splits.as_sequence(rows) if model.parts["lists"]["state.is_ordered"] else rows


def _folded_in(
    model: model_module.Model, change: datasets.Change, added: catalogue.Catalogue | None
) -> model_module.Model:
    after, custom = change.after, model.facts.custom_priors
    if custom and len(after.users) + len(after.items) > len(model.users) + len(model.items):
        raise errors.InputError(
            f"The model's prior {custom[0]} cannot describe new users or items, since its code is "
            "not in the model; leave those out, or train again."
        )
    old = model.catalogue.for_items(after.items)
    new = old if added is None else added.over(old, after.items)
    contents = (content.Content.none(len(after.items)),) * 2
    if "encoder.idf" in model.parts.get("catalogue", {}):
        encoder = fields.restore(item_terms.Encoder, model.parts["catalogue"], "encoder.")
        contents = (
            described := encoder.encode(old),
            described if new is old else encoder.encode(new),
        )
    elif added:
        logging.warning("The model was trained with no catalogue, so fields only filter and show.")
    stars, state = _stars(model, change, contents) if model.stars else (None, {})
    assert model.facts.data is not None
    sizes: dict[str, Any] = {
        "rows": len(after),
        "users": len(after.users),
        "items": len(after.items),
    }
    record = {"fingerprint": change.news.fingerprint, "rows": len(change.news)}
    parts = {name: part for name, part in model.parts.items() if name != "history"}
    return (
        model_module.Model(after.users, after.items, stars, model.facts, parts)
        .with_parts(history=fields.flatten(history.History.of(after)) | state)
        .with_parts(lists=_lists(model, change, contents), catalogue=new.to_arrays())
        .with_facts(
            data=dataclasses.replace(model.facts.data, **sizes),
            updates=[*(model.facts.updates or ()), record],
        )
    )


def _stars(
    model: model_module.Model, change: datasets.Change, contents: Contents
) -> tuple[factors.FactorModel, Arrays]:
    tables, stored, text = model.folded("update"), model.parts["history"], None
    if "noise" in stored:
        known = fields.restore(ratings_state.State, stored)
    else:
        known = ratings_state.State.of_tables(tables, change.before.rated())
    if len(change.written.rated()) and (known.user.pull is not None or known.item.pull is not None):
        text = fields.restore(
            ratings_state.TextModel, model.part("text", "update with text"), "prior."
        )
    stars, known = ratings_foldin.update(tables, known, text, change, contents)
    return stars, fields.flatten(known)


def _lists(model: model_module.Model, change: datasets.Change, contents: Contents) -> Arrays:
    if model.lists is None or model.facts.lists is None:
        return {}
    from r3_keras.lists import foldin

    known, text = fields.restore(lists_state.State, model.parts["lists"], "state."), None
    if len(change.written) and model.facts.lists.uses_text:
        text = fields.restore(
            lists_state.TextModel, model.part("text", "update with text"), "lists."
        )
    tables, known = foldin.update(model.lists, known, text, change, contents)
    return fields.flatten(tables) | fields.flatten(known, "state.")
