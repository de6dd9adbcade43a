"""A request as the network sees it: the user's latest items, and how long ago they were."""

import dataclasses

import numpy as np

from r3_keras.data.events import Events
from r3_keras.data.requests import ItemLists, Requests
from r3_keras.data.times import DAY, NOW
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# An item's age is counted in doublings of an hour, up to 7 years. An empty slot has the next value.
MAX_AGE, EMPTY = 16, 17
AGES = EMPTY + 1
# How many of the latest items count. Each costs training time, and in a sequence the older ones
# add little. A set has no older ones, and large baskets soon fill the slots, so those need more.
_SEQUENCE_SLOTS, _SET_SLOTS = 20, 50
# From this mean size, baskets are large.
_LARGE_BASKET = 3
# The weight of an item with the lowest rating. It is not 0, since the user did choose the item.
_DISLIKED_WEIGHT = 0.1
# A rating is a liked one from the middle of the scale up, or from this quantile if that is lower.
_LIKED_QUANTILE = 0.75
# Ages below this quantile of the training rows' are too rare to learn, and count as that age.
_MIN_AGE_QUANTILE = 0.02
# An account whose last row is so much later than every other account's has a wrong date.
_MAX_LEAD = 30 * DAY


def ages_of(seconds: Array) -> Array:
    """Lengths of time as ages. An unknown one is the greatest."""
    return np.fmin(np.log2(1 + np.maximum(seconds, 0) / 3600), MAX_AGE).astype(np.int32)


def has_large_baskets(events: Events) -> bool:
    """Whether people take several items at a time, as in a supermarket."""
    return len(events) >= _LARGE_BASKET * int(arrays.ends_of_runs(events.column("baskets")).sum())


def places_of(baskets: Array) -> Array:
    """For [requests, slots] numbers of baskets, newest first: how many baskets back each is."""
    places = np.zeros(baskets.shape, np.int32)
    np.cumsum(baskets[:, 1:] != baskets[:, :-1], axis=1, out=places[:, 1:])
    return places


@dataclasses.dataclass(frozen=True)
class Clock:
    """Where a log stands in time.

    Attributes:
        newest: The time of its newest row.
        now: What ages run up to in a request with no time: `newest`, unless that is a wrong date,
            which must not make everyone else look long gone.
        min_age: The least that training saw often.
    """

    newest: float
    now: float
    min_age: int

    @classmethod
    def of(cls, events: Events, min_age: int) -> Clock:
        """The clock after these rows."""
        times = events.sort_times
        is_other_user = events.user_rows != events.user_rows[times.argmax()]
        newest, newest_of_others = times.max(), times[is_other_user].max(initial=-np.inf)
        is_wrong = np.isfinite(newest_of_others) and newest > newest_of_others + _MAX_LEAD
        return cls(float(newest), float(newest_of_others if is_wrong else newest), min_age)


