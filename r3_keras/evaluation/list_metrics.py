"""The one place where lists meet held-out rows. Every item that may be listed is ranked."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from r3_keras.data import ids, times
from r3_keras.data.events import Events
from r3_keras.data.requests import Requests
from r3_keras.numerics import blocks
from r3_keras.numerics.arrays import Array

# Ranking costs users × items, so a large file is judged on a fixed sample of its users.
MAX_USERS = 25_000
# A rating is a liked one from this share of the scale up: 4 of 5 stars, or 8 of 10.
_LIKED = 0.75


@dataclasses.dataclass(frozen=True, eq=False)
class Questions:
    """One request for each user of some held-out rows.

    Attributes:
        relevant: One row for each pair. Its index of users has the users who ask.
        times: [users] the time of each user's first row, or `times.NOW` if it has none.
    """

    relevant: Events
    times: Array

    @classmethod
    def of(cls, held: Events) -> Questions:
        """Every item that a user has in `held` counts as relevant, whatever its rating."""
        held = held.compact()
        sampled_users = np.argsort(held.users.hashes())[:MAX_USERS]
        held = held.take(np.isin(held.user_rows, sampled_users)).compact()
        first_times = np.full(len(held.users), times.NOW)
        np.fmin.at(first_times, held.user_rows, held.times)
        return cls(held.take(np.unique(held.pair_keys(), return_index=True)[1]), first_times)

    def asked_now(self) -> Questions:
        """The same requests, with no time."""
        return Questions(self.relevant, np.full(len(self.times), times.NOW))

    def requests(self, users: ids.IdIndex) -> Requests:
        """The requests, for a model with these users."""
        return Requests(user_rows=users.rows(self.relevant.users.keys), times=self.times)

    def ndcg(self, lists: Array, items: ids.IdIndex, k: int, counted: Array | None = None) -> Array:
        """Each user's NDCG at `k` on the rows marked `counted`; NaN for a user with none.

        `lists` is [users, k] rows of `items`.
        """
        relevant = self.relevant if counted is None else self.relevant.take(counted)
        item_rows = items.rows(relevant.items.keys)[relevant.item_rows]
        size = np.int64(len(items) + 1)
        relevant_keys = (relevant.user_rows * size + item_rows)[item_rows >= 0]
        is_hit = np.isin(np.arange(len(lists))[:, None] * size + lists, relevant_keys)
        return ndcg(is_hit, relevant.counts("user"), k)


def ndcg(is_hit: Array, relevant_counts: Array, k: int) -> Array:
    """Each list's NDCG, from [lists, at most k] marks; NaN for one with no relevant item."""
    relevant_counts = np.minimum(relevant_counts, k)
    discounts = 1 / np.log2(np.arange(max(is_hit.shape[1], relevant_counts.max(initial=0))) + 2)
    ideal = np.append(np.nan, np.cumsum(discounts))[relevant_counts]
    return is_hit @ discounts[: is_hit.shape[1]] / ideal


def by_popularity(items: ids.IdIndex, counts: Array) -> Array:
    """The item rows by falling count. Ties fall by a hash."""
    return np.lexsort([items.hashes(), -counts])


def as_grid(lists: Iterable[blocks.Block], users: int, k: int) -> Array:
    """[users, k] item rows, with `ids.UNKNOWN` after a short list."""
    grid = np.full((users, k), ids.UNKNOWN)
    for block in lists:
        is_within = block.ranks <= k
        grid[block.positions[is_within], block.ranks[is_within] - 1] = block.item_rows[is_within]
    return grid


def coverage(lists: Array, items: ids.IdIndex) -> float:
    """The share of the items that are on any list."""
    return len(np.setdiff1d(lists, ids.UNKNOWN)) / len(items)


def is_liked(ratings: Array, scale: tuple[float, float] | None) -> Array:
    """Marks the good ratings."""
    low, high = scale or (np.nan, np.nan)
    return ratings >= low + _LIKED * (high - low)
