"""Training on a user's own reviews."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.data import datasets, repeats, splits
from r3_keras.evaluation import selection
from r3_keras.ratings import method as ratings_method
from r3_keras.reading import options, reader, sources
from r3_keras.serving import model
from r3_keras.variants import method

TEXTS = ("real", "shuffled", "none")
PRESETS = ("plus", "paper")
L2_GRID = (30.0, 10.0, 100.0)


def take_reader_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Takes the reader's settings out of `settings`."""
    names = (field.name for field in dataclasses.fields(options.Options))
    return {name: settings.pop(name) for name in names if name in settings}


def with_text(reviews: datasets.Reviews, text: str, seed: int) -> datasets.Reviews:
    """The reviews with their own text, with the texts dealt out among them again, or with none."""
    errors.one_of(TEXTS, text=text)
    if text == "real" or reviews.texts is None:
        return reviews
    reviews = dataclasses.replace(reviews, original_keys=repeats.review_keys(reviews))
    assert reviews.texts is not None
    if text == "none":
        return dataclasses.replace(reviews, texts=None)
    order, written = np.arange(len(reviews)), np.flatnonzero(reviews.text_hashes)
    order[written] = np.random.default_rng(seed).permutation(written)
    return dataclasses.replace(reviews, texts=reviews.texts.take(order))


def _rating_settings(preset: Any, changes: dict[str, Any]) -> list[Any]:
    """The settings to try: a preset's name leaves the L2 open, and settings stand as given."""
    if isinstance(preset, str) or not dataclasses.is_dataclass(preset):
        errors.one_of(PRESETS, preset=preset)
        settings = getattr(method.R3, preset)(**changes)
        if hasattr(settings, "l2") and "l2" not in changes:
            return [dataclasses.replace(settings, l2=l2) for l2 in L2_GRID]
        return [settings]
    if isinstance(preset, ratings_method.Plus):
        return [method.R3.plus(**vars(preset) | changes)]
    return [method.R3.paper(**vars(preset) | changes) if changes else preset]


@dataclasses.dataclass(frozen=True)
class Plan:
    """What to train: the rating settings among which the held-out rows choose."""

    ratings: list[Any]

    @classmethod
    def of(cls, preset: Any, *, device: str = "auto", **changes: Any) -> Plan:
        """Checks a preset and changes to it, and applies `device`."""
        errors.one_of(("auto", "cpu", "gpu"), device=device)
        plan = cls(_rating_settings(preset, changes))
        if not isinstance(plan.ratings[0], ratings_method.Plus):
            from r3_keras.network import devices

            devices.select(device)
        elif device == "gpu":
            raise errors.InputError("R3+'s ratings are solved on the CPU; drop the device gpu.")
        return plan

    def fit(
        self,
        reviews: datasets.Reviews,
        *,
        seed: int,
        text: str = "real",
        scale: tuple[float, float] | None = None,
    ) -> model.Model:
        """Keeps each pair's latest rating, validates on each user's last, and refits on all."""
        errors.at_least(0, seed=seed)
        rows = splits.for_training(reviews)
        if merged := len(reviews) - len(rows):
            logging.info("Merged %d repeated ratings into the latest of their pair.", merged)
        rows = with_text(rows, text, seed)
        job = datasets.Job(rows, splits.validation_rows(rows), scale or reviews.scale, seed)
        return selection.choose_and_refit(self.ratings, job).with_facts(text=text)


def train(
    reviews: sources.Source,
    *,
    preset: Any = "plus",
    text: str = "real",
    seed: int = 0,
    **settings: Any,
) -> model.Model:
    """Trains a model. It validates on each user's last rating, then refits on every row.

    Args:
        reviews: Columns user, item and rating, and optionally time and text.
        preset: "plus", "paper", or settings of your own from `R3`.
        text: "real", "shuffled" or "none".
        seed: The same seed gives the same model on a CPU.
        **settings: Changes to the preset, `device`, and the reader's `Options`.

    Raises:
        InputError: The reviews or a setting cannot be used.
        TrainingError: Training diverged.
    """
    reading = take_reader_settings(settings)
    plan = Plan.of(preset, **settings)
    scale = (float(given[0]), float(given[-1])) if (given := reading.get("scale")) else None
    return plan.fit(reader.read(reviews, **reading), seed=seed, text=text, scale=scale)
