"""PMF with offsets (Eq. 1 and 2), solved by alternating least squares."""

import dataclasses

import numpy as np

from r3_keras import errors
from r3_keras.data import factors
from r3_keras.data.events import SIDES
from r3_keras.data.holdout import Holdout
from r3_keras.numerics import ridge


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pmf:
    """Minimises Σ error² + L2 on standardised ratings. At rank 0 it is regularised offsets.

    Attributes:
        rank: The number of factors.
        user_l2: The L2 of the users' offsets, which counts as that many average ratings. The
            paper's PMF has none.
        item_l2: The same for the items.
        factor_l2: The L2 of the factors.
        sweeps: How often each side is solved.
    """

    rank: int = 8
    user_l2: float = 3.0
    item_l2: float = 10.0
    factor_l2: float = 12.0
    sweeps: int = 20

    def __post_init__(self) -> None:
        errors.at_least(0, rank=self.rank)
        errors.at_least(1, sweeps=self.sweeps)
        errors.at_least(0.0, user_l2=self.user_l2, item_l2=self.item_l2)
        errors.positive(factor_l2=self.factor_l2)

    def fit(self, data: Holdout, *, seed: int) -> factors.FactorModel:
        """Solves the users and the items in turn."""
        train, targets = data.train, data.train.standardised()
        by_user, by_item = (ridge.Regressions(train, side, targets) for side in SIDES)
        items = np.random.default_rng(seed).normal(0, 0.1, (len(train.items), 1 + self.rank))
        items[:, 0] = 0
        for _ in range(self.sweeps):
            users, _ = by_user.solve(items, np.array([self.user_l2] + [self.factor_l2] * self.rank))
            items, _ = by_item.solve(users, np.array([self.item_l2] + [self.factor_l2] * self.rank))
        return factors.FactorModel.from_standardised(train, users, items)
