"""TIFU-KNN (Hu, He, Gao and Zhang, 2020): a user's faded item counts, mixed with similar users'."""

import dataclasses

import numpy as np
from scipy import sparse

from baselines import popular, ranker
from r3_keras import errors
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.requests import Requests
from r3_keras.numerics import top
from r3_keras.numerics.arrays import Array

# That of recent popularity, as a share of the rows: about a week of a year's log.
_HALF_LIFE = 0.016


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tifu:
    """Each user's baskets are cut into equal groups, and fade within a group and between groups.

    Attributes:
        groups: The most groups.
        basket_fade: What a basket counts of the next one in its group.
        group_fade: What a group counts of the next.
        neighbours: How many of the nearest users are averaged.
        own_share: The weight of the user's own counts. Their neighbours' have the rest.
        trend: The weight of recent popularity, which the published method lacks.
    """

    groups: int = 7
    basket_fade: float = 0.9
    group_fade: float = 0.7
    neighbours: int = 300
    own_share: float = 0.7
    trend: float = 0.0

    def __post_init__(self) -> None:
        errors.at_least(1, groups=self.groups, neighbours=self.neighbours)

    def fit(self, data: Holdout, *, seed: int) -> Profiles:
        """The seed is not used."""
        return Profiles(self, data.train)


class Profiles(ranker.Ranker):
    """A fitted TIFU-KNN."""

    def __init__(self, settings: Tifu, train: Events) -> None:
        super().__init__(train)
        numbers, (starts, counts) = train.column("baskets"), train.spans
        newest = numbers[(starts + counts - 1)[train.user_rows]]
        baskets = newest - numbers[starts[train.user_rows]] + 1
        group_size = np.ceil(baskets / settings.groups)
        groups_back, baskets_back = np.divmod(newest - numbers, group_size)
        weights = settings.group_fade**groups_back * settings.basket_fade**baskets_back / baskets
        shape = len(train.users) + 1, len(train.items)  # The last row is the unknown user's.
        self._settings = settings
        self._profiles = sparse.csr_array((weights, (train.user_rows, train.item_rows)), shape)
        self._trend = settings.trend * popular.shares(train, _HALF_LIFE)
        self._squares = self._profiles.power(2).sum(axis=1)

    def scores(self, requests: Requests, k: int) -> Array:
        """Neighbours are the nearest by Euclidean distance, and are never the user themselves."""
        own, each = self._profiles[requests.user_rows], np.arange(len(requests))
        closeness = 2 * (own @ self._profiles.T).toarray() - self._squares
        closeness[each, requests.user_rows] = closeness[:, -1] = -np.inf
        count = min(self._settings.neighbours, closeness.shape[1])
        nearest = top.best(closeness, count)[:2]
        cells = np.full(len(nearest[0]), 1 / count), nearest
        theirs = sparse.csr_array(cells, closeness.shape) @ self._profiles
        share = self._settings.own_share
        return (share * own + (1 - share) * theirs).toarray() + self._trend
