"""Training: the packed review head, whole commands, and every method at Electronics' size."""

import dataclasses
import itertools
import pathlib
import resource
import tempfile
from collections.abc import Iterator

import r3_keras
from experiments import methods, subjects, table2
from experiments.bench import inputs, literal, timing
from r3_keras.api.presets import R3
from r3_keras.data import sample, splits
from r3_keras.data.events import Events
from r3_keras.evaluation import reports
from r3_keras.network import devices, steps
from r3_keras.numerics.arrays import Arrays
from r3_keras.paper.review_head import ReviewHead
from r3_keras.reading import reader
from r3_keras.text import corpus

_LITERAL_STEPS = 30


def _rows_a_second(train: Events, head: ReviewHead, size: int, count: int | None) -> float:
    """Training speed of the paper's model, batches included, once compiled."""
    network = R3.paper(regularizers=[head]).network(train)
    # XLA slows the literal form down on a CPU, so it runs as Keras would run it there.
    xla = not isinstance(head, literal.LiteralReviewHead) or not devices.on_cpu()
    trainer, seen = steps.Trainer(network.objective, 0.005, xla=xla), [0]

    def run(limit: int | None) -> None:
        def batches(share: steps.Share) -> Iterator[Arrays]:
            for batch in itertools.islice(network.batches(size, share), limit):
                seen[0] += int((batch["rating.share"] > 0).sum())
                yield batch

        seen[0] = 0
        for step in trainer.each_step(batches, 0, 0):
            step()

    run(count if isinstance(head, literal.LiteralReviewHead) else None)
    return timing.seconds(lambda: run(count), 2 if len(train) < 1e6 else 1) ** -1 * seen[0]


def review_head(request: timing.Request) -> reports.Table:
    """An epoch of the paper's model, packed beside literal."""
    imdb_like = dataclasses.replace(inputs.IMDB_LIKE, rows=150_000, users=9_000, items=1_100)
    recipes = {
        "generated, imdb-like": imdb_like,
        "generated, Video Games' size": inputs.sized("video_games"),
    }
    if "large" in request.sizes:
        recipes["generated, Electronics' size"] = inputs.sized("electronics")
    sources = {name: inputs.as_parquet(recipe) for name, recipe in recipes.items()}
    rows = []
    for name, path in (
        sources | ({request.name: pathlib.Path(request.data)} if request.data else {})
    ).items():
        train = splits.one_per_pair(reader.read(path))
        slow = _rows_a_second(train, literal.LiteralReviewHead(), 1024, _LITERAL_STEPS)
        for size in sorted({1024, R3().batch_size_for(len(train))}):
            fast = _rows_a_second(train, ReviewHead(), size, None)
            default = " (default)" * (size == R3().batch_size_for(len(train)))
            rows.append(
                [name, f"{size:,}{default}", f"{fast:,.0f}", f"{slow:,.0f}", f"{fast / slow:.1f}×"]
            )
    notes = [
        f"The literal form is timed on {_LITERAL_STEPS} batches of 1,024, "
        "the packed form on a whole epoch."
    ]
    return reports.Table(
        "Rows a second in training the paper's model",
        ["Data", "Batch", "Packed", "Literal", "Ratio"],
        rows,
        notes,
    )


