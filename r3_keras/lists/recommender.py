"""From requests to lists: gather candidates, re-rank them, and push down likely dislikes."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from r3_keras.data import factors, ids
from r3_keras.data.events import Events
from r3_keras.data.requests import Requests
from r3_keras.data.times import DAY, NOW
from r3_keras.lists import evidence as evidence_module
from r3_keras.lists.candidates import Candidates
from r3_keras.lists.evidence import Evidence, ListLog
from r3_keras.lists.tables import ListTables
from r3_keras.numerics import blocks, tiled_search, top
from r3_keras.numerics.arrays import Array

# A predicted rating is a dislike below this share of the scale: it would round to 2 of 5 stars.
_DISLIKED = 0.375
# What a score loses for the square of each further share: 6, or odds of 400, at 2 stars.
_DISLIKE_PENALTY = 400.0
# With fewer requests or items, laying out the tiles takes longer than the search saves.
_MIN_TILED_REQUESTS, _MIN_TILED_ITEMS = 1000, 30_000
# Beyond the candidates, each item's score is this much below the last one's.
_TAIL_STEP = 0.01


@dataclasses.dataclass(frozen=True, eq=False)
class Recommender:
    """The list model's tables, with the users' histories and any model of the ratings."""

    tables: ListTables
    log: ListLog
    ratings: factors.RatingPredictor | None = None

    def on_clock(self, requests: Requests) -> Requests:
        """The requests, at their `Window.request_times`."""
        return dataclasses.replace(requests, times=self.tables.window.request_times(requests.times))

    def evidence(self, requests: Requests) -> Evidence:
        """What the model knows of one block of requests."""
        return Evidence(self.tables, self.log, self.on_clock(requests))

    def week_before(self, request: Requests) -> Events:
        """The rows of the week up to one request."""
        (time,) = self.on_clock(request).times
        return self._latest_week if time == NOW else self._week_up_to(time)

    @functools.cached_property
    def _latest_week(self) -> Events:
        return self._week_up_to(self.tables.window.seconds(np.array(NOW)))

    def _week_up_to(self, end: Array) -> Events:
        events = self.log.wanted
        return events.take(np.flatnonzero((events.times <= end) & (events.times > end - 7 * DAY)))

    def lists(self, requests: Requests, k: int) -> Iterator[blocks.Block]:
        """Yields each request's `k` best items, with their predicted ratings or else scores."""
        items, search = len(self.tables.vectors), None
        slices = blocks.for_dense_scores(len(requests), items, k)
        is_large = len(requests) >= _MIN_TILED_REQUESTS and items >= _MIN_TILED_ITEMS
        if is_large and not self.tables.window.is_past(self.on_clock(requests).times).any():
            search = self.tables.search(requests.candidates(items))
            slices = blocks.for_tiled_search(len(requests), 2 * k)

        def answer(block: slice) -> blocks.Block:
            some = requests.take(block)
            item_rows, scores = self._ranked(self.evidence(some), k, search)
            owners, places, values = top.best(scores, k)
            listed = item_rows[owners, places]
            if self.ratings:
                values = self.ratings.predict_rows(some.user_rows[owners], listed)
            return blocks.Block.of(block, owners, listed, values)

        return blocks.in_parallel(answer, slices)

    def _ranked(
        self, evidence: Evidence, k: int, search: tiled_search.TiledSearch | None
    ) -> tuple[Array, Array]:
        """[requests, any] item rows and their scores, which hold each request's best `k`.

        The candidates do not depend on `k`, so a short list is the start of a longer one. A list
        that outruns them goes on in the first stage's order.
        """
        candidates = evidence.candidates(search)
        scores = evidence.scores(candidates) - self._dislike_penalty(evidence.requests, candidates)
        if k <= min(evidence_module.FROM_NETWORK, evidence_module.FROM_OWN):
            return candidates.item_rows, scores
        tail = np.hstack([evidence.best_new(k, search), evidence.best_own(k)])
        lowest = np.min(scores, axis=1, where=candidates.is_valid, initial=0)
        tail_scores = lowest[:, None] - _TAIL_STEP * np.arange(1, tail.shape[1] + 1)
        tail_scores.ravel()[candidates.find(np.maximum(tail, 0))[0]] = -np.inf
        tail_scores[tail < 0] = -np.inf
        return np.hstack([candidates.item_rows, tail]), np.hstack([scores, tail_scores])

    def _dislike_penalty(self, requests: Requests, candidates: Candidates) -> Array | float:
        """For predictions below both `_DISLIKED` and the user's rating of an average item."""
        if (ratings := self.ratings) is None:
            return 0.0
        low, high = ratings.scale
        item_rows = np.hstack([candidates.item_rows, np.full((len(requests), 1), ids.UNKNOWN)])
        user_rows = np.repeat(requests.user_rows, item_rows.shape[1])
        predicted = ratings.predict_rows(user_rows, item_rows.ravel()).reshape(item_rows.shape)
        threshold = np.minimum(predicted[:, -1:], low + _DISLIKED * (high - low))
        shortfall = np.maximum(threshold - predicted[:, :-1], 0) / ((high - low) or 1)
        return _DISLIKE_PENALTY * shortfall**2
