"""What the baselines for lists share: from scores to the best items that a user has not had."""

import abc

import numpy as np
from scipy import sparse

from r3_keras.data.events import Events
from r3_keras.evaluation import list_metrics
from r3_keras.numerics import blocks, progress, top
from r3_keras.numerics.arrays import Array

# Where every item ties, a block takes about this many times the memory of its scores.
_COPIES = 8


def pattern(rows: Events) -> sparse.csr_array:
    """[users, items] with 1 where a user had an item."""
    cells = np.ones(len(rows), np.float32), (rows.user_rows, rows.item_rows)
    return sparse.csr_array(cells, (len(rows.users), len(rows.items)))


class Ranker(abc.ABC):
    """A fitted baseline.

    Attributes:
        reads_time: Whether the time of a request changes its list.
    """

    reads_time = False

    def __init__(self, train: Events) -> None:
        self.items, self.train = train.items, train
        self._ties = np.argsort(list_metrics.by_popularity(train.items, train.counts("item")))

    @abc.abstractmethod
    def scores(self, user_rows: Array, times: Array, k: int) -> Array:
        """[users, items], of which the best `k` count. The user may be `ids.UNKNOWN`."""

    def lists(self, user_rows: Array, times: Array, k: int) -> Array:
        """[users, k] rows of `items`. Ties go to the more popular item, and never by ID."""
        found, size = [], len(self.items)
        slices = list(blocks.for_dense_scores(len(user_rows), _COPIES * size, k))
        for block in progress.of_steps(slices, "lists"):
            scores = self.scores(user_rows[block], times[block], k)
            scores = scores.astype(np.result_type(scores, np.float32))
            scores[self.train.items_of(user_rows[block], until=times[block])] = -np.inf
            bar = np.take_along_axis(scores, top.largest(scores, k), 1).min(axis=1, keepdims=True)
            owners, item_rows = np.divmod(np.flatnonzero(scores >= np.nan_to_num(bar)), size)
            order = np.lexsort([self._ties[item_rows], -scores[owners, item_rows], owners])
            best = blocks.Block.of(block, owners, item_rows[order], owners)
            found.append(blocks.Block(*(column[best.ranks <= k] for column in vars(best).values())))
        return list_metrics.as_grid(found, len(user_rows), min(k, size))
