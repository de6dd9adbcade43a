"""The list model's tables: all that it has learned, but for the users' histories."""

import dataclasses
import functools

import numpy as np

from r3_keras.lists import popularity, query, recent
from r3_keras.lists.neighbours import Neighbours
from r3_keras.lists.popularity import HALF_LIVES
from r3_keras.lists.recent import RecentItems
from r3_keras.lists.reranker import Reranker
from r3_keras.numerics import arrays, tiled_search
from r3_keras.numerics.arrays import Array

# In `similarities`, a close neighbour gains about 0.2: it orders items whose cosines are alike.
_SIMILAR_NEIGHBOUR_WEIGHT = 0.5
# So many vectors stay in the processor's cache, which makes a large table three times as fast.
_TRANSPOSED_AT_ONCE = 1000


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ListTables:
    """The network, the counts, the neighbours and the re-ranker.

    Attributes:
        vectors: [items, width] of length 1. They serve the history and the candidates.
        query: The weights that make a query of them.
        window: How a history is read.
        half_lives: See `popularity.half_lives`.
        counts: [items, half-lives] after the newest row.
        median_counts: [half-lives] a typical item's, which a promoted one is credited with.
        repeat_rates: [items] see `popularity.repeat_rates`.
        basket_sizes: [items] see `popularity.basket_sizes`.
        is_cold: [items] marks those that had no row in training.
        is_new: Marks those of them that came after it. The others sat unsold through it.
        is_promoted: Marks the new items that the catalogue describes.
        followers: The items that people had with, soon after or soon before each item.
        successors: The items that people took next after each.
        lookalikes: The items whose catalogue fields are most like each item's.
        complements: The best sellers of the categories that go with each item's.
        reranker: What orders the candidates.
        lists_again: Whether people come back for their own items, which are then listed.
        bonuses: Added to a promoted item's score: for a user with a history, and in a session or
            a cart. One just seen says more of what is alike, so that needs less.
    """

    vectors: Array
    query: query.Weights
    window: recent.Window
    half_lives: Array
    counts: Array
    median_counts: Array
    repeat_rates: Array
    basket_sizes: Array
    is_cold: Array
    is_new: Array
    is_promoted: Array
    followers: Neighbours
    successors: Neighbours
    lookalikes: Neighbours
    complements: Neighbours
    reranker: Reranker
    lists_again: bool = False
    bonuses: tuple[float, float] = (0.0, 0.0)

    @functools.cached_property
    def promoted(self) -> Array:
        """The rows of the promoted items."""
        return np.flatnonzero(self.is_promoted)

    def log_counts(self, counts: Array, item_rows: Array | slice = slice(None)) -> Array:
        """What the score reads of these items' [..., half-lives] counts."""
        if len(self.promoted):
            counts = np.maximum(counts, self.is_promoted[item_rows][..., None] * self.median_counts)
        return popularity.log_counts(counts)

    @functools.cached_property
    def item_columns(self) -> Array:
        """[width + half-lives, items]: the vectors above the log counts after the newest row."""
        items, width = self.vectors.shape
        columns = np.empty((width + HALF_LIVES, items), np.float32)
        for some in arrays.slices(items, _TRANSPOSED_AT_ONCE):
            columns[:width, some] = self.vectors[some].T
        columns[width:] = self.log_counts(self.counts).T
        return columns

    def queries(self, recent_items: RecentItems) -> Array:
        """[requests, width + half-lives]. Times `item_columns`, they give the network's scores."""
        return np.hstack(
            query.query(
                self.query,
                self.vectors[recent_items.items],
                recent_items.weights,
                recent_items.ages,
                recent_items.places,
                is_sequence=self.window.is_sequence,
            ),
            dtype=np.float32,
        )

    def search(self, candidates: Array) -> tiled_search.TiledSearch:
        """Searches the network's scores. Its queries have the counts' weights first."""
        items = np.roll(self.item_columns.T, HALF_LIVES, axis=1)
        return tiled_search.TiledSearch(items, candidates, biases=HALF_LIVES)

    def similarities(self, item_rows: Array) -> Array:
        """[asked, items]: the cosine of the vectors, plus a little for being a neighbour."""
        scores = self.vectors[item_rows] @ self.item_columns[:-HALF_LIVES]
        for table in (self.followers, self.lookalikes):
            cells = np.arange(len(item_rows))[:, None], table.rows[item_rows]
            np.add.at(scores, cells, _SIMILAR_NEIGHBOUR_WEIGHT * np.sqrt(table.weights[item_rows]))
        # For an item with no vector, a score of 0 means that nothing is known.
        for row in np.flatnonzero(~self.vectors[item_rows].any(axis=1)):
            scores[row, scores[row] == 0] = -np.inf
        return scores
