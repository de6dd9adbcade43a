"""What the re-ranker knows of each candidate and of each request, by name."""

import dataclasses

import numpy as np

from r3_keras.lists import neighbours, own_items, popularity
from r3_keras.numerics.arrays import Array

FOLLOWERS = tuple(f"followers_{name}" for name in neighbours.SUMS)
SUCCESSORS = tuple(f"successors_{name}" for name in neighbours.SUMS)
LOOKALIKES = tuple(f"lookalikes_{name}" for name in neighbours.SUMS)
COMPLEMENTS = tuple(f"complements_{name}" for name in neighbours.SUMS)
OF_PAIRS = (
    "network",  # The query times the item's vector.
    "gated_popularity",  # The rest of the network's score.
    *popularity.NAMES,  # The logarithm of each faded count.
    *FOLLOWERS,  # See `neighbours.SUMS`.
    *SUCCESSORS,
    *LOOKALIKES,
    *COMPLEMENTS,
    "item_basket_size",  # See `popularity.basket_sizes`.
    "item_repeat_rate",  # The share of the item's rows that were repeats.
    *own_items.PAIR_SIGNALS,  # All are 0 for an item that the user has not had.
)
OF_REQUESTS = (
    "has_history",
    "history_length",  # The logarithm of the number of rows.
    "time_away",  # The age of the newest of them, from 0 to 1.
    "is_just_active",  # That age is the least that there is.
    "looks_ahead",  # See `Requests`.
    "has_cart",
    *own_items.REQUEST_SIGNALS,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Signals:
    """[OF_PAIRS, requests, candidates] and [requests, OF_REQUESTS] values."""

    of_pairs: Array
    of_requests: Array

    def named(self, name: str) -> Array:
        """[requests, candidates] values of one signal of pairs."""
        return self.of_pairs[OF_PAIRS.index(name)]


def weights(**by_name: float) -> Array:
    """[OF_PAIRS] with these weights, and 0 for the other signals."""
    assert by_name.keys() <= set(OF_PAIRS)
    return np.array([by_name.get(name, 0) for name in OF_PAIRS], np.float32)
