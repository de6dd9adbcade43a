"""Training batches. Every random draw is made here, so that replicas and resumed fits agree.

Each row is a request whose answer is its item. A batch shares one sample of negative items, and is
made of a few groups of rows that are close in time, so that each group shares their popularity.
"""

import math
from collections.abc import Iterator

import numpy as np

from r3_keras.data import baskets
from r3_keras.lists import network, popularity, query
from r3_keras.lists.inputs import Inputs, Sources
from r3_keras.lists.recent import RecentItems
from r3_keras.network import steps
from r3_keras.numerics.arrays import Array, Arrays

# More groups mix more periods into a step, and each looks up the negatives' popularity again.
_GROUPS = 8
# Adam updates whole tables in every step, so a batch grows with the data: to give about this many
# steps an epoch, within these sizes, and with at least a row for this many items.
_STEPS_PER_EPOCH, _MIN_SIZE, _MAX_SIZE, _ITEMS_PER_ROW = 150, 256, 4096, 16
# Sizes are multiples of this, so that each group divides among up to 8 replicas.
_SIZE_MULTIPLE = 64
# Half of the items are negatives, within these bounds. They take most of a step's time.
_MIN_NEGATIVES, _MAX_NEGATIVES = 256, 1024
# This share of each history is hidden, so that the query leans on no one item.
_SLOT_DROPOUT = 0.1
# This share of the rows in a basket of several are asked for with some of the others in the cart,
# up to this many. Where baskets are large, a share of those carts have no history, as a visitor's.
_CART_SHARE, _MAX_CART, _VISITOR_SHARE = 0.5, 8, 0.5
# With a catalogue, this share of the items lose their free vector in each step, so that the fields
# learn to stand in for it, as they must for a new item.
_FREE_VECTOR_DROPOUT = 0.3
# So that no one account fills an epoch, it takes each user's latest rows: this many, or this many
# times the median user's if that is more.
_ROWS_PER_USER, _MEDIANS_PER_USER = 50, 10
# An epoch of a larger log is a sample, so that it is validated every so often.
_MAX_EPOCH_ROWS = 1_000_000


