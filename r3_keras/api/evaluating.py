"""How well a trained model does on a file of held-out rows."""

from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data.events import Events
from r3_keras.data.facts import Json
from r3_keras.data.history import History
from r3_keras.data.requests import Requests
from r3_keras.evaluation import list_metrics, metrics
from r3_keras.model.model import Model
from r3_keras.numerics import arrays, blocks, progress, top
from r3_keras.numerics.arrays import Array
from r3_keras.reading import reader, sources

# A rating is a liked one from this share of the scale up: 4 of 5 stars, or 8 of 10.
_LIKED = 0.75
# Users whose most popular items are found at once. The one with most rows sets the width for all.
_BATCH = 256


def evaluate(model: Model, reviews: sources.Source, *, k: int = 10, **reading: Any) -> Json:
    """The ratings' figures beside the training mean's, and the lists' beside most-popular's.

    Each is left out where the model or the rows cannot give it. `reading` is as for `update`.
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
        result |= {"k": k, **_of_lists(model, model.history, list_metrics.Questions.of(rows), k)}
    return result


def lists_at(
    model: Model, user_rows: Array, times: Array, k: int, allowed: Array | None = None
) -> Array:
    """[users, k] rows of the model's items, then `ids.UNKNOWN`."""
    order = np.argsort(times, kind="stable")  # Requests of one time share its counts.
    requests = Requests(user_rows=user_rows[order], times=times[order], allowed=allowed)
    found = model.recommend_blocks(requests, k)
    found = progress.of_steps(found, "lists", len(order), blocks.Block.end)
    return list_metrics.as_grid(found, len(order), min(k, len(model.items)))[np.argsort(order)]


def lists_for(
    model: Model, questions: list_metrics.Questions, k: int, allowed: Array | None = None
) -> Array:
    """`lists_at` the time of each question."""
    return lists_at(model, questions.user_rows(model.users), questions.times, k, allowed)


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


def _of_lists(model: Model, history: History, questions: list_metrics.Questions, k: int) -> Json:
    contenders = {
        "model": lists_for(model, questions, k),
        "most_popular": _most_popular(
            history, questions.user_rows(model.users), questions.times, k
        ),
    }
    low, high = model.schema.scale or (np.nan, np.nan)
    is_liked = questions.relevant.ratings >= low + _LIKED * (high - low)
    figures: Json = {}
    for who, lists in contenders.items():
        ndcg = questions.ndcg(lists, model.items, k)
        found: dict[str, float] = {"hit_rate": np.mean(ndcg > 0), "ndcg": ndcg.mean()}
        if is_liked.any():
            found["ndcg_liked"] = np.nanmean(questions.ndcg(lists, model.items, k, is_liked))
        found["coverage"] = list_metrics.coverage(lists, model.items)
        for name, value in found.items():
            figures.setdefault(name, {})[who] = float(value)
    return figures


def _most_popular(history: History, user_rows: Array, times: Array, k: int) -> Array:
    """Like `lists_at`: the items with most users, less those that each user had by then."""
    items = history.events.items
    order, found = list_metrics.by_popularity(items, history.item_counts), []
    places = np.argsort(order)
    for block in arrays.slices(len(user_rows), _BATCH):
        owners, had = history.events.items_of(user_rows[block], until=times[block])
        width = min(k + int(np.bincount(owners).max(initial=0)), len(items))
        scores = np.tile(-np.arange(width, dtype=float), (block.stop - block.start, 1))
        is_within = places[had] < width
        scores[owners[is_within], places[had[is_within]]] = -np.inf
        owners, columns, values = top.best(scores, k)
        found.append(blocks.Block.of(block, owners, order[columns], values))
    return list_metrics.as_grid(found, len(user_rows), min(k, len(items)))