@dataclasses.dataclass(frozen=True)
class Window:
    """How a history is read.

    Attributes:
        slots: How many of the latest items count.
        is_sequence: Whether their order means anything. If not, they are a set.
        lowest_rating: The bottom of the scale.
        liked_rating: From this rating up, an item has its full weight.
        clock: None where the rows have no times. Every age is then 0, and every request is now.
        has_large_baskets: Whether people take several items at a time, in a sequence of baskets.
    """

    slots: int
    is_sequence: bool
    lowest_rating: float
    liked_rating: float
    clock: Clock | None
    has_large_baskets: bool = False

    @classmethod
    def of(cls, train: Events, scale: tuple[float, float], *, is_timed: bool) -> Window:
        """The window that suits these rows."""
        lowest, liked, clock = 0.0, 0.0, None
        if len(ratings := train.rated().ratings):
            lowest = scale[0]
            liked = min(sum(scale) / 2, float(np.quantile(ratings, _LIKED_QUANTILE)))
        if is_timed:
            ages = ages_of(np.diff(train.times)[np.diff(train.user_rows) == 0])
            clock = Clock.of(train, int(np.quantile(ages, _MIN_AGE_QUANTILE)) if len(ages) else 0)
        is_sequence = is_timed or train.sequence is not None
        are_large = is_sequence and has_large_baskets(train)
        slots = _SEQUENCE_SLOTS if is_sequence and not are_large else _SET_SLOTS
        return cls(slots, is_sequence, lowest, liked, clock, are_large)

    def after(self, events: Events) -> Window:
        """The same window, with the clock of these rows."""
        return dataclasses.replace(self, clock=self.clock and Clock.of(events, self.clock.min_age))

    def times_of(self, events: Events) -> Array:
        """The time at which each row counts as a request."""
        return events.sort_times if self.clock else np.full(len(events), NOW)

    def request_times(self, times: Array) -> Array:
        """The times that a caller gave. The newest row's own means now, which is just after it."""
        if self.clock is None:
            return np.full(len(times), NOW)
        return np.where(times == self.clock.newest, NOW, times)

    def is_past(self, times: Array) -> Array:
        """Marks the times that are not after the newest row's."""
        return times <= self.clock.newest if self.clock else np.zeros(len(times), bool)

    def seconds(self, times: Array) -> Array:
        """The times of requests, with `NOW` as a real one; NaN with no clock."""
        return np.where(times == NOW, self.clock.now if self.clock else np.nan, times)

    def weights(self, ratings: Array) -> Array:
        """How much items count in a history: less below a liked rating, and in full with none."""
        span = (self.liked_rating - self.lowest_rating) or 1
        liking = np.where(ratings < self.liked_rating, (ratings - self.lowest_rating) / span, 1)
        weights = _DISLIKED_WEIGHT + (1 - _DISLIKED_WEIGHT) * np.maximum(liking, 0)
        return weights.astype(np.float32)

    def read(self, events: Events, positions: Array, lengths: Array, times: Array) -> RecentItems:
        """The rows at [requests, slots] `positions`, for histories of these `lengths`."""
        is_filled = np.arange(self.slots) < lengths[:, None]
        positions = np.where(is_filled, positions, 0)
        ages = np.zeros(positions.shape, np.int32)
        if self.clock:
            ages = ages_of(self.seconds(times)[:, None] - events.times[positions])
            ages = np.maximum(ages, self.clock.min_age)
        weights = self.weights(events.ratings[positions]) * events.column("strengths")[positions]
        return RecentItems(
            items=events.item_rows[positions],
            weights=np.where(is_filled, weights, np.float32(0)),
            ages=np.where(is_filled, ages, np.int32(EMPTY)),
            places=places_of(events.column("baskets")[positions]),
            lengths=lengths,
            times=times,
        )

    def of_requests(self, events: Events, requests: Requests) -> RecentItems:
        """Each user's latest rows before their request, then their session, and then their cart."""
        starts, lengths = requests.spans(events)
        positions = (starts + lengths)[:, None] - 1 - np.arange(self.slots)
        recent = self.read(events, positions, lengths, requests.times)
        age = self.clock.min_age if self.clock else 0
        recent = recent.followed_by(requests.sessions, age, is_basket=False)
        return recent.followed_by(requests.carts, age, is_basket=True)


@dataclasses.dataclass(frozen=True, eq=False)
class RecentItems:
    """The histories of some requests. Slots run from the newest item back.

    Attributes:
        items: [requests, slots] item rows.
        weights: [requests, slots] by rating and kind; 0 for an empty slot.
        ages: [requests, slots] from `ages_of`, or `EMPTY`.
        places: [requests, slots] how many baskets back each is. The newest basket's are 0.
        lengths: [requests] how many rows each user had by then, in the slots or not.
        times: [requests] Unix seconds, or `NOW`.
    """

    items: Array
    weights: Array
    ages: Array
    places: Array
    lengths: Array
    times: Array

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, rows: Array | slice) -> RecentItems:
        """Some of the requests."""
        return RecentItems(*(values[rows] for values in vars(self).values()))

    def followed_by(self, added: ItemLists, age: int, *, is_basket: bool) -> RecentItems:
        """With some more items, oldest first. They are one basket, or each is its own."""
        if not len(added):
            return self
        counts = added.counts(len(self))
        old_slots = np.arange(self.items.shape[1]) - counts[:, None]  # Negative for a new item.
        ends = arrays.starts_of(counts)[:, None] - 1 - old_slots

        def shifted(old: Array, new: Array | int) -> Array:
            moved = np.take_along_axis(old, np.maximum(old_slots, 0), axis=1)
            return np.where(old_slots >= 0, moved, new).astype(old.dtype)

        return RecentItems(
            items=shifted(self.items, added.item_rows.take(ends, mode="clip")),
            weights=shifted(self.weights, 1),
            ages=shifted(self.ages, age),
            places=places_of(shifted(self.places, -1 if is_basket else old_slots)),
            lengths=self.lengths + counts,
            times=self.times,
        )
