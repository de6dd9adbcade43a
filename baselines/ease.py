"""EASE (Steck, 2019): a linear map from a user's items to the others, in closed form."""

import dataclasses
import functools

import numpy as np
from scipy import linalg

from baselines import popular, ranker
from r3_keras import errors
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.requests import Requests
from r3_keras.evaluation import list_metrics
from r3_keras.numerics.arrays import Array

# The solve is cubic in the items, so only the most popular take part.
MOST_ITEMS = 15_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ease:
    """The defaults are the published model.

    Attributes:
        l2: Its λ.
        fade: How much less each earlier item of the history counts.
        trend: The weight of recent popularity, as a share of the most popular item's.
        half_life: See `popular.Popular`.
    """

    l2: float = 200.0
    fade: float = 1.0
    trend: float = 0.0
    half_life: float = 0.004

    def __post_init__(self) -> None:
        errors.positive(l2=self.l2, fade=self.fade, half_life=self.half_life)
        errors.at_least(0.0, trend=self.trend)

    def fit(self, data: Holdout, *, seed: int) -> Weights:
        """The seed is not used."""
        return Weights(self, data.train)


@functools.lru_cache(maxsize=4)  # Tuning comes back to each λ.
def _solved(train: Events, l2: float) -> tuple[Array, Array]:
    """The rows of the items that take part, and their [items, items] weights."""
    kept = np.sort(list_metrics.by_popularity(train.items, train.counts("item"))[:MOST_ITEMS])
    had = ranker.pattern(train)[:, kept]
    gram = (had.T @ had).toarray(order="F")
    gram[np.diag_indices(len(kept))] += l2
    weights = linalg.inv(gram, overwrite_a=True, check_finite=False, assume_a="pos").T
    weights /= -np.diag(weights).copy()
    np.fill_diagonal(weights, 0)
    return kept, np.ascontiguousarray(weights)


class Weights(ranker.Ranker):
    """A fitted EASE."""

    def __init__(self, settings: Ease, train: Events) -> None:
        super().__init__(train)
        self._settings, (self._kept, self._weights) = settings, _solved(train, settings.l2)
        self._trend = settings.trend * popular.shares(train, settings.half_life)

    def scores(self, requests: Requests, k: int) -> Array:
        """Each user's history times the weights."""
        had = ranker.faded(self.train, requests, self._settings.fade)
        scores = np.tile(self._trend.astype(np.float32), (len(requests), 1))
        scores[:, self._kept] += had[:, self._kept] @ self._weights
        return scores
