"""How popular each item was at any time, counting only the rows before it.

Counts decay exponentially by a clock that ticks once a row, not once a day. So the same half-lives
suit a news site and a bookshop, a stray date in the far future fades nothing, and after the newest
row popularity stays as it was.
"""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from r3_keras.data.events import Events
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# Each half-life as a share of all the rows, from this week's craze to the season's trend; and in
# rows at least, below which a count is mostly noise. One more count never decays.
_HALF_LIFE_SHARES, _MIN_HALF_LIVES = (1 / 1000, 1 / 125, 1 / 16), (50, 200, 800)
HALF_LIVES = len(_HALF_LIFE_SHARES) + 1
# Added to a count before its logarithm is taken. Less would bury the items with no recent row.
_SMOOTHING = 0.3
# Beyond this many times the median user's rows, an account's weight grows as their square root.
_FULL_WEIGHT_MEDIANS = 3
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


def log_counts(counts: Array) -> Array:
    """What the score reads of counts."""
    return np.log(counts + np.float32(_SMOOTHING))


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
        weights = user_weights(events)[events.user_rows]
        times, of_rows = np.unique(events.sort_times, return_inverse=True)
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
        for column, decays in zip(self._logs.T, ticks.decays.T, strict=True):
            # Each item starts so far above the last that one running sum serves them all.
            shifts = events.item_rows[order] * (decays[-1] + _NEGLIGIBLE_LOG)
            terms = np.log(ticks.weights[order]) + decays[ticks.of_rows[order] + 1]
            column[1:] = np.logaddexp.accumulate(terms + shifts) - shifts

    def counts(self, item_rows: Array, times: Array) -> Array:
        """[requests, items, half-lives], for [requests or 1, items] and each request's time."""
        ticks = np.searchsorted(self._times, times)
        first_keys = item_rows * np.int64(len(self._decays))
        latest = np.searchsorted(self._keys, first_keys + ticks[:, None]) - 1
        has_rows = self._keys[latest] >= first_keys
        logs = self._logs.take(latest, axis=0) - self._decays[ticks, None].astype(np.float32)
        return np.exp(np.where(has_rows[..., None], logs, np.log(_NEARLY_ZERO)))

    @functools.cached_property
    def _items_by_tick(self) -> tuple[Array, Array]:
        """The rows' items in order of time, and where each tick's begin."""
        item_rows, ticks = np.divmod(self._keys[1:], len(self._decays))
        starts = arrays.starts_of(np.bincount(ticks, minlength=len(self._decays)))
        return item_rows[np.argsort(ticks)], starts

    def sweep(self, times: Array, items: int) -> Iterator[Array]:
        """Yields [half-lives, items] `counts` at each of some rising times, in the same array.

        From one time to the next the counts decay, and only the items with new rows are looked up.
        """
        counts = np.zeros((self._logs.shape[1], items), np.float32)
        changed, previous = np.arange(items), None
        for time, tick in zip(times[:, None], np.searchsorted(self._times, times), strict=True):
            if previous is not None:
                decay = np.exp(self._decays[previous] - self._decays[tick])
                counts *= decay.astype(np.float32)[:, None]
                counts += _NEARLY_ZERO
                item_rows, starts = self._items_by_tick
                changed = np.unique(item_rows[starts[previous] : starts[tick]])
            counts[:, changed], previous = self.counts(changed[None], time)[0].T, tick
            yield counts
