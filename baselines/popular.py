"""The most popular items, of all time or of late."""

import dataclasses

import numpy as np

from baselines import ranker
from r3_keras import errors
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.lists import popularity
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True)
class Popular:
    """Counts each item's rows.

    Attributes:
        half_life: A row counts half once this share of all the rows has come after it.
    """

    half_life: float | None = None

    def __post_init__(self) -> None:
        errors.positive(half_life=self.half_life or 1)

    def fit(self, data: Holdout, *, seed: int) -> Counts:
        """The seed is not used."""
        return Counts(data.train, self.half_life)


class Counts(ranker.Ranker):
    """The counts before any time."""

    def __init__(self, train: Events, half_life: float | None) -> None:
        super().__init__(train)
        self._counts, self._past = train.counts("item"), None
        if half_life and not np.isnan(train.times).all():
            self._past = popularity.Popularity(train, np.array([half_life * len(train)]))
            self.reads_time = True

    def scores(self, user_rows: Array, times: Array, k: int) -> Array:
        """The same for every user who asks at one time."""
        if self._past is None:
            return np.tile(self._counts, (len(user_rows), 1))
        distinct, own = np.unique(times, return_inverse=True)
        return self._past.counts(np.arange(len(self.items))[None], distinct)[own, :, 0]
