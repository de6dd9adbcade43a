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

from r3_keras import errors
from r3_keras.data.events import SIDES, Events, other_side
from r3_keras.data.prior_features import PriorFeatures
from r3_keras.numerics import arrays, linalg, parallel, progress, ridge
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.storage import checkpoints, serialiser

# See `on_items`: the calmest user counts as two usual ones.
_MOST_WEIGHT = 2.0
# With so many IDs a sweep takes seconds, and on generated rows 32 were as accurate as 48.
_MANY_IDS = 200_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Solves:
    """Settings of the exact solves.

    Attributes:
        sweeps: Sweeps of the first fit; the refit takes half as many more. By default they
            take 80 and 200, falling to 32 and 24 with many IDs, where each sweep is dearer.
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

    def counts(self, ids: int) -> tuple[int, int]:
        """The sweeps of the first fit and of the refit, for this many users and items.

        The refit's are the ones that the model averages, so more of them make it more accurate.
        """
        if self.sweeps:
            return self.sweeps, self.sweeps // 2
        least = 48 if ids < _MANY_IDS else 32
        return min(max(80 * 10_000 // ids, least), 80), min(max(200 * 10_000 // ids, 24), 200)


@dataclasses.dataclass(eq=False)
class SideDraw:
    """One side's unknowns.

    Attributes:
        vectors: [IDs, width].
        variance: [width] of a vector around its prior.
        map: [features, width] from features to priors.
        shrink: [groups, width] precision of each group's part of the map.
    """

    vectors: Array
    variance: Array
    map: Array
    shrink: Array


@dataclasses.dataclass(eq=False)
class Draw:
    """Every unknown. A user's ratings have a variance of `noise` over their weight."""

    user: SideDraw
    item: SideDraw
    noise: float
    weights: Array

    def side(self, side: str) -> SideDraw:
        """The "user" or "item" part."""
        return self.user if side == "user" else self.item


def on_items(weights: Array, influence: Array) -> Array:
    """How far each user's ratings count towards the items.

    Someone who gives everything five stars has next to no noise. Unbounded, their weight would pin
    every item that they rate.
    """
    return np.minimum(weights, _MOST_WEIGHT) * influence


