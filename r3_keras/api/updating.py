"""Folds new rows into a trained model."""

import dataclasses
from typing import Any

from absl import logging

from r3_keras import errors
from r3_keras.api import loading
from r3_keras.data import changes, datasets
from r3_keras.ratings import foldin, state
from r3_keras.reading import reader, sources
from r3_keras.serving import history
from r3_keras.serving import model as model_module
from r3_keras.storage import fields, files, folder


def update(
    model: model_module.Model | files.Path,
    reviews: sources.Source,
    *,
    out: files.Path | None = None,
    **reading: Any,
) -> model_module.Model:
    """A new model with these reviews folded in. Untouched IDs keep their predictions.

    Args:
        model: A model, or its folder.
        reviews: The new rows.
        out: A folder to save to. It is locked from before `model` is read, so that several
            updates of one folder wait for each other and none is lost.
        **reading: The reader's `Options`.
    """
    if out is not None:
        with folder.writing(out):
            updated = update(model, reviews, **reading)
            updated.save(out)
        return updated
    if not isinstance(model, model_module.Model):
        model = loading.load(model)
    scale = model.folded("update").scale
    rows = reader.read(reviews, **reading | {"scale": reading.get("scale") or scale})
    if rows.scale[0] < scale[0] or rows.scale[1] > scale[1]:
        raise errors.InputError(
            f"The new ratings run from {rows.scale[0]:g} to {rows.scale[1]:g}, beyond the model's "
            f"scale of {scale[0]:g} to {scale[1]:g}; correct them, or train again."
        )
    model.part("history", "update")
    change = changes.merge(model.history.reviews(model.users, model.items), rows)
    after = change.after
    logging.info(
        "Folding in %d of %d rows, with %d new users and %d new items.",
        *(len(change.news), len(rows)),
        *(len(after.users) - len(model.users), len(after.items) - len(model.items)),
    )
    return _folded_in(model, change) if len(change.news) else model


def _refuse_custom_priors(model: model_module.Model, after: datasets.Reviews) -> None:
    custom = model.facts.custom_priors
    grows = len(after.users) + len(after.items) > len(model.users) + len(model.items)
    if custom and grows:
        raise errors.InputError(
            f"The model's prior {custom[0]} cannot describe new users or items, since its code is "
            "not in the model; leave those out, or train again."
        )


def _folded_in(model: model_module.Model, change: datasets.Change) -> model_module.Model:
    tables, stored, after = model.folded("update"), model.parts["history"], change.after
    _refuse_custom_priors(model, after)
    if "noise" in stored:
        known = fields.restore(state.State, stored)
    else:
        known = state.State.of_tables(tables, change.before)
    if len(change.written) and (known.user.pull is not None or known.item.pull is not None):
        text = fields.restore(state.TextModel, model.part("text", "update with text"), "prior.")
    else:
        text = None
    stars, known = foldin.update(tables, known, text, change)
    parts = {"history": fields.flatten(history.History.of(after)) | fields.flatten(known)}
    assert model.facts.data is not None
    sizes: dict[str, Any] = {
        "rows": len(after),
        "users": len(after.users),
        "items": len(after.items),
    }
    record = {"fingerprint": change.news.fingerprint, "rows": len(change.news)}
    return model_module.Model(
        after.users, after.items, stars, model.facts, {**model.parts, **parts}
    ).with_facts(
        data=dataclasses.replace(model.facts.data, **sizes),
        updates=[*(model.facts.updates or ()), record],
    )
