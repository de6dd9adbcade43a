"""Lists on real rows, beyond `make ranking`: new items, useless fields, and the time to train."""

import pathlib
import tempfile
import time
import zlib
from collections.abc import Callable

import numpy as np
import pandas as pd

import r3_keras
from baselines.published import sasrec
from experiments.bench import timing
from r3_keras.api import evaluating
from r3_keras.data import ids, splits
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.evaluation import list_metrics, metrics, reports
from r3_keras.model.options import ListOptions
from r3_keras.numerics.arrays import Array

SEEDS, K = 3, 10
Figures = dict[str, float]


def _train(rows: Events, items: object, seed: int) -> r3_keras.Model:
    """The default; a file with no times is taken to be in order."""
    return r3_keras.train(rows, items=items, seed=seed, ordered=bool(np.isnan(rows.times).all()))


def ndcg(
    asked: list_metrics.Questions, model: r3_keras.Model, allowed: Array | None = None
) -> float:
    """The mean NDCG of the model's lists, of all items or of those marked `allowed`."""
    return float(asked.ndcg(evaluating.lists_for(model, asked, K, allowed), model.items, K).mean())


def _table(title: str, run: Callable[[int], Figures]) -> reports.Table:
    runs = [run(seed) for seed in range(SEEDS)]
    rows = [
        [name, metrics.over_seeds(np.array([r[name] for r in runs]), "mean")] for name in runs[0]
    ]
    return reports.Table(f"{title}, {SEEDS} seeds", ["Figure", "Value"], rows)


def _is_new(items: ids.IdIndex | pd.Series) -> Array:
    strings = items.strings() if isinstance(items, ids.IdIndex) else items
    return np.array([zlib.crc32(item.encode()) % 10 == 0 for item in strings])


def new(request: timing.Request) -> reports.Table:
    """A tenth of the items leave the training rows, are added by `update`, and are ranked alone.

    The catalogue is a Parquet file with a column called item.
    """
    rows, every = (r3_keras.read(request.file(name)) for name in ("data", "test"))
    train = rows.take(~_is_new(rows.items)[rows.item_rows]).compact()
    test = every.take(_is_new(every.items)[every.item_rows])
    items = pd.read_parquet(request.file("items"))
    is_new = _is_new(items["item"])

    def run(seed: int) -> Figures:
        before, start = _train(train, items[~is_new], seed), time.perf_counter()
        model = r3_keras.update(before, items=items[is_new])
        figures = {f"Seconds to add {is_new.sum():,} items": time.perf_counter() - start}
        asked = list_metrics.Questions.of(test)
        allowed = ListOptions(candidates=items["item"][is_new]).allowed(model)
        figures["NDCG, asked at the test row's time"] = ndcg(asked, model, allowed)
        figures["NDCG, asked at the newest row's time"] = ndcg(asked.asked_now(), model, allowed)
        ordinary = evaluating.lists_for(model, list_metrics.Questions.of(every).asked_now(), K)
        figures["Their share of ordinary lists"] = (ordinary >= len(before.items)).mean()
        for name, each in (
            {"RMSE": model, "RMSE as unknown items": before}.items() if model.ratings else ()
        ):
            figures[name] = metrics.rmse(metrics.residuals(each, test, train.scale))
        return figures

    return _table(f"{request.name}, new", run)


def shuffled_fields(request: timing.Request) -> reports.Table:
    """NDCG on the test file, with each item given another's fields."""
    train, test = (r3_keras.read(request.file(name)) for name in ("data", "test"))
    items = pd.read_parquet(request.file("items"))

    def run(seed: int) -> Figures:
        dealt = items.assign(item=np.random.default_rng(seed).permutation(items["item"]))
        return {
            "NDCG": ndcg(list_metrics.Questions.of(test).asked_now(), _train(train, dealt, seed))
        }

    return _table(f"{request.name}, last, with shuffled fields", run)


def beside_sasrec(request: timing.Request) -> reports.Table:
    """`r3 train`, start to exit, beside SASRec's epochs alone up to its best one."""
    rows, asked = r3_keras.read(request.file("data")), r3_keras.read(request.file("test"))
    is_ordered, questions = bool(np.isnan(rows.times).all()), list_metrics.Questions.of(asked)
    rows = splits.one_per_pair(splits.as_sequence(rows) if is_ordered else rows)
    with tempfile.TemporaryDirectory() as scratch:
        out = pathlib.Path(scratch, "model")
        words = ["train", request.file("data"), "--out", out, *["--ordered"] * is_ordered]
        ours = timing.median(lambda: timing.r3(*words))
        cells = [timing.show(*ours), f"{ndcg(questions.asked_now(), r3_keras.load(out)):.4f}"]
    network = sasrec.Sasrec(
        python=pathlib.Path(request.file("sasrec_python")), seconds=12 * ours[0]
    )
    fitted = network.fit(Holdout.apart(rows, rows.take(np.empty(0, int))), seed=0)
    listed = fitted.lists(questions.requests(rows.users), K)
    theirs = questions.ndcg(listed, rows.items, K).mean()
    epoch, seconds = fitted.best["epoch"], fitted.best["seconds"]
    least = "at least " * ("is_cut" in fitted.best)
    cells += [f"{timing.show(seconds)}, {epoch} epochs", f"{theirs:.4f}"]
    cells.append(f"{least}{seconds / ours[0]:.1f}×")
    notes = [
        "Ours is the median of three runs. SASRec is stopped after 12 times that.",
        "Our lists are for the newest row's time, which may be years after a test row. "
        "`make ranking` compares the two on equal terms.",
    ]
    header = ["r3 train", "Our NDCG@10", "SASRec", "Its NDCG@10", "Ratio of times"]
    return reports.Table(f"Training on {request.name}", header, [cells], notes)