class Chain:
    """The sampler's state, which carries over from the first fit to the refit."""

    def __init__(self, settings: Solves, rows: Events, rank: int, seed: int) -> None:
        self._settings, self._seed, self._runs = settings, seed, 0
        rng, none = np.random.default_rng(seed), np.empty((0, rank + 1))
        user, item = (
            SideDraw(
                0.2 * rng.standard_normal((rows.side(side)[1], rank + 1), np.float32),
                *(np.array([0.12] + [0.04] * rank), none, none),
            )
            for side in SIDES
        )
        self._draw = Draw(user, item, 0.7, np.ones(len(rows.users), np.float32))

    @parallel.single_threaded_blas()
    def run(
        self,
        rows: Events,
        targets: Array,
        regressions: dict[str, ridge.Regressions],
        features: PriorFeatures,
        checkpoint: checkpoints.Checkpoint,
    ) -> Draw:
        """Continues the chain on these rows, and returns its means over the sweeps."""
        first, refit = self._settings.counts(len(rows.users) + len(rows.items))
        sweeps, burn_in = (refit, first // 16) if self._runs else (first, first // 4)
        burn_in = burn_in if self._settings.average else sweeps - 1
        self._runs += 1
        steps = {side: _Step(regressions[side], side, features) for side in SIDES}
        for side, step in steps.items():
            step.start(self._draw.side(side))
        first, sums = 0, {}
        if saved := checkpoint.load():
            first, sums = int(saved["epoch"]), arrays.under("sums", saved)
            self._draw = serialiser.from_arrays(Draw, arrays.under("draw", saved))
        draw, counts, influence = self._draw, rows.counts("user"), rows.influence()

        def snapshot() -> Arrays:
            return arrays.prefixed("draw", serialiser.to_arrays(draw)) | arrays.prefixed(
                "sums", sums
            )

        for sweep in progress.of_steps(range(first, sweeps), "sweeps"):
            rng, means = np.random.default_rng([self._seed, self._runs, sweep]), {}
            for side, step in steps.items():
                weights = draw.weights if side == "user" else on_items(draw.weights, influence)
                means[f"{side}.vectors"] = step(draw, weights / draw.noise, rng)
            if sweep % 2:  # The noise settles far sooner than the vectors.
                error = self._redraw_noise(rows, counts, targets, rng)
            if sweep >= burn_in:
                for name, value in (serialiser.to_arrays(draw) | means).items():
                    sums[name] = sums.get(name, 0) + value
            if (sweep + 1) % 20 == 0:
                logging.info(
                    "sweep %d of %d: squared training error %.1f%% of the ratings' variance",
                    *(sweep + 1, sweeps, 100 * error),
                )
            checkpoint.save(sweep + 1, snapshot)
        return serialiser.from_arrays(
            Draw, {name: sums[name] / (sweeps - burn_in) for name in sums}
        )

    def _redraw_noise(
        self, rows: Events, counts: Array, targets: Array, rng: np.random.Generator
    ) -> float:
        draw = self._draw
        residuals = targets - ridge.predict(draw.user.vectors, draw.item.vectors, rows)
        squares = np.bincount(rows.user_rows, residuals**2, len(rows.users))
        if not np.isfinite(squares.sum()):
            raise errors.TrainingError("Training diverged; check the ratings for extreme values.")
        draw.noise = float((squares @ draw.weights + 2) / rng.chisquare(len(rows) + 4))
        if strength := self._settings.user_noise:
            drawn = rng.chisquare(counts + strength)
            draw.weights = (drawn / (squares / draw.noise + strength)).astype(np.float32)
        return float(squares.sum() / len(rows))


class _Step:
    """One side's part of a sweep."""

    def __init__(self, regressions: ridge.Regressions, side: str, features: PriorFeatures) -> None:
        self._side, self._regressions, self._features = side, regressions, features.values[side]
        self._gram = np.zeros((self._features.shape[1],) * 2)
        for part in arrays.slices(len(self._features), 16_384):
            block = self._features[part].astype(np.float64)
            self._gram += block.T @ block
        self._groups = []
        for group in features.groups[side]:
            spreads, axes = np.linalg.eigh(self._gram[group, group])
            self._groups.append((group, np.maximum(spreads, 0), axes))

    def start(self, own: SideDraw) -> None:
        """Fits the map to the vectors as they stand: features differ from one fit to the next."""
        own.map = np.zeros((len(self._gram), len(own.variance)), np.float32)
        if not len(own.shrink):
            own.shrink = np.full((len(self._groups), len(own.variance)), 300.0)
        self._redraw_map(own, np.random.default_rng(0))

    def __call__(self, draw: Draw, weights: Array, rng: np.random.Generator) -> Array:
        """Redraws the map, the vectors and their variances; returns the vectors without noise."""
        own, weights = draw.side(self._side), weights.astype(np.float32)
        own.shrink = self._redraw_map(own, rng)
        prior = linalg.tall_times(self._features, own.map)
        means, own.vectors = self._regressions.solve(
            draw.side(other_side(self._side)).vectors,
            1 / own.variance,
            prior=prior,
            own_weights=weights if self._side == "user" else None,
            other_weights=weights if self._side == "item" else None,
            noise=rng.standard_normal(own.vectors.shape[::-1], np.float32),
        )
        free = own.vectors - prior
        squares = np.einsum("nk,nk->k", free, free, dtype=np.float64)
        own.variance = (squares + 0.1) / rng.chisquare(len(free) + 2, len(squares))
        return means

    def _redraw_map(self, own: SideDraw, rng: np.random.Generator) -> Array:
        """Draws each group's map given the others', on the axes that make its Gram diagonal.

        Returns:
            A draw of `shrink` for that map.
        """
        shrink, right = own.shrink.copy(), linalg.column_products(self._features, own.vectors)
        for number, (group, spreads, axes) in enumerate(self._groups):
            own.map[group] = 0
            precision = spreads[:, None] / own.variance + shrink[number]
            mean = axes.T @ (right[group] - self._gram[group] @ own.map) / own.variance / precision
            drawn = mean + rng.standard_normal(mean.shape) / np.sqrt(precision)
            own.map[group] = axes @ drawn
            squares = (drawn**2).sum(axis=0) + 2e-3
            shrink[number] = rng.chisquare(len(drawn) + 2, len(squares)) / squares
        return shrink
