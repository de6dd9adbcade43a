"""Lists for many requests, made a block of requests at a time so that memory stays bounded."""

import dataclasses
import importlib.util
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from r3_keras.numerics import arrays, parallel
from r3_keras.numerics.arrays import Array

# 64 MB of scores for each thread.
_MAX_SCORES = 1 << 24
# Enough for a matrix product to run at full speed, and few enough to share out among the cores.
_MAX_REQUESTS = 512
# A search in tiles holds no whole row of scores, so only its lists bound the block.
_MAX_ENTRIES = 1_000_000
# A shortlist takes about this many times the memory of as many scores.
_SHORTLIST_COST = 8
# Blocks that each core finishes before any is handed on. They all wait in memory until then.
_BLOCKS_PER_CORE = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Block:
    """The lists of consecutive requests. Every field has one entry for each listed item.

    Attributes:
        positions: The request's place among all the requests, rising.
        ranks: The item's place on that list, from 1.
        item_rows: The item.
        values: Its predicted rating or its score.
    """

    positions: Array
    ranks: Array
    item_rows: Array
    values: Array

    @classmethod
    def of(cls, requests: slice, owners: Array, item_rows: Array, values: Array) -> Block:
        """From entries in that order, whose `owners` count from the start of `requests`."""
        ranks = 1 + arrays.places_in_runs(np.bincount(owners))
        return cls(owners + requests.start, ranks, item_rows, values)

    def after(self, rank: int) -> Block:
        """The entries that come later than `rank` on their lists."""
        kept = self.ranks > rank
        return Block(
            self.positions[kept], self.ranks[kept], self.item_rows[kept], self.values[kept]
        )

    def end(self) -> int:
        """How many requests have been answered, with this block."""
        return int(self.positions.max(initial=-1)) + 1


def for_dense_scores(requests: int, items: int, k: int) -> Iterator[slice]:
    """Cuts the requests into blocks whose [requests, items] scores fit in memory."""
    size = _MAX_SCORES // max(items, _SHORTLIST_COST * k)
    return arrays.slices(requests, max(min(size, _MAX_REQUESTS), 1))


def for_tiled_search(requests: int, k: int) -> Iterator[slice]:
    """Cuts the requests into blocks for a `tiled_search.TiledSearch`."""
    return arrays.slices(requests, max(min(_MAX_ENTRIES // k, _MAX_REQUESTS), 1))


def in_parallel[Result](
    work: Callable[[slice], Result], slices: Iterable[slice]
) -> Iterator[Result]:
    """`map`, on every core where there are several blocks and BLAS can be held to one thread."""
    slices = list(slices)
    if len(slices) < 2 or not importlib.util.find_spec("threadpoolctl"):
        yield from map(work, slices)
        return
    for group in arrays.slices(len(slices), _BLOCKS_PER_CORE * parallel.cores()):
        with parallel.single_threaded_blas():
            finished = list(parallel.imap(work, slices[group]))
        yield from finished
