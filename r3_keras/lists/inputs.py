"""What the list model computes from one set of rows before any training."""

import dataclasses

import numpy as np

from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.item_features import ItemFeatures
from r3_keras.lists import complements, followers, item_knn, popularity, recent
from r3_keras.lists.neighbours import Neighbours
from r3_keras.numerics import arrays, machine, parallel
from r3_keras.numerics.arrays import Array
from r3_keras.text import summaries

# An item's profile has this many components of its reviews' vectors. Each costs time in every step.
_PROFILE_WIDTH = 128
# At this length, a profile's part of an item's vector starts out larger than the free part.
_PROFILE_NORM = 2.0


@dataclasses.dataclass(frozen=True)
class Sources:
    """What enters the item vectors besides their free part."""

    text: bool
    fields: bool

    def as_input(self) -> Array:
        """As the network reads it."""
        return np.array([self.text, self.fields], np.float32)

    def __str__(self) -> str:
        return " and ".join(name for name, is_used in vars(self).items() if is_used) or "IDs alone"


def summary_of_reviews(events: Events) -> summaries.Summary | None:
    """What the profiles are made of; None with no text."""
    return summaries.of(events, ["item"], _PROFILE_WIDTH)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Inputs:
    """The training rows, or the final rows, with all that is counted from them.

    Attributes:
        events: The rows.
        window: How a history is read, with these rows' clock.
        half_lives: See `popularity.half_lives`.
        past: The rows' popularity at any time.
        repeat_rates: See `popularity.repeat_rates`.
        basket_sizes: See `popularity.basket_sizes`.
        is_cold: [items] marks those that have no row.
        profiles: [items, width] what each item's reviews say.
        features: What the catalogue says of each item.
        term_weights: See `item_knn.term_weights`.
        followers: See `followers.of`.
        successors: The same.
        lookalikes: See `item_knn.lookalikes`.
        complements: See `complements.of`.
    """

    events: Events
    window: recent.Window
    half_lives: Array
    past: popularity.Popularity
    repeat_rates: Array
    basket_sizes: Array
    is_cold: Array
    profiles: Array
    features: ItemFeatures
    term_weights: Array
    followers: Neighbours
    successors: Neighbours
    lookalikes: Neighbours
    complements: Neighbours

    @classmethod
    def of(cls, data: Holdout, events: Events, reviews: summaries.Summary | None) -> Inputs:
        """For `data.train` or `data.final`. Both are read alike, so one network serves both."""
        machine.release_memory()
        window = recent.Window.of(data.train, data.scale, is_timed=data.final.has_times)
        half_lives, items = popularity.half_lives(len(data.final)), events.items
        features = data.item_features or ItemFeatures.none(len(items))
        term_weights = item_knn.term_weights(features.terms, events)
        profiles: Array = np.zeros((len(items), 0), np.float32)
        if reviews is not None:
            profiles = _PROFILE_NORM * arrays.unit_rows(reviews.sums["item"])
        is_unsold = data.final.counts("item") == 0
        neighbours, past = parallel.both(
            lambda: followers.of(events, window), lambda: popularity.Popularity(events, half_lives)
        )
        return cls(
            events=events,
            window=window.after(events),
            half_lives=half_lives,
            followers=neighbours[0],
            successors=neighbours[1],
            repeat_rates=popularity.repeat_rates(events),
            basket_sizes=popularity.basket_sizes(events),
            complements=complements.of(events, features),
            past=past,
            is_cold=events.counts("item") == 0,
            profiles=profiles,
            features=features,
            term_weights=term_weights,
            lookalikes=item_knn.lookalikes(features.terms, term_weights, items, is_unsold),
        )

    @property
    def sources(self) -> Sources:
        """Those that these rows have."""
        return Sources(text=bool(self.profiles.shape[1]), fields=bool(self.features))
