"""Everything that takes a catalogue, on generated ones of three sizes."""

import functools
import pathlib
import tempfile

import numpy as np
import pandas as pd

import r3_keras
from experiments.bench import inputs, production, timing
from r3_keras.evaluation import reports

_NEW = 1000


def _catalogue(known: list[str], size: int) -> pd.DataFrame:
    """Titles of eight words, categories and prices, for these items and then unsold ones."""
    rng = np.random.default_rng(0)
    words, kinds = rng.zipf(1.2, (size, 8)) % 30_000, rng.zipf(1.5, (size, 2)) % 300
    return pd.DataFrame(
        {
            "item": [*known, *(f"unsold{n}" for n in range(size - len(known)))],
            "genres": [f"kind{a}|kind{b}" for a, b in kinds],
            "title": [" ".join(f"word{n}" for n in title) for title in words],
            "price": rng.lognormal(3, 1, size).round(2),
        }
    )


def _figures(rows: pathlib.Path, table: pd.DataFrame, folder: pathlib.Path) -> dict[str, str]:
    items, new, model, out = (folder / name for name in ("items.csv", "new.csv", "model", "out"))
    table[:-_NEW].to_csv(items, index=False)
    table[-_NEW:].to_csv(new, index=False)
    filters = "--where", "price<20", "--show", "title"
    commands = {
        "r3 inspect --items": ("inspect", rows, "--items", items),
        "r3 train --items": ("train", rows, "--items", items, "--out", model),
        f"r3 update --items, {_NEW:,} new": ("update", model, "--items", new, "--out", out),
        "r3 recommend --all --where --show": ("recommend", model, "--all", *filters),
        "r3 recommend --all --at-most": ("recommend", model, "--all", "--at-most", "genres=2"),
        "r3 update --complete": ("update", model, "--items", items, "--complete", "--out", out),
        "r3 predict --interval, every row": ("predict", model, rows, "--interval=0.8"),
        "r3 forget --item": ("forget", model, "--item", table["item"][0], "--out", out),
    }
    figures = {name: timing.show(*timing.r3(*words)) for name, words in commands.items()}
    update = functools.partial(r3_keras.update, r3_keras.load(model), items=table[-_NEW:])
    figures[f"Python: {_NEW:,} new items"] = timing.show(timing.seconds(update))
    return figures | production.single_requests(model)


def commands(request: timing.Request) -> reports.Table:
    """The rows stay the same, and the catalogue grows tenfold."""
    recipe, sizes = inputs.sized("electronics", 0.01), {"small": [12_000], "large": [120_000]}
    rows, columns = inputs.as_parquet(recipe), {}
    for size in (size for name in request.sizes for size in sizes[name]):
        table = _catalogue(r3_keras.read(rows).items.strings(), size + _NEW)
        with tempfile.TemporaryDirectory() as scratch:
            columns[f"{size:,} items"] = _figures(rows, table, pathlib.Path(scratch))
    return timing.side_by_side(f"A generated catalogue, with {recipe.rows:,} rows", columns)
