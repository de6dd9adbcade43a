"""How well a trained model does on a file of held-out rows."""

import dataclasses
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data import baskets, merging, repeats, splits
from r3_keras.data.events import Events
from r3_keras.data.facts import Json
from r3_keras.data.history import History
from r3_keras.data.requests import Requests
from r3_keras.evaluation import list_metrics, metrics
from r3_keras.lists import plain, popularity
from r3_keras.lists.evidence import ListLog
from r3_keras.model.model import Model
from r3_keras.model.pages import Page
from r3_keras.numerics import blocks, progress
from r3_keras.numerics.arrays import Array
from r3_keras.reading import reader, sources


def evaluate(
    model: Model,
    reviews: sources.Source,
    *,
    k: int = 10,
    against: Model | None = None,
    **reading: Any,
) -> Json:
    """The ratings' figures beside the training mean's, and the lists' beside plain counts'.

    Each is left out where the model or the rows cannot give it. `reading` is as for `update`.
    With another model to compare it `against`, the result has the key "against".
    """
    errors.at_least(1, k=k)
    rows = reader.read(reviews, usual=model.schema, **reading)
    in_model = rows.reindex(model.users, model.items)
    result: Json = {
        "rows": len(rows),
        "unknown_users": int((in_model.user_rows < 0).sum()),
        "unknown_items": int((in_model.item_rows < 0).sum()),
        **_of_ratings(model, rows.rated()),
    }
    if model.history and (model.lists or model.parts.ratings):
        result |= {"k": k, **_of_lists(model, model.history, splits.as_log(rows), k)}
    if against is not None:
        result["against"] = _compared(model, against, splits.as_log(rows), k)
    return result


def _of_ratings(model: Model, rated: Events) -> Json:
    mean = model.facts.data.mean_rating if model.facts.data else None
    if model.ratings is None or mean is None or not len(rated):
        return {}
    residuals = {
        "model": metrics.residuals(model, rated, model.ratings.scale),
        "global_mean": mean - rated.ratings,
    }
    return {
        name: {who: metrics.figure(values, name) for who, values in residuals.items()}
        for name in ("rmse", "mae")
    }


def as_grid(model: Model, requests: Requests, k: int) -> Array:
    """[requests, k] rows of the model's items, then `ids.UNKNOWN`."""
    order = np.argsort(requests.times, kind="stable")  # Requests of one time share its counts.
    found = model.recommend_blocks(requests.take(order), Page(k))
    found = progress.of_steps(found, "lists", len(order), blocks.Block.end)
    return list_metrics.as_grid(found, len(order), min(k, len(model.items)))[np.argsort(order)]


def lists_for(
    model: Model, questions: list_metrics.Questions, k: int, allowed: Array | None = None
) -> Array:
    """The model's lists at the time of each question."""
    return as_grid(model, dataclasses.replace(questions.requests(model.users), allowed=allowed), k)


def _of_lists(model: Model, history: History, rows: Events, k: int) -> Json:
    """Scores the rows that a list could hold, and counts those that are left out."""
    is_logged = merging.is_logged(rows, history.events)
    rows = baskets.wanted(rows.take(~is_logged), is_ordered=False)
    rows = rows.take(
        (model.items.rows(rows.items.keys)[rows.item_rows] >= 0) & ~_is_withdrawn(model, rows)
    )
    figures: Json = {"rows_in_model": int(is_logged.sum()), "rows_again": 0}
    if not len(rows):
        return figures
    questions = list_metrics.Questions.of(rows)
    is_again = _is_again(history.wanted, questions)
    figures["rows_again"] = int(is_again.sum())
    lists_again = figures["lists_again"] = bool(model.lists and model.lists.lists_again)
    if not lists_again and is_again.all():
        return figures
    log = ListLog(history.wanted, popularity.half_lives(len(history.wanted)))
    requests = dataclasses.replace(questions.requests(model.users), allowed=model.catalogue.on_sale)
    methods = [method for method in plain.METHODS if lists_again or method != "own_items"]

    def contenders(only: str | None) -> dict[str, Array]:
        ours = dataclasses.replace(requests, only=only)
        theirs = dataclasses.replace(ours, include_rated=lists_again and only != "new")
        names = {"new": ["recently_popular"], "again": ["own_items"]}.get(only or "", methods)
        return {"model": as_grid(model, ours, k)} | {
            name: plain.lists(name, log, theirs, k) for name in names
        }

    def scored(grids: dict[str, Array], counted: Array, *, hits: bool = False) -> dict[str, float]:
        values = {who: questions.ndcg(grid, model.items, k, counted) for who, grid in grids.items()}
        return {who: float(np.nanmean(np.sign(v) if hits else v)) for who, v in values.items()}

    grids, can_be_listed = contenders(None), ~is_again | lists_again
    figures["hit_rate"] = scored(grids, can_be_listed, hits=True)
    figures["ndcg"] = scored(grids, can_be_listed)
    is_liked = can_be_listed & list_metrics.is_liked(questions.relevant.ratings, model.schema.scale)
    if is_liked.any():
        figures["ndcg_liked"] = scored(grids, is_liked)
    for only, counted in {"new": ~is_again, "again": is_again}.items():
        if lists_again and counted.any():
            figures[f"ndcg_{only}"] = scored(contenders(only), counted)
    coverage = {who: list_metrics.coverage(grid, model.items) for who, grid in grids.items()}
    return figures | {"coverage": coverage}


