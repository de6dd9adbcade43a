"""Regularisers that pull each vector towards a learned linear map of features of its ID."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from r3_keras import errors
from r3_keras.data import content, datasets
from r3_keras.numerics import linalg
from r3_keras.numerics.arrays import Array
from r3_keras.text import corpus


@runtime_checkable
class Prior(Protocol):
    """A regulariser that describes IDs. The model learns how far to trust the description."""

    def features(self, reviews: datasets.Reviews, visible: Array) -> dict[str, Array]:
        """[IDs, features] for "user", "item" or both, from the rows marked `visible` alone."""


@dataclasses.dataclass(frozen=True)
class Constant:
    """Lets the vectors have a mean other than 0."""

    def features(self, reviews: datasets.Reviews, visible: Array) -> dict[str, Array]:
        """A column of ones."""
        return {side: np.ones((reviews.side(side)[1], 1)) for side in datasets.SIDES}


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


@dataclasses.dataclass(frozen=True)
class TextPrior:
    """What each ID's reviews say: the damped mean of their vectors.

    Attributes:
        sides: The sides that are regularised.
        width: The number of components of a review's vector. By default one for each 500
            reviews, from 24 to 256, and fewer again on millions of rows, to bound memory.
        damping: Added to the number of reviews in the mean.
        encoder: Your own function from a list of texts to [texts, any width] vectors, in place of
            TF-IDF. It is called on batches, and is not stored.
    """

    sides: tuple[str, ...] = datasets.SIDES
    width: int | None = None
    damping: float = 10.0
    encoder: corpus.Encode | None = None

    def __post_init__(self) -> None:
        for side in self.sides:
            errors.one_of(datasets.SIDES, sides=side)
        errors.at_least(1, width=self.width)
        errors.positive(damping=self.damping)
        if not (self.encoder is None or callable(self.encoder)):
            raise errors.InputError("encoder must be a function from texts to vectors.")

    def summary(self, reviews: datasets.Reviews, visible: Array) -> corpus.Summary | None:
        """Sums up the visible reviews; None if they have no usable text."""
        most = self.width or max(int(np.count_nonzero(reviews.text_hashes)) // 500, 24)
        return corpus.summary(
            reviews, visible, self.sides, most, exactly=bool(self.width), encode=self.encoder
        )

    def features(self, reviews: datasets.Reviews, visible: Array) -> dict[str, Array]:
        """The damped means."""
        summary = self.summary(reviews, visible)
        return summary.means(self.damping) if summary else {}


class FieldPrior:
    """What the catalogue says of each item: the main components of its terms and its vectors."""

    _WIDTH = 64

    def __init__(self, fields: content.Content) -> None:
        self._inputs = inputs = fields.joined()
        values, axes = linalg.top_components(
            lambda x: inputs.T @ (inputs @ x), inputs.shape[1], self._WIDTH
        )
        self.loadings = axes / np.sqrt(values) * (0.3 * inputs.shape[0] ** 0.5)

    def features(self, reviews: datasets.Reviews, visible: Array) -> dict[str, Array]:
        """The components, at a spread of about 0.3."""
        return {"item": self._inputs @ self.loadings}


def custom(regularizers: Sequence[object]) -> list[str] | None:
    """The names of the priors that are not ours, or have an encoder that is not."""
    others = (
        part
        for part in regularizers
        if not isinstance(part, CoRatingPrior | TextPrior) or getattr(part, "encoder", None)
    )
    return [type(part).__name__ for part in others if isinstance(part, Prior)] or None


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
    def of(cls, described: Sequence[dict[str, Array]], reviews: datasets.Ratings) -> Features:
        """Joins what each prior's `features` gave."""
        values, groups = {}, {}
        for side in datasets.SIDES:
            none = np.zeros((reviews.side(side)[1], 0), np.float32)
            blocks = [features.get(side, none) for features in described]
            values[side] = np.concatenate([none, *blocks], axis=1, dtype=np.float32)
            bounds = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
            groups[side] = [slice(*pair) for pair in itertools.pairwise(bounds)]
        return cls(values, groups)
