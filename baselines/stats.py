"""Stats: the paper's baseline of global and local means."""

import dataclasses

from r3_keras.data import factors
from r3_keras.data.events import SIDES
from r3_keras.data.holdout import Holdout
from r3_keras.numerics import arrays


@dataclasses.dataclass(frozen=True)
class Stats:
    """The global mean, plus the user's and the item's mean differences from it."""

    def fit(self, data: Holdout, *, seed: int) -> factors.FactorModel:
        """Closed form, so the seed is not used."""
        train = data.train
        mean = train.standardisation.mean
        users, items = (
            arrays.group_means(rows, train.ratings - mean, size)[:, None]
            for rows, size in map(train.side, SIDES)
        )
        return factors.FactorModel(train.users, train.items, train.scale, mean, users, items)
