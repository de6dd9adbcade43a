"""Alternating exact solves that learn their own regularisation, averaged over many sweeps.

This is Gibbs sampling of Bayesian matrix factorisation with feature priors:

    rating ~ Normal(offsets + factors · factors, noise / the user's weight)
    vector ~ Normal(features · map, variance of its column)
    map ~ Normal(0, variance of its column and group of features)

Each sweep solves the users, then the items, adds the posterior's own noise, and redraws every
variance. A group of features that does not help, such as useless text, gets a variance near 0.
"""

import dataclasses

import numpy as np
from absl import logging

from r3_keras import arrays, checkpoints, errors, parallel
from r3_keras.arrays import Array, Arrays
from r3_keras.data import datasets
from r3_keras.solvers import priors, ridge


@dataclasses.dataclass(frozen=True, kw_only=True)
class Solves:
    """Settings of the exact solves.

    Attributes:
        sweeps: Sweeps of the first fit; the refit takes half as many more. By default 120, falling
            to 48 beyond 10,000 IDs, where each sweep is dearer.
        user_noise: How many ratings it takes to half believe that a user is more or less erratic
            than others. None gives all users one noise level.
        average: Averages the sweeps after the first quarter. Otherwise the last one stands.
    """

    sweeps: int | None = None
    user_noise: float | None = 20.0
    average: bool = True

    def __post_init__(self) -> None:
        errors.at_least(2, sweeps=self.sweeps)
        errors.at_least(1.0, user_noise=self.user_noise)

    def count(self, ids: int) -> int:
        """The sweeps of the first fit for this many users and items."""
        return self.sweeps or min(max(120 * 10_000 // ids, 48), 120)


class Chain:
    """The sampler's state, which carries over from the first fit to the refit."""

    def __init__(self, settings: Solves, rows: datasets.Ratings, rank: int, seed: int) -> None:
        self._settings, self._seed, self._runs = settings, seed, 0
        rng = np.random.default_rng(seed)
        self._state: Arrays = {
            "weights": np.ones(len(rows.users), np.float32),
            "noise": np.array(0.7),
        }
        for side in datasets.SIDES:
            vectors = 0.2 * rng.standard_normal((rows.side(side)[1], rank + 1), np.float32)
            self._state[f"{side}.vectors"] = vectors
            self._state[f"{side}.variance"] = np.array([0.12] + [0.04] * rank)

    @parallel.single_threaded_blas()
    def run(
        self,
        rows: datasets.Ratings,
        targets: Array,
        features: priors.Features,
        checkpoint: checkpoints.Checkpoint,
    ) -> Arrays:
        """Continues the chain on these rows.

        Returns:
            Means over the sweeps: "noise", the users' "weights", and for each side ".vectors"
            [IDs, width], ".map" [features, width] and ".variance" [width].
        """
        sweeps = self._settings.count(len(rows.users) + len(rows.items))
        sweeps, burn_in = (sweeps // 2, sweeps // 16) if self._runs else (sweeps, sweeps // 4)
        burn_in = burn_in if self._settings.average else sweeps - 1
        self._runs += 1
        sides = {side: _Side(rows, side, targets, features) for side in datasets.SIDES}
        for side in sides.values():
            side.start(self._state)
        sums: Arrays = {}
        first = 0
        if saved := checkpoint.load():
            first, sums = int(saved["epoch"]), arrays.under("sums", saved)
            self._state = arrays.under("state", saved)

        def snapshot() -> Arrays:
            return arrays.prefixed("state", self._state) | arrays.prefixed("sums", sums)

        for sweep in range(first, sweeps):
            rng = np.random.default_rng([self._seed, self._runs, sweep])
            means: Arrays = {}
            for side in sides.values():
                means |= side.step(self._state, rng)
            error = self._redraw_noise(rows, targets, rng)
            if sweep >= burn_in:
                for name, value in (self._state | means).items():
                    sums[name] = sums.get(name, 0) + value
            if (sweep + 1) % 20 == 0:
                logging.info("sweep %d of %d: rating error %.4f", sweep + 1, sweeps, error)
            checkpoint.save(sweep + 1, snapshot)
        return {name: total / (sweeps - burn_in) for name, total in sums.items()}

    def _redraw_noise(
        self, rows: datasets.Ratings, targets: Array, rng: np.random.Generator
    ) -> float:
        state = self._state
        residuals = targets - ridge.predict(state["user.vectors"], state["item.vectors"], rows)
        squares = np.bincount(rows.user_rows, residuals**2, len(rows.users))
        if not np.isfinite(squares.sum()):
            raise errors.TrainingError("Training diverged; check the ratings for extreme values.")
        state["noise"] = np.array((squares @ state["weights"] + 2) / rng.chisquare(len(rows) + 4))
        if strength := self._settings.user_noise:
            draws = rng.chisquare(rows.counts("user") + strength)
            state["weights"] = (draws / (squares / state["noise"] + strength)).astype(np.float32)
        return float(squares.sum() / len(rows))


class _Side:
    """One side's part of a sweep."""

    def __init__(
        self, rows: datasets.Ratings, side: str, targets: Array, features: priors.Features
    ) -> None:
        self._name, self._ratings = side, ridge.Side(rows, side, targets)
        self._features = features.values[side]
        self._gram = np.zeros((self._features.shape[1],) * 2)
        for part in arrays.slices(len(self._features), 16_384):
            block = self._features[part].astype(np.float64)
            self._gram += block.T @ block
        self._groups = []
        for group in features.groups[side]:
            spreads, axes = np.linalg.eigh(self._gram[group, group])
            self._groups.append((group, np.maximum(spreads, 0), axes))

    def start(self, state: Arrays) -> None:
        """Fits the map to the vectors as they stand: features differ from one fit to the next."""
        own, rng = arrays.under(self._name, state), np.random.default_rng(0)
        width = len(own["variance"])
        own["map"] = np.zeros((len(self._gram), width), np.float32)
        own.setdefault("shrink", np.full((len(self._groups), width), 300.0))
        own["map"], _ = self._redraw_map(own, rng)
        state |= arrays.prefixed(self._name, own)

    def step(self, state: Arrays, rng: np.random.Generator) -> Arrays:
        """Redraws the map, the vectors and their variances; returns the vectors without noise."""
        name, own = self._name, arrays.under(self._name, state)
        vectors, variance = own["vectors"], own["variance"]
        weights, shrink = self._redraw_map(own, rng)
        prior = self._features @ weights
        row_weights = (state["weights"] / state["noise"]).astype(np.float32)
        means, vectors = self._ratings.solve(
            state[f"{datasets.other(name)}.vectors"],
            1 / variance,
            prior=prior,
            own_weights=row_weights if name == "user" else None,
            other_weights=row_weights if name == "item" else None,
            noise=rng.standard_normal(vectors.shape[::-1], np.float32),
        )
        free = vectors - prior
        squares = np.einsum("nk,nk->k", free, free, dtype=np.float64)
        variance = (squares + 0.1) / rng.chisquare(len(free) + 2, len(squares))
        drawn = {"vectors": vectors, "variance": variance, "map": weights, "shrink": shrink}
        state |= arrays.prefixed(name, drawn)
        return {f"{name}.vectors": means}

    def _redraw_map(self, own: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws each group's map given the others', on the axes that make its Gram diagonal."""
        variance = own["variance"]
        weights = own["map"].copy()
        shrink = own["shrink"].copy()
        right = self._features.T @ own["vectors"]
        for number, (group, spreads, axes) in enumerate(self._groups):
            weights[group] = 0
            precision = spreads[:, None] / variance + shrink[number]
            mean = axes.T @ (right[group] - self._gram[group] @ weights) / variance / precision
            drawn = mean + rng.standard_normal(mean.shape) / np.sqrt(precision)
            weights[group] = axes @ drawn
            squares = (drawn**2).sum(axis=0) + 2e-3
            shrink[number] = rng.chisquare(len(drawn) + 2, len(squares)) / squares
        return weights, shrink
