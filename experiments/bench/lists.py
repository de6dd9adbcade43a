"""NDCG at 10 of the default lists on real rows, under three protocols.

last: train on the training file, and test on the test file.
future: join both and cut at the 90th percentile of time. Each known user's first later row on a
    known item is the test.
new: as last, but a tenth of the items leave the training rows and are added by `update`. Only
    they are tested and ranked.
"""

import pathlib
import subprocess
import tempfile
import time
import zlib
from collections.abc import Callable

import numpy as np
import pandas as pd

import r3_keras
from experiments.bench import timing
from r3_keras.data import datasets, ids, splits
from r3_keras.evaluation import list_metrics, metrics
from r3_keras.numerics.arrays import Array
from r3_keras.output import reports
from r3_keras.serving import recommending

SEEDS, K = 3, 10
Figures = dict[str, float]


def _train(rows: datasets.Reviews, items: object, seed: int) -> r3_keras.Model:
    """The default; a file with no times is taken to be in order."""
    return r3_keras.train(rows, items=items, seed=seed, ordered=bool(np.isnan(rows.times).all()))


def _ndcg(asked: list_metrics.Questions, model: r3_keras.Model, **request: object) -> float:
    return float(asked.gains(asked.lists_of(model, K, **request), model.items, K).mean())


def _table(title: str, run: Callable[[int], Figures]) -> reports.Table:
    runs = [run(seed) for seed in range(SEEDS)]
    rows = [
        [name, metrics.over_seeds(np.array([r[name] for r in runs]), "mean")] for name in runs[0]
    ]
    return reports.Table(f"{title}, {SEEDS} seeds", ["Figure", "Value"], rows)


def _figures(model: r3_keras.Model, test: datasets.Reviews) -> Figures:
    asked, ranking = list_metrics.Questions.of(test), model.lists
    assert ranking is not None
    lists, now = asked.lists_of(model, K), asked.lists_of(model, K, at=None)
    figures = {
        "NDCG, asked at the test row's time": float(asked.gains(lists, model.items, K).mean()),
        "NDCG, asked at the newest row's time": float(asked.gains(now, model.items, K).mean()),
        "Coverage, asked at the newest row's time": list_metrics.coverage(now, model.items),
    }
    user_rows = model.users.rows(asked.rows.users.keys)
    if not np.isnan(ranking.window.newest):
        starts, counts = (values[user_rows] for values in model.history.spans)
        own = model.history.times[starts + counts - 1]
        figures["NDCG, asked at the user's last row's time"] = _ndcg(asked, model, at=own)
        trend = np.zeros_like(ranking.blend)
        trend[[0, 4], 2] = 1  # The counts with the shortest half-life, and nothing else.
        plain = model.with_parts(lists={"blend": trend, "young_bonus": np.array(0.0)})
        figures["NDCG of recent popularity alone, at the test row's time"] = _ndcg(asked, plain)
    if model.stars and len(rated := test.rated()):
        figures["RMSE"] = metrics.rmse(metrics.residuals(model, rated, model.stars.scale))
        predicted = model.stars.predict_rows(np.repeat(user_rows, K), lists.ravel())
        low, high = model.stars.scale
        line = low + (recommending.DISLIKED - 0.125) * (high - low)
        figures["Share of listed items predicted at 2 of 5 stars or less"] = (
            predicted <= line
        ).mean()
    return figures


def last(request: timing.Request) -> reports.Table:
    """The protocol "last"."""
    train, test = (r3_keras.read(request.file(name)) for name in ("data", "test"))
    return _table(
        f"{request.name}, last", lambda s: _figures(_train(train, request.items, s), test)
    )


def future(request: timing.Request) -> reports.Table:
    """The protocol "future"."""
    rows = splits.in_order(r3_keras.read([request.file("data"), request.file("test")]))
    is_past = rows.times <= np.quantile(rows.times, 0.9)
    train = rows.take(is_past)
    is_known = (train.counts("user") > 0)[rows.user_rows] & (train.counts("item") > 0)[
        rows.item_rows
    ]
    later = rows.take(~is_past & is_known)
    train, test = train.compact(), later.take(np.unique(later.user_rows, return_index=True)[1])
    return _table(
        f"{request.name}, future", lambda s: _figures(_train(train, request.items, s), test)
    )


def _is_new(items: ids.IdIndex | pd.Series) -> Array:
    strings = items.strings() if isinstance(items, ids.IdIndex) else items
    return np.array([zlib.crc32(item.encode()) % 10 == 0 for item in strings])


def new(request: timing.Request) -> reports.Table:
    """The protocol "new", for a Parquet catalogue with a column called item."""
    rows, every = (r3_keras.read(request.file(name)) for name in ("data", "test"))
    train = rows.take(~_is_new(rows.items)[rows.item_rows]).compact()
    test = every.take(_is_new(every.items)[every.item_rows])
    items = pd.read_parquet(request.file("items"))
    is_new = _is_new(items["item"])

    def run(seed: int) -> Figures:
        before, start = _train(train, items[~is_new], seed), time.perf_counter()
        model = r3_keras.update(before, items=items[is_new])
        figures = {f"Seconds to add {is_new.sum():,} items": time.perf_counter() - start}
        asked, candidates = list_metrics.Questions.of(test), items["item"][is_new]
        figures["NDCG, asked at the test row's time"] = _ndcg(asked, model, candidates=candidates)
        figures["NDCG, asked at the newest row's time"] = _ndcg(
            asked, model, candidates=candidates, at=None
        )
        ordinary = list_metrics.Questions.of(every).lists_of(model, K, at=None)
        figures["Their share of ordinary lists"] = (ordinary >= len(before.items)).mean()
        for name, each in (
            {"RMSE": model, "RMSE as unknown items": before}.items() if model.stars else ()
        ):
            figures[name] = metrics.rmse(metrics.residuals(each, test, train.scale))
        return figures

    return _table(f"{request.name}, new", run)


def shuffled_fields(request: timing.Request) -> reports.Table:
    """The protocol "last", with each item given another's fields."""
    train, test = (r3_keras.read(request.file(name)) for name in ("data", "test"))
    items = pd.read_parquet(request.file("items"))

    def run(seed: int) -> Figures:
        dealt = items.assign(item=np.random.default_rng(seed).permutation(items["item"]))
        return _figures(_train(train, dealt, seed), test)

    return _table(f"{request.name}, last, with shuffled fields", run)


def beside_sasrec(request: timing.Request) -> reports.Table:
    """`r3 train`, start to exit, beside the fit alone of RecTools' SASRec at 20 epochs."""
    test = pd.read_csv(request.file("test"), dtype=str, keep_default_na=False)
    with tempfile.TemporaryDirectory() as scratch:
        script, out = pathlib.Path(__file__).with_name("sasrec.py"), pathlib.Path(scratch, "lists")
        command = [
            request.file("sasrec_python"),
            "-P",
            str(script),
            request.file("data"),
            "20",
            str(out),
        ]
        theirs = float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])
        hits = pd.read_parquet(out).merge(
            test, left_on=["user_id", "item_id"], right_on=["user", "item"]
        )
        ours = timing.r3("train", request.file("data"), "--out", out.with_name("model"))
    ndcg = (1 / np.log2(hits["rank"] + 1)).sum() / len(test)
    row = [timing.show(*ours), timing.show(theirs), f"{theirs / ours[0]:.1f}×", f"{ndcg:.4f}"]
    return reports.Table(
        f"Training on {request.name}", ["r3 train", "SASRec", "Ratio", "Its NDCG@10"], [row]
    )
