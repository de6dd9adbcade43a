"""Why an item is on a list, with the words behind it as they stand in a file of reviews."""

import dataclasses
import functools
import html
import re
from typing import Any

import numpy as np
import pyarrow as pa

from r3_keras import errors
from r3_keras.data import ids, splits
from r3_keras.data.events import Events
from r3_keras.data.keywords import Keywords
from r3_keras.model import explanation
from r3_keras.model.model import Model
from r3_keras.numerics.arrays import Array
from r3_keras.reading import reader, sources
from r3_keras.text import corpus, keywords
from r3_keras.text import tokens as tokens_module

_WORD = re.compile(r"[\w'’]+|.", re.DOTALL)
# These bound the time: the item's reviews that are read, and the others that they are set against.
_MAX_REVIEWS, _BACKGROUND_REVIEWS = 2000, 20_000


def explain(
    model: Model,
    item: str,
    reviews: sources.Source | None = None,
    *,
    user: str | None = None,
    after: ids.Ids | None = None,
    cart: ids.Ids | None = None,
    at: object = None,
    top: int = 10,
    **reading: Any,
) -> explanation.Explanation:
    """Says why an item is on a user's list, and splits its predicted rating into parts.

    `after` and `cart`, each one list of items, and `at` are as for `recommend`. With `reviews`,
    the item's most telling reviews are shown too.
    """
    explained = functools.partial(
        explanation.explain, model, item, user, after=after, cart=cart, at=at, top=top
    )
    result = explained()
    if reviews is None:
        return result
    rows = reader.read(reviews, usual=model.schema, **reading)
    if not result.words:
        words = _keywords_in(rows, [item, *(reason.item for reason in result.because)], model.items)
        result = explained(words=words)
    return _with_reviews(result, model, rows, top)


def _keywords_in(reviews: Events, wanted: ids.Ids, items: ids.IdIndex) -> Keywords | None:
    """Keywords for `items`, from the reviews of those `wanted` and a sample of the others."""
    is_sampled = reviews.pair_hashes() / 2.0**64 < _BACKGROUND_REVIEWS / len(reviews)
    rows = reviews.take(is_sampled | np.isin(reviews.item_rows, reviews.items.rows(wanted)))
    return keywords.of(rows.reindex(rows.users, items.union(rows.items)))


def _with_reviews(
    result: explanation.Explanation, model: Model, reviews: Events, top: int
) -> explanation.Explanation:
    """Adds the item's reviews in which its words, or the paper's review head, weigh most."""
    is_of_item = reviews.item_rows == reviews.items.rows([result.item])[0]
    reviews = splits.one_per_pair(reviews.take(is_of_item & (reviews.text_hashes != 0)))
    reviews = reviews.take(np.arange(min(len(reviews), _MAX_REVIEWS)))
    if not len(reviews) or reviews.texts is None or (text := corpus.of(reviews)) is None:
        raise errors.InputError(
            f"No review with text is of the item {errors.quote(result.item)}; check the file."
        )
    if head := model.parts.attention.get():
        from r3_keras.paper import reasons  # It loads Keras.

        item_row = model.items.rows([result.item])[0]
        weights, phrases = reasons.attended(head, item_row, reviews.texts, top)
        result = dataclasses.replace(result, kind="attention", words=phrases)
    else:
        keyword_weights = dict(result.words)
        by_token = np.array([keyword_weights.get(word, 0.0) for word in text.tokens.vocabulary])
        tokens, lengths = text.tokens.gather(slice(None))
        weights = np.split(by_token[tokens], np.cumsum(lengths)[:-1])
    best = np.argsort([-np.unique(each).sum() for each in weights], kind="stable")[:top]
    shown = [
        explanation.ShadedReview(float(reviews.ratings[row]), _align(string, weights[row]))
        for row, string in zip(best, reviews.texts[best].strings(), strict=True)
    ]
    return dataclasses.replace(result, reviews=[review for review in shown if review.pieces])


def _align(text: str, weights: Array) -> list[tuple[str, float]]:
    """Cuts a review, as a reader would see it, into pieces that carry their tokens' weights."""
    pieces = _WORD.findall(html.unescape(re.sub(tokens_module.TAG, " ", text)))
    if not pieces:
        return []
    counts = tokens_module.split(pa.array(pieces))[2]
    padded = np.pad(weights, (0, max(int(counts.sum()) - len(weights), 0)))[: counts.sum()]
    totals = np.bincount(np.repeat(np.arange(len(pieces)), counts), padded, len(pieces))
    return list(zip(pieces, totals.tolist(), strict=True))
