"""Regularisers that pull each vector towards a learned linear map of features of its ID."""

from __future__ import annotations

import dataclasses
import itertools
import weakref
from typing import Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from r3_keras import arrays, errors, linalg
from r3_keras.arrays import Array
from r3_keras.data import datasets
from r3_keras.text import corpus, review_vectors


@runtime_checkable
class Prior(Protocol):
    """A regulariser that describes IDs. The model learns how far to trust the description."""

    def features(self, reviews: datasets.Reviews, visible: Array) -> dict[str, Array]:
        """[IDs, features] for "user", "item" or both, from the rows marked `visible` alone."""


def check_sides(sides: tuple[str, ...]) -> None:
    """Refuses a name that is not a side."""
    for side in sides:
        errors.one_of(datasets.SIDES, sides=side)


@dataclasses.dataclass(frozen=True)
class ActivityPrior:
    """How much, and when, each ID was active. People who rate rarely rate differently."""

    def features(self, reviews: datasets.Reviews, visible: Array) -> dict[str, Array]:
        """A constant, the log count and the mean rank in time, and their squares."""
        rows = reviews.take(visible)
        _, which, counts = np.unique(rows.sort_times, return_inverse=True, return_counts=True)
        when = ((np.cumsum(counts) - counts / 2) / len(rows) - 0.5)[which] * 3
        described = {}
        for side in datasets.SIDES:
            own, size = rows.side(side)
            count, time = np.log1p(rows.counts(side)), arrays.group_means(own, when, size, 0.1)
            count -= count.mean()
            described[side] = np.stack([np.ones(size), count, count**2 / 2, time, time**2], axis=1)
        return described


@dataclasses.dataclass(frozen=True)
class CoRatingPrior:
    """Who rated what, whatever the rating: `width` singular vectors of that pattern."""

    width: int = 32

    def __post_init__(self) -> None:
        errors.at_least(1, width=self.width)

    def features(self, reviews: datasets.Reviews, visible: Array) -> dict[str, Array]:
        """Each side's singular vectors, at a spread of 0.3."""
        rows = reviews.take(visible)
        counts = (rows.counts("user") + 1)[rows.user_rows] * (rows.counts("item") + 5)[
            rows.item_rows
        ]
        shape = len(rows.users), len(rows.items)
        pattern = sparse.csr_array(
            (counts**-0.5, (rows.user_rows, rows.item_rows)), shape, np.float32
        )
        values, items = linalg.top_components(
            lambda x: pattern.T @ (pattern @ x), shape[1], self.width
        )
        users = pattern @ items / np.sqrt(values)
        return {"user": users * (0.3 * shape[0] ** 0.5), "item": items * (0.3 * shape[1] ** 0.5)}


@dataclasses.dataclass(frozen=True, eq=False)
class ReviewSummary:
    """Review vectors, less what each review says of its own rating.

    A review gives its rating away, noise and all, so a plain mean of review vectors would let the
    model copy its training ratings. `slope` is how the vector moves with the rating *within* a
    user and an item. What is left after removing it describes the user and the item.

    Attributes:
        encoder: Tokens to vectors.
        slope: [width] change for one standard deviation of the rating.
        centre: [width] mean of what is left.
        sums: For each side, [IDs, width] sums of what is left.
        counts: For each side, [IDs] numbers of reviews with text.
    """

    encoder: review_vectors.Encoder
    slope: Array
    centre: Array
    sums: dict[str, Array]
    counts: dict[str, Array]


# Encoding is the slow step, and the refit on all rows uses the encoder of the first fit.
_encoded: weakref.WeakKeyDictionary[
    datasets.Reviews, dict[tuple, tuple[review_vectors.Encoder, Array]]
] = weakref.WeakKeyDictionary()


def _within(rows: datasets.Ratings, ratings: Array) -> Array:
    """The ratings less their user's and item's effects."""
    within = ratings.astype(np.float64)
    for side in datasets.SIDES * 4:
        own, size = rows.side(side)
        within -= arrays.group_means(own, within, size)[own]
    # With about one rating an ID nothing is left, and all that the rating explains is removed.
    return within if within @ ratings > 10 else ratings - ratings.mean(dtype=np.float64)


