"""What a model answers: ratings, lists and similar items."""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data import ids
from r3_keras.data.requests import Requests
from r3_keras.lists.evidence import ListLog
from r3_keras.lists.recommender import Recommender
from r3_keras.model import listings
from r3_keras.model.contents import Contents
from r3_keras.model.listings import Listing
from r3_keras.model.options import Filters, ListOptions
from r3_keras.model.pages import Page
from r3_keras.numerics import blocks, tiled_search, top
from r3_keras.numerics.arrays import Array
from r3_keras.ratings import answers


class Model(Contents):
    """A trained model. It never changes, and is safe to share between threads."""

    def predict(self, users: ids.Ids, items: ids.Ids, *, interval: float | None = None) -> Any:
        """One rating on the scale for each pair. An unknown ID counts as an average one.

        With an `interval` such as 0.8, it returns three arrays: those ratings, and the low and
        high ends between which that share of the true ratings falls.
        """
        predicted = self.rating_predictor("predict").predict(users, items)
        if interval is None:
            return predicted
        rows = self.users.rows(users), self.items.rows(items)
        return predicted, *self.folded("An interval").interval(predicted, rows, interval)

    def knows(self, users: ids.Ids = (), items: ids.Ids = ()) -> tuple[Array, Array]:
        """Which of these users, and which of these items, the model was trained on."""
        return self.users.rows(users) >= 0, self.items.rows(items) >= 0

    def recommend(
        self, users: ids.Ids | None = None, k: int = 10, *, show: Sequence[str] = (), **options: Any
    ) -> list[Listing]:
        """For each user, up to `k` (item, prediction), best first.

        The prediction is the rating; in a model with no ratings, the score. An unknown user gets
        what is popular now, and `knows` tells which users those are.

        Args:
            users: User IDs, or None for visitors known only by `after` or `cart`.
            k: The most items for each user.
            show: Catalogue fields to add to each pair.
            **options: The fields of `ListOptions`.
        """
        chosen = errors.made(ListOptions, "recommend", options)
        if users is None:
            given = chosen.cart if chosen.after is None else chosen.after
            users = [""] * (1 if given is None else len(given))
        requests = chosen.requests(self, self.users.rows(users))
        found = self.recommend_blocks(requests, chosen.page(self, k), chosen.by)
        return listings.of(self, len(requests), found, show, chosen)

    def similar(
        self, items: ids.Ids, k: int = 10, *, show: Sequence[str] = (), **filters: Any
    ) -> list[Listing]:
        """For each item, up to `k` (other item, score), most alike first; none for an unknown one.

        `show` is as for `recommend`, and `filters` are the fields of `Filters`.
        """
        item_rows, chosen = self.items.rows(items), errors.made(Filters, "similar", filters)
        found = self.similar_blocks(item_rows, k, chosen)
        return listings.of(self, len(item_rows), found, show, chosen)

    @functools.cached_property
    def recommender(self) -> Recommender:
        """What makes lists in the order "next"."""
        if self.lists is None:
            raise errors.InputError(
                "This model has no list model; train again, or order by rating."
            )
        history = self.parts.history.require("recommend")
        log = ListLog(history.wanted, self.lists.half_lives, history.disliked)
        return Recommender(self.lists, log, self.ratings)

    def recommend_blocks(
        self, requests: Requests, page: Page, by: str | None = None
    ) -> Iterator[blocks.Block]:
        """Yields `recommend`'s lists a block of requests at a time, as arrays."""
        if by is None and (self.lists is None or (requests.include_rated and not self.history)):
            by = self._fallback_order
        ranked = self._by_rating(requests) if by == "rating" else self.recommender.lists
        return page.of(
            lambda some, depth: ranked(requests.take(some), depth), len(requests), requests.allowed
        )

    def _by_rating(self, requests: Requests) -> Callable[[Requests, int], Iterator[blocks.Block]]:
        tables = self.folded("recommend")
        if requests.only == "again":
            raise errors.InputError("only again needs the list model's order; drop by rating.")
        history = None if requests.lists_own(False) else self.parts.history.require("recommend")
        if requests.allowed is self._on_sale:
            search = self._search_by_rating
        else:
            search = answers.search_of(tables, requests.candidates(len(self.items)))
        return functools.partial(answers.highest_rated, tables, search, history)

    @functools.cached_property
    def _on_sale(self) -> Array | None:
        return Filters().allowed(self)

    @functools.cached_property
    def _fallback_order(self) -> str:
        """The order by rating. Being cached, it is announced only once."""
        self.folded("recommend")
        lacks = "list model" if self.lists is None else "history"
        warnings.warn(f"This model has no {lacks}, so lists are ordered by rating.", stacklevel=5)
        return "rating"

    @functools.cached_property
    def _search_by_rating(self) -> tiled_search.TiledSearch:
        on_sale = np.ones(len(self.items)) if self._on_sale is None else self._on_sale
        return answers.search_of(self.folded("recommend"), np.flatnonzero(on_sale))

    def similar_blocks(self, item_rows: Array, k: int, filters: Filters) -> Iterator[blocks.Block]:
        """Yields `similar` for rows of `items`. With no list model, it compares the factors."""
        page, allowed = filters.page(self, k), filters.allowed(self)

        def answer(asked: Array, depth: int, block: slice) -> blocks.Block:
            asked = asked[block]
            if self.lists:
                scores = self.lists.similarities(asked)
            else:
                scores = answers.similarities(self.folded("similar"), asked)
            scores[np.arange(len(asked)), asked] = scores[asked == ids.UNKNOWN] = -np.inf
            if allowed is not None:
                scores[:, ~allowed] = -np.inf
            return blocks.Block.of(block, *top.best(scores, depth))

        def ranked(some: slice | Array, depth: int) -> Iterator[blocks.Block]:
            slices = blocks.for_dense_scores(len(item_rows[some]), len(self.items), depth)
            return blocks.in_parallel(functools.partial(answer, item_rows[some], depth), slices)

        return page.of(ranked, len(item_rows), allowed)
