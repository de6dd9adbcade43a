"""Requests for lists, as rows and times."""

import dataclasses

import numpy as np

from r3_keras.data.history import History
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Requests:
    """One request for each of some users.

    Attributes:
        user_rows: [requests] who asks; `ids.UNKNOWN` for a visitor.
        times: [requests] when, in Unix seconds, or `times.NOW`.
        session_owners: For each item that was just seen, the position of its request, rising.
        session_items: Those items, oldest first.
        allowed: [items] marks those that may be listed; None if all may.
        include_rated: Whether a user's own items may be listed.
    """

    user_rows: Array
    times: Array
    session_owners: Array = dataclasses.field(default_factory=lambda: np.empty(0, np.int64))
    session_items: Array = dataclasses.field(default_factory=lambda: np.empty(0, np.int64))
    allowed: Array | None = None
    include_rated: bool = False

    def __len__(self) -> int:
        return len(self.user_rows)

    def take(self, block: slice) -> Requests:
        """Some consecutive requests."""
        if block.stop - block.start == len(self):
            return self
        first, last = np.searchsorted(self.session_owners, [block.start, block.stop])
        return dataclasses.replace(
            self,
            user_rows=self.user_rows[block],
            times=self.times[block],
            session_owners=self.session_owners[first:last] - block.start,
            session_items=self.session_items[first:last],
        )

    def candidates(self, items: int) -> Array:
        """The rows of the allowed items."""
        return np.arange(items) if self.allowed is None else np.flatnonzero(self.allowed)

    def hidden(self, history: History | None) -> tuple[Array, Array]:
        """(Position of the request, item row) of each item that its user had by then."""
        if self.include_rated:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        assert history is not None
        owners, item_rows = history.events.items_of(self.user_rows, until=self.times)
        return np.append(owners, self.session_owners), np.append(item_rows, self.session_items)
