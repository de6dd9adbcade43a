"""R3+'s settings and its fit: solve, fit the head to held-out ratings, and solve on every row."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.data import datasets, factors, facts, fields, splits
from r3_keras.evaluation import metrics, selection
from r3_keras.model import model
from r3_keras.numerics import arrays, link, machine, ridge
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.ratings import damped, habits, head, priors, sampler, spread, state
from r3_keras.storage import cache_keys, checkpoints

SIDES = datasets.SIDES
# Fewer validation rows cannot tell a fit with text from one without, and would drop useful text.
_JUDGED = (("text", priors.TextPrior, 2000), ("fields", priors.FieldPrior, 1))
PRIORS = (priors.CoRatingPrior(), priors.TextPrior())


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
    regularizers: tuple[priors.Prior, ...] = PRIORS
    link: bool = True
    habits: bool = True
    solves: sampler.Solves = sampler.Solves()

    def __post_init__(self) -> None:
        object.__setattr__(self, "regularizers", tuple(self.regularizers))
        errors.at_least(1, rank=self.rank)
        if not all(isinstance(part, priors.Prior) for part in self.regularizers):
            raise errors.InputError("Exact solves take priors only; use R3.plus(regularizers=…).")

    def fit(self, data: datasets.TrainingData, *, seed: int) -> model.Model:
        """Fits on `data.train`, within which it makes a hold-out of its own."""
        held = splits.validation_rows(data.train)
        job = datasets.Job(data.train, held, data.train.scale, seed)
        return selection.choose_and_refit([self], job)

    def trials(self, job: datasets.Job) -> Iterator[selection.Trial[model.Model]]:
        """A fit with every prior, then one without the text, then one without the fields."""
        logging.info("Solving on %d ratings, with %d held out.", (~job.held).sum(), job.held.sum())
        described = [priors.FieldPrior(job.content)] if job.content else []
        rows = _Rows(job, ~job.held, [priors.Constant(), *self.regularizers, *described])
        best = _Fit(self, job, [s for s in rows.sources if rows.features[id(s)]], rows)
        figures: dict[str, Any] = {"rows": int(job.held.sum())}
        # Sampling leaves a little noise in the map of a useless prior, so it must earn its place.
        for name, kind, least in _JUDGED:
            fewer = [source for source in best.sources if not isinstance(source, kind)]
            if len(fewer) < len(best.sources) and figures["rows"] >= least:
                other = _Fit(self, job, fewer, rows)
                logging.info(
                    "Validation RMSE is %.4f without the %s, %.4f with.",
                    other.rmse,
                    name,
                    best.rmse,
                )
                figures |= {f"rmse_without_{name}": other.rmse, f"rmse_with_{name}": best.rmse}
                best = min(other, best, key=lambda fit: fit.rmse or 0)
        refit = functools.partial(best.refit, facts.Validation(rmse=best.rmse, **figures))
        yield selection.Trial(best.rmse or 0, refit)


class _Rows:
    """All that the fits on one set of rows share."""

    def __init__(self, job: datasets.Job, visible: Array, sources: Sequence[priors.Prior]) -> None:
        self.rows = rows = job.rows if visible.all() else job.rows.take(visible)
        self.sources = sources
        self.moments = job.rows.balanced_moments
        self.targets = rows.standardised(self.moments)
        self.influence = rows.influence()[rows.user_rows]
        self.features = {id(source): source.features(job.rows, visible) for source in sources}
        self.systems = {side: ridge.Side(rows, side, self.targets) for side in SIDES}
        self.damped = damped.fit(rows, self.targets, self.influence)


class _Fit:
    """One chain. Making it solves without the held-out rows, and fits the head to those."""

    def __init__(
        self, settings: Plus, job: datasets.Job, sources: Sequence[priors.Prior], given: _Rows
    ) -> None:
        self._settings, self._job, self.sources = settings, job, sources
        self._texts = [s for s in sources if isinstance(s, priors.TextPrior)]
        self._text = next((s for s in self._texts if s.encoder is None), None)
        self._chain = sampler.Chain(settings.solves, job.rows, settings.rank, job.seed)
        solved, columns, _ = self._solve(given, "first")
        held = job.rows.take(job.held)
        self._head, predicted = head.fit(
            held,
            held.standardised(given.moments),
            {side: solved.side(side).vectors for side in SIDES},
            columns,
            repeats=len(given.rows) - int(np.count_nonzero(given.rows.counts("user"))),
            bend=settings.link,
        )
        predicted = np.clip(given.moments[0] + given.moments[1] * predicted, *job.scale)
        self._spread = spread.fit(held, predicted, columns, job.scale, given.moments[1])
        self.rmse = metrics.rmse(predicted - held.ratings) if len(held) else None

    def _solve(self, given: _Rows, stage: str) -> tuple[sampler.Draw, Arrays, Array | None]:
        """The chain's means, each side's columns for the head, and the habits' centres."""
        job, rows = self._job, given.rows
        features = priors.Features.of([given.features[id(s)] for s in self.sources], rows)
        self._groups = features.groups
        # Two encoders can share a name, so the key takes what they gave.
        chosen = [arrays.digest(values[:100]) for values in features.values.values()]
        key = cache_keys.for_fit(self._settings, job.fingerprint, chosen, stage)
        solved = self._chain.run(
            rows, given.targets, given.systems, features, checkpoints.Checkpoint(key)
        )
        residuals = given.targets - ridge.predict(solved.user.vectors, solved.item.vectors, rows)
        centres = habits.centres(rows, residuals, job.scale) if self._settings.habits else None
        columns = {
            side: state.columns(
                *(side, rows, residuals, solved.side(side).vectors[:, 0], given.damped[side]),
                *(given.influence, job.scale, centres),
            )
            for side in SIDES
        }
        return solved, columns, centres

    def refit(self, figures: facts.Validation) -> model.Model:
        """Continues the chain on every row, and folds the head into tables."""
        job, fitted = self._job, self._head
        logging.info("Solving on all %d ratings.", len(job.final_rows))
        given = _Rows(job, job.final, self.sources)
        solved, columns, centres = self._solve(given, "refit")
        tables, sides = {}, {}
        for side in SIDES:
            own, gains = solved.side(side), fitted.gains[side]
            tables[side] = state.table(side, own.vectors, columns[side], gains, fitted.dot_scale)
            sides[side] = state.Side(
                vectors=own.vectors,
                variance=own.variance,
                gains=gains,
                spread_gains=self._spread.gains[side],
                centre=tables[side].mean(axis=0),
                damped=given.damped[side].astype(np.float32),
            )
        text = self._text_model(solved, sides) if self._text else None
        field_map = None
        if isinstance(source := self.sources[-1], priors.FieldPrior) and job.content:
            field_map = source.loadings @ solved.item.map[self._groups["item"][-1]]
            described = job.content.joined() @ field_map
            sides["item"] = dataclasses.replace(sides["item"], described=described)
        known = state.State(
            field_map=field_map,
            user=sides["user"],
            item=sides["item"],
            moments=given.moments,
            noise=solved.noise,
            weights=solved.weights,
            dot_scale=fitted.dot_scale,
            habit_centres=centres,
            user_noise=self._settings.solves.user_noise,
            text_damping=self._text.damping if self._text else None,
        )
        stars = factors.FactorModel.from_standardised(
            *(given.rows, tables["user"], tables["item"], fitted.constant),
            link=None if fitted.slopes is None else link.points(fitted.slopes),
            scale=job.scale,
            moments=given.moments,
        )
        stars = dataclasses.replace(
            stars, spreads=self._spread.for_columns(columns, given.rows.ratings)
        )
        about = facts.Facts(
            settings=cache_keys.describe(self._settings),
            seed=job.seed,
            uses_text=bool(self._texts),
            custom_priors=priors.custom(self._settings.regularizers),
            device=machine.processor(),
            validation=figures,
        )
        text_part = fields.flatten(text, "prior.") if text else {}
        return model.Model.of(
            given.rows, stars, about, history=fields.flatten(known), text=text_part
        )

    def _text_model(self, solved: sampler.Draw, sides: dict[str, state.Side]) -> state.TextModel:
        """The text prior as each word's pull. Each ID's pull so far goes into `sides`."""
        text = self._text
        assert text is not None
        summary, pulls = text.summary(self._job.rows, self._job.final), {}
        assert summary is not None and summary.encoder is not None
        for side in text.sides:
            weights = solved.side(side).map[self._groups[side][self.sources.index(text)]]
            pulls[side] = state.WordPulls(
                summary.encoder.loadings @ weights, summary.centre @ weights
            )
            sides[side] = dataclasses.replace(
                sides[side], pull=summary.sums[side] @ weights, texts=summary.counts[side]
            )
        return state.TextModel(
            vocabulary=summary.encoder.vocabulary, idf=summary.encoder.idf, **pulls
        )
