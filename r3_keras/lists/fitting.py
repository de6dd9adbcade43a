"""The list model's fit: train, blend on held-out rows, and go on with all rows."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import logging

from r3_keras.data import content as content_module
from r3_keras.data import datasets, facts, fields
from r3_keras.lists import (
    batches,
    blend,
    lists,
    neighbours,
    network,
    newcomers,
    popularity,
    recent,
    state,
    validation,
)
from r3_keras.model import model
from r3_keras.network import devices, layers, loop, steps
from r3_keras.numerics import arrays, machine
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.storage import cache_keys, checkpoints
from r3_keras.text import corpus, keywords

_SLOTS, _SLOTS_OF_A_SET = 20, 50
_PROFILE_WIDTH, _PROFILE_LENGTH = 128, 2.0
_WEIGHT_DECAY = 0.5
# A smaller gain in validation NDCG is noise.
_LEAST_GAIN = 0.02


def _window(rows: datasets.Reviews, *, is_ordered: bool) -> recent.Window:
    times, ratings = rows.times[~np.isnan(rows.times)], rows.ratings[~np.isnan(rows.ratings)]
    newest = float(times.max()) if len(times) and np.ptp(times) else np.nan
    low, high = (float(ratings.min()), float(ratings.max())) if len(ratings) else (0.0, 0.0)
    full = min((low + high) / 2, float(np.quantile(ratings, 0.75))) if len(ratings) else 0.0
    is_sequence = is_ordered or not np.isnan(newest)
    gaps = recent.gaps_of(np.diff(rows.times)[np.diff(rows.user_rows) == 0])
    shortest = int(np.quantile(gaps, 0.02)) if len(gaps) and not np.isnan(newest) else 0
    return recent.Window(
        _SLOTS if is_sequence else _SLOTS_OF_A_SET, is_sequence, newest, (low, full), shortest
    )


def _profiles(text: corpus.Summary | None, items: int) -> Array:
    """[items, width] what each item's reviews say."""
    if text is None:
        return np.zeros((items, 0), np.float32)
    return _PROFILE_LENGTH * arrays.unit_rows(text.sums["item"])


@dataclasses.dataclass(frozen=True, eq=False)
class _Trial:
    """A network that was stopped early, and how its likeliest blend does on the held-out rows."""

    uses: batches.Uses
    snapshot: Arrays
    epochs: int
    sample: blend.Sample
    likeliest: Array
    loss: float


