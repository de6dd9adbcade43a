"""How popular each item was at any moment, counting only the rows before it.

Counts fade by a clock that ticks once a row, not once a day. So the same half-lives suit a news
site and a bookshop, a stray date in the far future fades nothing, and after the newest row
popularity stays as it was.
"""

import functools
from collections.abc import Iterator

import numpy as np

from r3_keras.data import datasets
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# Added to a count before its logarithm is taken.
FLOOR = 0.3


def half_lives(rows: int) -> Array:
    """In rows: three spans, from the last few to the last sixteenth, and all time."""
    return np.append(np.maximum(rows / np.array([1000, 125, 16]), [50, 200, 800]), np.inf)


def user_weights(rows: datasets.Reviews) -> Array:
    """[users] what each user's rows count for. Someone who rates everything says less of each."""
    counts = rows.counts("user")
    limit = 3 * np.median(counts[counts > 0])
    return np.sqrt(np.minimum(limit / np.maximum(counts, 1), 1)) * rows.influence()


def _clock(rows: datasets.Reviews, half_lives: Array) -> tuple[Array, Array, Array, Array]:
    """The rows' weights, the distinct times, each row's among them, and the fading before each."""
    weights = user_weights(rows)[rows.user_rows]
    moments, ticks = np.unique(rows.sort_times, return_inverse=True)
    elapsed = np.append(0, np.cumsum(np.bincount(ticks, weights)))
    return weights, moments, ticks, elapsed[:, None] * (np.log(2) / half_lives)


def latest_counts(rows: datasets.Reviews, half_lives: Array) -> Array:
    """[items, half-lives] after the newest row."""
    weights, _, ticks, faded = _clock(rows, half_lives)
    each = (weights * left[ticks] for left in np.exp(faded[1:] - faded[-1]).T)
    counts = [np.bincount(rows.item_rows, own, len(rows.items)) for own in each]
    return np.stack(counts, axis=1, dtype=np.float32)


class Popularity:
    """Each item's faded counts after each of its rows."""

    def __init__(self, rows: datasets.Reviews, half_lives: Array) -> None:
        weights, self._moments, ticks, self._faded = _clock(rows, half_lives)
        keys = rows.item_rows * np.int64(len(self._faded)) + ticks
        order = np.argsort(keys)
        self._keys, items = np.append(-1, keys[order]), rows.item_rows[order]
        self._logs = np.zeros((len(order) + 1, len(half_lives)), np.float32)
        for column, faded in zip(self._logs.T, self._faded.T, strict=True):
            # Each item starts so far above the last that one running sum serves them all.
            lift = items * (faded[-1] + 60)
            terms = np.log(weights[order]) + faded[ticks[order] + 1] + lift
            column[1:] = np.logaddexp.accumulate(terms) - lift

    def counts(self, item_rows: Array, moments: Array) -> Array:
        """[requests, items, half-lives], for [requests or 1, items] and each request's moment."""
        ticks = np.searchsorted(self._moments, moments)
        first = item_rows * np.int64(len(self._faded))
        at = np.searchsorted(self._keys, first + ticks[:, None]) - 1
        logs = self._logs.take(at, axis=0) - self._faded[ticks, None].astype(np.float32)
        return np.exp(np.where((self._keys[at] >= first)[..., None], logs, np.float32(-69)))

    @functools.cached_property
    def _by_time(self) -> tuple[Array, Array]:
        """The rows' items by time, and where each distinct time's begin."""
        items, ticks = np.divmod(self._keys[1:], len(self._faded))
        return items[np.argsort(ticks)], arrays.starts_of(
            np.bincount(ticks, None, len(self._faded))
        )

    def sweep(self, moments: Array, items: int) -> Iterator[Array]:
        """Yields [half-lives, items] `counts` at each rising moment, always in the same array.

        From one moment to the next the counts fade, and only the items with rows are looked up.
        """
        counts, ticks = (
            np.zeros((self._logs.shape[1], items), np.float32),
            np.searchsorted(self._moments, moments),
        )
        for at, tick in enumerate(ticks):
            changed = np.arange(items)
            if at:
                (by_time, starts), before = self._by_time, ticks[at - 1]
                counts *= np.exp(self._faded[before] - self._faded[tick]).astype(np.float32)[
                    :, None
                ]
                counts += np.float32(1e-30)  # Denormal numbers are slow.
                changed = np.unique(by_time[starts[before] : starts[tick]])
            counts[:, changed] = self.counts(changed[None], moments[at, None])[0].T
            yield counts


def features(counts: Array) -> Array:
    """What the score reads of counts."""
    return np.log(counts + np.float32(FLOOR))
