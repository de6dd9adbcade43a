"""R3+'s settings and its fit: solve, calibrate on held-out ratings, and solve on every row."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.data import factors, facts, prior_features
from r3_keras.data.events import SIDES, Events, Standardisation
from r3_keras.data.holdout import Holdout
from r3_keras.data.prior_features import Prior
from r3_keras.evaluation import metrics
from r3_keras.numerics import arrays, link, machine, ridge
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.ratings import calibration, damped, habits, priors, sampler, spread
from r3_keras.ratings.part import RatingsPart
from r3_keras.ratings.solver import Solver, SolverSide
from r3_keras.storage import cache_keys, checkpoints, folder
from r3_keras.text import corpus

PRIORS = (priors.CoRatingPrior(), priors.TextPrior())
# Sampling leaves a little noise in the map of a useless prior, so these must earn their place: the
# name of each, its class, and the validation rows that it takes to judge it. Fewer than 2,000
# cannot tell a fit with text from one without, and would drop useful text.
_JUDGED = (("text", priors.TextPrior, 2000), ("fields", priors.FieldPrior, 1))


@dataclasses.dataclass(frozen=True, eq=False)
class FittedPlus(facts.FittedRatings):
    """R3+, with the part that a model stores."""

    part: RatingsPart


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plus:
    """The settings of R3+.

    Attributes:
        rank: The number of factors.
        regularizers: Priors, such as `TextPrior`.
        link: Passes the score through a learned rising function.
        habits: Adds each ID's recent drift and use of the scale to its offset.
        solves: The exact solves, which learn their own regularisation.
    """

    rank: int = 8
    regularizers: tuple[Prior, ...] = PRIORS
    link: bool = True
    habits: bool = True
    solves: sampler.Solves = sampler.Solves()

    def __post_init__(self) -> None:
        object.__setattr__(self, "regularizers", tuple(self.regularizers))
        errors.at_least(1, rank=self.rank)
        if not all(isinstance(part, Prior) for part in self.regularizers):
            raise errors.InputError("Exact solves take priors only; use R3.plus(regularizers=…).")

    def fit(self, data: Holdout, *, seed: int) -> FittedPlus:
        """Chooses the priors and calibrates on the validation rows, then solves the final rows."""
        (data,) = corpus.share(data)
        with checkpoints.until_done():
            trial, figures = _best_trial(self, data, seed)
            logging.info("Solving on all %d ratings.", len(data.final))
            part = trial.refit()
        about = facts.Facts(
            settings=cache_keys.describe(self),
            seed=seed,
            uses_text=any(isinstance(prior, priors.TextPrior) for prior in trial.priors),
            custom_priors=priors.custom(self.regularizers),
            device=machine.processor(),
            validation=figures,
        )
        return FittedPlus(part.tables, about, part)


def _best_trial(settings: Plus, data: Holdout, seed: int) -> tuple[_Trial, facts.RatingFigures]:
    """Tries every prior, then leaves out the text, then leaves out the fields."""
    validation = data.validation.known_to(data.train)
    data = dataclasses.replace(data, validation=validation)
    logging.info("Solving on %d ratings, with %d held out.", len(data.train), len(validation))
    offered: list[Prior] = [priors.Constant(), *settings.regularizers]
    if data.item_features:
        offered.append(priors.FieldPrior(data.item_features))
    problem = _Problem(data.train, offered)
    best = _Trial(settings, data, seed, [p for p in offered if problem.features[id(p)]], problem)
    figures: dict[str, float | None] = {}
    for name, kind, min_rows in _JUDGED if data.may_overfit_sources else ():
        fewer = [prior for prior in best.priors if not isinstance(prior, kind)]
        if len(fewer) < len(best.priors) and len(validation) >= min_rows:
            other = _Trial(settings, data, seed, fewer, problem)
            logging.info(
                "Validation RMSE is %.4f without the %s, %.4f with.", other.rmse, name, best.rmse
            )
            figures |= {f"rmse_without_{name}": other.rmse, f"rmse_with_{name}": best.rmse}
            best = min(other, best, key=lambda trial: trial.rmse or 0)
    return best, errors.made(
        facts.RatingFigures, "R3+", {"rows": len(validation), "rmse": best.rmse, **figures}
    )


def _balanced_standardisation(ratings: Events) -> Standardisation:
    """With each user's rows weighed by their influence, so that no one account sets the units."""
    weights = ratings.influence()[ratings.user_rows]
    mean = float(np.average(ratings.ratings, weights=weights))
    std = float(np.average((ratings.ratings - mean) ** 2, weights=weights)) ** 0.5
    return Standardisation(mean, std if np.ptp(ratings.ratings) else 1.0)


class _Problem:
    """All that the solves of one set of ratings share, whichever priors they use."""

    def __init__(self, ratings: Events, offered: Sequence[Prior]) -> None:
        self.ratings, self.units = ratings, _balanced_standardisation(ratings)
        self.targets = self.units.apply(ratings.ratings)
        self.influence = ratings.influence()[ratings.user_rows]
        self.features = {id(prior): prior_features.of_prior(prior, ratings) for prior in offered}
        self.regressions = {side: ridge.Regressions(ratings, side, self.targets) for side in SIDES}
        self.damped_offsets = damped.fit(ratings, self.targets, self.influence)


@dataclasses.dataclass(frozen=True, eq=False)
class _Solution:
    """What one run of the sampler gives.

    Attributes:
        draw: The means over its sweeps.
        groups: For each side, the rows of the draw's map that belong to each prior.
        columns: Each side's `calibration.columns`.
        habit_centres: See `habits.centres`; None with no habits.
    """

    draw: sampler.Draw
    groups: dict[str, list[slice]]
    columns: Arrays
    habit_centres: Array | None

    def map_of(self, prior_number: int, side: str) -> Array:
        """From that prior's features to what it adds to this side's vectors."""
        return self.draw.side(side).map[self.groups[side][prior_number]]


