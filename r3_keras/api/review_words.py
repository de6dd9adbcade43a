"""The words behind an item, found in a file of reviews."""

import dataclasses
import html
import re

import numpy as np
import pyarrow as pa

from r3_keras import errors
from r3_keras.data import datasets, ids, keywords, splits
from r3_keras.model import explanation
from r3_keras.model import model as model_module
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.text import corpus
from r3_keras.text import keywords as keywords_module
from r3_keras.text import tokens as tokens_module

_WORD = re.compile(r"[\w'’]+|.", re.DOTALL)
_MAX_REVIEWS, _BACKGROUND = 2000, 20_000


def keywords_in(
    reviews: datasets.Reviews, wanted: ids.Ids, items: ids.IdIndex
) -> keywords.Keywords | None:
    """Keywords for `items`, from the reviews of those `wanted` and a sample of the others."""
    is_sampled = reviews.pair_hashes() / 2.0**64 < _BACKGROUND / len(reviews)
    rows = reviews.take(is_sampled | np.isin(reviews.item_rows, reviews.items.rows(wanted)))
    return keywords_module.of(rows.reindex(rows.users, items.union(rows.items)))


def with_reviews(
    result: explanation.Explanation, model: model_module.Model, reviews: datasets.Reviews, top: int
) -> explanation.Explanation:
    """Adds the item's reviews in which its words, or the paper's review head, weigh most."""
    is_own = reviews.item_rows == reviews.items.rows([result.item])[0]
    own = splits.for_training(reviews.take(is_own & (reviews.text_hashes != 0)))
    own = own.take(np.arange(min(len(own), _MAX_REVIEWS)))
    if not len(own) or own.texts is None or (text := corpus.of(own)) is None:
        raise errors.InputError(
            f"No review with text is of the item {errors.quote(result.item)}; check the file."
        )
    if "attention.items" in (stored := model.parts.get("text", {})):
        stored = arrays.under("attention", dict(stored))
        tokens = tokens_module.tokenize(own.texts, stored["vocabulary"].item().decode().split("\n"))
        weights, words = _attention_weights(stored, tokens, model.items.rows([result.item])[0], top)
        result = dataclasses.replace(result, kind="attention", words=words)
    else:
        known = dict(result.words)
        each = np.array([known.get(word, 0.0) for word in text.tokens.vocabulary])
        found, lengths = text.tokens.gather(slice(None))
        weights = np.split(each[found], np.cumsum(lengths)[:-1])
    best = np.argsort([-np.unique(w).sum() for w in weights], kind="stable")[:top]
    shown = [
        explanation.Review(float(own.ratings[at]), _align(string, weights[at]))
        for at, string in zip(best, own.texts.take(best).strings(), strict=True)
    ]
    return dataclasses.replace(result, reviews=[review for review in shown if review.pieces])


def _attention_weights(
    stored: Arrays, tokens: tokens_module.Tokens, item_row: int, top: int
) -> tuple[list[Array], list[tuple[str, float]]]:
    """Each word's attention, spread over its window; and the windows that get most."""
    from r3_keras.paper import review_head

    if item_row >= len(stored["items"]):
        raise errors.InputError("The review head never saw this item; train again to explain it.")
    attention = review_head.read_attention(stored, item_row, tokens)
    phrases: dict[str, float] = {}
    for row, shares in enumerate(attention):
        if len(shares):
            peak = int(shares.argmax())
            window = tokens.gather(slice(row, row + 1))[0][max(peak - 1, 0) : peak + 2]
            phrase = " ".join(
                tokens.vocabulary[w] if w > tokens_module.UNKNOWN else "…" for w in window
            )
            phrases[phrase] = phrases.get(phrase, 0.0) + float(shares[peak])
    spread = [
        np.convolve(shares, np.ones(3) / 3)[1:-1] if len(shares) else shares for shares in attention
    ]
    return spread, sorted(phrases.items(), key=lambda pair: -pair[1])[:top]


def _align(text: str, weights: Array) -> list[tuple[str, float]]:
    """Cuts a review, as a reader would see it, into pieces that carry their tokens' weights."""
    pieces = _WORD.findall(html.unescape(re.sub(tokens_module.TAG, " ", text)))
    if not pieces:
        return []
    counts = tokens_module.split(pa.array(pieces))[2]
    padded = np.pad(weights, (0, max(int(counts.sum()) - len(weights), 0)))[: counts.sum()]
    totals = np.bincount(np.repeat(np.arange(len(pieces)), counts), padded, len(pieces))
    return list(zip(pieces, totals.tolist(), strict=True))
