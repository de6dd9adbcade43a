"""What the baselines for lists share: from scores to the best items that may be listed."""

import abc

import numpy as np
from scipy import sparse

from r3_keras.data.events import Events
from r3_keras.data.requests import ItemLists, Requests
from r3_keras.evaluation import list_metrics
from r3_keras.numerics import arrays, blocks, progress, top
from r3_keras.numerics.arrays import Array

# Where every item ties, a block takes about this many times the memory of its scores.
_COPIES = 8


def pattern(rows: Events) -> sparse.csr_array:
    """[users, items] with 1 where a user had an item."""
    cells = np.ones(len(rows), np.float32), (rows.user_rows, rows.item_rows)
    return sparse.csr_array(cells, (len(rows.users), len(rows.items))).sign()


def faded(train: Events, requests: Requests, fade: float) -> sparse.csr_array:
    """[requests, items] the history, session and cart. A basket counts `fade` of the next."""
    count, sessions, carts = len(requests), requests.sessions, requests.carts
    (starts, lengths), numbers = requests.spans(train), train.column("baskets")
    owners, positions = np.repeat(np.arange(count), lengths), arrays.ranges(starts, lengths)
    seen, has_cart = sessions.counts(count), carts.counts(count) > 0
    newest = numbers.take(starts + lengths - 1, mode="clip") + seen + has_cart
    baskets_back = np.concatenate(
        [
            newest[owners] - numbers[positions],
            (seen + has_cart)[sessions.owners] - 1 - arrays.places_in_runs(seen),
            np.zeros(len(carts)),
        ]
    )
    had = ItemLists(owners, train.item_rows[positions]) + sessions + carts
    cells = fade**baskets_back, (had.owners, had.item_rows)
    return sparse.csr_array(cells, (count, len(train.items)), np.float32)


class Ranker(abc.ABC):
    """A fitted baseline."""

    def __init__(self, train: Events) -> None:
        self.items, self.train = train.items, train
        self._ties = np.argsort(list_metrics.by_popularity(train.items, train.counts("item")))

    @abc.abstractmethod
    def scores(self, requests: Requests, k: int) -> Array:
        """[requests, items], of which the best `k` count. The user may be `ids.UNKNOWN`."""

    def lists(self, requests: Requests, k: int) -> Array:
        """[requests, k] rows of `items`. Ties go to the more popular item, and never by ID."""
        found, size = [], len(self.items)
        slices = list(blocks.for_dense_scores(len(requests), _COPIES * size, k))
        for block in progress.of_steps(slices, "lists"):
            some = requests.take(block)
            scores = self.scores(some, k)
            scores = scores.astype(np.result_type(scores, np.float32))
            hidden = some.carts if some.include_rated else some.own_items(self.train) + some.carts
            scores[hidden.owners, hidden.item_rows] = -np.inf
            bar = top.floor(scores, k)
            owners, item_rows = np.divmod(np.flatnonzero(scores >= np.nan_to_num(bar)), size)
            order = np.lexsort([self._ties[item_rows], -scores[owners, item_rows], owners])
            best = blocks.Block.of(block, owners, item_rows[order], owners)
            found.append(blocks.Block(*(column[best.ranks <= k] for column in vars(best).values())))
        return list_metrics.as_grid(found, len(requests), min(k, size))
