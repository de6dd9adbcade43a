"""HFT, Hidden Factors as Topics (McAuley and Leskovec, 2013).

Minimises Σ error² − λ · log-likelihood of the words + L2. Each item's reviews are one document,
whose topic shares are softmax(κ · item factors).

Deviation: each round uses the expected topic counts of each item and word, where the authors draw
a topic for every token. The topics' word distributions then have a closed form.
"""

import dataclasses

import numpy as np
from absl import logging
from scipy import optimize, sparse, special

from r3_keras import errors
from r3_keras.data import factors
from r3_keras.data.events import SIDES, Events
from r3_keras.data.holdout import Holdout
from r3_keras.evaluation import metrics, stopping
from r3_keras.numerics import arrays, parallel, ridge
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.storage import cache_keys, checkpoints
from r3_keras.text import corpus, review_vectors, tokens


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hft:
    """HFT's settings, on standardised ratings.

    Attributes:
        rank: The number of factors, which is the number of topics.
        text_weight: λ.
        factor_l2: The L2 of the factors.
        user_l2: The L2 of the users' offsets. Deviation: the published program has none.
        item_l2: The same for the items.
        words: The size of the vocabulary.
        rounds: The most rounds. The one with the lowest validation RMSE is kept.
        patience: Rounds with no better validation RMSE before stopping.
        iterations: L-BFGS iterations in a round.
    """

    rank: int = 8
    text_weight: float = 0.1
    factor_l2: float = 12.0
    user_l2: float = 3.0
    item_l2: float = 10.0
    words: int = 5000
    rounds: int = 50
    patience: int = 8
    iterations: int = 10

    def __post_init__(self) -> None:
        errors.at_least(1, rank=self.rank, words=self.words, rounds=self.rounds)
        errors.at_least(1, patience=self.patience, iterations=self.iterations)
        errors.at_least(0.0, text_weight=self.text_weight, factor_l2=self.factor_l2)
        errors.at_least(0.0, user_l2=self.user_l2, item_l2=self.item_l2)

    @parallel.single_threaded_blas()
    def fit(self, data: Holdout, *, seed: int) -> factors.FactorModel:
        """Alternates the topics' expected counts with L-BFGS on everything else."""
        rounds = _Rounds(self, data, np.random.default_rng(seed))
        with checkpoints.until_done():
            checkpoint = checkpoints.Checkpoint(
                cache_keys.for_checkpoint(self, data.fingerprint, seed)
            )
            stopping.until_no_gain(
                rounds,
                rounds.run,
                epochs=self.rounds,
                patience=self.patience,
                checkpoint=checkpoint,
            )
        return rounds.model()


class _Rounds:
    """A fit under way: the point, and the [words, topics] counts."""

    def __init__(self, settings: Hft, data: Holdout, rng: np.random.Generator) -> None:
        self._settings, self._data = settings, data
        self._objective = Objective(settings, data.train)
        self._counts = item_word_counts(data.train, settings.words)
        self._point = self._objective.start(rng)
        noise = rng.gamma(20, size=(self._counts.shape[1], settings.rank))
        self._topics = (self._counts.sum(axis=0)[:, None] + 1) * noise

    def snapshot(self) -> Arrays:
        return {"point": self._point, "topics": self._topics}

    def restore(self, snapshot: Arrays) -> None:
        self._point, self._topics = snapshot["point"], snapshot["topics"]

    def model(self) -> factors.FactorModel:
        return self._objective.model(self._point)

    def run(self, number: int) -> float:
        shares = self._objective.shares(self._point)
        item_topics, self._topics = _expected_counts(self._counts, shares, self._topics)
        self._point = self._objective.minimise(self._point, item_topics, self._settings.iterations)
        rmse = metrics.validation_rmse(self.model(), self._data)
        logging.info("round %d: validation RMSE %.4f", number + 1, rmse)
        return rmse


def item_word_counts(train: Events, words: int) -> sparse.csr_array:
    """[items, words] counts of the commonest words in each item's reviews."""
    text, words = corpus.of(train), words + len(tokens.RESERVED)
    if text is None:
        return sparse.csr_array((len(train.items), 1), dtype=np.float32)
    order, bounds = (
        np.argsort(train.item_rows, kind="stable"),
        np.append(0, np.cumsum(train.counts("item"))),
    )
    lengths = np.bincount(train.item_rows, text.tokens.lengths, len(train.items)).astype(np.int64)

    def count(items: slice) -> sparse.csr_array:
        ids, _ = text.tokens.gather(order[bounds[items.start] : bounds[items.stop]])
        return review_vectors.word_counts(ids, lengths[items], words)

    return sparse.vstack(
        list(parallel.imap(count, arrays.slices(len(train.items), 256))), format="csr"
    )


