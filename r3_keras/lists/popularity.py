"""How popular each item was at any time, counting only the rows before it.

Counts decay exponentially by a clock that ticks once a row, not once a day. So the same half-lives
suit a news site and a bookshop, a stray date in the far future fades nothing, and after the newest
row popularity stays as it was.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from r3_keras.data import baskets
from r3_keras.data.events import Events
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# Each half-life as a share of all the rows, from this week's craze to the season's trend; and in
# rows at least, below which a count is mostly noise. One more count never decays.
_HALF_LIFE_SHARES, _MIN_HALF_LIVES = (1 / 1000, 1 / 125, 1 / 16), (50, 200, 800)
NAMES = ("popularity_now", "popularity_recent", "popularity_season", "popularity_all")
HALF_LIVES = len(NAMES)
# Added to a count before its logarithm is taken. Less would bury the items with no recent row.
_SMOOTHING = 0.3
# Beyond this many times the median user's rows, an account's weight grows as their square root.
_FULL_WEIGHT_MEDIANS = 3
# An account's rows count in full once it has this many, or as many as the median user. So a few
# accounts that were made to praise one item cannot start a craze.
_ESTABLISHED_ROWS, _FIRST_ROW_WEIGHT = 4, 0.002
# One row of an established account proves an item, even if it is only a view.
_PROVEN_COUNT, _MAX_DOUBT = 0.2, 6.0
# So a weekly habit counts, and a script that reloads one page makes it neither popular nor close.
_MAX_REPEATS = 10
# An item's mean is shrunk towards that of all items, as if by this many rows.
_PRIOR_ROWS = 10
# `sweep` stops at as many times as make this many counts of items, which bounds its cost.
_MAX_SWEPT = 30_000_000
# It looks up the changes of this many stops together, which spreads the cost of the calls.
_STOPS_AT_ONCE = 32
# What stands for a count of 0. True zeros, and counts that decay towards them, are slow to work on.
_NEARLY_ZERO = np.float32(1e-30)
# In a sum of logarithms, a term this far below another adds nothing to it.
_NEGLIGIBLE_LOG = 60


def half_lives(rows: int) -> Array:
    """[HALF_LIVES] in rows, for a log of this size."""
    return np.append(np.maximum(rows * np.array(_HALF_LIFE_SHARES), _MIN_HALF_LIVES), np.inf)


def user_weights(events: Events) -> Array:
    """[users] what each user's rows count for. One who has everything says less of each item."""
    counts = events.counts("user")
    limit = _FULL_WEIGHT_MEDIANS * np.median(counts[counts > 0])
    return np.sqrt(np.minimum(limit / np.maximum(counts, 1), 1)) * events.influence()


def row_strengths(events: Events) -> Array:
    """Each row's strength. A pair's many rows share what `_MAX_REPEATS` would count for."""
    return events.column("strengths") * np.minimum(_MAX_REPEATS / events.pair_counts, 1)


def _row_weights(events: Events) -> Array:
    counts = events.counts("user")
    established = min(np.median(counts[counts > 0]), _ESTABLISHED_ROWS)
    progress = np.where(counts < established, (counts - 1) / max(established - 1, 1), 1)
    weights = user_weights(events) * np.maximum(progress**2, _FIRST_ROW_WEIGHT)
    return weights[events.user_rows] * row_strengths(events)


def repeat_rates(events: Events) -> Array:
    """[items] the share of each one's rows that were a user's coming back for it."""
    return _item_means(events, baskets.repeats(events))


def basket_sizes(events: Events) -> Array:
    """[items] the mean logarithm of the size of each one's baskets. Fuel, say, is bought alone."""
    return _item_means(events, np.log(baskets.bounds(events)[1]))


def _item_means(events: Events, values: Array) -> Array:
    mean, weights = values.mean(), _row_weights(events)
    excess = arrays.group_means(
        events.item_rows, values - mean, len(events.items), _PRIOR_ROWS, weights
    )
    return (mean + excess).astype(np.float32)


def recency(events: Events, half_life: float) -> Array:
    """Each row's weight, which halves as this share of the rows comes after it. The mean is 1."""
    if not events.has_times:
        return np.ones(len(events))
    ticks = events.ticks[1]
    weights = (2 ** ((np.cumsum(np.bincount(ticks)) / len(events) - 1) / half_life))[ticks]
    return weights / weights.mean()


def log_counts(counts: Array) -> Array:
    """What the score reads of counts."""
    return np.log(counts + np.float32(_SMOOTHING))


def doubt(all_time_logs: Array) -> Array:
    """What an item loses in log odds, from its `log_counts`, while next to no one has had it.

    The re-ranker learns that a young item with a few rows is rising, and would think so of these.
    """
    counts = np.maximum(np.exp(all_time_logs) - np.float32(_SMOOTHING), 0)
    return _MAX_DOUBT * np.maximum(1 - counts / _PROVEN_COUNT, 0)


