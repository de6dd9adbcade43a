"""From requests to lists: score every allowed item, push down likely dislikes, keep the best."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from r3_keras.data import factors, ids
from r3_keras.data.history import History
from r3_keras.data.requests import Requests
from r3_keras.lists import popularity
from r3_keras.lists.recent import RecentItems
from r3_keras.lists.tables import ListTables
from r3_keras.numerics import blocks, tiled_search, top
from r3_keras.numerics.arrays import Array

# A predicted rating is a dislike below this share of the scale: it would round to 2 of 5 stars.
_DISLIKED = 0.375
# What a score loses for the square of each further share: 6, or odds of 400, at 2 stars.
_DISLIKE_PENALTY = 400.0
# With fewer requests or items, laying out the tiles takes longer than the search saves.
_MIN_TILED_REQUESTS, _MIN_TILED_ITEMS = 1000, 30_000


@dataclasses.dataclass(frozen=True, eq=False)
class Recommender:
    """The list model's tables, with the users' histories and any model of the ratings."""

    tables: ListTables
    history: History
    ratings: factors.RatingPredictor | None

    @functools.cached_property
    def past(self) -> popularity.Popularity:
        """Popularity at any time. It takes a while to build, so requests for now do without."""
        return popularity.Popularity(self.history.latest, self.tables.half_lives)

    def on_clock(self, requests: Requests) -> Requests:
        """The requests, at their `Window.request_times`."""
        return dataclasses.replace(requests, times=self.tables.window.request_times(requests.times))

    def recent_items(self, requests: Requests) -> RecentItems:
        """What the tables see of these requests."""
        return self.tables.window.of_requests(self.history.latest, requests)

    def scores(self, recent_items: RecentItems) -> Array:
        """[requests, items]."""
        is_past = self.tables.window.is_past(recent_items.times).any()
        return self.tables.scores(recent_items, self.past if is_past else None)

    def lists(self, requests: Requests, k: int) -> Iterator[blocks.Block]:
        """Yields each request's `k` best items, with their predicted ratings or else scores."""
        requests, items = self.on_clock(requests), len(self.tables.vectors)
        is_large = len(requests) >= _MIN_TILED_REQUESTS and items >= _MIN_TILED_ITEMS
        if is_large and not self.tables.window.is_past(requests.times).any():
            search = self.tables.search(requests.candidates(items))
            choose = functools.partial(self._best_in_tiles, search)
            slices = blocks.for_tiled_search(len(requests), 2 * k)
        else:
            barrier = None
            if requests.allowed is not None:  # Adding it is faster than assigning by the mask.
                barrier = np.where(requests.allowed, np.float32(0), np.float32(-np.inf))
            choose = functools.partial(self._best_of_all, barrier)
            slices = blocks.for_dense_scores(len(requests), items, k)

        def answer(block: slice) -> blocks.Block:
            some = requests.take(block)
            owners, item_rows, values = choose(some, k)
            if self.ratings:
                values = self.ratings.predict_rows(some.user_rows[owners], item_rows)
            return blocks.Block.of(block, owners, item_rows, values)

        return blocks.in_parallel(answer, slices)

    def _best_of_all(self, barrier: Array | None, requests: Requests, k: int) -> top.Winners:
        scores = self.scores(self.recent_items(requests))
        if barrier is not None:
            scores += barrier
        scores[requests.hidden(self.history)] = -np.inf
        return top.best(scores, k, self._dislike_penalty(requests))

    def _best_in_tiles(
        self, search: tiled_search.TiledSearch, requests: Requests, k: int
    ) -> top.Winners:
        recent_items, (owners, item_rows) = (
            self.recent_items(requests),
            requests.hidden(self.history),
        )

        def shortlist(some: Array, size: int) -> tuple[Array, Array]:
            is_theirs = np.isin(owners, some)
            hidden = tiled_search.Adjustments.barring(
                np.searchsorted(some, owners[is_theirs]), item_rows[is_theirs]
            )
            return self.tables.shortlist(search, recent_items.take(some), hidden, size)

        shape = len(requests), len(self.tables.vectors)
        return top.best_of(shortlist, shape, k, self._dislike_penalty(requests))

    def _dislike_penalty(self, requests: Requests) -> top.Penalty | None:
        """For predictions below both `_DISLIKED` and the user's rating of an average item."""
        if (ratings := self.ratings) is None:
            return None
        low, high = ratings.scale

        def penalty(some: Array, item_rows: Array) -> Array:
            item_rows = np.hstack([item_rows, np.full((len(some), 1), ids.UNKNOWN)])
            user_rows = np.repeat(requests.user_rows[some], item_rows.shape[1])
            predicted = ratings.predict_rows(user_rows, item_rows.ravel()).reshape(item_rows.shape)
            threshold = np.minimum(predicted[:, -1:], low + _DISLIKED * (high - low))
            shortfall = np.maximum(threshold - predicted[:, :-1], 0) / ((high - low) or 1)
            return _DISLIKE_PENALTY * shortfall**2

        return penalty
