"""Table 2: test RMSE of every method, each tuned on the same validation rows."""

import contextlib
import dataclasses
import functools
import pathlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from absl import logging

from experiments import methods, paper, records, subjects
from r3_keras import errors
from r3_keras.data import datasets
from r3_keras.evaluation import metrics, plots, tuning
from r3_keras.numerics.arrays import Array
from r3_keras.output import reports
from r3_keras.storage import files
from r3_keras.text import corpus


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """A tuned method's runs, one for each seed, and their [seeds, test rows] residuals."""

    column: methods.Column
    runs: list[records.Record]
    residuals: Array

    @property
    def validation_rmse(self) -> float:
        """The mean over the seeds."""
        return float(np.mean([run.facts["validation_rmse"] for run in self.runs]))

    @property
    def scores(self) -> list[float]:
        """Each seed's test RMSE."""
        return [metrics.rmse(row) for row in self.residuals]


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """One data set's cells by method, and each test row's user."""

    subject: subjects.Subject
    cells: dict[str, Cell]
    user_rows: Array

    @property
    def reference(self) -> Cell | None:
        """The text-free method with the lowest test RMSE: the hardest one to claim a win over."""
        plain = [cell for cell in self.cells.values() if cell.column.text == "unused"]
        return min(plain, key=lambda cell: np.mean(cell.scores), default=None)

    @functools.cached_property
    def intervals(self) -> dict[str, metrics.Interval]:
        """Each other method against the reference."""
        reference = self.reference
        return {
            name: metrics.paired_interval(cell.residuals, reference.residuals, self.user_rows)
            for name, cell in self.cells.items()
            if reference is not None and cell is not reference
        }

    @property
    def winner(self) -> str | None:
        """The method with the lowest RMSE, if its interval lies wholly below 0."""
        best = min(self.cells, key=lambda name: np.mean(self.cells[name].scores), default="")
        return best if best in self.intervals and self.intervals[best].high < 0 else None


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hides each epoch's line: a table has thousands."""
    logger = logging.get_absl_logger()

    def is_not_an_epoch(record: Any) -> bool:
        return not str(record.msg).startswith(
            ("epoch", "sweep", "round", "Solving", "Validation", "Training the")
        )

    logger.addFilter(is_not_an_epoch)
    try:
        yield
    finally:
        logger.removeFilter(is_not_an_epoch)


def tuned(column: methods.Column, split: datasets.Split, seeds: int, folder: pathlib.Path) -> Cell:
    """Tunes with the first seed, then fits the best settings with every seed."""

    def run(settings: Any, seed: int = 0) -> records.Record:
        record = records.fit(folder, settings, split, seed)
        tried = "".join(f", {name} {getattr(settings, name):g}" for name in column.grid)
        facts = record.facts
        logging.info(
            "%s%s, seed %d: validation RMSE %.4f (%.0f s)",
            column.heading,
            tried,
            seed,
            facts["validation_rmse"],
            facts["seconds"],
        )
        return record

    best = tuning.search(
        column.method, column.grid, lambda trial: run(trial).facts["validation_rmse"]
    )
    runs = [records.fit(folder, best, split, 0)]
    runs += [run(best, seed) for seed in range(1, seeds if column.seeded else 1)]
    return Cell(
        column, runs, np.stack([record.predictions - split.test.ratings for record in runs])
    )


def measure(
    chosen: Sequence[subjects.Subject],
    choice: methods.Choice,
    *,
    seeds: int,
    vectors: str | None,
    folder: pathlib.Path,
) -> list[Result]:
    """Fits everything that has no record in `folder` yet."""
    errors.at_least(1, seeds=seeds)
    plans = [(subject, choice.columns(vectors or subject.default_vectors)) for subject in chosen]
    seconds = sum(
        c.seconds(subject.account.ratings, seeds) for subject, columns in plans for c in columns
    )
    logging.info(
        "Table 2 should take roughly %s on two cores, less what is already recorded. "
        "BUDGET=quick, SEEDS=1 and METHODS= shorten it; an interrupted run resumes.",
        f"{seconds / 3600:.0f} hours" if seconds > 7200 else f"{max(seconds / 60, 1):.0f} min",
    )
    results = []
    for subject, columns in plans:
        split = subject.load()
        logging.info(
            "%s: %d training, %d validation and %d test rows.",
            subject.name,
            len(split.data.train),
            len(split.data.validation),
            len(split.test),
        )
        text = corpus.of(split.data.train) if any(c.text != "unused" for c in columns) else None
        source = vectors or subject.default_vectors
        if text and source != "train" and {"r3", "deepconn"} & set(choice.names):
            text.word_vectors(source)  # A failed download should not wait for hours of fits.
        with quietly():
            cells = {
                c.name: tuned(c, split, seeds, folder)
                for c in columns
                if text or c.text != "needed"
            }
        results.append(Result(subject, cells, split.test.user_rows))
    return results


