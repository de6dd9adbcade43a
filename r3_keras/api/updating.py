"""Folds new rows into a trained model."""

import dataclasses
from typing import Any

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.api import loading
from r3_keras.data import changes, merging, splits
from r3_keras.data.catalogue import Catalogue
from r3_keras.data.events import Events
from r3_keras.model.model import Model
from r3_keras.reading import catalogues, options, reader, sources
from r3_keras.storage import files
from r3_keras.text import item_terms


def update(
    model: Model | files.Path,
    reviews: sources.Source | None = None,
    *,
    items: sources.Source | None = None,
    complete: bool = False,
    out: files.Path | None = None,
    **reading: Any,
) -> Model:
    """A new model with these rows and items folded in. Untouched IDs keep their predictions.

    Args:
        model: A model, or its folder.
        reviews: The new rows. There may be none.
        items: Catalogue rows, which add items or change their fields.
        complete: Whether `items` has all that is on sale. Other items are then never listed.
        out: A folder to save to. It is locked from before `model` is read, so that several
            updates of one folder wait for each other and none is lost.
        **reading: The reader's `Options`, where they differ from the model's `schema`.
    """
    catalogues.require_given(items, complete=complete)
    return loading.changed(
        model, out, lambda loaded: _updated(loaded, reviews, items, complete, reading)
    )


def _updated(
    model: Model,
    reviews: sources.Source | None,
    items: sources.Source | None,
    complete: bool,
    reading: dict[str, Any],
) -> Model:
    history = model.parts.history.require("update")
    if (rows := _new_rows(model, reviews, reading)) is None:
        rows = history.events.take(np.empty(0, int)).compact()
    added = None
    if items is not None:
        known = dataclasses.replace(rows, items=model.items.union(rows.items), schema=model.schema)
        added = catalogues.read(items, options.Options(**reading), known, model.catalogue)
        marks = model.catalogue.on_sale
        listable = known.items if marks is None else model.items.take(marks)
        added = catalogues.on_sale(added, listable, complete=complete)
    change = _merge(model, rows, added)
    log = change.history.events
    new_rows = len(log) - len(history.events)
    new_users, new_items = len(log.users) - len(model.users), len(log.items) - len(model.items)
    logging.info(
        "Folding in %d of %d rows, with %d new users and %d new items.",
        *(new_rows, len(rows), new_users, new_items),
    )
    if not (new_rows or (added and len(added.items))):
        return model
    if model.facts.custom_priors and (new_users or new_items):
        raise errors.InputError(
            f"The model's prior {model.facts.custom_priors[0]} cannot describe new users or items, "
            "since its code is not in the model; leave those out, or train again."
        )
    if added and model.catalogue.encoding is None:
        logging.warning("The model was trained with no catalogue, so fields only filter and show.")

    record = {"fingerprint": change.news.fingerprint, "rows": new_rows}
    facts = model.facts.resized(rows=len(log), users=len(log.users), items=len(log.items))
    return dataclasses.replace(
        model,
        users=log.users,
        items=log.items,
        facts=dataclasses.replace(facts, updates=[*(facts.updates or ()), record]),
        parts=model.parts.updated(change),
    )


def _new_rows(
    model: Model, reviews: sources.Source | None, reading: dict[str, Any]
) -> Events | None:
    scale = model.folded("update").scale if model.ratings else None
    try:
        source = [] if reviews is None else reviews
        rows = reader.read(source, usual=model.schema, **{"scale": scale} | reading)
    except options.NoRows:
        return None
    if scale and (rows.scale[0] < scale[0] or rows.scale[1] > scale[1]):
        raise errors.InputError(
            f"The new ratings run from {rows.scale[0]:g} to {rows.scale[1]:g}, beyond the model's "
            f"scale of {scale[0]:g} to {scale[1]:g}; correct them, or train again."
        )
    rows = splits.as_sequence(rows) if model.schema.ordered else rows
    return rows if model.lists else rows.rated().compact()


def _merge(model: Model, rows: Events, added: Catalogue | None) -> changes.Update:
    items = model.items.union(rows.items)
    catalogue = model.catalogue.for_items(items.union(added.items) if added else items)
    old_features = new_features = item_terms.encode(catalogue)
    if added:
        catalogue = catalogue.updated(added)
        new_features = item_terms.encode(catalogue)
    history = model.parts.history.require("update")
    return merging.merge(history, rows, catalogue, old_features, new_features)
