"""Serving ratings, from Python and by command."""

import pathlib
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

from experiments import table3
from experiments.bench import inputs, random_models, timing
from r3_keras.api.presets import R3
from r3_keras.data import factors
from r3_keras.data.events import Events
from r3_keras.evaluation import reports
from r3_keras.model.model import Model
from r3_keras.numerics.arrays import Array

CATEGORIES = {"small": "video_games", "large": "electronics"}


def _in_keras(tables: factors.FactorModel) -> Callable[[Any], Any]:
    """The unfolded rating head of the same size: R3+'s if there is a link, or else the paper's."""
    settings = R3() if tables.link is None else R3(scorer="dot", offsets=True, link=True)
    row = np.zeros(1, np.int32)
    rows = Events(tables.users, tables.items, row, row, np.ones(1), np.zeros(1))
    return settings.network(rows).rating_head.predict_on_batch


def _python_rows(model: Model, size: int) -> list[list[str]]:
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
        random_models.for_ratings(CATEGORIES[size], plus=plus)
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
            random_models.for_ratings(CATEGORIES[size]),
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
                "r3 recommend by rating, 1 user": (
                    "-m",
                    "r3_keras",
                    "recommend",
                    folder,
                    "--user",
                    users[0],
                ),
            }
            runs = {
                name: min(timing.python(*command) for _ in range(3))
                for name, command in quick.items()
            }
            runs[f"r3 predict, {many:,} pairs"] = timing.r3(
                "predict", folder, inputs.pairs_file(model, many)
            )
            runs[f"r3 recommend by rating, {len(users):,} users"] = timing.r3(
                "recommend", folder, "--users", listed
            )
        shape = f"{len(model.users):,} × {len(model.items):,}"
        rows += [[shape, name, timing.show(*run)] for name, run in runs.items()]
    return reports.Table(
        "Serving commands on random tables, start to exit",
        ["Users × items", "Command", "Time, peak memory"],
        rows,
    )
