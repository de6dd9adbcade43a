"""iALS (Hu, Koren and Volinsky, 2008), from the library `implicit`."""

import dataclasses

import numpy as np
from scipy import sparse

from baselines import ranker
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.requests import Requests
from r3_keras.numerics import parallel
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ials:
    """Matrix factorisation of who had what. `alpha` is the weight of a pair that was had."""

    width: int = 64
    l2: float = 30.0
    alpha: float = 10.0
    sweeps: int = 15

    def fit(self, data: Holdout, *, seed: int) -> Factors:
        """Solves on the CPU."""
        from implicit.cpu import als

        with parallel.single_threaded_blas():  # As implicit asks: it runs threads of its own.
            solver = als.AlternatingLeastSquares(
                self.width, self.l2, self.alpha, iterations=self.sweeps, random_state=seed
            )
            solver.fit(sparse.csr_matrix(ranker.pattern(data.train)), show_progress=False)
        return Factors(data.train, solver.user_factors, solver.item_factors)


class Factors(ranker.Ranker):
    """A fitted iALS."""

    def __init__(self, train: Events, users: Array, items: Array) -> None:
        super().__init__(train)
        self._users, self._items = np.pad(users, ((0, 1), (0, 0))), items

    def scores(self, requests: Requests, k: int) -> Array:
        """Dot products; 0 for an unknown user."""
        return self._users[requests.user_rows] @ self._items.T
