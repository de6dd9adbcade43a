"""The central types. Held-out rows are `Ratings`, which cannot carry text."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from r3_keras.data import ids
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

if TYPE_CHECKING:  # They load SciPy and Arrow, which serving does without.
    from r3_keras.data import content as content_module
    from r3_keras.data import texts as texts_module

SIDES = ("user", "item")
DAY = 86_400


def other(side: str) -> str:
    """The side that is not `side`."""
    return SIDES[1 - SIDES.index(side)]


@dataclasses.dataclass(frozen=True, eq=False)
class Ratings:
    """Who rated what, and how. `user_rows` and `item_rows` point into the two indexes."""

    users: ids.IdIndex
    items: ids.IdIndex
    user_rows: Array
    item_rows: Array
    ratings: Array

    def __len__(self) -> int:
        return len(self.ratings)

    @property
    def user_ids(self) -> Array:
        """Each row's user ID, as a string."""
        return np.array(self.users.strings(), object)[self.user_rows]

    @property
    def item_ids(self) -> Array:
        """Each row's item ID, as a string."""
        return np.array(self.items.strings(), object)[self.item_rows]

    @property
    def scale(self) -> tuple[float, float]:
        """The lowest and highest rating; NaN with none."""
        return float(np.fmin.reduce(self.ratings)), float(np.fmax.reduce(self.ratings))

    @property
    def moments(self) -> tuple[float, float]:
        """The mean and spread by which ratings are standardised for a fit."""
        return float(self.ratings.mean()), float(self.ratings.std()) or 1.0

    def influence(self) -> Array:
        """[users] weights of at most 1, under which no one account outweighs many others."""
        counts = self.counts("user")
        limit = max(10 * np.median(counts[counts > 0]), len(self) / 200)
        return np.minimum(limit / np.maximum(counts, 1), 1)

    @functools.cached_property
    def balanced_moments(self) -> tuple[float, float]:
        """`moments`, with each user's rows weighed by their `influence`."""
        weights = self.influence()[self.user_rows]
        mean = float(np.average(self.ratings, weights=weights))
        spread = float(np.average((self.ratings - mean) ** 2, weights=weights)) ** 0.5
        return mean, spread if np.ptp(self.ratings) else 1.0

    def standardised(self, moments: tuple[float, float] | None = None) -> Array:
        """The ratings, less their mean, over their spread."""
        mean, spread = moments or self.moments
        return ((self.ratings - mean) / spread).astype(np.float32)

    def side(self, side: str) -> tuple[Array, int]:
        """The rows of the "user" or "item" side, and the size of its index."""
        if side == "user":
            return self.user_rows, len(self.users)
        return self.item_rows, len(self.items)

    def counts(self, side: str) -> Array:
        """How many ratings each user, or each item, has."""
        rows, size = self.side(side)
        return np.bincount(rows, minlength=size)

    def pair_keys(self) -> Array:
        """One integer for each distinct user-item pair."""
        return self.user_rows.astype(np.int64) * len(self.items) + self.item_rows

    def pair_hashes(self) -> Array:
        """A hash of each row's two IDs, which settles ties whatever the order of the rows."""
        users, items = self.users.hashes(), self.items.hashes()
        return arrays.mix(users[self.user_rows] + np.uint64(3) * items[self.item_rows])

    def take(self, rows: Array) -> Self:
        """A selection, by mask or position, with the same indexes."""
        changes = {}
        for field in dataclasses.fields(self)[2:]:
            column = getattr(self, field.name)
            if column is not None:
                is_array = isinstance(column, np.ndarray)
                changes[field.name] = column[rows] if is_array else column.take(rows)
        return dataclasses.replace(self, **changes)

    def compact(self) -> Self:
        """The same rows, with unused IDs left out of the indexes."""
        users, items = self.counts("user") > 0, self.counts("item") > 0
        return dataclasses.replace(
            self,
            users=self.users.take(users),
            items=self.items.take(items),
            user_rows=(np.cumsum(users, dtype=np.int32) - 1)[self.user_rows],
            item_rows=(np.cumsum(items, dtype=np.int32) - 1)[self.item_rows],
        )

    def narrowed(self, side: str, kept: Array) -> Self:
        """The same rows, with one index cut down to its rising rows `kept`, which hold them all."""
        index, rows = (
            getattr(self, f"{side}s").take(kept),
            np.searchsorted(kept, self.side(side)[0]),
        )
        return dataclasses.replace(self, **{f"{side}s": index, f"{side}_rows": rows})

    def reindex(self, users: ids.IdIndex, items: ids.IdIndex) -> Self:
        """The same rows, pointing into other indexes. An ID that those lack is `ids.UNKNOWN`."""
        return dataclasses.replace(
            self,
            users=users,
            items=items,
            user_rows=users.rows(self.users.keys)[self.user_rows],
            item_rows=items.rows(self.items.keys)[self.item_rows],
        )

    def _content(self) -> list[Array]:
        return [self.pair_hashes(), self.ratings]

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of every value in every row."""
        return arrays.digest(*self._content())


@dataclasses.dataclass(frozen=True, eq=False)
class Reviews(Ratings):
    """Ratings with a time in Unix seconds and, optionally, text. NaN is no time or no rating.

    Attributes:
        original_keys: Where the text was shuffled or dropped, each row's `repeats.review_keys`
            from before, so that copies of a review are still known.
        sequence: Where the file's order is the sequence, each row's place in it.
    """

    times: Array
    texts: texts_module.Texts | None = None
    original_keys: Array | None = None
    sequence: Array | None = None

    @property
    def text_hashes(self) -> Array:
        """Equal for equal texts, and 0 for a row with none."""
        return self.texts.hashes if self.texts else np.zeros(len(self), np.uint64)

    @property
    def sort_times(self) -> Array:
        """Times for ordering, in which a row with no time comes before all others."""
        return np.where(np.isnan(self.times), -np.inf, self.times)

    def rated(self) -> Reviews:
        """The rows that have a rating, with the same indexes."""
        is_rated = ~np.isnan(self.ratings)
        return self if is_rated.all() else self.take(is_rated)

    def held_out(self, rows: Array | slice) -> Ratings:
        """A selection with its text and times dropped."""
        columns = (self.user_rows[rows], self.item_rows[rows], self.ratings[rows])
        return Ratings(self.users, self.items, *columns).compact()

    def _content(self) -> list[Array]:
        return [*super()._content(), self.sort_times, self.text_hashes]


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingData:
    """All that a method may see. `train` is sorted by user and time, and has no unused ID."""

    train: Reviews
    validation: Ratings

    @property
    def fingerprint(self) -> str:
        """A hash of both parts."""
        return self.train.fingerprint + self.validation.fingerprint


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """Rows to train on, of which those marked `held` judge each fit before the refit on all.

    Attributes:
        rows: Sorted by user and time, with no repeated pair.
        held: The held-out rows.
        scale: The lowest and highest valid rating.
        seed: The seed.
        content: The items' fields, if there are any.
        is_kept_out: Whether the held-out rows stay out of the refit too.
    """

    rows: Reviews
    held: Array
    scale: tuple[float, float]
    seed: int
    content: content_module.Content | None = None
    is_kept_out: bool = False

    @property
    def final(self) -> Array:
        """Marks the rows of the refit."""
        return ~(self.held & self.is_kept_out)

    @functools.cached_property
    def final_rows(self) -> Reviews:
        """Those rows."""
        return self.rows.take(self.final) if self.is_kept_out else self.rows

    @property
    def fingerprint(self) -> str:
        """A hash of it all."""
        parts = (
            self.rows.fingerprint,
            arrays.digest(self.held),
            self.scale,
            self.seed,
            self.is_kept_out,
        )
        return str((*parts, self.rows.sequence is None, self.content and self.content.fingerprint))


@dataclasses.dataclass(frozen=True, eq=False)
class Change:
    """New rows for a trained model. All but `before` point into its indexes with any new IDs.

    Attributes:
        before: The model's rows, sorted by user and time.
        after: The same with the news.
        news: The rows that are new, or replace an older one.
        is_added: Marks the rows of `after` that are new pairs.
        written: Those of the news that are new pairs and have text.
    """

    before: Reviews
    after: Reviews
    news: Reviews
    is_added: Array
    written: Reviews


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Training data, and the test ratings that only evaluation reads."""

    data: TrainingData
    test: Ratings


class Predictor(Protocol):
    """A fitted model."""

    def predict(self, user_ids: ids.Ids, item_ids: ids.Ids, /) -> Array:
        """One finite rating for each pair, in order."""


class Method(Protocol):
    """Frozen hyperparameters that can be fitted."""

    def fit(self, data: TrainingData, *, seed: int) -> Predictor:
        """Returns a new model; the method itself does not change."""
