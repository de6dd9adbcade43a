"""What a table leaves beside itself: a CSV of its numbers, a plot, and each run's answers."""

import dataclasses
import pathlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from experiments import contest, records
from r3_keras.evaluation import plots, reports
from r3_keras.storage import csv_text, files

_INTERVAL = ("difference", "low", "high")


def file_name(name: str) -> str:
    """A data set's or a method's name, as part of a path."""
    return re.sub(r"[^\w-]+", "_", name)


def save(
    results: Sequence[contest.Result],
    stem: pathlib.Path,
    more: Callable[[contest.Result, contest.Cell], dict[str, Any]],
) -> None:
    """Writes all three. `more` gives a cell's further columns for the CSV."""
    rows = []
    for result in results:
        for name, cell in result.cells.items():
            interval, scores = result.intervals.get(name), result.scores(cell)
            row: dict[str, Any] = {"data": result.name, "method": cell.column.heading}
            row |= {result.task.metric: np.mean(scores)}
            row |= {"sd": np.std(scores, ddof=1) if len(scores) > 1 else None, "seeds": len(scores)}
            row |= dataclasses.asdict(interval) if interval else dict.fromkeys(_INTERVAL)
            row |= {"winner": name == result.winner, **more(result, cell), "settings": cell.chosen}
            rows.append(row)
            for run in cell.runs:
                names = result.name, name, f"seed{run.facts['seed']}"
                path = stem.with_name(f"{stem.name}-runs") / f"{file_name('-'.join(names))}.csv"
                _save_run(path, result, run)
    cells = [[_cell(value) for value in row.values()] for row in rows]
    files.write_text(stem.with_suffix(".csv"), reports.Table("", list(rows[0]), cells).csv())
    _plot(results, stem.with_suffix(".png"))


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.6f}" if isinstance(value, float) else str(value)


def _save_run(path: pathlib.Path, result: contest.Result, run: records.Record) -> None:
    columns = result.task.answers(run)
    cells = [
        csv_text.cells(pa.array(values, pa.string())) if values.dtype == object else values
        for values in columns.values()
    ]
    with files.atomic(path) as partial, partial.open("wb") as file:
        csv_text.write(file, ",".join(columns), [csv_text.lines(cells)])


def _plot(results: Sequence[contest.Result], path: pathlib.Path) -> None:
    panels = {
        f"{result.name}, against {result.reference.column.heading}": {
            result.cells[name].column.heading: interval
            for name, interval in result.intervals.items()
        }
        for result in results
        if result.reference and result.intervals
    }
    if not panels:
        path.unlink(missing_ok=True)
        return
    task = results[0].task
    better = "left" if task.sign > 0 else "right"
    label = f"Test {task.metric.upper()} minus the reference's (95% interval; {better} is better)"
    plots.intervals(path, panels, label, lower_is_better=task.sign > 0)
