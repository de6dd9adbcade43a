"""The columns of Table 2, and how hard each is tuned."""

import dataclasses
import pathlib
from collections.abc import Sequence
from typing import Any

from baselines import deepconn, hft, pmf, stats
from baselines.published import deepconn as published_deepconn
from baselines.published import hft as published_hft
from r3_keras import errors
from r3_keras.api import training
from r3_keras.evaluation import tuning
from r3_keras.variants import method

NAMES = ("stats", "offsets", "pmf", "hft", "deepconn", "r3-no-text", "r3", "r3-plus")
BUDGETS = ("quick", "default", "full")
# How many values of each setting a budget tries. The first value is the method's default.
_VALUES = {"quick": 1, "default": 3, "full": 5}
_OFFSETS = {"user_l2": (3.0, 1.5, 6.0, 0.7, 12.0), "item_l2": (10.0, 4.0, 20.0, 2.0, 40.0)}
_FACTORS = {"factor_l2": (12.0, 9.0, 20.0, 6.0, 40.0)}
_ADAM = {"l2": (*training.L2_GRID, 3.0, 50.0), "learning_rate": (0.003, 0.001, 0.01, 0.0005, 0.02)}
_DEEPCONN = {"learning_rate": (0.002, 0.0005, 0.006, 0.0002, 0.001)}


@dataclasses.dataclass(frozen=True)
class Column:
    """One method.

    Attributes:
        name: Its name in `NAMES`.
        heading: What the table calls it.
        method: Its untuned settings.
        cost: Rough seconds for a fit on two cores: a fixed part, and a part for 100,000 rows.
        grid: The settings tried on validation.
        text: "unused", "used" or "needed".
        seeded: Whether the seed changes the result.
    """

    name: str
    heading: str
    method: Any
    cost: tuple[float, float]
    grid: tuning.Grid = dataclasses.field(default_factory=dict)
    text: str = "unused"
    seeded: bool = True

    def seconds(self, rows: int, seeds: int) -> float:
        """About how long the column takes."""
        fits = tuning.trials(self.grid) + (seeds - 1) * self.seeded
        return fits * (self.cost[0] + self.cost[1] * rows / 100_000)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choice:
    """Which methods run, and how. A published program's setting replaces the built-in method."""

    names: Sequence[str] = NAMES
    budget: str = "default"
    hft_program: str | None = None
    deepconn_dir: str | None = None
    deepconn_python: str | None = None

    def __post_init__(self) -> None:
        for name in self.names:
            errors.one_of(NAMES, methods=name)
        errors.one_of(BUDGETS, budget=self.budget)
        if (self.deepconn_dir is None) != (self.deepconn_python is None):
            raise errors.InputError(
                "The published DeepCoNN needs both DEEPCONN_DIR and DEEPCONN_PYTHON."
            )
        self.columns("train")  # A missing program is reported before any data is prepared.

    def columns(self, vectors: str) -> list[Column]:
        """The chosen columns, in the table's order."""
        paper_model = method.R3.paper(vectors=vectors)
        no_text = dataclasses.replace(paper_model, regularizers=())
        every = [
            Column("stats", "Stats", stats.Stats(), (0, 0.02), seeded=False),
            Column("offsets", "Offsets", pmf.Pmf(rank=0), (0, 0.1), _OFFSETS, seeded=False),
            Column("pmf", "PMF", pmf.Pmf(), (0, 0.2), _OFFSETS | _FACTORS),
            self._hft(),
            self._deepconn(vectors),
            Column("r3-no-text", "R3, no text", no_text, (2, 3), _ADAM),
            Column("r3", "R3", paper_model, (3, 20), _ADAM, "used"),
            Column("r3-plus", "R3+", method.R3.plus(), (0.5, 4), text="used"),
        ]
        count = _VALUES[self.budget]
        return [
            dataclasses.replace(
                column, grid={name: values[:count] for name, values in column.grid.items()}
            )
            for column in every
            if column.name in self.names
        ]

    def _hft(self) -> Column:
        if self.hft_program is None:
            grid = {"text_weight": (0.1, 0.01, 1.0, 0.001, 10.0)} | _OFFSETS | _FACTORS
            return Column("hft", "HFT (built-in)", hft.Hft(), (0.3, 7), grid, "needed")
        grid = {
            "text_weight": (10.0, 1.0, 100.0, 0.1, 1000.0),
            "factor_l2": (10.0, 1.0, 100.0, 0.0, 3.0),
        }
        program = published_hft.PublishedHft(program=pathlib.Path(self.hft_program))
        return Column("hft", "HFT (published)", program, (1, 60), grid, "needed")

    def _deepconn(self, vectors: str) -> Column:
        if self.deepconn_dir is None or self.deepconn_python is None:
            steps, epochs = {"quick": (400, 8), "default": (2000, 40), "full": (None, 40)}[
                self.budget
            ]
            network = deepconn.DeepConn(vectors=vectors, steps=steps, epochs=epochs)
            cost = (20, 60 if self.budget == "quick" else 400)
            return Column("deepconn", "DeepCoNN (built-in)", network, cost, _DEEPCONN, "needed")
        program = published_deepconn.PublishedDeepConn(
            folder=pathlib.Path(self.deepconn_dir),
            python=pathlib.Path(self.deepconn_python),
            vectors=vectors,
            epochs=8 if self.budget == "quick" else 40,
        )
        return Column(
            "deepconn", "DeepCoNN (published)", program, (10, 25_000), _DEEPCONN, "needed"
        )