@dataclasses.dataclass(frozen=True)
class TextPrior:
    """What each ID's reviews say: the damped mean of their vectors.

    Attributes:
        sides: The sides that are regularised.
        width: The number of components of a review's vector. By default one for each 500
            reviews, from 24 to 256, and fewer again on millions of rows, to bound memory.
        damping: Added to the number of reviews in the mean.
        remove_own_rating: See `ReviewSummary`.
    """

    sides: tuple[str, ...] = datasets.SIDES
    width: int | None = None
    damping: float = 6.0
    remove_own_rating: bool = True

    def __post_init__(self) -> None:
        check_sides(self.sides)
        errors.at_least(1, width=self.width)
        errors.positive(damping=self.damping)

    def summary(self, reviews: datasets.Reviews, visible: Array) -> ReviewSummary | None:
        """Sums up the visible reviews; None if they have no usable text."""
        text = corpus.of(reviews)
        if text is None or not (used := visible & text.has_text).any():
            return None
        known = _encoded.setdefault(reviews, {})
        key = (self.width, hash(visible.tobytes()))
        if visible.all():
            key = next((k for k in reversed(known) if k[0] == self.width), key)
        if key not in known:
            affordable = max(300_000_000 // len(reviews), 32)
            width = self.width or min(max(int(used.sum()) // 500, 24), 256, affordable)
            encoder = review_vectors.Encoder.fit(text.tokens.take(used), width)
            known.clear()
            known[key] = encoder, encoder.encode(text.tokens, np.float16)
        encoder, vectors = known[key]
        if not vectors.shape[1]:
            return None
        positions, rows = np.flatnonzero(used), reviews.take(used)
        ratings = reviews.standardised()[used]
        within = _within(rows, ratings).astype(np.float32)
        sums = {
            side: np.zeros((rows.side(side)[1], vectors.shape[1]), np.float32)
            for side in self.sides
        }
        total, slope = np.zeros((2, vectors.shape[1]), np.float32)
        for part in arrays.slices(len(rows), 65_536):
            batch = vectors[positions[part]].astype(np.float32)
            total += batch.sum(axis=0)
            slope += within[part] @ batch
            for side in self.sides:
                present, own = np.unique(rows.side(side)[0][part], return_inverse=True)
                members = sparse.csr_array(
                    (np.ones(len(own), np.float32), (own, np.arange(len(own))))
                )
                sums[side][present] += members @ batch
        slope *= self.remove_own_rating / max(float(within @ ratings), 1e-6)
        centre = (total - slope * ratings.sum()) / len(rows)
        counts = {side: rows.counts(side).astype(np.float32) for side in self.sides}
        for side in self.sides:
            rated = np.bincount(rows.side(side)[0], ratings, len(sums[side])).astype(np.float32)
            sums[side] -= np.stack([rated, counts[side]], axis=1) @ np.stack([slope, centre])
        return ReviewSummary(encoder, slope, centre, sums, counts)

    def means(self, summary: ReviewSummary | None) -> dict[str, Array]:
        """The features of a summary."""
        if summary is None:
            return {}
        return {
            s: summary.sums[s] / (summary.counts[s] + self.damping)[:, None] for s in self.sides
        }

    def features(self, reviews: datasets.Reviews, visible: Array) -> dict[str, Array]:
        """The damped means."""
        return self.means(self.summary(reviews, visible))


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """The features of every prior, side by side.

    Attributes:
        values: For each side, [IDs, features].
        groups: For each side, the columns of each prior, which may be none.
    """

    values: dict[str, Array]
    groups: dict[str, list[slice]]

    @classmethod
    def of(cls, priors: list[Prior], reviews: datasets.Reviews, visible: Array) -> Features:
        """Asks each prior for its features."""
        described = [prior.features(reviews, visible) for prior in priors]
        values, groups = {}, {}
        for side in datasets.SIDES:
            none = np.zeros((reviews.side(side)[1], 0), np.float32)
            blocks = [features.get(side, none) for features in described]
            values[side] = np.concatenate([none, *blocks], axis=1, dtype=np.float32)
            bounds = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
            groups[side] = [slice(*pair) for pair in itertools.pairwise(bounds)]
        return cls(values, groups)
