"""What the tables of ratings and of lists share: tuning, seeds, intervals and the winner."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from absl import logging

from experiments import records, tuning
from r3_keras import errors
from r3_keras.evaluation import metrics
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True)
class Column:
    """One method.

    Attributes:
        name: What `METHODS` calls it.
        heading: What the table calls it.
        method: Its untuned settings.
        cost: Rough seconds for a fit on two cores: a fixed part, and a part for 100,000 rows.
        grid: The settings tried on validation.
        text: "unused", "used" or "needed".
        seeded: Whether the seed changes the result.
        is_rival: Whether it can be the default reference.
        readings: Where the paper can be read in two ways, each way's name, settings and grid.
            The first is `method`. Each is tuned, and validation chooses.
    """

    name: str
    heading: str
    method: Any
    cost: tuple[float, float]
    grid: tuning.Grid = dataclasses.field(default_factory=dict)
    text: str = "unused"
    seeded: bool = True
    is_rival: bool = False
    readings: tuple[tuple[str, Any, tuning.Grid], ...] = ()

    @property
    def ways(self) -> Sequence[tuple[str, Any, tuning.Grid]]:
        """`readings`, or else the method alone."""
        return self.readings or [("", self.method, self.grid)]

    def within(self, values: int) -> Column:
        """With the first few values of each setting; with one, also only the first reading."""

        def cut(grid: tuning.Grid) -> tuning.Grid:
            return {name: tried[:values] for name, tried in grid.items()}

        readings = tuple((name, method, cut(grid)) for name, method, grid in self.readings)
        return dataclasses.replace(self, grid=cut(self.grid), readings=readings * (values > 1))

    def seconds(self, rows: int, seeds: int) -> float:
        """About how long the column takes."""
        fits = sum(tuning.trials(grid) for *_, grid in self.ways) + (seeds - 1) * self.seeded
        return fits * (self.cost[0] + self.cost[1] * rows / 100_000)


class Task(Protocol):
    """One data set, as a table scores it.

    Attributes:
        metric: The name of the figure.
        of: Which of `metrics.FIGURES` makes it of the `values`.
        sign: 1 where lower is better, and -1 where higher is.
        user_rows: The user of each of the `values`.
    """

    metric: str
    of: str
    sign: int
    user_rows: Array

    def trial(self, method: Any) -> records.Record:
        """A fit with the first seed, whose facts hold its figure on validation."""

    def final(self, method: Any, seed: int) -> records.Record:
        """A fit that answers the test."""

    def values(self, record: records.Record) -> Array:
        """What that fit scores on each part of the test."""


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """A tuned method's runs.

    Attributes:
        column: The method.
        runs: One for each seed.
        values: [seeds, parts of the test].
        chosen: The settings that validation chose.
        readings: The best trial of each reading, best first, if there were several.
    """

    column: Column
    runs: list[records.Record]
    values: Array
    chosen: str = ""
    readings: dict[str, records.Record] = dataclasses.field(default_factory=dict)


def tuned(column: Column, task: Task, seeds: int) -> Cell:
    """Tunes with the first seed, then fits the best settings with every seed."""

    def described(name: str, settings: Any, grid: tuning.Grid) -> str:
        return ", ".join([name] * bool(name) + [f"{key}={getattr(settings, key)}" for key in grid])

    @functools.cache
    def say(line: str) -> None:
        logging.info("%s", line)

    def loss(name: str, grid: tuning.Grid, settings: Any) -> float:
        facts = task.trial(settings).facts
        figure, about = facts[f"validation_{task.metric}"], described(name, settings, grid)
        say(
            f"{column.heading}{', ' * bool(about)}{about}: validation {task.metric.upper()} "
            f"{figure:.4f} ({facts['seconds']:.0f} s)"
        )
        return task.sign * figure

    ways = list(column.ways)
    if len(ways) > 1 or tuning.trials(column.grid) > 1:
        ways = [
            (name, tuning.search(start, grid, functools.partial(loss, name, grid)), grid)
            for name, start, grid in ways
        ]
        ways.sort(key=lambda way: loss(way[0], way[2], way[1]))
    name, best, grid = ways[0]
    best, runs = tuning.first(best, grid) if tuning.trials(grid) == 1 else best, []
    for seed in range(seeds if column.seeded else 1):
        runs.append(task.final(best, seed))
        logging.info("%s, seed %d: done (%.0f s)", column.heading, seed, runs[-1].facts["seconds"])
    readings = {way[0]: task.trial(way[1]) for way in ways} if len(ways) > 1 else {}
    values = np.stack([task.values(run) for run in runs])
    return Cell(column, runs, values, described(name, best, grid), readings)


def cells(columns: Sequence[Column], task: Task, seeds: int, has_text: bool) -> dict[str, Cell]:
    """Each column that can run, `tuned`."""
    if not (able := [column for column in columns if has_text or column.text != "needed"]):
        raise errors.InputError("The rows have no text, which every chosen method needs.")
    with quietly():
        return {column.name: tuned(column, task, seeds) for column in able}


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """One data set's cells by method. `against` names the reference, if the user did."""

    name: str
    task: Any
    cells: dict[str, Cell]
    against: str | None = None

    def scores(self, cell: Cell) -> list[float]:
        """Each seed's test figure."""
        return [metrics.figure(row, self.task.of) for row in cell.values]

    def _best(self, cells: Iterable[Cell]) -> Cell | None:
        return min(cells, key=lambda c: self.task.sign * np.mean(self.scores(c)), default=None)

    @functools.cached_property
    def reference(self) -> Cell | None:
        """By default the rival with the best test figure: the hardest one to claim a win over."""
        if self.against:
            return self.cells.get(self.against)
        return self._best(cell for cell in self.cells.values() if cell.column.is_rival)

    @functools.cached_property
    def intervals(self) -> dict[str, metrics.Interval]:
        """Each other method against the reference."""
        reference, task = self.reference, self.task
        return {
            name: metrics.paired_interval(cell.values, reference.values, task.user_rows, of=task.of)
            for name, cell in self.cells.items()
            if reference is not None and cell is not reference
        }

    @property
    def winner(self) -> str | None:
        """The best method, if its interval lies wholly on the better side of 0."""
        best = self._best(self.cells.values())
        if best is None or not (found := self.intervals.get(best.column.name)):
            return None
        is_clear = max(self.task.sign * found.low, self.task.sign * found.high) < 0
        return best.column.name if is_clear else None

    def shown(self, name: str) -> list[str]:
        """A method's figure and its interval, as a table gives them."""
        cell = self.cells[name]
        figure = metrics.over_seeds(cell.values, self.task.of) + " (winner)" * (name == self.winner)
        return [
            figure,
            "reference" if cell is self.reference else str(self.intervals.get(name, "")),
        ]

    def distinct(self, fact: str) -> str:
        """That fact of every run, leaving out any value that another one starts with."""
        found = {run.facts.get(fact) or "" for cell in self.cells.values() for run in cell.runs}
        return "; ".join(a for a in sorted(found) if not any(b > a == b[: len(a)] for b in found))


def announce(title: str, columns: Sequence[Column], sizes: Sequence[int], seeds: int) -> None:
    """Says how long the columns should take on data sets of these many rows."""
    seconds = sum(column.seconds(rows, seeds) for column in columns for rows in sizes)
    logging.info(
        "%s should take roughly %s on two cores, less what is already recorded. "
        "BUDGET=quick, SEEDS=1 and METHODS= shorten it; an interrupted run resumes.",
        title,
        f"{seconds / 3600:.0f} hours" if seconds > 7200 else f"{max(seconds / 60, 1):.0f} min",
    )


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hides each epoch's line: a table has thousands."""
    logger = logging.get_absl_logger()

    def is_not_an_epoch(record: Any) -> bool:
        return not str(record.msg).startswith(
            ("epoch", "sweep", "round", "Solving", "Validat", "Training the", "The catalogue")
        )

    logger.addFilter(is_not_an_epoch)
    try:
        yield
    finally:
        logger.removeFilter(is_not_an_epoch)
