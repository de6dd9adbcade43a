"""How well a trained model does on a file of held-out rows."""

from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data import datasets, factors
from r3_keras.evaluation import list_metrics, metrics
from r3_keras.model import model as model_module

_LIKED = 0.75  # Of the way up the scale: 4 of 5 stars, or 8 of 10.


def evaluate(model: model_module.Model, rows: datasets.Reviews, k: int = 10) -> dict[str, Any]:
    """The stars' figures beside the training mean's, and the lists' beside most-popular's.

    Each is left out where the model or the rows cannot give it.
    """
    errors.at_least(1, k=k)
    known, rated, data = rows.reindex(model.users, model.items), rows.rated(), model.facts.data
    result: dict[str, Any] = {
        "rows": len(rows),
        "unknown_users": int((known.user_rows < 0).sum()),
        "unknown_items": int((known.item_rows < 0).sum()),
    }
    if model.stars and len(rated) and data and data.mean_rating is not None:
        residuals = {
            "model": metrics.residuals(model, rated, model.stars.scale),
            "global_mean": data.mean_rating - rated.ratings,
        }
        for name in ("rmse", "mae"):
            result[name] = {who: metrics.figure(values, name) for who, values in residuals.items()}
    if "history" in model.parts and (model.lists or isinstance(model.stars, factors.FactorModel)):
        result |= {"k": k, **_of_lists(model, list_metrics.Questions.of(rows), k)}
    return result


def _of_lists(model: model_module.Model, asked: list_metrics.Questions, k: int) -> dict[str, Any]:
    lists = {
        "model": asked.lists_of(model, k),
        "most_popular": list_metrics.most_popular(
            model, model.users.rows(asked.rows.users.keys), k
        ),
    }
    low, high = (model.facts.data and model.facts.data.scale) or (np.nan, np.nan)
    is_liked = asked.rows.ratings >= low + _LIKED * (high - low)
    figures: dict[str, dict[str, float]] = {}
    for who, own in lists.items():
        gains = asked.gains(own, model.items, k)
        found = {"hit_rate": np.mean(gains > 0), "ndcg": gains.mean()}
        if is_liked.any():
            found["ndcg_liked"] = np.nanmean(asked.gains(own, model.items, k, is_liked))
        for name, value in (found | {"coverage": list_metrics.coverage(own, model.items)}).items():
            figures.setdefault(name, {})[who] = float(value)
    return figures