@dataclasses.dataclass(frozen=True, eq=False)
class _Ticks:
    """The clock of some rows. Rows of one time share a tick.

    Attributes:
        weights: [rows] what each counts for.
        times: [ticks] the distinct times, rising.
        of_rows: [rows] each one's tick.
        decays: [ticks + 1, half-lives] minus the log of the decay from the start up to each tick.
    """

    weights: Array
    times: Array
    of_rows: Array
    decays: Array

    @classmethod
    def of(cls, events: Events, half_lives: Array) -> _Ticks:
        weights = _row_weights(events)
        times, of_rows = events.ticks
        elapsed = np.append(0, np.cumsum(np.bincount(of_rows, weights)))
        return cls(weights, times, of_rows, elapsed[:, None] * (np.log(2) / half_lives))


def latest_counts(events: Events, half_lives: Array) -> Array:
    """[items, half-lives] after the newest row."""
    ticks, counts = _Ticks.of(events, half_lives), []
    for remaining in np.exp(ticks.decays[1:] - ticks.decays[-1]).T:
        weights = ticks.weights * remaining[ticks.of_rows]
        counts.append(np.bincount(events.item_rows, weights, len(events.items)))
    return np.stack(counts, axis=1, dtype=np.float32)


class Popularity:
    """Each item's decayed counts after each of its rows, found by binary search."""

    def __init__(self, events: Events, half_lives: Array) -> None:
        ticks = _Ticks.of(events, half_lives)
        self._times, self._decays = ticks.times, ticks.decays
        keys = events.item_rows * np.int64(len(ticks.decays)) + ticks.of_rows
        order = np.argsort(keys)
        self._keys = np.append(-1, keys[order])  # By item, then tick. The first is before all.
        # The logarithm of each running count, with its decay so far undone.
        self._logs = np.zeros((len(self._keys), len(half_lives)), np.float32)
        item_rows, own_ticks = np.divmod(self._keys[1:], len(ticks.decays))
        log_weights = np.log(ticks.weights.take(order))
        for column, decays in zip(self._logs.T, ticks.decays.T.copy(), strict=True):
            # Each item starts so far above the last that one running sum serves them all.
            shifts = item_rows * (decays[-1] + _NEGLIGIBLE_LOG)
            terms = log_weights + decays[1:].take(own_ticks)
            column[1:] = np.logaddexp.accumulate(terms + shifts) - shifts

    def counts(self, item_rows: Array, times: Array) -> Array:
        """[requests, items, half-lives], for [requests or 1, items] and each request's time."""
        return self._counts_before(item_rows, np.searchsorted(self._times, times)[:, None])

    def _counts_before(self, item_rows: Array, ticks: Array) -> Array:
        """[..., half-lives], for items and ticks that broadcast together."""
        first_keys = item_rows * np.int64(len(self._decays))
        latest = np.searchsorted(self._keys, first_keys + ticks) - 1
        has_rows = self._keys[latest] >= first_keys
        logs = self._logs.take(latest, axis=0) - self._decays[ticks].astype(np.float32)
        return np.exp(np.where(has_rows[..., None], logs, np.log(_NEARLY_ZERO)))

    @functools.cached_property
    def _items_by_tick(self) -> tuple[Array, Array]:
        """The rows' items in order of time, and where each tick's begin."""
        item_rows, ticks = np.divmod(self._keys[1:], len(self._decays))
        starts = arrays.starts_of(np.bincount(ticks, minlength=len(self._decays)))
        return item_rows[np.argsort(ticks)], starts

    def sweep(self, times: Array, items: int) -> Iterator[tuple[Array, Array]]:
        """Yields the positions of some of the times, and their [half-lives, items] `counts`.

        The array is the same each time. From one time to the next the counts decay, and only the
        items with new rows are looked up. With many items, a time is rounded down a little.
        """
        ticks = np.searchsorted(self._times, times)
        step = len(self._times) * items // _MAX_SWEPT + 1
        ticks = np.where(ticks < len(self._times), ticks // step * step, ticks)
        if not len(ticks):
            return
        order = np.argsort(ticks, kind="stable")
        stops, firsts = np.unique(ticks[order], return_index=True)
        positions = np.split(order, firsts[1:])
        counts = self._counts_before(np.arange(items), stops[:1]).T.copy()
        yield positions[0], counts
        decays = np.exp(-np.diff(self._decays[stops], axis=0)).astype(np.float32)[:, :, None]
        changes = zip(positions[1:], decays, self._changes(stops, items), strict=True)
        for own, decay, (changed, new_counts) in changes:
            counts *= decay
            counts += _NEARLY_ZERO
            counts[:, changed] = new_counts
            yield own, counts

    def _changes(self, stops: Array, items: int) -> Iterator[tuple[Array, Array]]:
        """At each rising tick but the first: the items with rows since the last, and the counts."""
        for some in arrays.slices(len(stops) - 1, _STOPS_AT_ONCE):
            (item_rows, starts), ticks = self._items_by_tick, stops[1:][some]
            bounds = starts[stops[some.start : some.stop + 1]]
            numbers = np.repeat(np.arange(len(ticks)), np.diff(bounds))
            keys = np.unique(numbers * items + item_rows[bounds[0] : bounds[-1]])
            numbers, changed = np.divmod(keys, items)
            counts = self._counts_before(changed, ticks[numbers]).T
            for start, end in itertools.pairwise(np.searchsorted(numbers, range(len(ticks) + 1))):
                yield changed[start:end], counts[:, start:end]
