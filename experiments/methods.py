"""The columns of Table 2, and how hard each is tuned."""

import abc
import dataclasses
import functools
import pathlib
from collections.abc import Sequence
from typing import Any, ClassVar

from baselines import deepconn, hft, pmf, stats
from baselines.published import deepconn as published_deepconn
from baselines.published import hft as published_hft
from experiments import own
from experiments.contest import Column
from r3_keras import errors
from r3_keras.api import plan
from r3_keras.api.presets import R3
from r3_keras.data import splits
from r3_keras.data.holdout import Holdout
from r3_keras.ratings.method import FittedPlus, Plus

BUDGETS = ("quick", "default", "full")
# How many values of each setting a budget tries. The first value is the method's default.
_VALUES = {"quick": 1, "default": 3, "full": 5}
_OFFSETS = {"user_l2": (3.0, 1.5, 6.0, 0.7, 12.0), "item_l2": (10.0, 4.0, 20.0, 2.0, 40.0)}
_FACTORS = {"factor_l2": (12.0, 9.0, 20.0, 6.0, 40.0)}
_ADAM = {"l2": (*plan.L2_GRID, 3.0, 50.0), "learning_rate": (0.003, 0.001, 0.01, 0.0005, 0.02)}
_DEEPCONN = {"learning_rate": (0.005, 0.002, 0.01, 0.001, 0.02)}
_PUBLISHED_DEEPCONN = {"learning_rate": (0.002, 0.0005, 0.006, 0.0002, 0.001)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Chosen(abc.ABC):
    """Which methods of a table run, and how.

    Attributes:
        names: Some of `NAMES`, and the user's own as module:Class. By default, all that can run.
        budget: One of `BUDGETS`.
        seeds: How many.
        reference: The method that intervals are against.
    """

    NAMES: ClassVar[tuple[str, ...]]

    names: Sequence[str] | None = None
    budget: str = "default"
    seeds: int = 3
    reference: str | None = None

    def __post_init__(self) -> None:
        for name in (name for name in self.names or () if ":" not in name):
            errors.one_of(self.NAMES, methods=name)
        errors.one_of(BUDGETS, budget=self.budget)
        errors.at_least(1, seeds=self.seeds)
        # A missing program or module is reported before any data is prepared.
        errors.one_of((None, *(c.name for c in self.columns())), reference=self.reference)

    @abc.abstractmethod
    def built_in(self, vectors: str) -> list[Column]:
        """The columns of `NAMES`, with their whole grids."""

    def columns(self, vectors: str = "train") -> list[Column]:
        """The chosen columns, in the table's order. The user's own grids are tried whole."""
        names, count = self.names or self.NAMES, _VALUES[self.budget]
        theirs = [own.column(name) for name in dict.fromkeys(names) if ":" in name]
        ours = [c.within(count) for c in self.built_in(vectors) if c.name in names]
        return ours + [column.within(1) if count == 1 else column for column in theirs]


@dataclasses.dataclass(frozen=True)
class OwnHoldout:
    """R3+ on the training rows alone. It calibrates on a hold-out of its own among them."""

    settings: Plus = Plus()

    def fit(self, data: Holdout, *, seed: int) -> FittedPlus:
        """The table's validation rows are not read, so they judge it as they do the others."""
        inner = Holdout.within(data.train, splits.validation_rows(data.train))
        return self.settings.fit(inner, seed=seed)


def _both_readings(name: str, heading: str, cost: tuple[float, float], **settings: Any) -> Column:
    """The paper's network. Its section 3 has no offsets, and its Eq. 1 has."""
    plain, offset = (R3.paper(offsets=offsets, **settings) for offsets in (False, True))
    readings = ("no offsets", plain, _ADAM), ("Eq. 1's offsets", offset, _ADAM)
    text = "used" if plain.regularizers else "unused"
    return Column(name, heading, plain, cost, _ADAM, text, True, text == "unused", readings)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choice(Chosen):
    """The columns of Table 2. A published program's setting replaces the built-in method."""

    NAMES = ("stats", "offsets", "pmf", "hft", "deepconn", "r3-no-text", "r3", "r3-plus")

    hft_program: str | None = None
    deepconn_dir: str | None = None
    deepconn_python: str | None = None

    def built_in(self, vectors: str) -> list[Column]:
        """Every column."""
        rival = functools.partial(Column, is_rival=True)
        pmf_readings = (
            ("offsets with L2", pmf.Pmf(), _OFFSETS | _FACTORS),
            ("offsets without L2", pmf.Pmf(user_l2=0.0, item_l2=0.0), _FACTORS),
        )
        return [
            rival("stats", "Stats", stats.Stats(), (0, 0.02), seeded=False),
            rival("offsets", "Offsets", pmf.Pmf(rank=0), (0, 0.1), _OFFSETS, seeded=False),
            rival("pmf", "PMF", pmf.Pmf(), (0, 0.2), _OFFSETS | _FACTORS, readings=pmf_readings),
            self._hft(),
            self._deepconn(vectors),
            _both_readings("r3-no-text", "R3, no text", (2, 3), regularizers=()),
            _both_readings("r3", "R3", (3, 20), vectors=vectors),
            Column("r3-plus", "R3+", OwnHoldout(), (0.5, 4), text="used"),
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
        if (self.deepconn_dir is None) != (self.deepconn_python is None):
            raise errors.InputError(
                "The published DeepCoNN needs both DEEPCONN_DIR and DEEPCONN_PYTHON."
            )
        if self.deepconn_dir is None or self.deepconn_python is None:
            network = deepconn.DeepConn(
                vectors=vectors, rounds=8 if self.budget == "quick" else 100
            )
            cost = (5, 15) if self.budget == "quick" else (20, 100)
            return Column("deepconn", "DeepCoNN (built-in)", network, cost, _DEEPCONN, "needed")
        program = published_deepconn.PublishedDeepConn(
            folder=pathlib.Path(self.deepconn_dir),
            python=pathlib.Path(self.deepconn_python),
            vectors=vectors,
            epochs=8 if self.budget == "quick" else 40,
        )
        return Column(
            "deepconn", "DeepCoNN (published)", program, (10, 25_000), _PUBLISHED_DEEPCONN, "needed"
        )
