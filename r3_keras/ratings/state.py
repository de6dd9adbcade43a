"""What a model stores beyond its serving tables, so that ratings can be folded into it."""

from __future__ import annotations

import dataclasses

import numpy as np

from r3_keras.data import datasets, factors
from r3_keras.numerics import ridge
from r3_keras.numerics.arrays import Array
from r3_keras.ratings import habits


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Side:
    """The users' or the items' part.

    Attributes:
        vectors: [IDs, 1 + rank] as trained. An ID that came later has a typical one.
        variance: [1 + rank] of a vector around its prior.
        gains: The head's weight of each column.
        centre: The mean of the head's [offset, factors] table.
        spread_gains: See `spread.terms`.
        damped: [IDs] damped offsets as trained.
        pull: [IDs, 1 + rank] sums of what each ID's reviews add to its prior.
        texts: [IDs] how many reviews those are.
        described: [IDs, 1 + rank] what the catalogue adds to each prior.
        anchors: [IDs, 1 + rank] each ID's prior less those two, found by the first update.
        trained: [IDs] marks those that training knew, from then on.
    """

    vectors: Array
    variance: Array
    gains: Array
    centre: Array
    spread_gains: Array | None = None
    damped: Array | None = None
    pull: Array | None = None
    texts: Array | None = None
    described: Array | None = None
    anchors: Array | None = None
    trained: Array | None = None


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class State:
    """Everything is in standardised ratings.

    Attributes:
        moments: The mean and spread that standardise a rating.
        noise: The variance of a rating around its prediction.
        weights: [users] by which each user's `noise` is divided.
        dot_scale: The head's weight of the factors' product.
        habit_centres: See `habits.centres`; None with no habits.
        field_map: From an item's joined content to `described`.
        user_noise: See `Solves`.
        text_damping: See `TextPrior`.
    """

    user: Side
    item: Side
    moments: tuple[float, float]
    noise: float
    weights: Array
    dot_scale: float
    habit_centres: Array | None = None
    field_map: Array | None = None
    user_noise: float | None = None
    text_damping: float | None = None

    def side(self, side: str) -> Side:
        """The "user" or "item" part."""
        return self.user if side == "user" else self.item

    @classmethod
    def of_tables(cls, tables: factors.FactorModel, rows: datasets.Reviews) -> State:
        """For a model that Adam trained, with each column's spread standing in for its prior."""
        moments = (tables.mean, spread := rows.moments[1])
        users, items = tables.user_table / np.float32(spread), tables.item_table.copy()
        items[:, 0] /= spread
        user, item = (
            Side(vectors=t, variance=1.5 * t.var(axis=0) + 1e-4, gains=np.ones(1), centre=t[0] * 0)
            for t in (users, items)
        )
        errors = rows.standardised(moments) - ridge.predict(users, items, rows)
        noise, weights = max(float(np.mean(errors**2)), 0.05), np.ones(len(users), np.float32)
        return cls(user=user, item=item, moments=moments, noise=noise, weights=weights, dot_scale=1)


@dataclasses.dataclass(frozen=True, eq=False)
class WordPulls:
    """A review pulls its ID's prior by its TF-IDF × `words` [words, 1 + rank], less `centre`."""

    words: Array
    centre: Array


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TextModel:
    """The text prior, without the reviews. `vocabulary` has a word on each line."""

    vocabulary: str
    idf: Array
    user: WordPulls | None = None
    item: WordPulls | None = None


def columns(
    side: str,
    rows: datasets.Reviews,
    residuals: Array,
    offsets: Array,
    damped: Array | None,
    influence: Array,
    scale: tuple[float, float],
    habit_centres: Array | None,
) -> Array:
    """[IDs, columns] that the head weighs: the offset, any habits and any damped offset."""
    described = [offsets]
    if habit_centres is not None:
        weights = influence if side == "item" else None
        described += habits.columns(side, rows, residuals, offsets, weights, scale, habit_centres)
    return np.stack(described + ([] if damped is None else [damped]), axis=1, dtype=np.float32)


def table(side: str, vectors: Array, described: Array, gains: Array, dot_scale: float) -> Array:
    """The head as one side's [offset, factors]. The dot product's scale goes into the users."""
    return np.c_[described @ gains, vectors[:, 1:] * (dot_scale if side == "user" else 1)]
