"""Training batches. Every random draw is made here, so that replicas and resumed fits agree."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from r3_keras.data import datasets, history
from r3_keras.lists import network, popularity, recent
from r3_keras.network import steps
from r3_keras.numerics.arrays import Array, Arrays

_GROUPS, _MOST_NEGATIVES = 8, 1024
_SLOT_DROPOUT = 0.1
# With fields, this share of the items lose their free embedding in each step, so that the fields
# learn to stand in for it, as they must for a new item.
_EMBEDDING_DROPOUT = 0.3
# An epoch takes each user's latest rows, so that no one account fills it.
_ROWS_A_USER, _ROWS_AN_EPOCH = 50, 1_000_000


def negatives_for(items: int) -> int:
    """How many items each batch samples."""
    return min(items, max(min(items // 2, _MOST_NEGATIVES), 256))


@dataclasses.dataclass(frozen=True)
class Uses:
    """Which content enters the item vectors."""

    text: bool
    fields: bool

    def as_input(self) -> Array:
        """As the network reads it."""
        return np.array([self.text, self.fields], np.float32)


class Batches:
    """The batches of one set of rows, which are sorted by user and time.

    Attributes:
        history: The rows.
        past: Their popularity.
        has_rows: Marks the items that have any.
    """

    def __init__(
        self,
        rows: datasets.Reviews,
        window: recent.Window,
        half_lives: Array,
        size: int,
        width: int,
    ) -> None:
        self.rows, self._window, self._size, self._width = rows, window, size, width
        self.history, self.past = history.History.of(rows), popularity.Popularity(rows, half_lives)
        self.has_rows = rows.counts("item") > 0
        self._moments = np.full(len(rows), np.inf) if np.isnan(window.newest) else rows.sort_times
        self._odds = np.sqrt(rows.counts("item"))
        starts, counts = (values[rows.user_rows] for values in self.history.spans)
        most = max(_ROWS_A_USER, 10 * np.median(rows.counts("user")[rows.counts("user") > 0]))
        self._targets = np.flatnonzero(starts + counts - np.arange(len(rows)) <= most)

    def length(self, extra: Array) -> int:
        """The batches of an `epoch`."""
        return -(-(min(len(self._targets), _ROWS_AN_EPOCH) + len(extra)) // self._size)

    def epoch(self, uses: Uses, extra: Array, share: steps.Share) -> Iterator[Arrays]:
        """One pass over the rows, and one more over those at `extra`."""
        rng = share.rng()
        rows = np.append(rng.permutation(self._targets)[:_ROWS_AN_EPOCH], extra)
        rows = np.resize(rng.permutation(rows), self.length(extra) * self._size)
        rows = rows[np.argsort(self._moments[rows], kind="stable")]
        groups = rng.permutation(rows.reshape(-1, self._size // _GROUPS))
        places, weights = zip(
            *map(share.of, np.arange(self._size).reshape(_GROUPS, -1)), strict=True
        )
        own, weight = np.concatenate(places), np.concatenate(weights) / _GROUPS
        for batch in groups.reshape(-1, _GROUPS, groups.shape[1]):
            yield self._batch(batch, own, uses, rng) | {"share": weight}

    def _recent(self, rows: Array) -> recent.Recent:
        """What each row's user had before it; in a set, every other item."""
        starts, counts = (values[self.rows.user_rows[rows]] for values in self.history.spans)
        back = (rows - starts)[:, None] - 1 - np.arange(self._window.slots)
        lengths = rows - starts if self._window.is_sequence else counts - 1
        places = starts[:, None] + back % counts[:, None]
        return self._window.read(self.history, places, lengths, self._moments[rows])

    def _negatives(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Distinct items by priority sampling, and how many items each stands for."""
        count = negatives_for(len(self._odds))
        priorities = np.append(self._odds / rng.uniform(1e-9, 1, len(self._odds)), 0)
        order = np.argpartition(-priorities, count)
        chosen = np.sort(order[:count])
        odds = np.append(self._odds, 0)[chosen]
        stands_for = np.maximum(priorities[order[count]] / np.maximum(odds, 1e-9), 1) * (odds > 0)
        return np.minimum(chosen, len(self._odds) - 1).astype(np.int32), stands_for

    def _batch(self, groups: Array, own: Array, uses: Uses, rng: np.random.Generator) -> Arrays:
        """The rows at `own` among [groups, rows]."""
        rows, moments, slots = groups.ravel()[own], self._moments[groups[:, 0]], self._window.slots
        asked, targets = self._recent(rows), self.rows.item_rows[rows]
        negatives, stands_for = self._negatives(rng)
        places = np.full(len(self._odds), len(negatives))
        places[negatives[stands_for > 0]] = np.flatnonzero(stands_for)
        had = places[np.c_[np.where(asked.pulls > 0, asked.items, targets[:, None]), targets]]
        is_rival, is_drawn = np.ones((len(rows), len(negatives)), bool), had < len(negatives)
        is_rival[is_drawn.nonzero()[0], had[is_drawn]] = False
        # With no times the counts hold the row itself. Taking it out would mark the target.
        counts = self.past.counts(targets.reshape(_GROUPS, -1), moments).reshape(len(rows), -1)
        kept = rng.integers(0, 256, (groups.size, network.POOLS + 1, self._width), np.uint8)[own]
        is_free = rng.random(len(self._odds), np.float32) >= uses.fields * _EMBEDDING_DROPOUT
        return {
            "history": asked.items,
            "pulls": asked.pulls * (rng.random((groups.size, slots)) >= _SLOT_DROPOUT)[own],
            "gaps": asked.gaps,
            "kept": kept >= np.uint8(np.ceil(256 * network.DROPOUT)),
            "target": targets,
            "target_popularity": popularity.features(counts),
            "negatives": negatives,
            "popularity": popularity.features(self.past.counts(negatives[None], moments)).swapaxes(
                1, 2
            ),
            "stands_for": stands_for.astype(np.float32),
            "is_rival": is_rival,
            "is_free": (is_free & self.has_rows).astype(np.float32),
            "uses": uses.as_input(),
        }
