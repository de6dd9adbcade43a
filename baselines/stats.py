"""Stats: the paper's baseline of global and local means."""

import dataclasses

from r3_keras.data import datasets, factors
from r3_keras.numerics import arrays


@dataclasses.dataclass(frozen=True)
class Stats:
    """The global mean, plus the user's and the item's mean differences from it."""

    def fit(self, data: datasets.TrainingData, *, seed: int) -> factors.FactorModel:
        """Closed form, so the seed is not used."""
        train = data.train
        mean = train.moments[0]
        users, items = (
            arrays.group_means(rows, train.ratings - mean, size)[:, None]
            for rows, size in map(train.side, datasets.SIDES)
        )
        return factors.FactorModel(train.users, train.items, train.scale, mean, users, items)
