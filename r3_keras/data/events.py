"""The central type: a log of who had which item and when, with any rating and review."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import numpy as np

from r3_keras.data import ids
from r3_keras.data.schema import Schema
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

if TYPE_CHECKING:
    from r3_keras.data.texts import Texts
else:
    Texts = object  # The real class loads Arrow, which serving does without.

SIDES = ("user", "item")
# An account counts in full up to this many times the median user's rows, or this share of all
# the rows if that is more. So keen users keep their weight, and one account cannot steer a model.
_FULL_WEIGHT_MEDIANS, _FULL_WEIGHT_SHARE = 10, 1 / 200


# What each row has where one of these columns is absent: no order, and one item purchased.
_DEFAULTS: dict[str, np.generic] = {
    "orders": np.uint64(0),
    "kinds": np.int8(0),
    "quantities": np.float32(1),
    "strengths": np.float32(1),
}
# With a time on fewer of the rows, the lists do better to ignore times altogether.
_MIN_TIMED_SHARE = 0.2


def other_side(side: str) -> str:
    """Turns "user" into "item", and back."""
    return SIDES[1 - SIDES.index(side)]


@dataclasses.dataclass(frozen=True)
class Standardisation:
    """The mean and standard deviation that give ratings on any scale the same units in a fit."""

    mean: float
    std: float

    def apply(self, ratings: Array) -> Array:
        """Ratings in those units."""
        return ((ratings - self.mean) / self.std).astype(np.float32)

    def undo(self, standardised: Array) -> Array:
        """Ratings on their own scale again."""
        return self.mean + self.std * standardised


@dataclasses.dataclass(frozen=True, eq=False)
class Events:
    """Rows of a log. Repeats are kept: `latest` and `latest_ratings` are the views without them.

    Every field after the first three is a column, with one value for each row.

    Attributes:
        users: The index that `user_rows` point into.
        items: The index that `item_rows` point into.
        schema: How the rows were read, if they come from the reader.
        user_rows: Who had the item.
        item_rows: Which item.
        ratings: How they rated it; NaN for no rating.
        times: When, in Unix seconds; NaN for no time.
        texts: What they wrote.
        sequence: Where the file's order is the sequence, the row's place in the file.
        is_latest: Marks the row that stands for its user-item pair. `splits.as_log` sets it.
        review_keys: Where the text was shuffled or dropped, `repeats.review_keys` from before, so
            that copies of a review are still known.
        orders: A hash of the row's order ID; 0 for none.
        kinds: One of `kinds.USES`, by number.
        quantities: How many were bought, or returned.
        baskets: In `baskets.wanted` rows, the number of the row's basket.
        strengths: In those, how far the row shows that the user wants the item; at most 1.
    """

    users: ids.IdIndex
    items: ids.IdIndex
    schema: Schema | None = dataclasses.field(default=None, kw_only=True)
    user_rows: Array
    item_rows: Array
    ratings: Array
    times: Array
    texts: Texts | None = None
    sequence: Array | None = None
    is_latest: Array | None = None
    review_keys: Array | None = None
    orders: Array | None = None
    kinds: Array | None = None
    quantities: Array | None = None
    baskets: Array | None = None
    strengths: Array | None = None

    @classmethod
    def of_ratings(
        cls,
        users: ids.IdIndex,
        items: ids.IdIndex,
        user_rows: Array,
        item_rows: Array,
        ratings: Array,
    ) -> Events:
        """Rows with no time and no text."""
        return cls(users, items, user_rows, item_rows, ratings, np.full(len(ratings), np.nan))

    def __len__(self) -> int:
        return len(self.ratings)

    # Views and selections. All keep the order of the rows.

    def latest(self) -> Events:
        """One row for each user-item pair: its latest rating, or else its latest row."""
        assert self.is_latest is not None, "splits.as_log marks the latest rows"
        return self.take(self.is_latest)

    def latest_ratings(self) -> Events:
        """The latest rating of each pair that has one. The rating models see only this."""
        return self.latest().rated()

    def rated(self) -> Events:
        """The rows that have a rating."""
        return self.take(~np.isnan(self.ratings))

    def ratings_alone(self) -> Events:
        """The IDs and the ratings, with indexes of their own: what a table holds out."""
        bare = Events.of_ratings(
            self.users, self.items, self.user_rows, self.item_rows, self.ratings
        )
        return bare.compact()

    def take(self, rows: Array) -> Events:
        """A selection, by mask or position, with the same indexes."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        columns = {name: getattr(self, name) for name in COLUMNS}
        taken = {name: column[rows] for name, column in columns.items() if column is not None}
        return dataclasses.replace(self, **taken)

    def followed_by(self, later: Events) -> Events:
        """These rows, then `later`'s without their text.

        A column that only one of them has is filled with its default, or else dropped.
        """
        columns = {name: (getattr(self, name), getattr(later, name)) for name in COLUMNS}
        for name in _DEFAULTS:
            if any(column is not None for column in columns[name]):
                columns[name] = self.column(name), later.column(name)
        joined: dict = {
            name: None if first is None or second is None else np.append(first, second)
            for name, (first, second) in columns.items()
            if name != "texts"
        }
        texts = self.texts.padded(len(later)) if self.texts else None
        return dataclasses.replace(self, texts=texts, **joined)

    # The same rows, pointing into other indexes.

    def compact(self) -> Events:
        """With unused IDs left out of the indexes."""
        has_user, has_item = self.counts("user") > 0, self.counts("item") > 0
        return dataclasses.replace(
            self,
            users=self.users.take(has_user),
            items=self.items.take(has_item),
            user_rows=arrays.places_among(has_user)[self.user_rows],
            item_rows=arrays.places_among(has_item)[self.item_rows],
        )

    def narrowed(self, side: str, kept: Array) -> Events:
        """With one side's index cut to its rising rows `kept`, which hold all that are used."""
        rows = np.searchsorted(kept, self.side(side)[0])
        if side == "user":
            return dataclasses.replace(self, users=self.users.take(kept), user_rows=rows)
        return dataclasses.replace(self, items=self.items.take(kept), item_rows=rows)

    def reindex(self, users: ids.IdIndex, items: ids.IdIndex) -> Events:
        """With these indexes. An ID that they lack is `ids.UNKNOWN`."""
        return dataclasses.replace(
            self,
            users=users,
            items=items,
            user_rows=users.rows(self.users.keys)[self.user_rows],
            item_rows=items.rows(self.items.keys)[self.item_rows],
        )

    def known_to(self, other: Events) -> Events:
        """With `other`'s indexes, less the rows that have an ID which those lack."""
        events = self.reindex(other.users, other.items)
        return events.take((events.user_rows >= 0) & (events.item_rows >= 0))

    # Values for each row or each ID.

    def column(self, name: str) -> Array:
        """A column that may be absent, or else its default. By default each row is a basket."""
        if (values := getattr(self, name)) is not None:
            return values
        if name == "baskets":
            return np.arange(len(self), dtype=np.int32)
        return np.broadcast_to(_DEFAULTS[name], len(self))

    @functools.cached_property
    def has_times(self) -> bool:
        """Whether enough of the rows have times, and those can tell any two of them apart."""
        times = self.times[~np.isnan(self.times)]
        return bool(len(times) and len(times) >= _MIN_TIMED_SHARE * len(self) and np.ptp(times))

    @property
    def user_ids(self) -> Array:
        """Each row's user ID, as a string."""
        return np.array(self.users.strings(), object)[self.user_rows]

    @property
    def item_ids(self) -> Array:
        """Each row's item ID, as a string."""
        return np.array(self.items.strings(), object)[self.item_rows]

    @property
    def text_hashes(self) -> Array:
        """Equal for equal texts, and 0 for a row with none."""
        return self.texts.hashes if self.texts else np.zeros(len(self), np.uint64)

    @property
    def sort_times(self) -> Array:
        """Times for ordering, in which a row with no time comes before all others."""
        return np.where(np.isnan(self.times), -np.inf, self.times)

    @functools.cached_property
    def ticks(self) -> tuple[Array, Array]:
        """The distinct `sort_times`, rising, and each row's place among them."""
        times, of_rows = np.unique(self.sort_times, return_inverse=True)
        return times, of_rows.astype(np.int32)

    def side(self, side: str) -> tuple[Array, int]:
        """The rows of the "user" or "item" side, and the size of its index."""
        if side == "user":
            return self.user_rows, len(self.users)
        return self.item_rows, len(self.items)

    def counts(self, side: str) -> Array:
        """How many rows each user, or each item, has."""
        rows, size = self.side(side)
        return np.bincount(rows, minlength=size)

    def influence(self) -> Array:
        """[users] weights of at most 1, under which no one account outweighs many others."""
        counts = self.counts("user")
        median = np.median(counts[counts > 0])
        limit = max(_FULL_WEIGHT_MEDIANS * median, _FULL_WEIGHT_SHARE * len(self))
        return np.minimum(limit / np.maximum(counts, 1), 1)

    def pair_keys(self) -> Array:
        """One integer for each distinct user-item pair."""
        return self.user_rows.astype(np.int64) * len(self.items) + self.item_rows

    @functools.cached_property
    def pair_counts(self) -> Array:
        """How many rows each row's pair has."""
        if self.is_latest is not None and self.is_latest.all():
            return np.broadcast_to(np.int32(1), len(self))
        _, pairs, counts = np.unique(self.pair_keys(), return_inverse=True, return_counts=True)
        return counts.astype(np.int32)[pairs]

    def pair_hashes(self) -> Array:
        """A hash of each row's two IDs, which settles ties whatever the order of the rows."""
        users, items = self.users.hashes(), self.items.hashes()
        return arrays.mix(users[self.user_rows] + np.uint64(3) * items[self.item_rows])

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of every value in every row."""
        optional = [c for c in (self.orders, self.kinds, self.quantities) if c is not None]
        usual = self.pair_hashes(), self.ratings, self.sort_times, self.text_hashes
        return arrays.digest(*usual, *optional)

    # The ratings.

    @property
    def scale(self) -> tuple[float, float]:
        """The lowest and highest rating; NaN with none."""
        return float(np.fmin.reduce(self.ratings)), float(np.fmax.reduce(self.ratings))

    @property
    def standardisation(self) -> Standardisation:
        """That of these ratings."""
        return Standardisation(float(self.ratings.mean()), float(self.ratings.std()) or 1.0)

    def standardised(self) -> Array:
        """The ratings, less their mean, over their standard deviation."""
        return self.standardisation.apply(self.ratings)

    # Each user's rows. These need the rows sorted by user and time.

    @functools.cached_property
    def spans(self) -> tuple[Array, Array]:
        """Where each user's rows start, and how many they are. Last is the unknown user, with 0."""
        counts = np.append(self.counts("user"), 0)
        return arrays.starts_of(counts), counts

    def spans_of(self, user_rows: Array, until: Array | None = None) -> tuple[Array, Array]:
        """The `spans` of these users, less any rows after each one's time `until`."""
        starts, counts = self.spans[0][user_rows], self.spans[1][user_rows]
        if until is None or np.isposinf(until).all():
            return starts, counts
        return starts, arrays.count_up_to(self.times, starts, counts, until)

    def rows_of(self, user_rows: Array, until: Array | None = None) -> tuple[Array, Array]:
        """For each row in `spans_of`: its user's position in `user_rows`, and its own position."""
        starts, counts = self.spans_of(user_rows, until)
        return np.repeat(np.arange(len(user_rows)), counts), arrays.ranges(starts, counts)

    def items_of(self, user_rows: Array, until: Array | None = None) -> tuple[Array, Array]:
        """`rows_of`, with each row's item in place of its position."""
        owners, positions = self.rows_of(user_rows, until)
        return owners, self.item_rows[positions]


COLUMNS = tuple(field.name for field in dataclasses.fields(Events)[3:])
