"""Requests for lists, as rows and times."""

import dataclasses

import numpy as np

from r3_keras.data.events import Events
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True, eq=False)
class ItemLists:
    """Some items for each request, end to end. `owners` has each one's request, and rises."""

    owners: Array = dataclasses.field(default_factory=lambda: np.empty(0, np.int64))
    item_rows: Array = dataclasses.field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.owners)

    def counts(self, requests: int) -> Array:
        """How many each request has."""
        return np.bincount(self.owners, minlength=requests)

    def take(self, positions: Array) -> ItemLists:
        """Those of some of the requests, in the order given."""
        if not len(self):
            return self
        starts, ends = (np.searchsorted(self.owners, positions, side) for side in ("left", "right"))
        owners = np.repeat(np.arange(len(positions)), ends - starts)
        return ItemLists(owners, self.item_rows[arrays.ranges(starts, ends - starts)])

    def last(self) -> ItemLists:
        """Each request's last."""
        is_last = arrays.ends_of_runs(self.owners)
        return ItemLists(self.owners[is_last], self.item_rows[is_last])

    def keys(self, items: int) -> Array:
        """One integer for each pair of a request and an item."""
        return self.owners * np.int64(items) + self.item_rows

    def __add__(self, other: ItemLists) -> ItemLists:
        """Both. The owners of the sum no longer rise."""
        if not len(other):
            return self
        return ItemLists(
            np.append(self.owners, other.owners), np.append(self.item_rows, other.item_rows)
        )


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Requests:
    """One request for each of some users.

    Attributes:
        user_rows: [requests] who asks; `ids.UNKNOWN` for a visitor.
        times: [requests] when, in Unix seconds, or `times.NOW`.
        sessions: The items that each has just seen, oldest first.
        carts: The items in each one's cart.
        allowed: [items] marks those that may be listed; None if all may.
        only: "new" or "again", for only the items that the user has not had, or has.
        include_rated: Whether a user's own items may be listed, whatever the model has learned.
        history_lengths: [requests] how many of each user's rows count, where time cannot tell.
        looks_ahead: [requests] marks those that are for the user's next visit, whenever that is.
            By default they are the ones with no session and no cart, after the newest row.
    """

    user_rows: Array
    times: Array
    sessions: ItemLists = ItemLists()
    carts: ItemLists = ItemLists()
    allowed: Array | None = None
    only: str | None = None
    include_rated: bool = False
    history_lengths: Array | None = None
    looks_ahead: Array | None = None

    def __len__(self) -> int:
        return len(self.user_rows)

    def take(self, some: slice | Array) -> Requests:
        """Some of the requests, by position."""
        if isinstance(some, slice) and some.stop - some.start == len(self):
            return self
        positions = np.arange(some.start, some.stop) if isinstance(some, slice) else some
        return dataclasses.replace(
            self,
            user_rows=self.user_rows[some],
            times=self.times[some],
            sessions=self.sessions.take(positions),
            carts=self.carts.take(positions),
            history_lengths=None if self.history_lengths is None else self.history_lengths[some],
            looks_ahead=None if self.looks_ahead is None else self.looks_ahead[some],
        )

    @property
    def is_shopping(self) -> Array:
        """Marks the requests that have a session or a cart."""
        return (self.sessions + self.carts).counts(len(self)) > 0

    def candidates(self, items: int) -> Array:
        """The rows of the allowed items."""
        return np.arange(items) if self.allowed is None else np.flatnonzero(self.allowed)

    def spans(self, events: Events) -> tuple[Array, Array]:
        """Where each user's rows start in a log, and how many of them came before the request."""
        if self.history_lengths is None:
            return events.spans_of(self.user_rows, until=self.times)
        return events.spans[0][self.user_rows], self.history_lengths

    def own_items(self, events: Events) -> ItemLists:
        """The items of those rows, and of the sessions."""
        starts, lengths = self.spans(events)
        owners = np.repeat(np.arange(len(self)), lengths)
        return ItemLists(owners, events.item_rows[arrays.ranges(starts, lengths)]) + self.sessions

    def lists_own(self, by_default: bool) -> bool:
        """Whether a user's own items may be listed, by a model that does so `by_default` or not."""
        return self.only == "again" or (self.only is None and (self.include_rated or by_default))
