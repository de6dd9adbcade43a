"""The part of a model that holds its log: who had what, how they rated it, and when."""

import dataclasses
import functools

from r3_keras.data import baskets
from r3_keras.data.events import Events
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True, eq=False)
class History:
    """Every row, repeats included, by user and then oldest first. This is personal data.

    Attributes:
        events: The rows.
        is_ordered: Whether rows of one time, or of none, are in the order in which they happened.
    """

    events: Events
    is_ordered: bool = False

    @classmethod
    def of(cls, log: Events, is_ordered: bool = False) -> History:
        """Keeps all of a log but its text, and what its order or the model's schema say."""
        bare = dataclasses.replace(log, schema=None, texts=None, sequence=None, review_keys=None)
        return cls(bare, is_ordered)

    @functools.cached_property
    def latest(self) -> Events:
        """One row for each user-item pair."""
        return self.events.latest()

    @functools.cached_property
    def wanted(self) -> Events:
        """See `baskets.wanted`."""
        return baskets.wanted(self.events, is_ordered=self.is_ordered)

    @functools.cached_property
    def disliked(self) -> Events:
        """See `baskets.disliked`."""
        return baskets.disliked(self.events)

    @functools.cached_property
    def item_counts(self) -> Array:
        """How many users have had each item."""
        return self.latest.counts("item")
