"""One page of each ranked list, with at most so many items of one brand or category."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array
from r3_keras.numerics.blocks import Block

# Ranks some of the requests to a depth. A shallower ranking must be the start of a deeper one.
type Rank = Callable[[slice | Array, int], Iterator[Block]]

# A ranking of 100 costs the same as one of 10. Whenever one falls short, the next goes deeper.
_FIRST_DEPTH, _GROWTH = 100, 10
# These many requests' pages wait in memory together, and these many items are looked at together.
_REQUESTS, _STEP = 8192, 32


@dataclasses.dataclass(frozen=True, eq=False)
class Cap:
    """At most `most` listed items may share a value. `groups` is the field's; see `Field`."""

    groups: Array
    most: int

    def room(self, allowed: Array | None) -> int:
        """A bound on the length of any list under this cap."""
        commonest = self.groups[:, 0]
        counts = np.bincount(commonest if allowed is None else commonest[allowed], minlength=1)
        return int(counts[0] + np.minimum(counts[1:], self.most).sum())


def _within(caps: Sequence[Cap], item_rows: Array, length: int) -> list[int]:
    """The places of the first `length` items that each fit beside those before them."""
    kept: list[int] = []
    counts = [collections.Counter[int]() for _ in caps]
    full: list[set[int]] = [set() for _ in caps]
    start = 0
    while start < len(item_rows):
        places = np.arange(start, start := min(2 * start + _STEP, len(item_rows)))
        for cap, values in zip(caps, full, strict=True):
            if values:  # Far down a list, most items can be ruled out at once.
                places = places[~np.isin(cap.groups[item_rows[places]], list(values)).any(axis=1)]
        groups = zip(*(cap.groups[item_rows[places]].tolist() for cap in caps), strict=True)
        for place, own in zip(places.tolist(), groups, strict=True):
            if all(map(set.isdisjoint, full, own, strict=True)):
                kept.append(place)
                if len(kept) == length:
                    return kept
                for cap, count, values, each in zip(caps, counts, full, own, strict=True):
                    count.update(each)
                    values.update(value for value in each if value and count[value] >= cap.most)
    return kept


def _capped(rank: Rank, positions: Array, caps: Sequence[Cap], length: int) -> Block:
    """These requests' lists, each ranked as deep as it takes to fill it."""
    none = np.empty(0, np.int64)
    found, depth = [(none, none, np.empty(0, np.float32))], max(_FIRST_DEPTH, 2 * length)
    while len(positions):
        short = []
        for block in rank(positions, depth):
            owners, starts, sizes = np.unique(
                block.positions, return_index=True, return_counts=True
            )
            for owner, start, size in zip(positions[owners], starts, sizes, strict=True):
                kept = start + np.array(_within(caps, block.item_rows[start:][:size], length), int)
                if len(kept) < length and size == depth:
                    short.append(owner)
                else:
                    found.append(
                        (np.full(len(kept), owner), block.item_rows[kept], block.values[kept])
                    )
        positions, depth = np.array(short, int), depth * _GROWTH
    owners, item_rows, values = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(owners, kind="stable")
    return Block.of(slice(0, None), owners[order], item_rows[order], values[order])


@dataclasses.dataclass(frozen=True, eq=False)
class Page:
    """The `k` items that follow the first `offset`, in a list that keeps to the `caps`."""

    k: int
    offset: int = 0
    caps: Sequence[Cap] = ()

    def of(self, rank: Rank, requests: int, allowed: Array | None) -> Iterator[Block]:
        """Yields each request's page. Its ranks are those in the whole list."""
        length = self.offset + self.k
        if not self.caps:
            lists = rank(slice(0, requests), length)
        else:
            length = max(min(length, *(cap.room(allowed) for cap in self.caps)), 1)
            lists = (
                _capped(rank, np.arange(some.start, some.stop), self.caps, length)
                for some in arrays.slices(requests, _REQUESTS)
            )
        return (block.after(self.offset) for block in lists) if self.offset else lists
