"""The two things that happen to a trained model. Each of its parts applies them to itself."""

import dataclasses
import functools
from typing import TYPE_CHECKING, overload

import numpy as np

from r3_keras.data import ids
from r3_keras.data.catalogue import Catalogue
from r3_keras.data.events import Events
from r3_keras.data.history import History
from r3_keras.numerics.arrays import Array

if TYPE_CHECKING:  # It loads SciPy.
    from r3_keras.data.item_features import ItemFeatures


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Update:
    """New rows and catalogue items. New IDs come after the old ones, whose rows do not move.

    Attributes:
        history: The whole log, with the new rows.
        before: The latest row of each pair, before the update.
        news: The rows that are a new pair's latest, or take the place of an old pair's.
        new_reviews: Those of the news whose text the model has yet to read.
        catalogue: The whole catalogue, with the new items.
        old_features: What the catalogue said of each item, the new ones included.
        new_features: What it says now.
    """

    history: History
    before: Events
    news: Events
    new_reviews: Events
    catalogue: Catalogue
    old_features: ItemFeatures
    new_features: ItemFeatures

    @property
    def after(self) -> Events:
        """The latest row of each pair, after the update."""
        return self.history.latest


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Removal:
    """Users and items to forget.

    Attributes:
        users: The users that are left.
        items: The items that are left.
        is_kept: For each side, marks those among the old ones.
        before: The log before the removal, unless this copy of the model lacks it.
    """

    users: ids.IdIndex
    items: ids.IdIndex
    is_kept: dict[str, Array]
    before: History | None

    @overload
    def cut(self, side: str, table: Array) -> Array: ...
    @overload
    def cut(self, side: str, table: None) -> None: ...
    def cut(self, side: str, table: Array | None) -> Array | None:
        """The kept IDs' rows of a table. It may end with the unknown ID's, or lack the newest."""
        return None if table is None else table[np.append(self.is_kept[side], True)[: len(table)]]

    def removes(self, events: Events) -> Array:
        """Marks the rows of a removed user or item."""
        return ~(self.is_kept["user"][events.user_rows] & self.is_kept["item"][events.item_rows])

    @functools.cached_property
    def after(self) -> History | None:
        """The log of the other rows, pointing into the indexes that are left."""
        if self.before is None:
            return None
        events = self.before.events.take(~self.removes(self.before.events))
        return History(events.reindex(self.users, self.items), self.before.is_ordered)