def _is_withdrawn(model: Model, rows: Events) -> Array:
    """Marks the rows of items that the model knows not to be on sale."""
    if (on_sale := model.catalogue.on_sale) is None:
        return np.zeros(len(rows), bool)
    return ~np.append(on_sale, True)[model.items.rows(rows.items.keys)[rows.item_rows]]


def _is_again(log: Events, questions: list_metrics.Questions) -> Array:
    """Marks the relevant rows whose user had the item by the time of their question."""
    own, relevant = questions.requests(log.users).own_items(log), questions.relevant
    item_rows = log.items.rows(relevant.items.keys)[relevant.item_rows]
    keys = relevant.user_rows * np.int64(len(log.items)) + item_rows
    return repeats.is_among(keys, own.keys(len(log.items)))


def _compared(new: Model, old: Model, rows: Events, k: int) -> Json:
    """Both models' figures on the rows that neither has seen, and their paired differences."""
    for model in (new, old):
        rows = rows.take(~merging.is_logged(rows, model.parts.history.require("against").events))
    figures = {
        "rmse": _compared_ratings(new, old, rows.rated()),
        "ndcg": _compared_lists(new, old, rows, k),
    }
    found = {name: figure for name, figure in figures.items() if figure}
    lost = [name for name in ("ratings", "lists") if getattr(old, name) and not getattr(new, name)]
    if not (found or lost):
        raise errors.InputError(
            "No row can compare the models: each must be new to both, and have a rating or an item "
            "to list. Give rows from after both were trained."
        )
    is_worse = bool(lost) or any(figure["is_worse"] for figure in found.values())
    return {"rows": len(rows), **found, "lost": lost, "is_worse": is_worse}


def _difference(new: Array, old: Array, user_rows: Array, of: str) -> Json:
    interval = metrics.paired_interval(new[None], old[None], user_rows, of=of)
    return {
        "new": metrics.figure(new, of),
        "old": metrics.figure(old, of),
        **dataclasses.asdict(interval),
        "is_worse": interval.low > 0 if of == "rmse" else interval.high < 0,
    }


def _compared_ratings(new: Model, old: Model, rated: Events) -> Json | None:
    if not (new.ratings and old.ratings and len(rated)):
        return None
    ours, theirs = (
        metrics.residuals(new, rated, new.ratings.scale),
        metrics.residuals(old, rated, old.ratings.scale),
    )
    return _difference(ours, theirs, rated.user_rows, "rmse")


def _compared_lists(new: Model, old: Model, rows: Events, k: int) -> Json | None:
    """An item that one model does not know is its miss. One that is not on sale is left out."""
    if not len(rows) or not all(model.lists or model.parts.ratings for model in (new, old)):
        return None
    rows = baskets.wanted(rows, is_ordered=False)
    is_known = new.items.union(old.items).rows(rows.items.keys)[rows.item_rows] >= 0
    if not len(rows := rows.take(is_known & ~_is_withdrawn(new, rows) & ~_is_withdrawn(old, rows))):
        return None
    questions = list_metrics.Questions.of(rows)
    ours, theirs = (
        questions.ndcg(lists_for(model, questions, k, model.catalogue.on_sale), model.items, k)
        for model in (new, old)
    )
    return _difference(ours, theirs, np.arange(len(ours)), "mean")
