"""How far to trust each term of the score, for each kind of request, judged by held-out rows."""

import dataclasses

import numpy as np

from r3_keras.lists.tables import CONTEXTS, COUNTS, GATED_COUNTS, TERMS
from r3_keras.numerics import newton
from r3_keras.numerics.arrays import Array

_HISTORY, _NO_HISTORY, _LIVE, _LIVE_AWAY = map(
    CONTEXTS.index, ("history", "no history", "live", "live, time away")
)
# Newton's method stops at this many steps, or at a smaller gain for each request, in nats.
_MAX_STEPS, _MIN_GAIN = 12, 1e-3
# It counts as a few requests, so it matters only for a kind of request that is rare.
_L2 = np.full((len(CONTEXTS), TERMS), 5.0)
# The future's requests all share one run of trends, so they barely move popularity's weights.
_L2[[_LIVE, _LIVE_AWAY], GATED_COUNTS : COUNTS.stop] = 1000.0
# The blend must beat plain popularity by this many standard errors.
_EVIDENCE = 2.0
# A visitor with no history gets what is popular now: the counts alone, none held against an item.
_L2[_NO_HISTORY, GATED_COUNTS] = 1e6
_LEAST_FOR_A_VISITOR = (0.1, 0.1, 0.1, 0)


def _for_all(*weights: float) -> Array:
    """The same first few weights, with a history and with none."""
    blend = np.zeros((len(CONTEXTS), TERMS), np.float32)
    blend[[_HISTORY, _NO_HISTORY], : len(weights)] = weights
    return blend


NETWORK = _for_all(1, 1)
# The counts of all time. The other terms only settle their ties.
POPULARITY = _for_all(0.002, 0, 0, 0, 0, 1, 0.002, 0.002, 0, 0.002, 0.002)
# A guess at any blend, which picks the items that the true one is compared with.
PROPOSAL = _for_all(0.6, 0.6, 0, 0, 0.1, 0.2, 0.3, 0.3, 0, 0.2, 0.2)


@dataclasses.dataclass(frozen=True, eq=False)
class SampledRequests:
    """Held-out requests, each with its true item first and then a sample of the others.

    Attributes:
        terms: [requests, 1 + others, TERMS].
        contexts: [requests, CONTEXTS].
        importance: [requests, 1 + others] weights: how many items each stands for.
    """

    terms: Array
    contexts: Array
    importance: Array

    def __len__(self) -> int:
        return len(self.terms)

    def take(self, rows: Array) -> SampledRequests:
        """Some of the requests."""
        return SampledRequests(self.terms[rows], self.contexts[rows], self.importance[rows])

    def _scores(self, blend: Array) -> Array:
        scores = (self.terms @ (self.contexts @ blend.astype(np.float32))[:, :, None])[:, :, 0]
        return scores - scores[:, :1]

    def chances(self, blend: Array) -> Array:
        """[requests, 1 + others] softmax."""
        odds = np.exp(np.minimum(self._scores(blend), 60)) * self.importance
        return odds / odds.sum(axis=1, keepdims=True)

    def losses(self, blend: Array) -> Array:
        """Each request's -log(chance of the true item)."""
        return -np.log(self.chances(blend)[:, 0].astype(float) + 1e-30)

    def ndcg(self, blend: Array) -> Array:
        """Each request's NDCG at 10, as far as the sample shows it."""
        ranks = ((self._scores(blend) >= 0) * self.importance).sum(axis=1)
        return (ranks <= 10) / np.log2(ranks + 1)

    def fit(self, start: Array) -> Array:
        """The blend that minimises the sum of `losses`, with an L2 around `POPULARITY`."""
        pairs = (self.contexts[:, :, None] * self.contexts[:, None]).reshape(-1, len(CONTEXTS) ** 2)

        def derivatives(point: Array) -> tuple[Array, Array]:
            chances = self.chances(point.reshape(start.shape))
            centred = self.terms - chances[:, None] @ self.terms
            covariances = (centred * chances[:, :, None]).swapaxes(1, 2) @ centred
            hessian = pairs.T @ covariances.reshape(-1, TERMS**2)
            hessian = hessian.reshape((len(CONTEXTS),) * 2 + (TERMS,) * 2).swapaxes(1, 2)
            return -(self.contexts.T @ centred[:, 0]).ravel(), hessian.reshape(start.size, -1)

        best = newton.minimise(
            lambda point: self.losses(point.reshape(start.shape)).sum(),
            derivatives,
            start.ravel(),
            l2=_L2.ravel(),
            centre=POPULARITY.ravel(),
            max_steps=_MAX_STEPS,
            min_gain=_MIN_GAIN * len(self),
        )
        return best.reshape(start.shape).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Choice:
    """The blend to serve, its validation NDCG, and whether it is more than `POPULARITY`."""

    blend: Array
    ndcg: float
    is_personal: bool


def choose(requests: SampledRequests, fitted: Array) -> Choice:
    """The `fitted` blend, or `POPULARITY` where the requests cannot show it to be better.

    Each half of the requests is scored by a blend that was fitted to the other.
    """
    half, ndcg = np.arange(len(requests)) % 2 == 0, np.zeros(len(requests))
    for scored in (half, ~half):
        ndcg[scored] = requests.take(scored).ndcg(requests.take(~scored).fit(fitted))
    plain = requests.ndcg(POPULARITY)
    if (ndcg - plain).sum() <= _EVIDENCE * np.sqrt(np.square(ndcg - plain).sum()):
        return Choice(POPULARITY, float(plain.sum() / max(len(plain), 1)), is_personal=False)
    chosen = fitted.copy()
    chosen[_NO_HISTORY, GATED_COUNTS] = 0
    chosen[_NO_HISTORY, COUNTS] = np.maximum(chosen[_NO_HISTORY, COUNTS], _LEAST_FOR_A_VISITOR)
    return Choice(chosen, float(ndcg.mean()), is_personal=True)
