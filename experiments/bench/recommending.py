"""Lists on random tables: many at once beside `implicit`, and one at a time."""

import contextlib
import functools
import pathlib
import tempfile
from typing import Any

import numpy as np
from implicit.cpu import als
from scipy import sparse

from experiments.bench import production, random_models, serving, timing
from r3_keras.data.requests import Requests
from r3_keras.evaluation import reports
from r3_keras.model.model import Model
from r3_keras.model.options import ListOptions
from r3_keras.model.pages import Page
from r3_keras.numerics import parallel
from r3_keras.numerics.arrays import Array

_USERS = 100_000


def _implicit_seconds(model: Model, users: Array, *factors: Array) -> float:
    """With BLAS on one thread, as it asks, or on all: whichever suits a few users better."""
    with parallel.single_threaded_blas():
        peer = als.AlternatingLeastSquares()
    peer.user_factors, peer.item_factors = factors
    had = model.parts.history.require("The benchmark").events.items_of(users)
    cells = np.ones(len(had[0]), np.float32), had
    rated = sparse.csr_matrix(cells, (len(users), len(model.items)))

    def seconds(limit: Any, count: int) -> float:
        with limit():
            return timing.seconds(lambda: peer.recommend(users[:count], rated[:count], N=10))

    limits = (parallel.single_threaded_blas, contextlib.nullcontext)
    return seconds(min(limits, key=lambda limit: seconds(limit, 3000)), len(users))


def _every_list(model: Model, requests: Requests, by: str) -> None:
    for _ in model.recommend_blocks(requests, Page(10), by):
        pass


def many(request: timing.Request) -> reports.Table:
    """The ten best unseen items for many users, beside `implicit` on vectors as wide."""
    rows = []
    for category in (serving.CATEGORIES[size] for size in request.sizes):
        models = {
            "Lists": random_models.with_lists(plain := random_models.for_ratings(category)),
            "Lists, no popularity": random_models.with_lists(plain, popular=False),
            "By rating": plain,
            "By rating, no offsets": random_models.for_ratings(category, offsets=False),
        }
        for name, model in models.items():
            users = np.arange(min(len(model.users), _USERS))
            requests, by = ListOptions().requests(model, users), "next" if model.lists else "rating"
            ours = timing.seconds(functools.partial(_every_list, model, requests, by))
            factors = [table[:-1] for table in model.folded("The benchmark").vectors]
            if model.lists:
                factors = [model.lists.vectors[users % len(model.items)], model.lists.vectors]
            theirs = _implicit_seconds(model, users, *factors)
            shape = f"{len(users):,} × {len(model.items):,}"
            rows.append([shape, name, *map(timing.show, (ours, theirs)), f"{theirs / ours:.1f}×"])
    header = ["Users × items", "Order", "Ours", "implicit", "Ratio"]
    return reports.Table("Top 10 from Python, on random tables", header, rows)


def single(request: timing.Request) -> reports.Table:
    """One request at a time, through Python, the commands and HTTP."""
    sizes = {"small": [("video_games", 1)], "large": [("electronics", 1), ("electronics", 10)]}
    columns = {}
    for category, times in (each for size in request.sizes for each in sizes[size]):
        model = random_models.with_lists(random_models.for_ratings(category, more_items=times))
        with tempfile.TemporaryDirectory() as scratch:
            model.save(folder := pathlib.Path(scratch, "model"))
            columns[f"{len(model.items):,} items"] = production.single_requests(folder)
    return timing.side_by_side("One request, on random tables", columns)
