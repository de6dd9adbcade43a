"""Judging a trained model: by its figures, and by its reasons."""

from typing import Any

from r3_keras.data import ids
from r3_keras.evaluation import report
from r3_keras.lists import recommending
from r3_keras.model import explanation
from r3_keras.model import model as model_module
from r3_keras.reading import reader, sources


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
    after: ids.Ids | None = None,
    at: Any = None,
    top: int = 10,
    **reading: Any,
) -> explanation.Explanation:
    """Says why an item is on a user's list, and splits its predicted rating into parts.

    `after`, one list of items, and `at` are as for `recommend`. With `reviews`, the item's most
    telling reviews are shown too.
    """
    request = recommending.Request(at=at, after=None if after is None else [after])
    result = explanation.explain(model, item, user, top=top, request=request)
    if reviews is None:
        return result
    from r3_keras.api import review_words

    read = reader.read(reviews, **reading)
    if not result.words:
        wanted = [item, *(reason.item for reason in result.because)]
        words = review_words.keywords_in(read, wanted, model.items)
        result = explanation.explain(model, item, user, top=top, request=request, words=words)
    return review_words.with_reviews(result, model, read, top)