class Fit:
    """One network, which every trial restarts, so that it is compiled once."""

    def __init__(self, settings: Any, job: datasets.Job, callbacks: Sequence[Any] = ()) -> None:
        self._callbacks = callbacks
        self._settings, self._job, rows = settings, job, job.rows
        self._content = job.content or content_module.Content.none(len(rows.items))
        self._window = _window(rows, is_ordered=rows.sequence is not None)
        self._half_lives = popularity.half_lives(len(rows))
        self._late = np.zeros(len(rows), bool)
        if not np.isnan(self._window.newest):
            self._late[job.final] = validation.late_rows(job.final_rows)
        self._held = validation.held_rows(job, self._late)
        logging.info(
            "Training the lists on %d rows, with %d held out.",
            (~self._held).sum(),
            self._held.sum(),
        )
        self._none = neighbours.none(len(rows.items))
        first, self._text = (
            corpus.summary(rows, visible, ["item"], _PROFILE_WIDTH)
            for visible in (~self._held, job.final)
        )
        self._keywords = keywords.of(job.final_rows)
        if text := corpus.of(rows):
            text.release()
        profiles = _profiles(first, len(rows.items))
        self._show(~self._held)
        self.validation = validation.Validation(
            rows, self._held, self._batches.history, self._batches.past
        )
        self.offered = batches.Uses(text=bool(profiles.shape[1]), fields=bool(self._content))
        with steps.building(job.seed, distribute=settings.distribute):
            self.network = network.Network(
                rows.items,
                settings.width,
                self._window,
                profiles,
                self._content,
                self._worth,
                batches.negatives_for(len(rows.items)),
            )
        self._trainer = steps.Trainer(
            self.network.objective,
            settings.learning_rate,
            distribute=settings.distribute,
            weight_decay=_WEIGHT_DECAY,
            undecayed=self.network.undecayed,
        )
        self._start = self._trainer.snapshot()

    def _show(self, visible: Array) -> None:
        """Lets the fit see these rows."""
        every = self._job.rows
        machine.release_memory()
        rows = every if visible.all() else every.take(visible)
        self._followers = neighbours.followers(rows, self._window.is_sequence)
        # Adam updates whole tables, so steps grow with the data and their number stays bounded.
        size = max(min(len(every) // 150, 4096), len(every.items) // 16, 256) // 64 * 64
        self._batches = batches.Batches(
            rows, self._window, self._half_lives, size, self._settings.width
        )
        terms, is_young = self._content.terms, every.counts("item") == 0
        self._worth = neighbours.worth(terms, rows)
        self._lookalikes = neighbours.lookalikes(
            self._none, terms, self._worth, every.items, np.ones(len(is_young), bool), is_young
        )

    def _tables(self, uses: batches.Uses, weights: Array) -> tuple[lists.ListModel, Array]:
        """The network as it stands, and the lengths that the vectors had."""
        known = self._batches
        raw = layers.value(
            self.network.item_embedding(known.has_rows.astype(np.float32), uses.as_input())
        )
        counts = known.past.counts(np.arange(len(raw))[None], np.full(1, np.inf))[0]
        newest = np.nan if np.isnan(self._window.newest) else known.rows.sort_times.max()
        tables = lists.ListModel(
            vectors=arrays.unit_rows(raw),
            query=self.network.query.read(layers.value),
            window=dataclasses.replace(
                self._window, newest=float(newest), present=recent.present_of(known.rows)
            ),
            half_lives=self._half_lives,
            counts=counts,
            least_counts=np.median(counts[known.has_rows], axis=0),
            is_young=~known.has_rows,
            is_favoured=~known.has_rows & self._content.has_any & uses.fields,
            followers=self._followers,
            lookalikes=self._lookalikes if uses.fields else self._none,
            blend=weights,
        )
        return tables, np.linalg.norm(raw, axis=1)

    def _train(self, uses: batches.Uses, epochs: int, *, is_refit: bool) -> int:
        """Runs Adam, and returns the best epoch."""
        settings, job = self._settings, self._job

        def review(raw: Array) -> tuple[float | None, str, dict[str, float]]:
            line = f"next-item loss {raw[0]:.3f} nats"
            if is_refit or not len(self.validation):
                return None, line, {}
            machine.release_memory()
            tables = self._tables(uses, blend.NETWORK)[0]
            ndcg = self.validation.sample(tables, is_brief=True).gains(blend.NETWORK).mean()
            line += f"; the network's validation NDCG@10 {ndcg:.4f}"
            return -float(ndcg), line, {"val_ndcg": float(ndcg)}

        key = cache_keys.for_fit(settings, job.fingerprint, uses, is_refit)
        extra = np.flatnonzero(self._late[job.final]) if is_refit else np.empty(0, np.int64)
        return loop.fit(
            self._trainer,
            functools.partial(self._batches.epoch, uses, extra),
            review,
            epochs=epochs,
            patience=settings.patience or 1 + (len(job.rows) < 20_000) + (len(job.rows) < 500_000),
            seed=2 * job.seed + is_refit,
            length=self._batches.length(extra),
            least_gain=_LEAST_GAIN,
            anneal=is_refit,
            callbacks=() if is_refit else self._callbacks,
            checkpoint=checkpoints.Checkpoint(key, writes=devices.is_chief(settings.distribute)),
        ).best_epoch

    def trial(self, uses: batches.Uses) -> _Trial:
        """Trains from the start with this content."""
        machine.release_memory()
        self._trainer.restore(self._start)
        epochs = self._train(
            uses, self._settings.epochs if len(self.validation) else 1, is_refit=False
        )
        sample = self.validation.sample(self._tables(uses, blend.NETWORK)[0])
        likeliest = sample.fit(blend.PROPOSAL)
        loss = float(sample.losses(likeliest).sum() / max(len(self.validation), 1))
        used = " and ".join(name for name, is_used in vars(uses).items() if is_used) or "IDs alone"
        logging.info("Validation loss of the lists with %s: %.4f nats.", used, loss)
        return _Trial(uses, self._trainer.snapshot(), epochs, sample, likeliest, loss)

    def refit(self, best: _Trial) -> model.Model:
        """Goes on from a trial with every row, the newest twice, at a falling rate."""
        job, uses = self._job, best.uses
        weights, ndcg = blend.choose(best.sample, best.likeliest)
        logging.info("Training the lists on all %d rows.", len(job.final_rows))
        self._trainer.restore(best.snapshot)
        asked = len(self.validation)
        del self.validation, self._batches, self._start  # They hold copies of all the rows.
        self._show(job.final)
        profiles = _profiles(self._text, len(job.rows.items))
        if self.offered.text:
            self.network.item_embedding.profiles.assign(profiles)
        self._train(uses, 1 if best.epochs <= 3 else 2, is_refit=True)
        tables, lengths = self._tables(uses, weights)
        if not uses.fields:  # Fields that do not foretell the next item still say what is similar.
            muted = np.pad(weights[:, : -lists.BOOSTS], ((0, 0), (0, lists.BOOSTS)))
            tables = dataclasses.replace(tables, lookalikes=self._lookalikes, blend=muted)
        items = self.network.item_embedding
        has_terms, has_vectors = (
            uses.fields and weight is not None for weight in (items.term_vectors, items.vector_map)
        )
        known = state.State(
            is_ordered=job.rows.sequence is not None,
            lengths=lengths,
            term_vectors=layers.value(items.term_table()) if has_terms else None,
            vector_map=layers.value(items.vector_map) if has_vectors else None,
            term_worth=self._worth if len(self._worth) else None,
        )
        if uses.fields and weights is not blend.POPULARITY:
            of_fields = known.of_fields(self._content, self._settings.width)
            bonus = newcomers.bonus(tables, of_fields, self._batches.history, job.rows.items)
            tables = dataclasses.replace(tables, young_bonus=bonus)
        about = facts.Lists(
            settings=cache_keys.describe(self._settings),
            device=devices.name(),
            uses_text=uses.text,
            uses_fields=uses.fields,
            is_personal=weights is not blend.POPULARITY,
            best_epoch=best.epochs,
            validation_rows=asked,
            validation_ndcg=ndcg if asked else None,
        )
        text = fields.flatten(self._text_model(profiles), "lists.") if uses.text else {}
        return model.Model.of(
            *(job.final_rows, None, facts.Facts(seed=job.seed, device=about.device, lists=about)),
            lists=fields.flatten(tables) | fields.flatten(known, "state."),
            text=text | (fields.flatten(self._keywords, "keywords.") if self._keywords else {}),
        )

    def _text_model(self, profiles: Array) -> state.TextModel:
        assert self._text is not None and self._text.encoder is not None
        encoder, weights = self._text.encoder, layers.value(self.network.item_embedding.text_map)
        return state.TextModel(
            vocabulary=encoder.vocabulary,
            idf=encoder.idf,
            words=(encoder.loadings @ weights).astype(np.float16),
            centre=self._text.centre @ weights,
            length=float(np.linalg.norm(profiles[profiles.any(axis=1)] @ weights, axis=1).mean()),
        )
