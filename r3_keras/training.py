"""Training on a user's own reviews: validate, choose, and refit on every row."""

import dataclasses
from typing import Any

import numpy as np
from absl import logging

from r3_keras import checkpoints, errors, fitting, method
from r3_keras.data import datasets, repeats, splits
from r3_keras.evaluation import tuning
from r3_keras.serving import model

TEXTS = ("real", "shuffled", "none")
PRESETS = ("plus", "paper")
L2_GRID = (30.0, 10.0, 100.0)


def settings_of(preset: str | method.R3, **changes: Any) -> tuple[method.R3, tuning.Grid]:
    """The settings that a preset and changes to it give, and what is left to tune."""
    known = {field.name for field in dataclasses.fields(method.R3)} | {"vectors"}
    for name in changes:
        errors.one_of(sorted(known), setting=name)
    if "vectors" in changes and preset != "paper":
        raise errors.InputError("Only the paper's model reads word vectors; add --preset paper.")
    if isinstance(preset, method.R3):
        return dataclasses.replace(preset, **changes), {}
    errors.one_of(PRESETS, preset=preset)
    settings = getattr(method.R3, preset)(**changes)
    for_adam = sorted(changes.keys() & {"l2", "learning_rate", "batch_size", "epochs", "patience"})
    if settings.solves and for_adam:
        raise errors.InputError(
            f"{for_adam[0]} has no effect on R3+, which learns its own regularisation; drop it, "
            "or add --preset paper."
        )
    return settings, ({} if settings.solves or "l2" in changes else {"l2": L2_GRID})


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


def train(
    reviews: datasets.Reviews,
    settings: method.R3,
    grid: tuning.Grid,
    *,
    seed: int,
    text: str = "real",
    scale: tuple[float, float] | None = None,
) -> model.Model:
    """Keeps the latest rating of each pair, validates on each user's last, and refits on all."""
    errors.at_least(0, seed=seed)
    merged = splits.for_training(reviews)
    if len(merged) < len(reviews):
        logging.info(
            "Merged %d repeated ratings into the latest of their pair.", len(reviews) - len(merged)
        )
    scale, merged = scale or reviews.scale, with_text(merged, text, seed)
    reports: dict[method.R3, dict[str, Any]] = {}
    with checkpoints.until_done():
        if not settings.solves and (held := splits.validation_rows(merged)).any():
            data = splits.hold_out(merged, held)

            def score(trial: method.R3) -> float:
                logging.info("Validating with l2 = %g.", trial.l2)
                fitted = fitting.fit(trial, data.train, data.validation, seed=seed, scale=scale)
                reports[trial] = fitted.model.info["validation"]
                return reports[trial]["rmse"]

            best = tuning.search(settings, grid, score)
            settings = dataclasses.replace(best, epochs=reports[best]["best_epoch"])
            logging.info("Refitting on all rows with l2 = %g.", best.l2)
        trained = fitting.fit(settings, merged, None, seed=seed, scale=scale).model
    extra = {"text": text} | ({"validation": reports[best]} if reports else {})
    return dataclasses.replace(trained, info=trained.info | extra)