def _expected_counts(
    counts: sparse.csr_array, shares: Array, word_topics: Array
) -> tuple[Array, Array]:
    """The expected [items, topics] and [words, topics] counts, given the last round's."""
    shares = shares.astype(np.float32)
    distributions = ((word_topics + 0.01) / (word_topics + 0.01).sum(axis=0)).astype(np.float32)

    def work(items: slice) -> tuple[Array, Array]:
        block = counts[items]
        rows = np.repeat(np.arange(block.shape[0]) * block.shape[1], np.diff(block.indptr))
        block.data = block.data / (shares[items] @ distributions.T).take(rows + block.indices)
        return shares[items] * (block @ distributions), block.T @ shares[items]

    by_item, by_word = [], np.zeros(distributions.shape)
    for item_part, word_part in parallel.imap(work, arrays.slices(counts.shape[0], 256)):
        by_item.append(item_part)
        by_word += word_part
    return np.concatenate(by_item), by_word * distributions


class Objective:
    """HFT's loss over one flat point: [constant, κ, users' vectors, items' vectors]."""

    def __init__(self, settings: Hft, train: Events) -> None:
        self._settings, self._train, self._targets = settings, train, train.standardised()
        self._bounds = np.append(0, np.cumsum(train.counts("user")))
        rank = settings.rank
        self._l2 = [
            np.array([l2] + [settings.factor_l2] * rank)
            for l2 in (settings.user_l2, settings.item_l2)
        ]

    def _unpack(self, point: Array) -> tuple[float, float, Array, Array]:
        vectors = point[2:].reshape(-1, 1 + self._settings.rank)
        return (
            point[0],
            point[1],
            vectors[: len(self._train.users)],
            vectors[len(self._train.users) :],
        )

    def start(self, rng: np.random.Generator) -> Array:
        """κ = 1, and small random vectors."""
        size = (len(self._train.users) + len(self._train.items)) * (1 + self._settings.rank)
        return np.concatenate([[0, 1], rng.normal(0, 0.05, size)])

    def shares(self, point: Array) -> Array:
        """[items, topics] shares."""
        _, kappa, _, items = self._unpack(point)
        return special.softmax(kappa * items[:, 1:], axis=1)

    def model(self, point: Array) -> factors.FactorModel:
        """The rating part."""
        constant, _, users, items = self._unpack(point)
        return factors.FactorModel.from_standardised(self._train, users, items, constant)

    def __call__(self, point: Array, item_topics: Array) -> tuple[float, Array]:
        """The loss and its gradient, for fixed [items, topics] counts."""
        constant, kappa, users, items = self._unpack(point)
        train, weight = self._train, self._settings.text_weight
        residuals = constant + ridge.predict(users, items, train) - self._targets
        log_shares = special.log_softmax(kappa * items[:, 1:], axis=1)
        loss = np.square(residuals).sum() - weight * (item_topics * log_shares).sum()
        by_user = sparse.csr_array(
            (2 * residuals, train.item_rows, self._bounds), (len(users), len(items))
        )
        gradients = []
        for matrix, own, other, l2 in (
            (by_user, users, items, self._l2[0]),
            (by_user.T, items, users, self._l2[1]),
        ):
            loss += (own**2 @ l2).sum()
            gradients.append(matrix @ np.c_[np.ones(len(other)), other[:, 1:]] + 2 * l2 * own)
        excess = weight * (
            item_topics.sum(axis=1, keepdims=True, dtype=float) * np.exp(log_shares) - item_topics
        )
        gradients[1][:, 1:] += kappa * excess
        scalars = [2 * residuals.sum(), (excess * items[:, 1:]).sum()]
        return float(loss), np.concatenate([scalars, *(gradient.ravel() for gradient in gradients)])

    def minimise(self, point: Array, item_topics: Array, iterations: int) -> Array:
        """Takes L-BFGS steps, in units that even out the curvature of busy and quiet IDs."""
        _, kappa, users, items = self._unpack(point)
        words = self._settings.text_weight * item_topics.sum(axis=1) / self._settings.rank / 2
        curvature = [
            np.outer(self._train.counts(side), [1, *np.mean(other[:, 1:] ** 2, axis=0)]) + l2
            for side, other, l2 in zip(SIDES, (items, users), self._l2, strict=True)
        ]
        curvature[1][:, 1:] += kappa**2 * words[:, None]
        scalars = [len(self._train), words @ (items[:, 1:] ** 2).sum(axis=1)]
        unit = (np.concatenate([scalars, *(c.ravel() for c in curvature)]) + 0.1) ** -0.5

        def scaled(position: Array) -> tuple[float, Array]:
            loss, gradient = self(position * unit, item_topics)
            return loss, gradient * unit

        settings = {"maxiter": iterations, "maxcor": 5}
        return (
            optimize.minimize(scaled, point / unit, jac=True, method="L-BFGS-B", options=settings).x
            * unit
        )
