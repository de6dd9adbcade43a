"""How well a trained model does on a file of ratings."""

from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data import datasets
from r3_keras.evaluation import metrics
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array
from r3_keras.serving import factors, top
from r3_keras.serving import model as model_module

# Ranking costs users × items, so a large file is judged on a fixed sample of its users.
MAX_RANKED_USERS = 20_000


def evaluate(model: model_module.Model, rows: datasets.Ratings, k: int = 10) -> dict[str, Any]:
    """RMSE and MAE beside the training mean's; hit rate and NDCG at `k` beside most-popular's.

    The ranking figures are left out where the model has no rating history or does not fold.
    """
    errors.at_least(1, k=k)
    known = rows.reindex(model.users, model.items)
    residuals = {
        "model": metrics.residuals(model, rows, model.stars.scale),
        "global_mean": model.info["data"]["mean_rating"] - rows.ratings,
    }
    result: dict[str, Any] = {
        "rows": len(rows),
        "unknown_users": int((known.user_rows < 0).sum()),
        "unknown_items": int((known.item_rows < 0).sum()),
        "rmse": {name: metrics.rmse(values) for name, values in residuals.items()},
        "mae": {name: float(np.abs(values).mean()) for name, values in residuals.items()},
    }
    if "history" in model.parts and isinstance(model.stars, factors.FactorModel):
        result |= {"k": k, **_ranking(model, rows, k)}
    return result


def _ranking(model: model_module.Model, rows: datasets.Ratings, k: int) -> dict[str, Any]:
    """Every item that a user has in `rows` counts as relevant, whatever its rating."""
    sample = np.argsort(rows.users.hashes())[:MAX_RANKED_USERS]
    rows = rows.take(np.isin(rows.user_rows, sample))
    rows = rows.take(np.unique(rows.pair_keys(), return_index=True)[1]).compact()
    user_rows, size = model.users.rows(rows.users.keys), len(model.items)
    item_rows = model.items.rows(rows.item_ids)
    relevant = (rows.user_rows.astype(np.int64) * size + item_rows)[item_rows >= 0]
    gains = 1 / np.log2(np.arange(min(k, max(size, len(rows)))) + 2)
    ideal = np.cumsum(gains)[np.minimum(rows.counts("user"), k) - 1]

    def scores(who: Array, items: Array) -> tuple[float, float]:
        ranks = arrays.ranges(
            np.zeros(len(ideal), np.int64), np.bincount(who, minlength=len(ideal))
        )
        gained = np.bincount(who, gains[ranks] * np.isin(who * size + items, relevant), len(ideal))
        return float(np.mean(gained > 0)), float(np.mean(gained / ideal))

    blocks = list(model.recommend_blocks(user_rows, k))
    ours = scores(
        *(np.concatenate([getattr(b, f) for b in blocks]) for f in ("positions", "item_rows"))
    )
    # Most-popular is the factor model whose item offsets are the rating counts.
    ranker = top.Ranker(np.c_[np.ones(size), model.item_counts].astype(np.float32), np.arange(size))
    found = []
    for part in arrays.slices(len(user_rows), 1024):
        users = np.tile(np.array([0, 1], np.float32), (len(user_rows[part]), 1))
        who, items, _ = ranker.best(users, model.history.rated_by(user_rows[part]), k)
        found.append((who + part.start, items))
    popular = scores(*map(np.concatenate, zip(*found, strict=True)))
    return {
        name: {"model": ours[at], "most_popular": popular[at]}
        for at, name in enumerate(("hit_rate", "ndcg"))
    }