def commands(request: timing.Request) -> reports.Table:
    """Default training and what follows it, start to exit."""
    shares = {"small": (1000 / 4_566_967, 0.01), "large": (0.1, 1.0)}
    rows = []
    for share in (share for size in request.sizes for share in shares[size]):
        recipe = inputs.sized("electronics", share)
        path, news = (
            inputs.as_parquet(recipe),
            inputs.as_parquet(
                dataclasses.replace(recipe, rows=max(recipe.rows // 100, 50), seed=1)
            ),
        )
        item = next(recipe.batches())["item"][0].as_py()
        with tempfile.TemporaryDirectory() as scratch:
            model = pathlib.Path(scratch, "model")
            runs = [
                timing.r3("train", path, "--out", model),
                timing.r3("update", model, news, "--out", model.with_name("updated")),
                timing.r3("evaluate", model, news),
                timing.r3("explain", model, "--item", item, "--reviews", path),
                timing.r3("forget", model, "--item", item, "--out", model.with_name("updated")),
                timing.r3("export", model, "--format=tables", "--out", model.with_name("tables")),
                timing.r3(
                    "export", model, "--format=savedmodel", "--out", model.with_name("saved")
                ),
            ]
        rows.append(
            [f"{recipe.rows:,}", timing.show(*runs[0]), *(timing.show(*run) for run in runs[1:])]
        )
    header = [
        "Generated rows",
        "r3 train",
        "update",
        "evaluate",
        "explain",
        "forget",
        "export tables",
        "export savedmodel",
    ]
    return reports.Table(
        "Commands, start to exit",
        header,
        rows,
        ["update and evaluate read a hundredth as many rows."],
    )


_ONE_PASS = {"pmf": {"sweeps": 1}, "hft": {"rounds": 1}, "deepconn": {"rounds": 1}}
_ONE_PASS |= {name: {"epochs": 1} for name in ("r3", "r3-no-text")}


def columns(request: timing.Request) -> reports.Table:
    """One pass of every built-in method of Table 2, with the process's peak memory."""
    recipe = inputs.sized("electronics", 1.0 if "large" in request.sizes else 0.01)
    split = subjects.of_file(str(inputs.as_parquet(recipe))).load()
    text = timing.seconds(lambda: corpus.of(split.data.train).word_vectors("train"))  # type: ignore[union-attr]
    rows = [["Tokens and word2vec", "shared", timing.show(text), ""]]
    for column in methods.Choice().columns("train"):
        changes = _ONE_PASS.get(column.name, {})
        with tempfile.TemporaryDirectory() as scratch:
            record = table2.RatingTask(split, pathlib.Path(scratch)).final(
                dataclasses.replace(column.method, **changes), 0
            )
        work = ", ".join(f"{name} = {value}" for name, value in changes.items()) or "whole fit"
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        rows.append([column.heading, work, timing.show(record.facts["seconds"]), f"{peak:.1f} GB"])
    notes = ["DeepCoNN's round has 16 steps, and three searches of every document."]
    return reports.Table(
        f"Each method on {recipe.rows:,} generated rows",
        ["Method", "Work", "Time", "Peak so far"],
        rows,
        notes,
    )


def python_api(request: timing.Request) -> reports.Table:
    """The same work from Python on a DataFrame, with the libraries already loaded."""
    rows = []
    for size in request.sizes:
        recipe = inputs.sized("electronics", 0.1 if size == "large" else 1000 / 4_566_967)
        rows.append([f"{recipe.rows:,}", *map(timing.show, _api_seconds(recipe))])
    header = ["Generated rows", "read", "train", "update", "evaluate", "explain"]
    return reports.Table("The Python API", header, rows)


def _api_seconds(recipe: sample.Sample) -> list[float]:
    frame = recipe.table().to_pandas()
    models: list[r3_keras.Model] = []
    news = dataclasses.replace(recipe, rows=max(recipe.rows // 100, 50), seed=1).table().to_pandas()
    calls = (
        lambda: r3_keras.read(frame),
        lambda: models.append(r3_keras.train(frame)),
        lambda: r3_keras.update(models[0], news),
        lambda: r3_keras.evaluate(models[0], news),
        lambda: r3_keras.explain(models[0], frame["item"][0], frame),
    )
    return [timing.seconds(call) for call in calls]


def tables(request: timing.Request) -> reports.Table:
    """What `make demo` runs, from nothing and then with its records in place."""
    with tempfile.TemporaryDirectory() as scratch:
        runs = [timing.python("-m", "experiments", "demo", "--results", scratch) for _ in range(2)]
    row = [timing.show(*run) for run in runs]
    return reports.Table("make demo, start to exit", ["First run", "Table 2 recorded"], [row])