def _distinct(names: Iterable[str | None]) -> str:
    """Joins names, leaving out any that another one starts with."""
    kept = sorted({name for name in names if name})
    return "; ".join(a for a in kept if not any(b != a and b.startswith(a) for b in kept))


def table(
    results: Sequence[Result], columns: Sequence[methods.Column], budget: str
) -> reports.Table:
    """A row for each method, and for each data set its RMSE and interval."""
    header, rows, notes = ["Method"], [[column.heading] for column in columns], []
    for result in results:
        subject, reference = result.subject, result.reference
        theirs = paper.TABLE_2.get(subject.category or "")
        header += [subject.name, "Less best text-free [95%]", *(["The paper's"] if theirs else [])]
        for row, column in zip(rows, columns, strict=True):
            cell = result.cells.get(column.name)
            score = metrics.over_seeds(cell.residuals) if cell else "no text"
            row.append(score + (" (winner)" if column.name == result.winner else ""))
            row.append(
                "reference"
                if cell and cell is reference
                else str(result.intervals.get(column.name, ""))
            )
            if theirs:
                row.append(f"{theirs[column.name]:.3f}" if column.name in theirs else "")
        facts = [run.facts for cell in result.cells.values() for run in cell.runs]
        devices, vectors = (_distinct(f[key] for f in facts) for key in ("device", "word_vectors"))
        notes.append(
            f"{subject.name}: {len(result.user_rows):,} test ratings, "
            f"{max((f['seed'] for f in facts), default=0) + 1} seed(s), {budget} budget. "
            f"Device: {devices}. Word vectors: {vectors or 'none'}."
        )
        if subject.account.twin_share is not None:
            notes.append(
                f"Repeats were kept: {subject.account.twin_share:.1%} of test rows "
                "have a twin in training."
            )
    notes.append(
        "± is the standard deviation over seeds. Intervals are a paired bootstrap over test users, "
        "against the text-free method with the lowest RMSE here. A winner's interval excludes 0."
    )
    return reports.Table("Table 2: test RMSE", header, rows, notes)


def save_details(results: Sequence[Result], folder: pathlib.Path) -> None:
    """Writes the plot, and a CSV with one number in each cell."""
    header = ["data", "method", "rmse", "sd", "seeds", "difference", "low", "high", "winner"]
    header += ["validation_rmse", "paper_rmse", "device", "word_vectors", "settings"]
    rows = []
    for result in results:
        for name, cell in result.cells.items():
            interval, facts, scores = result.intervals.get(name), cell.runs[0].facts, cell.scores
            values = [result.subject.name, cell.column.heading, np.mean(scores)]
            values += [np.std(scores, ddof=1) if len(scores) > 1 else None, len(scores)]
            values += [
                *(dataclasses.astuple(interval) if interval else [None] * 3),
                name == result.winner,
            ]
            values += [
                cell.validation_rmse,
                paper.TABLE_2.get(result.subject.category or "", {}).get(name),
            ]
            values += [facts["device"], facts["word_vectors"]]
            values += [" ".join(f"{key}={facts['settings'][key]}" for key in cell.column.grid)]
            rows.append(
                [
                    "" if v is None else f"{v:.6f}" if isinstance(v, float) else str(v)
                    for v in values
                ]
            )
    files.write_text(folder / "table2.csv", reports.Table("", header, rows).csv())
    panels = {
        f"{result.subject.name}, against {result.reference.column.heading}": {
            result.cells[name].column.heading: interval
            for name, interval in result.intervals.items()
        }
        for result in results
        if result.reference and result.intervals
    }
    if panels:
        plots.intervals(
            folder / "table2.png",
            panels,
            "Test RMSE less the best text-free method's (95% interval; left is better)",
        )
    else:
        (folder / "table2.png").unlink(missing_ok=True)
