"""The rows of the table of lists, and how hard each is tuned."""

import dataclasses
import importlib.util
import pathlib
import sys
from typing import Any

import numpy as np

import r3_keras
from baselines import ease, ials, popular
from baselines.published import sasrec
from experiments import contest, methods
from r3_keras.api import evaluating
from r3_keras.data import ids
from r3_keras.data.holdout import Holdout
from r3_keras.numerics.arrays import Array

_HALF_LIFE = {"half_life": (0.004, 0.001, 0.016, 0.064, 0.00025)}
_EASE = {"l2": (200.0, 50.0, 800.0, 15.0, 3000.0)}
_FADING = {"fade": (0.7, 0.9, 0.4, 0.97, 0.2), "trend": (0.02, 0.2, 0.002, 2.0, 0.06)}
_IALS = {"l2": (30.0, 100.0, 10.0, 300.0, 3.0), "alpha": (10.0, 30.0, 3.0, 100.0, 1.0)}
_SASREC = {
    "learning_rate": (0.003, 0.001, 0.01, 0.0005, 0.005),
    "dropout": (0.4, 0.2, 0.6, 0.1, 0.5),
}


@dataclasses.dataclass(frozen=True)
class Told(popular.Popular):
    """Recent popularity, tuned on requests that give their time. Those favour a short half-life."""


@dataclasses.dataclass(frozen=True)
class Ours:
    """What `r3 train` gives by default, with "real" text or "none", and any catalogue."""

    text: str = "real"
    items: pathlib.Path | None = None
    lists: r3_keras.Lists = r3_keras.Lists()

    def fit(self, data: Holdout, *, seed: int) -> Served:
        """It holds out rows of its own."""
        rows = data.train
        if is_ordered := rows.sequence is not None:
            rows = rows.take(np.argsort(rows.sequence))
        given: dict[str, Any] = vars(self) | {"seed": seed, "ordered": is_ordered}
        return Served(r3_keras.train(rows, **given), data.train.users)


class Served:
    """A model, asked as the baselines are."""

    def __init__(self, model: r3_keras.Model, users: ids.IdIndex) -> None:
        assert model.lists is not None and model.facts.lists is not None
        self._model, self._rows = model, np.append(model.users.rows(users.keys), ids.UNKNOWN)
        self.items, self.reads_time = model.items, model.lists.window.clock is not None
        self.info = {"device": model.facts.lists.device}

    def lists(self, user_rows: Array, times: Array, k: int) -> Array:
        """See `Ranker.lists`."""
        return evaluating.lists_at(self._model, self._rows[user_rows], times, k)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choice(methods.Chosen):
    """Which methods run. SASRec needs `sasrec_python`, or RecTools in this environment."""

    NAMES = (
        "popular",
        "recent",
        "recent-told",
        "ease",
        "ease-fading",
        "ials",
        "sasrec",
        "r3-no-text",
        "r3",
    )

    items: str | None = None
    sasrec_python: str | None = None

    @property
    def python(self) -> pathlib.Path | None:
        """What runs SASRec, if anything can."""
        own = sys.executable if importlib.util.find_spec("rectools") else None
        return pathlib.Path(found) if (found := self.sasrec_python or own) else None

    def built_in(self, vectors: str) -> list[contest.Column]:
        """Every row that can run."""
        rival = {"is_rival": True, "seeded": False}
        items = pathlib.Path(self.items) if self.items else None
        fading = _EASE | _FADING | _HALF_LIFE
        every: list[tuple[Any, ...]] = [
            ("popular", "Most popular", popular.Popular(), (0, 1), {}, rival),
            ("recent", "Recently popular", popular.Popular(), (0, 1), _HALF_LIFE, rival),
            ("recent-told", "Recently popular, tuned if told", Told(), (0, 1), _HALF_LIFE, rival),
            ("ease", "EASE", ease.Ease(), (0, 8), _EASE, rival),
            (
                "ease-fading",
                "EASE, fading, with recent popularity",
                ease.Ease(),
                (0, 3),
                fading,
                rival,
            ),
            ("ials", "iALS", ials.Ials(), (0, 3), _IALS, {"is_rival": True}),
        ]
        if self.python or "sasrec" in (self.names or ()):
            network = sasrec.Sasrec(python=self.python or pathlib.Path("a Python with RecTools"))
            every.append(("sasrec", "SASRec", network, (20, 300), _SASREC, {"is_rival": True}))
        every += [
            ("r3-no-text", "Ours, no text", Ours("none", items), (4, 10), {}, {"text": "needed"}),
            ("r3", "Ours", Ours("real", items), (4, 15), {}, {"text": "used"}),
        ]
        return [contest.Column(*fields, **more) for *fields, more in every]
