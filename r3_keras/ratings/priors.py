"""Regularisers that pull each vector towards a learned linear map of features of its ID."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from r3_keras import errors
from r3_keras.data.events import SIDES, Events
from r3_keras.data.item_features import ItemFeatures
from r3_keras.data.prior_features import Prior
from r3_keras.numerics import arrays, linalg
from r3_keras.numerics.arrays import Array
from r3_keras.text import corpus, summaries

# Fewer users are not worth a thread.
_MIN_PART = 50_000


@dataclasses.dataclass(frozen=True)
class Constant:
    """Lets the vectors have a mean other than 0."""

    def features(self, reviews: Events, visible: Array) -> dict[str, Array]:
        """A column of ones."""
        return {side: np.ones((reviews.side(side)[1], 1)) for side in SIDES}


@dataclasses.dataclass(frozen=True)
class CoRatingPrior:
    """Who rated what, whatever the rating: `width` singular vectors of that pattern."""

    width: int = 32

    def __post_init__(self) -> None:
        errors.at_least(1, width=self.width)

    def features(self, reviews: Events, visible: Array) -> dict[str, Array]:
        """Each side's singular vectors, at a spread of 0.3."""
        rows = reviews.take(visible)
        user_counts, item_counts = rows.counts("user") + 1, rows.counts("item") + 5
        counts = user_counts[rows.user_rows] * item_counts[rows.item_rows]
        shape = len(rows.users), len(rows.items)
        pattern = sparse.csr_array(
            (counts**-0.5, (rows.user_rows, rows.item_rows)), shape, np.float32
        )
        # Each part makes a table of the items, so it has as many users to be worth that.
        parts = [pattern[some] for some in arrays.slices(shape[0], max(shape[1], _MIN_PART))]
        values, items = linalg.top_components(
            functools.partial(linalg.gram_times, parts), shape[1], self.width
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

    sides: tuple[str, ...] = SIDES
    width: int | None = None
    damping: float = 10.0
    encoder: corpus.Encode | None = None

    def __post_init__(self) -> None:
        for side in self.sides:
            errors.one_of(SIDES, sides=side)
        errors.at_least(1, width=self.width)
        errors.positive(damping=self.damping)
        if not (self.encoder is None or callable(self.encoder)):
            raise errors.InputError("encoder must be a function from texts to vectors.")

    def summary(self, reviews: Events) -> summaries.Summary | None:
        """Sums up the reviews; None if they have no usable text."""
        most = self.width or max(int(np.count_nonzero(reviews.text_hashes)) // 500, 24)
        return summaries.of(
            reviews, self.sides, most, exactly=bool(self.width), encode=self.encoder
        )

    def features(self, reviews: Events, visible: Array) -> dict[str, Array]:
        """The damped means."""
        summary = self.summary(reviews.take(visible))
        return summary.means(self.damping) if summary else {}


class FieldPrior:
    """What the catalogue says of each item: the main components of its terms and its vectors."""

    _WIDTH = 64

    def __init__(self, features: ItemFeatures) -> None:
        self.inputs = inputs = features.joined()
        values, axes = linalg.top_components(
            lambda x: inputs.T @ (inputs @ x), inputs.shape[1], self._WIDTH
        )
        self.loadings = axes / np.sqrt(values) * (0.3 * inputs.shape[0] ** 0.5)

    def features(self, reviews: Events, visible: Array) -> dict[str, Array]:
        """The components, at a spread of about 0.3."""
        return {"item": self.inputs @ self.loadings}


def custom(regularizers: Sequence[object]) -> list[str] | None:
    """The names of the priors that are not ours, or have an encoder that is not."""

    def is_ours(prior: Prior) -> bool:
        return isinstance(prior, CoRatingPrior) or (
            isinstance(prior, TextPrior) and not prior.encoder
        )

    names = [type(p).__name__ for p in regularizers if isinstance(p, Prior) and not is_ours(p)]
    return names or None
