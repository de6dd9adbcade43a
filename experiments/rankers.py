"""The rows of the table of lists, and how hard each is tuned."""

import dataclasses
import importlib.util
import pathlib
import sys
from typing import Any

import numpy as np

import r3_keras
from baselines import ease, ials, pairs, popular, tifu
from baselines.published import sasrec
from experiments import contest, methods
from r3_keras.api import evaluating
from r3_keras.data import ids
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.requests import ItemLists, Requests
from r3_keras.numerics.arrays import Array

_HALF_LIFE = {"half_life": (0.004, 0.001, 0.016, 0.064, 0.00025)}
_EASE = {"l2": (200.0, 50.0, 800.0, 15.0, 3000.0)}
_FADING = {"fade": (0.7, 0.9, 0.4, 0.97, 0.2), "trend": (0.02, 0.2, 0.002, 2.0, 0.06)}
_IALS = {"l2": (30.0, 100.0, 10.0, 300.0, 3.0), "alpha": (10.0, 30.0, 3.0, 100.0, 1.0)}
_SASREC = {
    "learning_rate": (0.003, 0.001, 0.01, 0.0005, 0.005),
    "dropout": (0.4, 0.2, 0.6, 0.1, 0.5),
}
_OWN = {"fade": (0.9, 0.7, 0.97, 0.5, 1.0), "trend": (0.3, 1.0, 0.05, 3.0, 0.0)} | _HALF_LIFE
_TIFU = {
    "trend": (0.05, 0.2, 0.01, 0.0, 0.5),
    "own_share": (0.7, 0.9, 0.5, 0.3, 0.97),
    "neighbours": (300, 100, 900, 30, 10),
    "group_fade": (0.7, 0.9, 0.5, 1.0, 0.3),
    "basket_fade": (0.9, 1.0, 0.7, 0.5, 0.97),
}
_PAIRS = {
    "half_life": (0.25, 0.06, 1.0, 0.015, 4.0),
    "damping": (0.0, 0.25, 0.5, 0.75, 0.1),
    "crowding": (0.5, 1.0, 0.0, 0.75, 0.25),
    "sharpness": (1.0, 2.0, 0.5, 1.5, 3.0),
    "fade": (0.8, 0.5, 0.95, 0.3, 1.0),
    "own": (2.0, 0.7, 5.0, 0.0, 1.2),
}
_PCTM = {
    "smoothing": (12_000.0, 3000.0, 50_000.0, 500.0, 200_000.0),
    "fade": (0.7, 0.9, 0.5, 0.97, 0.3),
    "decay": (0.8, 0.5, 0.95, 0.3, 1.0),
}
# The baselines that run by default under each split. A cart or a session comes with no user.
_OF_REVIEWS = "popular recent ease ease-fading ials pctm sasrec"
_OF_ORDERS = "popular recent own tifu pairs"
_SUITED = {
    "order": _OF_ORDERS,
    "new": _OF_ORDERS,
    "cart": "popular recent pairs",
    "click": "popular own pairs pctm",
}


@dataclasses.dataclass(frozen=True)
class Ours:
    """What `r3 train` gives by default, with "real" text or "none", and any catalogue.

    Without `uses_times` it gets the order of the rows alone, as SASRec does.
    """

    text: str = "real"
    items: pathlib.Path | None = None
    lists: r3_keras.Lists = r3_keras.Lists()
    uses_times: bool = True

    def fit(self, data: Holdout, *, seed: int) -> Served:
        """It holds out rows of its own. The splits of one log share their fits."""
        if (key := (self, data.fingerprint, seed)) not in _trained:
            _trained[key] = self._train(data.train, seed)
        while len(_trained) > _MAX_KEPT:
            del _trained[next(iter(_trained))]
        return Served(_trained[key], data.train)

    def _train(self, rows: Events, seed: int) -> r3_keras.Model:
        rows = dataclasses.replace(rows, baskets=None, strengths=None)
        if rows.has_times and not self.uses_times:
            no_times = np.full(len(rows), np.nan)
            rows = dataclasses.replace(rows, times=no_times, sequence=np.arange(len(rows)))
        if is_ordered := rows.sequence is not None:
            rows = rows.take(np.argsort(rows.sequence))
        return r3_keras.train(
            rows, text=self.text, items=self.items, lists=self.lists, seed=seed, ordered=is_ordered
        )


# The latest fits: enough for each seed, with text and without.
_trained: dict[object, r3_keras.Model] = {}
_MAX_KEPT = 6


class Served:
    """A model, asked as the baselines are."""

    def __init__(self, model: r3_keras.Model, train: Events) -> None:
        assert model.facts.lists is not None
        self._model, self.items = model, model.items
        self._user_rows = np.append(model.users.rows(train.users.keys), ids.UNKNOWN)
        self._item_rows = model.items.rows(train.items.keys)
        self.info = {"device": model.facts.lists.device}

    def lists(self, requests: Requests, k: int) -> Array:
        """See `Ranker.lists`."""
        sessions, carts = (
            ItemLists(given.owners, self._item_rows[given.item_rows])
            for given in (requests.sessions, requests.carts)
        )
        requests = dataclasses.replace(
            requests, user_rows=self._user_rows[requests.user_rows], sessions=sessions, carts=carts
        )
        return evaluating.as_grid(self._model, requests, k)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choice(methods.Chosen):
    """Which methods run. SASRec needs `sasrec_python`, or RecTools in this environment."""

    NAMES = (*_OF_REVIEWS.split(), "own", "tifu", "pairs", "r3-no-text", "r3")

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
            ("own", "Own items, then recently popular", popular.Popular(), (0, 1), _OWN, rival),
            ("tifu", "TIFU-KNN", tifu.Tifu(), (0, 1), _TIFU, rival),
            ("pairs", "Counted pairs", pairs.Pairs(), (0, 1), _PAIRS, rival),
            ("pctm", "PCTM", pairs.Pctm(), (0, 2), _PCTM, rival),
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

    def for_split(self, split: str) -> list[contest.Column]:
        """The methods that were named, or else those that suit the split."""
        suited = [*_SUITED.get(split, _OF_REVIEWS).split(), "r3-no-text", "r3", self.reference]
        columns = [column for column in self.columns() if self.names or column.name in suited]
        for at, column in enumerate(columns):
            # Under "last", training holds rows from after the test's, so "now" would mislead.
            if split == "last" and isinstance(column.method, Ours):
                method = dataclasses.replace(column.method, uses_times=False)
                columns[at] = dataclasses.replace(column, method=method)
        return columns
