"""Two item-kNN tables of what people had together. Both cost time linear in the rows.

Followers were had with an item, soon after it or soon before. Successors are what is taken next:
those that came after it, as a sequel does; or where baskets are large, the rest of its basket.
"""

import numpy as np
from scipy import sparse

from r3_keras.data import baskets
from r3_keras.data.events import Events
from r3_keras.lists import item_knn, popularity
from r3_keras.lists.neighbours import Neighbours
from r3_keras.lists.recent import Window
from r3_keras.numerics.arrays import Array

# Two items this many rows apart or fewer are a pair. In a sequence each further row counts this
# much of the one before, and the later item says less about the earlier than the other way round.
_MAX_DISTANCE, _DECAY, _BACKWARD_WEIGHT = 14, 0.8, 0.4
# A large log has pairs enough, so it takes only the nearer ones. That bounds the memory.
_MAX_PAIRS, _MIN_DISTANCE = 20_000_000, 3
# A set's order is arbitrary, so all its pairs count alike.
_SET_WEIGHT = 0.4
# Added to each count in the cosine's denominator, so that one shared user makes no close pair.
_SHRINKAGE = 3.0
# A basket of two counts as the mean of a pair's two directions.
_BASKET_WEIGHT = 0.7
# A pair counts half once this share of the rows has come after it, since ranges and seasons change.
_HALF_LIFE = 0.5
# The powers of an item's count and of its follower's that their pairs are divided by. Under the
# cosine's own 0.5, rare items fill the table of a common one, such as bread.
_COSINE = 0.5, 0.25


def of(events: Events, window: Window) -> tuple[Neighbours, Neighbours]:
    """The followers and the successors."""
    weights = popularity.row_strengths(events) * popularity.recency(events, _HALF_LIFE)
    counts = np.bincount(events.item_rows, weights, len(events.items)) + _SHRINKAGE
    roots = np.sqrt(weights * popularity.user_weights(events)[events.user_rows], dtype=np.float32)
    typical = np.average(counts, weights=counts)

    def table(pairs: sparse.csr_array, source_power: float, target_power: float) -> Neighbours:
        """Divides each pair, in place, by these powers of its two items' counts."""
        sources = np.repeat(np.arange(len(counts), dtype=np.int32), np.diff(pairs.indptr))
        of_sources = ((counts / typical) ** -source_power / typical).astype(np.float32)
        of_targets = ((counts / typical) ** -target_power).astype(np.float32)
        pairs.data *= of_sources[sources] * of_targets[pairs.indices] * (sources != pairs.indices)
        return item_knn.to_table(pairs, events.items)

    forward = _forward(events, roots, window.is_sequence)
    pairs = forward + forward.T.tocsr() * np.float32(_BACKWARD_WEIGHT if window.is_sequence else 1)
    pairs += _in_one_basket(events, roots, 0.5)
    followers = table(pairs, *_COSINE)
    del pairs
    if window.has_large_baskets:  # The chance that another item of this one's basket is that one.
        return followers, table(_in_one_basket(events, roots, 1), 1, 0)
    if window.is_sequence:
        return followers, table(forward, *_COSINE)
    return followers, Neighbours.none(len(counts))


def _forward(events: Events, weights: Array, is_sequence: bool) -> sparse.csr_array:
    """[items, items]: how often one came in a basket soon after another's."""
    numbers, item_rows = events.column("baskets"), events.item_rows
    forward = sparse.csr_array((len(events.items),) * 2, dtype=np.float32)
    farthest = int(np.clip(_MAX_PAIRS // len(events), _MIN_DISTANCE, _MAX_DISTANCE))
    for distance in range(1, farthest + 1):
        is_pair = events.user_rows[distance:] == events.user_rows[:-distance]
        first = np.flatnonzero(is_pair & (numbers[distance:] != numbers[:-distance]))
        second = first + distance
        closeness = np.float32(_DECAY ** (distance - 1) if is_sequence else _SET_WEIGHT)
        cells = closeness * weights[first] * weights[second], (item_rows[first], item_rows[second])
        forward += sparse.csr_array(cells, forward.shape)
    return forward


def _in_one_basket(events: Events, weights: Array, power: float) -> sparse.csr_array:
    """[items, items]: how often two were in one basket, over this power of its size."""
    starts, sizes = baskets.bounds(events)
    rows = np.flatnonzero(sizes > 1)
    pieces = rows - (rows - starts[rows]) % item_knn.MAX_BASKET
    values = np.sqrt(_BASKET_WEIGHT / (sizes[rows] - 1) ** power) * weights[rows]
    shape = len(events), len(events.items)
    contents = sparse.csr_array((values, (pieces, events.item_rows[rows])), shape, np.float32)
    return contents.T.tocsr() @ contents
