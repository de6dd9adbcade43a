"""Two methods that count pairs of items, and sum those counts over a fading history."""

import dataclasses

import numpy as np
from scipy import sparse

from baselines import ranker
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.requests import Requests
from r3_keras.lists import popularity, recent
from r3_keras.numerics.arrays import Array


def _transitions(train: Events, steps: int, decay: float) -> sparse.csr_array:
    """[items, items]: how often one followed another within `steps` rows, in a later basket."""
    numbers, counts = train.column("baskets"), sparse.csr_array((len(train.items),) * 2)
    for step in range(1, steps + 1):
        is_pair = train.user_rows[step:] == train.user_rows[:-step]
        first = np.flatnonzero(is_pair & (numbers[step:] != numbers[:-step]))
        cells = train.item_rows[first], train.item_rows[first + step]
        counts += sparse.csr_array((np.full(len(first), decay ** (step - 1)), cells), counts.shape)
    return counts


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pairs:
    """Counts how often two items were in one basket or, with no baskets, one followed the other.

    Attributes:
        half_life: A basket counts half once this share of all the rows has come after it.
        damping: Each count is divided by this power of the listed item's own.
        crowding: A pair counts as 1 over this power of its basket's size.
        sharpness: The power of each score. Above 1, one close item outweighs many loose ones.
        fade: What each basket of the history counts of the next.
        backward: What a transition counts the other way round.
        own: The score of a history's own item, as a share of its strongest follower's.
    """

    half_life: float = 0.25
    damping: float = 0.0
    crowding: float = 0.5
    sharpness: float = 1.0
    fade: float = 0.8
    backward: float = 0.7
    own: float = 2.0

    def fit(self, data: Holdout, *, seed: int) -> Summed:
        """The seed is not used."""
        train, numbers = data.train, data.train.column("baskets")
        weights = popularity.recency(train, self.half_life)
        if has_baskets := recent.has_large_baskets(train):
            weights /= np.bincount(numbers)[numbers] ** self.crowding
            baskets = sparse.csr_array((np.sqrt(weights), (numbers, train.item_rows)))
            counts = baskets.T.tocsr() @ baskets
        else:
            counts = _transitions(train, steps=5, decay=0.5)
            counts += self.backward * counts.T
        counts -= sparse.diags_array(counts.diagonal())
        totals = np.bincount(train.item_rows, weights, len(train.items)) + 3 * weights.mean()
        counts = counts @ sparse.diags_array(totals**-self.damping)
        scales = totals if has_baskets else counts.max(axis=1).toarray() + 1e-30
        scores = (sparse.diags_array(1 / scales) @ counts).power(self.sharpness)
        own = sparse.diags_array(self.own * scores.max(axis=1).toarray())
        return Summed(train, scores + own, self.fade)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pctm:
    """PCTM: the sum over the history of log(1 + transitions × items / `smoothing`).

    Attributes:
        steps: How far apart a transition's two rows may be.
        decay: What each further step counts of the one before.
        smoothing: Its τ.
        fade: What each basket of the history counts of the next.
    """

    steps: int = 15
    decay: float = 0.8
    smoothing: float = 12_000.0
    fade: float = 0.7

    def fit(self, data: Holdout, *, seed: int) -> Summed:
        """The seed is not used."""
        counts = _transitions(data.train, self.steps, self.decay)
        return Summed(data.train, (counts * counts.shape[0] / self.smoothing).log1p(), self.fade)


class Summed(ranker.Ranker):
    """Either of them, fitted."""

    def __init__(self, train: Events, weights: sparse.sparray, fade: float) -> None:
        super().__init__(train)
        self._weights, self._fade = sparse.csr_array(weights, dtype=np.float32), fade

    def scores(self, requests: Requests, k: int) -> Array:
        """Each history times the weights."""
        return (ranker.faded(self.train, requests, self._fade) @ self._weights).toarray()
