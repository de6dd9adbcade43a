"""Lists that only count, which `r3 evaluate` sets beside a model's."""

import numpy as np

from r3_keras.data import ids
from r3_keras.data.events import Events
from r3_keras.data.requests import ItemLists, Requests
from r3_keras.evaluation import list_metrics
from r3_keras.lists import popularity
from r3_keras.lists.evidence import ListLog
from r3_keras.lists.own_items import OwnItems
from r3_keras.lists.recent import Window
from r3_keras.numerics import arrays, blocks, top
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
    items, lists_own = len(events.items), requests.lists_own(by_default=False)
    ties = np.argsort(list_metrics.by_popularity(events.items, events.counts("item")))
    tie_breaks = (_TIE_BREAK * (1 - ties / items)).astype(np.float32)
    # Popularity is the same for all who ask at one time, so only its head is ranked for each.
    widths = np.minimum(k + requests.spans(events)[1], items)
    grid = np.full((len(requests), min(k, items)), ids.UNKNOWN)
    for positions, counts in log.past.sweep(requests.times, items):
        scores = counts[column] * (1 + tie_breaks) + tie_breaks
        if requests.allowed is not None:
            scores[~requests.allowed] = -np.inf
        head = top.best(scores[None], int(widths[positions].max()))[1]
        if lists_own and method != "own_items":
            grid[positions, : len(head[:k])] = head[:k]
            continue
        for block in blocks.for_dense_scores(len(positions), len(head), k):
            found = _with_own_items(head, events, requests.take(positions[block]), k)
            grid[positions[block], : found.shape[1]] = found
    return grid


def _with_own_items(head: Array, events: Events, requests: Requests, k: int) -> Array:
    """The popular `head` less each user's own items; which come first, if they may be listed."""
    own = OwnItems.of(events, requests, _WINDOW)
    rest = ItemLists(np.repeat(np.arange(len(requests)), len(head)), np.tile(head, len(requests)))
    is_new = ~np.isin(rest.keys(len(events.items)), own.pairs.keys(len(events.items)))
    found = ItemLists(rest.owners[is_new], rest.item_rows[is_new])
    if requests.lists_own(by_default=False):
        allowed = np.ones(len(events.items), bool) if requests.allowed is None else requests.allowed
        first = own.most_frequent(k, allowed[own.pairs.item_rows])
        found = ItemLists(np.nonzero(first >= 0)[0], first[first >= 0]) + found
    order = np.argsort(found.owners, kind="stable")
    return arrays.padded(found.owners[order], found.item_rows[order], len(requests), k)