class _Trial:
    """One chain of the sampler, run on the training rows and calibrated on the validation rows."""

    def __init__(
        self, settings: Plus, data: Holdout, seed: int, used: Sequence[Prior], problem: _Problem
    ) -> None:
        self._settings, self._data, self._seed, self.priors = settings, data, seed, used
        units, train, validation = problem.units, data.train, data.validation
        self._chain = sampler.Chain(settings.solves, train, settings.rank, seed)
        solution = self._solve(problem, "first")
        self._calibration, predicted = calibration.fit(
            validation,
            units.apply(validation.ratings),
            {side: solution.draw.side(side).vectors for side in SIDES},
            solution.columns,
            repeats=len(train) - int(np.count_nonzero(train.counts("user"))),
            bend=settings.link,
        )
        predicted = np.clip(units.undo(predicted), *data.scale)
        self._spread = spread.fit(validation, predicted, solution.columns, data.scale, units.std)
        self.rmse = metrics.rmse(predicted - validation.ratings) if len(validation) else None

    def _solve(self, problem: _Problem, stage: str) -> _Solution:
        ratings, scale = problem.ratings, self._data.scale
        each_prior = [problem.features[id(prior)] for prior in self.priors]
        features = prior_features.PriorFeatures.joined(each_prior, ratings)
        # Two encoders can share a name, so the key takes what they gave.
        sample = [arrays.digest(values[:100]) for values in features.values.values()]
        key = cache_keys.for_checkpoint(
            self._settings, self._data.fingerprint, self._seed, sample, stage
        )
        draw = self._chain.run(
            ratings, problem.targets, problem.regressions, features, checkpoints.Checkpoint(key)
        )
        residuals = problem.targets - ridge.predict(draw.user.vectors, draw.item.vectors, ratings)
        centres = habits.centres(ratings, residuals, scale) if self._settings.habits else None
        columns = {
            side: calibration.columns(
                side,
                ratings,
                residuals=residuals,
                offsets=draw.side(side).vectors[:, 0],
                damped_offsets=problem.damped_offsets[side],
                influence=problem.influence,
                scale=scale,
                habit_centres=centres,
            )
            for side in SIDES
        }
        return _Solution(draw, features.groups, columns, centres)

    def refit(self) -> RatingsPart:
        """Continues the chain on the final rows, and folds the calibration into tables."""
        ratings, fitted = self._data.final, self._calibration
        problem = _Problem(ratings, self.priors)
        solution, tables, halves = self._solve(problem, "refit"), {}, {}
        for side in SIDES:
            draw, gains = solution.draw.side(side), fitted.gains[side]
            tables[side] = calibration.table(
                side, draw.vectors, solution.columns[side], gains, fitted.dot_scale
            )
            halves[side] = SolverSide(
                vectors=draw.vectors,
                variance=draw.variance,
                gains=gains,
                spread_gains=self._spread.gains[side],
                centre=tables[side].mean(axis=0),
                damped_offsets=problem.damped_offsets[side].astype(np.float32),
            )
        served = factors.FactorModel.from_standardised(
            ratings,
            tables["user"],
            tables["item"],
            fitted.constant,
            link=None if fitted.slopes is None else link.points(fitted.slopes),
            scale=self._data.scale,
            standardisation=problem.units,
        )
        spreads = self._spread.for_columns(solution.columns, ratings.ratings)
        solver = Solver(
            user=halves["user"],
            item=halves["item"],
            standardisation=problem.units,
            noise=solution.draw.noise,
            user_weights=solution.draw.weights,
            dot_scale=fitted.dot_scale,
            habit_centres=solution.habit_centres,
            user_noise=self._settings.solves.user_noise,
        )
        solver = self._with_field_prior(solver, solution)
        return self._with_text_prior(dataclasses.replace(served, spreads=spreads), solver, solution)

    def _with_field_prior(self, solver: Solver, solution: _Solution) -> Solver:
        """Keeps the map from an item's features to its prior, and what it gives each item."""
        for number, prior in enumerate(self.priors):
            if isinstance(prior, priors.FieldPrior):
                field_map = prior.loadings @ solution.map_of(number, "item")
                items = dataclasses.replace(solver.item, field_priors=prior.inputs @ field_map)
                return dataclasses.replace(solver, item=items, field_map=field_map)
        return solver

    def _with_text_prior(
        self, tables: factors.FactorModel, solver: Solver, solution: _Solution
    ) -> RatingsPart:
        """Keeps the map from a review's words to the priors, and each ID's sum so far."""
        for number, prior in enumerate(self.priors):
            if isinstance(prior, priors.TextPrior) and prior.encoder is None:
                summary = prior.summary(self._data.final)
                assert summary is not None
                halves = {side: solver.side(side) for side in SIDES}
                shape = len(summary.centre), 1 + self._settings.rank
                maps = dict.fromkeys(SIDES, np.zeros(shape, np.float32))
                for side in prior.sides:
                    maps[side] = solution.map_of(number, side)
                    halves[side] = dataclasses.replace(
                        halves[side],
                        text_sums=summary.sums[side] @ maps[side],
                        text_counts=summary.counts[side],
                    )
                solver = dataclasses.replace(
                    solver, user=halves["user"], item=halves["item"], text_damping=prior.damping
                )
                text = summary.text_map(np.hstack([maps["user"], maps["item"]]))
                return RatingsPart(tables, folder.InHistoryFile(solver), folder.InTextFile(text))
        return RatingsPart(tables, folder.InHistoryFile(solver))