def size_for(rows: int, items: int) -> int:
    """The rows in a batch."""
    size = max(min(rows // _STEPS_PER_EPOCH, _MAX_SIZE), items // _ITEMS_PER_ROW, _MIN_SIZE)
    return size // _SIZE_MULTIPLE * _SIZE_MULTIPLE


def negatives_for(items: int) -> int:
    """The negative items in a batch."""
    return min(items, max(min(items // 2, _MAX_NEGATIVES), _MIN_NEGATIVES))


def sample_negatives(odds: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Distinct items by priority sampling (Duffield et al., 2007), and their importance weights.

    A sum over the sample, under those weights, is an unbiased estimate of the sum over all the
    items whose `odds` are above 0. Where those are too few, others fill it with a weight of 0.
    """
    count = negatives_for(len(odds))
    priorities = np.append(odds / rng.uniform(1e-9, 1, len(odds)), 0)
    order = np.argpartition(-priorities, count)
    chosen, threshold = np.sort(order[:count]), priorities[order[count]]
    chosen_odds = np.append(odds, 0)[chosen]
    weights = np.where(chosen_odds > 0, np.maximum(threshold / np.maximum(chosen_odds, 1e-9), 1), 0)
    return np.minimum(chosen, len(odds) - 1).astype(np.int32), weights.astype(np.float32)


class Batches:
    """The batches of one set of rows.

    Attributes:
        steps: How many make an epoch.
    """

    def __init__(
        self, inputs: Inputs, sources: Sources, *, size: int, width: int, repeated: Array
    ) -> None:
        """The rows at the positions `repeated` come twice in an epoch."""
        self._inputs, self._sources, self._size, self._width = inputs, sources, size, width
        events, self._repeated = inputs.events, repeated
        self._times = inputs.window.times_of(events)
        # Between uniform, which seldom draws the hard negatives, and by count, which seldom draws
        # the rare ones.
        self._odds = np.sqrt(events.counts("item"))
        counts = events.counts("user")
        per_user = max(_ROWS_PER_USER, _MEDIANS_PER_USER * np.median(counts[counts > 0]))
        places_from_end = np.cumsum(counts)[events.user_rows] - np.arange(len(events))
        # Among rows with times, one with none has neither a history nor a popularity to go by.
        self._targets = np.flatnonzero((places_from_end <= per_user) & (self._times > -np.inf))
        self._basket_starts, self._basket_sizes = baskets.bounds(events)
        self._strengths = events.column("strengths") / events.column("strengths").mean()
        self.steps = math.ceil((min(len(self._targets), _MAX_EPOCH_ROWS) + len(repeated)) / size)

    def epoch(self, share: steps.Share) -> Iterator[Arrays]:
        """One replica's part of one pass over the rows."""
        rng = share.rng()
        rows = np.append(rng.permutation(self._targets)[:_MAX_EPOCH_ROWS], self._repeated)
        rows = np.resize(rng.permutation(rows), self.steps * self._size)
        by_time = rows[np.argsort(self._times[rows], kind="stable")]
        groups = rng.permutation(by_time.reshape(-1, self._size // _GROUPS))
        shares = [share.of(group) for group in np.arange(self._size).reshape(_GROUPS, -1)]
        own_places, loss_weights = map(np.concatenate, zip(*shares, strict=True))
        for batch in groups.reshape(self.steps, _GROUPS, -1):
            shares_of_loss = loss_weights * self._strengths[batch.ravel()[own_places]] / _GROUPS
            yield self._batch(batch, own_places, rng) | {"share": shares_of_loss}

    def _recent_items(self, rows: Array, rng: np.random.Generator) -> RecentItems:
        """What each row's user had before its basket, and at times some of that basket as a cart.

        In a set, it is every other item.
        """
        events, window = self._inputs.events, self._inputs.window
        (starts, counts), slots = events.spans_of(events.user_rows[rows]), np.arange(window.slots)
        if not window.is_sequence:  # A set wraps round.
            positions = starts[:, None] + ((rows - starts)[:, None] - 1 - slots) % counts[:, None]
            return window.read(events, positions, counts - 1, self._times[rows])

        firsts, mates = self._basket_starts[rows], self._basket_sizes[rows] - 1
        earlier, draws = firsts - starts, rng.random((3, len(rows)))
        has_cart = (mates > 0) & ((draws[0] < _CART_SHARE) | (earlier == 0))
        in_cart = np.where(has_cart, 1 + (draws[1] * np.minimum(mates, _MAX_CART)).astype(int), 0)
        if window.has_large_baskets:
            earlier = np.where(has_cart & (draws[0] < _CART_SHARE * _VISITOR_SHARE), 0, earlier)
        # The cart is a run of the basket's other rows, from a random one, that wraps round.
        steps_on = (
            1 + ((draws[2] * mates).astype(int)[:, None] + slots) % np.maximum(mates, 1)[:, None]
        )
        of_cart = firsts[:, None] + ((rows - firsts)[:, None] + steps_on) % (mates + 1)[:, None]
        of_history = (firsts + in_cart)[:, None] - 1 - slots
        positions = np.where(slots < in_cart[:, None], of_cart, of_history)
        return window.read(events, positions, earlier + in_cart, self._times[rows])

    def _is_negative(
        self, recent_items: RecentItems, targets: Array, negatives: Array, importance: Array
    ) -> Array:
        """[rows, negatives]: false for a row's own target, and for the items in its history."""
        places = np.full(len(self._odds), -1)
        places[negatives[importance > 0]] = np.flatnonzero(importance)
        history = np.where(recent_items.weights > 0, recent_items.items, targets[:, None])
        own_places = places[np.c_[history, targets]]
        is_negative, is_drawn = np.ones((len(targets), len(negatives)), bool), own_places >= 0
        is_negative[is_drawn.nonzero()[0], own_places[is_drawn]] = False
        return is_negative

    def _batch(self, groups: Array, own_places: Array, rng: np.random.Generator) -> Arrays:
        """The rows at `own_places` among [groups, rows]. Masks are drawn for all, then cut."""
        inputs, rows = self._inputs, groups.ravel()[own_places]
        recent_items = self._recent_items(groups.ravel(), rng).take(own_places)
        targets = inputs.events.item_rows[rows]
        negatives, importance = sample_negatives(self._odds, rng)

        # With no times the counts hold the row itself. Taking it out would mark the target.
        group_times = self._times[groups[:, 0]]
        target_counts = inputs.past.counts(targets.reshape(_GROUPS, -1), group_times)
        negative_counts = inputs.past.counts(negatives[None], group_times)

        # Random bytes are several times quicker to draw than floats.
        noise = rng.integers(0, 256, (groups.size, query.POOLS + 1, self._width), np.uint8)
        free_dropout = _FREE_VECTOR_DROPOUT if self._sources.fields else 0
        keeps_free_vector = rng.random(len(self._odds), np.float32) >= free_dropout
        keeps_slot = rng.random((groups.size, inputs.window.slots)) >= _SLOT_DROPOUT
        return {
            "history": recent_items.items,
            "history_weights": np.where(
                keeps_slot[own_places], recent_items.weights, np.float32(0)
            ),
            "ages": recent_items.ages,
            "places": recent_items.places,
            "dropout_mask": noise[own_places] >= math.ceil(256 * network.DROPOUT),
            "target": targets,
            "target_counts": popularity.log_counts(target_counts.reshape(len(rows), -1)),
            "negatives": negatives,
            "negative_counts": popularity.log_counts(negative_counts).swapaxes(1, 2),
            "importance": importance,
            "is_negative": self._is_negative(recent_items, targets, negatives, importance),
            "free_mask": (keeps_free_vector & ~inputs.is_cold).astype(np.float32),
            "sources": self._sources.as_input(),
        }
