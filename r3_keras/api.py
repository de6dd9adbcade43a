"""The Python API. Wherever reviews are wanted, a path, a DataFrame or `read`'s result will do."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from r3_keras.data import datasets
from r3_keras.reading import options, reader, sources
from r3_keras.serving import model as model_module

if TYPE_CHECKING:
    from r3_keras import explanation, method
    from r3_keras.evaluation import ablation


def _reader_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Takes the reader's settings out of `settings`."""
    names = (field.name for field in dataclasses.fields(options.Options))
    return {name: settings.pop(name) for name in names if name in settings}


def train(
    reviews: sources.Source,
    *,
    preset: str | method.R3 = "plus",
    text: str = "real",
    seed: int = 0,
    **settings: Any,
) -> model_module.Model:
    """Trains a model. It validates on each user's last rating, then refits on every row.

    Args:
        reviews: Columns user, item and rating, and optionally time and text.
        preset: "plus", "paper", or settings of your own.
        text: "real", "shuffled" or "none".
        seed: The same seed gives the same model on a CPU.
        **settings: Fields of `R3`, `vectors` for the paper's model, and the reader's `Options`.

    Raises:
        InputError: The reviews or a setting cannot be used.
        TrainingError: Training diverged.
    """
    from r3_keras import training

    reading = _reader_settings(settings)
    chosen, grid = training.settings_of(preset, **settings)
    scale = (float(given[0]), float(given[-1])) if (given := reading.get("scale")) else None
    return training.train(
        reader.read(reviews, **reading), chosen, grid, seed=seed, text=text, scale=scale
    )


def evaluate(
    model: model_module.Model, reviews: sources.Source, *, k: int = 10, **reading: Any
) -> dict[str, Any]:
    """RMSE and MAE beside the training mean's; hit rate and NDCG at `k` beside most-popular's."""
    from r3_keras.evaluation import report

    return report.evaluate(model, reader.read(reviews, **reading), k)


def update(
    model: model_module.Model, reviews: sources.Source, **reading: Any
) -> model_module.Model:
    """A new model with these reviews folded in. Untouched IDs keep their predictions."""
    from r3_keras import foldin

    scale = reading.pop("scale", None) or model.tables.scale
    return foldin.update(model, reader.read(reviews, scale=scale, **reading))


def explain(
    model: model_module.Model,
    item: str,
    reviews: sources.Source | None = None,
    *,
    user: str | None = None,
    top: int = 10,
    **reading: Any,
) -> explanation.Explanation:
    """Splits a prediction into its parts, and finds the telling words in the item's reviews."""
    from r3_keras import explanation

    read: datasets.Reviews | None = None if reviews is None else reader.read(reviews, **reading)
    return explanation.explain(model, item, read, user, top)


def ablate(
    reviews: sources.Source,
    test: sources.Source | None = None,
    *,
    preset: str | method.R3 = "plus",
    seeds: int = 3,
    **settings: Any,
) -> ablation.Ablation:
    """Tells whether reviews help, by training with real, shuffled and no text."""
    from r3_keras import training
    from r3_keras.evaluation import ablation

    reading = _reader_settings(settings)
    chosen, grid = training.settings_of(preset, **settings)
    held_out = None if test is None else reader.read_test(test, **reading)
    return ablation.ablate(reader.read(reviews, **reading), held_out, chosen, grid, seeds=seeds)
