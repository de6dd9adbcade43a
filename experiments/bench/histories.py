"""One account with ever more rows, as a reseller's or a crawler's, among ordinary ones."""

import functools
import pathlib
import tempfile
import tracemalloc
from collections.abc import Callable

import numpy as np
import pandas as pd

import r3_keras
from experiments.bench import timing
from r3_keras.data import sample, times
from r3_keras.evaluation import reports

_OTHERS = sample.Sample(rows=50_000, users=5_000, items=12_000, mean_length=0)
_LENGTHS = {"small": (1_000, 10_000), "large": (100_000, 1_000_000)}
_USER = "busy"


def _log(length: int) -> pd.DataFrame:
    """The others' rows, and this many that the one account has over the same items and years."""
    others, rng = _OTHERS.table().to_pandas(), np.random.default_rng(0)
    own = others.sample(length, replace=True, random_state=0).assign(user=_USER)
    own["time"] += rng.integers(0, times.DAY, length)
    return pd.concat([others, own])


def _call(work: Callable[[], object]) -> str:
    """Its shortest time, and the peak of the memory that it takes."""
    seconds = timing.seconds(work, 10)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{timing.show(seconds)}, {peak / 1e6:.1f} MB"


def _figures(log: pd.DataFrame, scratch: pathlib.Path) -> dict[str, str]:
    rows, news, folder = scratch / "rows.parquet", scratch / "news.parquet", scratch / "model"
    log.to_parquet(rows)
    log.tail(1).assign(time=log["time"].max() + 1).to_parquet(news)
    commands = {
        "train": (rows, "--out", folder),
        "update": (folder, news, "--out", scratch / "changed"),
        "recommend": (folder, "--user", _USER),
        "explain": (folder, "--user", _USER, "--item", log["item"].iloc[0]),
        "forget": (folder, "--user", _USER, "--out", scratch / "changed"),
    }
    figures = {f"r3 {name}": timing.show(*timing.r3(name, *own)) for name, own in commands.items()}
    recommend = functools.partial(r3_keras.load(folder).recommend, [_USER])
    figures["Python: a list"] = _call(recommend)
    figures["Python: a list to buy again"] = _call(functools.partial(recommend, only="again"))
    return figures


def commands(request: timing.Request) -> reports.Table:
    """Training, and all that then reads that account's rows."""
    columns = {}
    for length in (length for size in request.sizes for length in _LENGTHS[size]):
        with tempfile.TemporaryDirectory() as scratch:
            columns[f"{length:,} rows"] = _figures(_log(length), pathlib.Path(scratch))
    return timing.side_by_side(
        f"One account's history, beside {_OTHERS.rows:,} other rows", columns
    )
