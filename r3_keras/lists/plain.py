"""Lists that only count, which `r3 evaluate` sets beside a model's."""

import numpy as np

from r3_keras.data.requests import Requests
from r3_keras.evaluation import list_metrics
from r3_keras.lists import popularity
from r3_keras.lists.evidence import ListLog
from r3_keras.lists.own_items import OwnItems
from r3_keras.lists.recent import Window
from r3_keras.numerics import blocks, top
from r3_keras.numerics.arrays import Array

# For each method, the count that it goes by.
_COUNTS = {
    "most_popular": "popularity_all",
    "recently_popular": "popularity_recent",
    "own_items": "popularity_recent",  # After the user's own, by their faded frequency.
}
METHODS = tuple(_COUNTS)
# Too little to matter, but for the order of equal counts.
_TIE_BREAK = 1e-6
# Under this, a user's own items count alike whatever their ratings and times.
_WINDOW = Window(slots=0, is_sequence=True, lowest_rating=0.0, liked_rating=0.0, clock=None)


def lists(method: str, log: ListLog, requests: Requests, k: int) -> Array:
    """[requests, k] item rows, by the rows before each request."""
    events, column = log.wanted, popularity.NAMES.index(_COUNTS[method])
    items = len(events.items)
    ties = 1 - np.argsort(list_metrics.by_popularity(events.items, events.counts("item"))) / items

    def answer(block: slice) -> blocks.Block:
        some = requests.take(block)
        scores = np.empty((len(some), items), np.float32)
        for rows, counts in log.past.sweep(some.times, items):
            scores[rows] = counts[column] * (1 + _TIE_BREAK * ties) + _TIE_BREAK * ties
        if not some.lists_own(by_default=False):
            own = some.own_items(events)
            scores[own.owners, own.item_rows] = -np.inf
        elif method == "own_items":
            had = OwnItems.of(events, some, _WINDOW)
            frequencies = had.pair_signals["frequency_slow"]
            scores[had.pairs.owners, had.pairs.item_rows] = scores.max() * (2 + frequencies)
        return blocks.Block.of(block, *top.best(scores, k))

    found = blocks.in_parallel(answer, blocks.for_dense_scores(len(requests), items, k))
    return list_metrics.as_grid(found, len(requests), min(k, items))
