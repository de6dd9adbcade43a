"""Judging a trained model: by its figures, and by its reasons."""

from typing import Any

from r3_keras.evaluation import report
from r3_keras.reading import reader, sources
from r3_keras.reasons import explanation
from r3_keras.serving import model as model_module


def evaluate(
    model: model_module.Model, reviews: sources.Source, *, k: int = 10, **reading: Any
) -> dict[str, Any]:
    """The stars' figures beside the training mean's, and the lists' beside most-popular's."""
    return report.evaluate(model, reader.read(reviews, **reading), k)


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
    read = None if reviews is None else reader.read(reviews, **reading)
    return explanation.explain(model, item, read, user, top)
