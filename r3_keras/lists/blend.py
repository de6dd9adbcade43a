"""How far to trust each term of the score, for each kind of request, judged by held-out rows."""

import dataclasses

import numpy as np

from r3_keras.lists import lists
from r3_keras.numerics.arrays import Array

_STEPS = 12
_L2 = np.full((lists.CONTEXTS, lists.TERMS), 5.0)
# The future's requests all share one run of trends, so they barely move popularity's weights.
_L2[5:7, 1 : 2 + lists.HALF_LIVES] = 1000.0
# The blend must beat plain popularity by this many standard errors.
_EVIDENCE = 2.0
# A visitor with no history gets what is popular now: the counts alone, none held against an item.
_L2[4, 1] = 1e6
_LEAST_FOR_A_VISITOR = (0.1, 0.1, 0.1, 0)


def _for_all(*weights: float) -> Array:
    """The same first few weights, with a history and with none."""
    blend = np.zeros((lists.CONTEXTS, lists.TERMS), np.float32)
    blend[[0, 4], : len(weights)] = weights
    return blend


NETWORK = _for_all(1, 1)
# The counts of all time. The other terms only settle their ties.
POPULARITY = _for_all(0.002, 0, 0, 0, 0, 1, 0.002, 0.002, 0, 0.002, 0.002)
# A guess at any blend, which picks the items that the true one is compared with.
PROPOSAL = _for_all(0.6, 0.6, 0, 0, 0.1, 0.2, 0.3, 0.3, 0, 0.2, 0.2)


@dataclasses.dataclass(frozen=True, eq=False)
class Sample:
    """Held-out requests, each with its true item first and then a sample of the others.

    Attributes:
        terms: [requests, 1 + others, TERMS].
        contexts: [requests, CONTEXTS].
        stands_for: [requests, 1 + others] how many items each stands for.
    """

    terms: Array
    contexts: Array
    stands_for: Array

    def take(self, rows: Array) -> "Sample":
        """Some of the requests."""
        return Sample(self.terms[rows], self.contexts[rows], self.stands_for[rows])

    def _scores(self, blend: Array) -> Array:
        scores = (self.terms @ (self.contexts @ blend.astype(np.float32))[:, :, None])[:, :, 0]
        return scores - scores[:, :1]

    def chances(self, blend: Array) -> Array:
        """[requests, 1 + others] softmax."""
        odds = np.exp(np.minimum(self._scores(blend), 60)) * self.stands_for
        return odds / odds.sum(axis=1, keepdims=True)

    def losses(self, blend: Array) -> Array:
        """Each request's -log(chance of the true item)."""
        return -np.log(self.chances(blend)[:, 0].astype(float) + 1e-30)

    def gains(self, blend: Array) -> Array:
        """Each request's NDCG at 10, as far as the sample shows it."""
        ranks = ((self._scores(blend) >= 0) * self.stands_for).sum(axis=1)
        return (ranks <= 10) / np.log2(ranks + 1)

    def fit(self, start: Array) -> Array:
        """Newton's method on the sum of `losses`, with an L2 around `POPULARITY`."""

        def objective(blend: Array) -> float:
            return self.losses(blend).sum() + (_L2 * (blend - POPULARITY) ** 2).sum()

        blend, value = start, objective(start)
        pairs = (self.contexts[:, :, None] * self.contexts[:, None]).reshape(-1, lists.CONTEXTS**2)
        for _ in range(_STEPS):
            chances = self.chances(blend)
            centred = self.terms - chances[:, None] @ self.terms
            slope = -self.contexts.T @ centred[:, 0] + 2 * _L2 * (blend - POPULARITY)
            spreads = (centred * chances[:, :, None]).swapaxes(1, 2) @ centred
            curve = pairs.T @ spreads.reshape(-1, lists.TERMS**2)
            curve = curve.reshape((lists.CONTEXTS,) * 2 + (lists.TERMS,) * 2).swapaxes(1, 2)
            curve = curve.reshape(blend.size, -1) + 2 * np.diag(_L2.ravel())
            step = np.linalg.solve(curve, slope.ravel()).reshape(blend.shape)
            while (lower := objective(blend - step)) > value + 1e-3:
                step /= 2
            blend, gain, value = blend - step, value - lower, lower
            if gain < 1e-3 * len(self.terms):
                break
        return blend.astype(np.float32)


def choose(sample: Sample, likeliest: Array) -> tuple[Array, float]:
    """The fitted blend, or `POPULARITY` where the rows cannot show it to be better; and its NDCG.

    Each half of the requests is scored by a blend that was fitted to the other.
    """
    half, gains = np.arange(len(sample.terms)) % 2 == 0, np.zeros(len(sample.terms))
    for own in (half, ~half):
        gains[own] = sample.take(own).gains(sample.take(~own).fit(likeliest))
    plain = sample.gains(POPULARITY)
    if (gains - plain).sum() <= _EVIDENCE * np.sqrt(np.square(gains - plain).sum()):
        return POPULARITY, float(plain.sum() / max(len(plain), 1))
    chosen, counts = likeliest.copy(), slice(2, 2 + lists.HALF_LIVES)
    chosen[4, 1], chosen[4, counts] = 0, np.maximum(chosen[4, counts], _LEAST_FOR_A_VISITOR)
    return chosen, float(gains.mean())
