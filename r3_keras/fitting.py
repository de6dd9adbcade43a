"""The two ways in which R3's network is fitted: by Adam alone, or by exact solves and then Adam."""

from __future__ import annotations

import dataclasses
import functools
import gc
import math
from typing import Any

import numpy as np
from absl import logging

from r3_keras import checkpoints, errors, keys, method
from r3_keras.arrays import Array, Arrays
from r3_keras.data import datasets, splits
from r3_keras.evaluation import metrics
from r3_keras.network import devices, loop, wiring
from r3_keras.serving import factors, model
from r3_keras.solvers import habits, priors, sampler, stored_state
from r3_keras.text import corpus

# Fewer validation rows cannot tell a fit with text from one without, and would drop useful text.
ROWS_TO_JUDGE_TEXT = 2000
_HEAD_EPOCHS, _HEAD_STEPS, _HEAD_BATCH = 4, 100, 2048


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """The served model, and the Keras network that was folded into it."""

    model: model.Model
    network: wiring.Network


def fit(
    settings: method.R3,
    train: datasets.Reviews,
    validation: datasets.Ratings | None,
    *,
    seed: int,
    scale: tuple[float, float] | None = None,
) -> Fitted:
    """Fits on `train`, sorted by user and time. With no validation, Adam runs every epoch."""
    errors.at_least(0, seed=seed)
    run = _Fit(settings, train, validation, seed, scale or train.scale)
    with checkpoints.until_done():
        return run.by_solves() if settings.solves else run.by_adam()


