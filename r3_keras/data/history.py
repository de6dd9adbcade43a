"""Who rated what, how and when. This is personal data."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from r3_keras.data import datasets, ids
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True, eq=False)
class History:
    """Every row, by user and then oldest first. `user_counts` says where each user's end."""

    user_counts: Array
    item_rows: Array
    ratings: Array
    times: Array

    @classmethod
    def of(cls, rows: datasets.Reviews) -> History:
        """From rows that are sorted by user and time."""
        return cls(rows.counts("user"), rows.item_rows, rows.ratings, rows.times)

    def reviews(self, users: ids.IdIndex, items: ids.IdIndex) -> datasets.Reviews:
        """Undoes `of`."""
        user_rows = np.repeat(np.arange(len(self.user_counts), dtype=np.int32), self.user_counts)
        return datasets.Reviews(users, items, user_rows, self.item_rows, self.ratings, self.times)

    @functools.cached_property
    def spans(self) -> tuple[Array, Array]:
        """Where each user's rows start, and how many they are. The unknown user has none."""
        counts = np.append(self.user_counts, 0)
        return arrays.starts_of(counts), counts

    def rows_of(self, user_rows: Array) -> tuple[Array, Array]:
        """(Position in `user_rows`, place in the history) of every row of these users."""
        starts, counts = (values[user_rows] for values in self.spans)
        return np.repeat(np.arange(len(user_rows)), counts), arrays.ranges(starts, counts)
