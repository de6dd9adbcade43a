"""The most popular items, of all time or of late; and before them, a user's own."""

import dataclasses

import numpy as np

from baselines import ranker
from r3_keras import errors
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.requests import Requests
from r3_keras.lists import popularity
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True)
class Popular:
    """Counts each item's rows.

    Attributes:
        half_life: A row counts half once this share of all the rows has come after it.
        fade: If given, a user's own items come first, by a count in which each of their baskets
            has this much of the next one's weight.
        trend: What the most popular item gains in that count.
    """

    half_life: float | None = None
    fade: float | None = None
    trend: float = 0.0

    def __post_init__(self) -> None:
        errors.positive(half_life=self.half_life or 1, fade=self.fade or 1)

    def fit(self, data: Holdout, *, seed: int) -> Counts:
        """The seed is not used."""
        return Counts(data.train, self)


def shares(train: Events, half_life: float | None) -> Array:
    """[items] each one's count after the newest row, over the largest."""
    weights = popularity.recency(train, half_life) if half_life else None
    counts = np.bincount(train.item_rows, weights, len(train.items))
    return counts / (counts.max() + 1e-30)


class Counts(ranker.Ranker):
    """A fitted `Popular`."""

    def __init__(self, train: Events, settings: Popular) -> None:
        super().__init__(train)
        self._shares, self._settings = shares(train, settings.half_life), settings

    def scores(self, requests: Requests, k: int) -> Array:
        """Popularity is at most 1, and an own item's score is above that."""
        scores = np.tile(self._shares, (len(requests), 1))
        if fade := self._settings.fade:
            own = ranker.faded(self.train, requests, fade).tocoo()
            scores[own.row, own.col] = 2 + own.data + self._settings.trend * self._shares[own.col]
        return scores