@dataclasses.dataclass(frozen=True, eq=False)
class _Fit:
    settings: method.R3
    train: datasets.Reviews
    validation: datasets.Ratings | None
    seed: int
    scale: tuple[float, float]

    def _checkpoint(self, stage: str) -> checkpoints.Checkpoint:
        held = self.validation.fingerprint if self.validation else None
        key = keys.of_fit(self.settings, self.train.fingerprint, held, self.seed, self.scale, stage)
        return checkpoints.Checkpoint(key, writes=devices.is_chief(self.settings.distribute))

    def _network(
        self, features: priors.Features, columns: dict[str, Array] | None = None
    ) -> wiring.Network:
        with loop.building(self.seed, distribute=self.settings.distribute):
            return wiring.Network(self.settings, self.train, features, columns)

    def _features(self, visible: Array) -> priors.Features:
        return priors.Features.of(self.settings.prior_regularizers, self.train, visible)

    def _rmse(self, network: wiring.Network, rows: datasets.Ratings) -> float:
        return metrics.rmse(metrics.residuals(network.fold(self.scale), rows, self.scale))

    def by_adam(self) -> Fitted:
        settings, train, validation = self.settings, self.train, self.validation
        network = self._network(self._features(np.ones(len(train), bool)))
        network.penalise(len(train))
        report = loop.fit(
            loop.Trainer(network.objective, settings.learning_rate, distribute=settings.distribute),
            functools.partial(network.batches, train, settings.batch_size_for(len(train))),
            functools.partial(self._rmse, network, validation) if validation else None,
            loop.Schedule(epochs=settings.epochs, patience=settings.patience, seed=self.seed),
            self._checkpoint("adam"),
            ["rating", *(head.name for head in network.heads)],
        )
        tables = network.fold(self.scale)
        state = (
            stored_state.of_tables(tables, train) if isinstance(tables, factors.FactorModel) else {}
        )
        text = {name: array for head in network.heads for name, array in head.stored().items()}
        report["rows"] = len(validation or ())
        return self._finish(network, tables, report, state, text)

    def by_solves(self) -> Fitted:
        """Solves without each user's last rating, trains the head on those, and solves on all."""
        held = splits.validation_rows(self.train)
        logging.info("Solving on %d ratings, with %d held out.", (~held).sum(), held.sum())
        # Sampling leaves a little noise in the map of useless text, so text must earn its place.
        plain = [p for p in self.settings.regularizers if not isinstance(p, priors.TextPrior)]
        fits = [self]
        has_text = len(plain) < len(self.settings.regularizers) and corpus.of(self.train)
        if has_text and held.sum() >= ROWS_TO_JUDGE_TEXT:
            settings = dataclasses.replace(self.settings, regularizers=tuple(plain))
            fits.insert(0, dataclasses.replace(self, settings=settings))
        trials = [fit._first_fit(held) for fit in fits]
        best = int(np.argmin([report.get("rmse", 0) for _, _, report in trials]))
        chain, head, report = trials[best]
        if len(trials) > 1:
            scores = [report["rmse"] for _, _, report in trials]
            logging.info("Validation RMSE is %.4f without the text and %.4f with it.", *scores)
            report |= dict(zip(("rmse_without_text", "rmse_with_text"), scores, strict=True))
        return fits[best]._refit(chain, head, report)

    def _first_fit(self, held: Array) -> tuple[sampler.Chain, list[Array], dict[str, Any]]:
        """The chain, the trained head's weights and the validation figures."""
        assert self.settings.solves is not None
        chain = sampler.Chain(self.settings.solves, self.train, self.settings.rank, self.seed)
        network = self._solve(chain, ~held, "first")[0]
        report = self._train_head(network, self.train.take(held)) if held.any() else {}
        head = network.scoring.get_weights()
        del network
        gc.collect()  # Keras models are cycles, and this one holds a copy of every feature.
        return chain, head, report

    def _refit(self, chain: sampler.Chain, head: list[Array], report: dict[str, Any]) -> Fitted:
        settings, train = self.settings, self.train
        logging.info("Solving on all %d ratings.", len(train))
        everything = np.ones(len(train), bool)
        network, solved, features = self._solve(chain, everything, "refit")
        network.scoring.set_weights(head)
        tables = network.fold(self.scale)
        assert isinstance(tables, factors.FactorModel)
        gains = {side: network.offset_weights(side) for side in datasets.SIDES}
        dot_scale = float(network.scoring.get_layer("scorer").get_weights()[0])
        state = stored_state.of_solves(train, solved, features, gains, dot_scale)
        text: Arrays = {}
        for number, prior in enumerate(settings.prior_regularizers):
            if isinstance(prior, priors.TextPrior) and (
                summary := prior.summary(train, everything)
            ):
                maps = {s: solved[f"{s}.map"][features.groups[s][number]] for s in prior.sides}
                text, sums = stored_state.text_model(train, summary, maps, prior.damping)
                state |= sums
                text["prior.direction"] = stored_state.item_direction(state)
        return self._finish(network, tables, report, state, text)

    def _solve(
        self, chain: sampler.Chain, visible: Array, stage: str
    ) -> tuple[wiring.Network, Arrays, priors.Features]:
        features = self._features(visible)
        rows = self.train if visible.all() else self.train.take(visible)
        targets = self.train.standardised()[visible]
        solved = chain.run(rows, targets, features, self._checkpoint(stage))
        columns = None
        if self.settings.habits:
            vectors = {side: solved[f"{side}.vectors"] for side in datasets.SIDES}
            columns, solved["habit_centres"] = habits.columns(rows, targets, vectors, self.scale)
        network = self._network(features, columns)
        network.load(solved)
        return network, solved, features

    def _train_head(self, network: wiring.Network, held: datasets.Reviews) -> dict[str, Any]:
        """Adam trains the few weights above the towers, on ratings that those have not seen."""
        import keras

        report = {"rows": len(held), "rmse": self._rmse(network, held)}
        network.freeze_towers()
        network.penalise(len(held))
        size = min(len(held), _HEAD_BATCH)
        passes = _HEAD_STEPS / math.ceil(len(held) / size)

        def batches(share: loop.Share) -> Any:
            for number in range(math.ceil(passes)):
                yield from network.batches(
                    held, size, dataclasses.replace(share, epoch=share.epoch * _HEAD_STEPS + number)
                )

        steps = _HEAD_EPOCHS * math.ceil(passes) * math.ceil(len(held) / size)
        rate = keras.optimizers.schedules.CosineDecay(0.02, steps)
        logging.info("Training the rating head on the held-out ratings.")
        loop.fit(
            loop.Trainer(network.objective, rate, distribute=self.settings.distribute),
            batches,
            None,
            loop.Schedule(epochs=_HEAD_EPOCHS, patience=_HEAD_EPOCHS, seed=self.seed),
            self._checkpoint("head"),
        )
        return report | {"rmse_once_fitted_to_them": self._rmse(network, held)}

    def _finish(
        self,
        network: wiring.Network,
        tables: factors.Tables,
        report: dict[str, Any],
        state: Arrays,
        text: Arrays,
    ) -> Fitted:
        train = self.train
        folds = isinstance(tables, factors.FactorModel)
        if isinstance(tables, factors.FactorModel):
            state |= stored_state.shifts(state, tables, train)
        else:
            logging.warning("This scorer cannot fold into tables, so Keras will serve the model.")
        info = {
            "settings": keys.describe(self.settings),
            "seed": self.seed,
            "device": devices.name(),
            "served_by": "NumPy" if folds else "Keras",
            "data": {
                "fingerprint": train.fingerprint,
                **{"rows": len(train), "users": len(train.users), "items": len(train.items)},
                "rows_with_text": int(np.count_nonzero(train.text_hashes)),
                "mean_rating": train.moments[0],
                "scale": list(self.scale),
            },
            "validation": report,
        }
        for head in network.heads:
            info |= head.notes
        history = model.history_arrays(train) | state
        parts = {"history": history.copy} | ({"text": text.copy} if text else {})
        info["uses_text"] = bool(text)
        return Fitted(model.Model(tables, info, parts), network)
