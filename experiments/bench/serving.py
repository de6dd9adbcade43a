"""Serving: predictions from Python and by command, and recommendations."""

import functools
import importlib.util
import pathlib
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from experiments import table3
from experiments.bench import inputs, timing
from r3_keras.data import datasets
from r3_keras.numerics import parallel
from r3_keras.numerics.arrays import Array
from r3_keras.output import reports
from r3_keras.serving import factors
from r3_keras.serving import model as model_module
from r3_keras.variants import method

_CATEGORIES = {"small": "video_games", "large": "electronics"}


def _in_keras(tables: factors.FactorModel) -> Callable[[Any], Any]:
    """The unfolded rating head of the same size: R3+'s if there is a link, or else the paper's."""
    settings = (
        method.R3() if tables.link is None else method.R3(scorer="dot", offsets=True, link=True)
    )
    row = np.zeros(1, np.int32)
    rows = datasets.Reviews(tables.users, tables.items, row, row, np.ones(1), np.zeros(1))
    return settings.network(rows).rating_head.predict_on_batch


def _python_rows(model: model_module.Model, size: int) -> list[list[str]]:
    tables, rng = model.folded("The benchmark"), np.random.default_rng(0)
    indexes = (tables.users, tables.items)
    lookups = [{name: row for row, name in enumerate(index.strings())} for index in indexes]

    def batches(strings: bool) -> list[Any]:
        """New string objects each time, as a request brings: none has its hash cached."""
        drawn = [
            [rng.integers(0, len(index), size, np.int32) for index in indexes] for _ in range(305)
        ]
        return (
            [[i.strings(r) for i, r in zip(indexes, rows, strict=True)] for rows in drawn]
            if strings
            else drawn
        )

    def by_dict(batch: list[list[str]]) -> Array:
        rows = [
            np.array([known.get(name, -1) for name in names])
            for known, names in zip(lookups, batch, strict=True)
        ]
        return tables.predict_rows(*rows)

    contests = {
        "integer rows, beside Keras predict_on_batch": (
            lambda b: tables.predict_rows(*b),
            _in_keras(tables),
            False,
        ),
        "string IDs, beside a dict and the same arithmetic": (
            lambda b: model.predict(*b),
            by_dict,
            True,
        ),
    }
    rows = []
    for name, (ours, theirs, strings) in contests.items():
        fast, slow = (
            min(table3.microseconds(call, batches(strings)) for _ in range(3)) * table3.BATCH_SIZE
            for call in (ours, theirs)
        )
        rows.append(
            [
                f"{len(tables.users):,}",
                "R3" if tables.link is None else "R3+",
                f"{size:,}",
                name,
                f"{fast:.1f}",
                f"{slow:.1f}",
                f"{slow / fast:.1f}×",
            ]
        )
    return rows


def predict(request: timing.Request) -> reports.Table:
    """`predict` from Python, for a batch and for one pair."""
    models = (
        inputs.random_model(_CATEGORIES[size], plus=plus)
        for size in request.sizes
        for plus in (False, True)
    )
    rows = [
        row
        for model in models
        for size in (table3.BATCH_SIZE, 1)
        for row in _python_rows(model, size)
    ]
    return reports.Table(
        "Microseconds a call, on random tables",
        ["Users", "Model", "Batch", "Input", "Ours", "Baseline", "Ratio"],
        rows,
    )


def commands(request: timing.Request) -> reports.Table:
    """The serving commands, start to exit."""
    rows = [["", "r3 --help", timing.show(*min(timing.r3("--help") for _ in range(3)))]]
    for size in request.sizes:
        model, many = (
            inputs.random_model(_CATEGORIES[size]),
            10_000_000 if size == "large" else 100_000,
        )
        with tempfile.TemporaryDirectory() as scratch:
            folder, listed = pathlib.Path(scratch, "model"), pathlib.Path(scratch, "users.txt")
            model.save(folder)
            users = model.users.strings(slice(100_000))
            listed.write_text("\n".join(users))
            quick = {
                "r3_keras.load, then one pair": (
                    "-c",
                    f"import r3_keras; r3_keras.load({str(folder)!r}).predict(['a'], ['b'])",
                ),
                "r3 predict, 1 pair": (
                    "-m",
                    "r3_keras",
                    "predict",
                    folder,
                    inputs.pairs_file(model, 1),
                ),
                "r3 recommend, 1 user": ("-m", "r3_keras", "recommend", folder, "--user", users[0]),
            }
            runs = {
                name: min(timing.python(*command) for _ in range(3))
                for name, command in quick.items()
            }
            runs[f"r3 predict, {many:,} pairs"] = timing.r3(
                "predict", folder, inputs.pairs_file(model, many)
            )
            runs[f"r3 recommend, {len(users):,} users"] = timing.r3(
                "recommend", folder, "--users", listed
            )
        shape = f"{len(model.users):,} × {len(model.items):,}"
        rows += [[shape, name, timing.show(*run)] for name, run in runs.items()]
    return reports.Table(
        "Serving commands on random tables, start to exit",
        ["Users × items", "Command", "Time, peak memory"],
        rows,
    )


@parallel.single_threaded_blas()  # As implicit asks: it runs threads of its own.
def _implicit_seconds(model: model_module.Model, users: Array) -> float:
    from implicit.cpu import als

    peer = als.AlternatingLeastSquares()
    peer.user_factors, peer.item_factors = (
        table[:-1] for table in model.folded("The benchmark").vectors
    )
    who, places = model.history.rows_of(users)
    items = model.history.item_rows[places]
    rated = sparse.csr_matrix(
        (np.ones(len(who), np.float32), (who, items)), (len(users), len(model.items))
    )
    return timing.seconds(functools.partial(peer.recommend, users, rated, N=10))


def recommend(request: timing.Request) -> reports.Table:
    """The ten best unrated items for many users, beside `implicit` on the same factors."""
    rows = []
    for size in request.sizes:
        for offsets in (True, False):
            model = inputs.random_model(_CATEGORIES[size], offsets=offsets)
            users = np.arange(min(len(model.users), 100_000))
            ours = timing.seconds(functools.partial(list, model.recommend_blocks(users)))
            theirs = (
                _implicit_seconds(model, users) if importlib.util.find_spec("implicit") else None
            )
            compared = (
                [timing.show(theirs), f"{theirs / ours:.1f}×"] if theirs else ["not installed", ""]
            )
            kind = "with offsets" if offsets else "no offsets (nothing to skip)"
            rows.append(
                [
                    f"{len(users):,} × {len(model.items):,}",
                    kind,
                    timing.show(ours),
                    *compared,
                ]
            )
    return reports.Table(
        "Top 10 from Python, on random tables",
        ["Users × items", "Tables", "Ours", "implicit", "Ratio"],
        rows,
    )
