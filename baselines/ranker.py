"""What the baselines for lists share: from scores to the best items that a user has not had."""

import abc

import numpy as np
from scipy import sparse

from r3_keras.data import datasets, history
from r3_keras.evaluation import list_metrics
from r3_keras.lists import recommending
from r3_keras.numerics import progress, top
from r3_keras.numerics.arrays import Array


def pattern(rows: datasets.Ratings) -> sparse.csr_array:
    """[users, items] with 1 where a user had an item."""
    cells = np.ones(len(rows), np.float32), (rows.user_rows, rows.item_rows)
    return sparse.csr_array(cells, (len(rows.users), len(rows.items)))


class Ranker(abc.ABC):
    """A fitted baseline.

    Attributes:
        reads_time: Whether the moment of a request changes its list.
    """

    reads_time = False

    def __init__(self, train: datasets.Reviews) -> None:
        self.items, self.history = train.items, history.History.of(train)
        self._ties = np.argsort(list_metrics.by_popularity(train.items, train.counts("item")))

    @abc.abstractmethod
    def scores(self, user_rows: Array, moments: Array, k: int) -> Array:
        """[users, items], of which the best `k` count. The user may be `ids.UNKNOWN`."""

    def lists(self, user_rows: Array, moments: Array, k: int) -> Array:
        """[users, k] rows of `items`. A moment of NaN is after the newest row.

        Ties go to the more popular item, and never by ID.
        """
        blocks, size = [], len(self.items)
        parts = list(recommending.blocks_of(len(user_rows), 8 * size, k))
        for part in progress.of_steps(parts, "ranking"):
            when = np.nan_to_num(moments[part], nan=np.inf)
            scores = self.scores(user_rows[part], when, k)
            scores = scores.astype(np.result_type(scores, np.float32))
            who, places = self.history.rows_of(user_rows[part])
            scores[who, self.history.item_rows[places]] = -np.inf
            bar = np.take_along_axis(scores, top.largest(scores, k), 1).min(axis=1, keepdims=True)
            who, rows = np.divmod(np.flatnonzero(scores >= np.nan_to_num(bar)), size)
            order = np.lexsort([self._ties[rows], -scores[who, rows], who])
            block = recommending.Block.of(part, who, rows[order], who)
            blocks.append(recommending.Block(*(v[block.ranks <= k] for v in vars(block).values())))
        return list_metrics.as_grid(blocks, len(user_rows), min(k, size))
