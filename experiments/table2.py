"""Table 2: the test error of every method, each tuned on the same validation rows."""

import dataclasses
import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import logging

from baselines.published import process
from data_prep import protocols
from experiments import contest, details, methods, paper, records, subjects
from r3_keras import errors
from r3_keras.evaluation import metrics, reports
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.text import corpus

METRICS = ("rmse", "mse", "mae")


class RatingTask:
    """The task of predicting a split's ratings. `order` puts its test rows in their file's."""

    sign = 1

    def __init__(
        self,
        split: protocols.Split,
        folder: pathlib.Path,
        metric: str = "rmse",
        order: Array | None = None,
    ) -> None:
        self._data, self._test, self._folder, self._order = split.data, split.test, folder, order
        self._pairs = dataclasses.replace(split.test, ratings=np.zeros(len(split.test)))
        self.metric = self.of = metric
        self.user_rows = split.test.user_rows

    def trial(self, method: Any) -> records.Record:
        """No method is refitted, so this is its first seed's run."""
        return self.final(method, 0)

    def final(self, method: Any, seed: int) -> records.Record:
        """A fit on the training rows, with its predictions (not scores) for the test pairs."""
        data, pairs, scale = self._data, self._pairs, self._data.train.scale

        def answer(predictor: Any) -> tuple[dict[str, Any], Array]:
            missed = metrics.residuals(predictor, data.validation, scale)
            figures = {f"validation_{name}": metrics.figure(missed, name) for name in METRICS}
            return figures, metrics.predictions(predictor, pairs, scale)

        if isinstance(method, process.Program):
            method = dataclasses.replace(method, pairs=(pairs.user_ids, pairs.item_ids))
        return records.fit(self._folder, method, data, seed, answer, pairs.fingerprint)

    def values(self, record: records.Record) -> Array:
        """Each test row's residual."""
        return record.predictions - self._test.ratings

    def answers(self, record: records.Record) -> Arrays:
        """Each test row with its prediction."""
        test, order = self._test, slice(None) if self._order is None else self._order
        columns = {"user": test.user_ids, "item": test.item_ids, "rating": test.ratings}
        return {n: v[order] for n, v in (columns | {"prediction": record.predictions}).items()}


def measure(
    chosen: Sequence[subjects.Subject],
    choice: methods.Choice,
    *,
    vectors: str | None,
    folder: pathlib.Path,
    metric: str = "rmse",
) -> list[contest.Result]:
    """Fits everything that has no record in `folder` yet."""
    errors.one_of(METRICS, metric=metric)
    sizes = [subject.account.ratings for subject in chosen]
    contest.announce("Table 2", choice.columns("train"), sizes, choice.seeds)
    results = []
    for subject in chosen:
        split, source = subject.load(), vectors or subject.default_vectors
        columns = choice.columns(source)
        logging.info(
            "%s: %d training, %d validation and %d test rows.",
            *(subject.name, len(split.data.train), len(split.data.validation), len(split.test)),
        )
        text = corpus.of(split.data.train) if any(c.text != "unused" for c in columns) else None
        if text and source != "train" and {"r3", "deepconn"} & {c.name for c in columns}:
            text.word_vectors(source)  # A failed download should not wait for hours of fits.
        task = RatingTask(split, folder, metric, subject.test_order)
        cells = contest.cells(columns, task, choice.seeds, bool(text))
        results.append(contest.Result(subject.name, task, cells, choice.reference))
    return results


def _papers(subject: subjects.Subject, metric: str) -> dict[str, float]:
    """The paper's figures, where they are of the same test."""
    is_alike = metric == "rmse" and subject.protocol.split == "last"
    return paper.TABLE_2.get(subject.category or "", {}) if is_alike else {}


def _notes(result: contest.Result, subject: subjects.Subject, choice: methods.Choice) -> list[str]:
    task, test = result.task, subject.protocol.split if subject.test_order is None else "given"
    notes = [
        f"{subject.name}: {len(task.user_rows):,} test ratings ({test}), "
        f"{choice.seeds} seed(s), {choice.budget} budget. "
        f"Word vectors: {result.distinct('word_vectors') or 'none'}."
    ]
    for cell in (cell for cell in result.cells.values() if cell.readings):
        first, second = (
            f"{name} (validation {run.facts[f'validation_{task.metric}']:.4f}, "
            f"test {metrics.figure(task.values(run), task.of):.4f})"
            for name, run in cell.readings.items()
        )
        notes.append(f"{cell.column.heading}: validation chose {first} over {second}.")
    if (share := subject.account.twin_share) is not None:
        notes.append(f"Repeats were kept: {share:.1%} of test rows have a twin in training.")
    return notes


def table(
    results: Sequence[contest.Result], chosen: Sequence[subjects.Subject], choice: methods.Choice
) -> reports.Table:
    """A row for each method, and for each data set its error and interval."""
    columns, metric = choice.columns("train"), results[0].task.metric
    named = next((c.heading for c in columns if c.name == choice.reference), None)
    header, rows, notes = ["Method"], [[column.heading] for column in columns], []
    for result, subject in zip(results, chosen, strict=True):
        theirs = _papers(subject, metric)
        header += [subject.name, f"Minus {named or 'the best without text'} [95%]"]
        header += ["The paper's"] * bool(theirs)
        for row, name in zip(rows, (column.name for column in columns), strict=True):
            row += result.shown(name) if name in result.cells else ["no text", ""]
            row += [f"{theirs[name]:.3f}" if name in theirs else ""] * bool(theirs)
        notes += _notes(result, subject, choice)
    notes.append(
        "± is the standard deviation over seeds. Intervals are a paired bootstrap over test users, "
        f"against {named or f'the text-free method with the lowest {metric.upper()} here'}. "
        "A winner's interval excludes 0."
    )
    device = "; ".join(dict.fromkeys(result.distinct("device") for result in results))
    return reports.Table(
        f"Table 2: test {metric.upper()}", header, rows, notes, f"Device: {device}."
    )


def save_details(
    results: Sequence[contest.Result], chosen: Sequence[subjects.Subject], stem: pathlib.Path
) -> None:
    """See `details.save`."""

    def more(result: contest.Result, cell: contest.Cell) -> dict[str, Any]:
        key, facts = f"validation_{result.task.metric}", cell.runs[0].facts
        theirs = _papers(chosen[results.index(result)], result.task.metric)
        return {
            key: np.mean([run.facts[key] for run in cell.runs]),
            "paper_rmse": theirs.get(cell.column.name),
            **{name: facts[name] for name in ("device", "word_vectors")},
        }

    details.save(results, stem, more)
