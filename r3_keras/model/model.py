"""What a model answers: ratings, lists and similar items."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data import ids
from r3_keras.lists import recent, recommending
from r3_keras.model import contents
from r3_keras.numerics import arrays, top
from r3_keras.numerics.arrays import Array

_USERS_AT_ONCE = 512
_TILED_USERS, _TILED_ITEMS = 1000, 30_000
_NOTHING = np.empty(0, np.int64)


class Model(contents.Contents):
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
        self, users: ids.Ids | None = None, k: int = 10, *, show: Sequence[str] = (), **request: Any
    ) -> list[list[tuple[Any, ...]]]:
        """For each user, up to `k` (item, prediction), best first.

        The prediction is the rating; in a model with no ratings, the score. An unknown user gets
        what is popular now, and `knows` tells which users those are.

        Args:
            users: User IDs, or None for visitors known only by `after`.
            k: The most items for each user.
            show: Catalogue fields to add to each pair.
            **request: The fields of `recommending.Request`.
        """
        asked = errors.made(recommending.Request, "recommend", request)
        if users is None:
            users = [""] * (1 if asked.after is None else len(asked.after))
        rows = self.users.rows(users)
        return self._as_lists(len(rows), self.recommend_blocks(rows, k, asked), show)

    def similar(
        self, items: ids.Ids, k: int = 10, *, show: Sequence[str] = (), **filters: Any
    ) -> list[list[tuple[Any, ...]]]:
        """For each item, up to `k` (other item, score), most alike first; none for an unknown one.

        `show` is as for `recommend`, and `filters` are the fields of `recommending.Filters`.
        """
        rows, wanted = self.items.rows(items), errors.made(recommending.Filters, "similar", filters)
        return self._as_lists(len(rows), self.similar_blocks(rows, k, wanted), show)

    def _as_lists(
        self, count: int, blocks: Iterator[recommending.Block], show: Sequence[str]
    ) -> list[list[tuple[Any, ...]]]:
        shown = [self.catalogue.field(name) for name in ([show] if isinstance(show, str) else show)]
        lists: list[list[tuple[Any, ...]]] = [[] for _ in range(count)]
        for block in blocks:
            columns = [self.items.strings(block.item_rows), block.values.tolist()]
            columns += [field.strings(block.item_rows) for field in shown]
            entries = zip(*columns, strict=True)
            for position, entry in zip(block.positions.tolist(), entries, strict=True):
                lists[position].append(entry)
        return lists

    def _allowed(self, filters: recommending.Filters) -> Array | None:
        """Marks the items that pass, or None if all do."""
        allowed = np.full(len(self.items) + 1, filters.candidates is None)  # And the unknown one.
        for listed, verdict in ((filters.candidates, True), (filters.exclude, False)):
            if listed is not None:
                allowed[self.items.rows(listed)] = verdict
        allowed = allowed[:-1]
        if filters.min_ratings:
            allowed &= self.item_counts >= filters.min_ratings
        for condition in [filters.where] if isinstance(filters.where, str) else filters.where:
            allowed &= self.catalogue.matches(condition)
        return None if allowed.all() else allowed

    def recommend_blocks(
        self, user_rows: Array, k: int = 10, asked: recommending.Request | None = None
    ) -> Iterator[recommending.Block]:
        """Yields `recommend` for rows of `users`, a block at a time, as arrays."""
        errors.at_least(1, k=k)
        asked = asked or recommending.Request()
        lacks_history = "history" not in self.parts and asked.include_rated
        if asked.by == "next" and self.lists is None:
            raise errors.InputError(
                "This model has no ranking part; train again, or order by rating."
            )
        if asked.by is None and (self.lists is None or lacks_history):
            self._orders_by_rating  # noqa: B018
        elif asked.by != "rating":
            return self._by_next(user_rows, k, asked)
        return self._by_rating(user_rows, k, asked)

    @functools.cached_property
    def _orders_by_rating(self) -> None:
        """Says so, once."""
        self.folded("recommend")
        lacks = "ranking part" if self.lists is None else "history"
        warnings.warn(f"This model has no {lacks}, so lists are ordered by rating.", stacklevel=5)

    def _seen(self, user_rows: Array, session: tuple[Array, Array]) -> tuple[Array, Array]:
        who, places = self.history.rows_of(user_rows)
        return np.append(who, session[0]), np.append(self.history.item_rows[places], session[1])

    def _by_rating(
        self, user_rows: Array, k: int, asked: recommending.Request
    ) -> Iterator[recommending.Block]:
        tables, allowed = self.folded("recommend"), self._allowed(asked)
        users, items = tables.vectors
        ranker = self._ranker if allowed is None else top.Ranker(items, np.flatnonzero(allowed))
        sessions = asked.sessions(len(user_rows), self.items)

        def block(part: slice) -> recommending.Block:
            rows, seen = user_rows[part], (_NOTHING, _NOTHING)
            if not asked.include_rated:
                seen = self._seen(rows, _within(sessions, part))
            left_out = *seen, np.full(len(seen[0]), -np.inf, np.float32)
            who, item_rows, products = ranker.best(users[rows], left_out, k)
            return recommending.Block.of(part, who, item_rows, tables.to_ratings(products))

        yield from recommending.in_parallel(block, _tiles(len(user_rows), k))

    @functools.cached_property
    def _ranker(self) -> top.Ranker:
        return top.Ranker(self.folded("recommend").vectors[1], np.arange(len(self.items)))

    def requests(
        self, user_rows: Array, moments: Array, session: tuple[Array, Array]
    ) -> recent.Recent:
        """What the list model sees of these users, at these moments, after their sessions."""
        assert self.lists is not None
        found = self.lists.window.of_users(self.history, user_rows, moments)
        if len(session[0]):
            counts = np.bincount(session[0], minlength=len(found))
            found = found.followed_by(counts, session[1], self.lists.window.shortest_gap)
        return found

    def scores(self, asked: recent.Recent) -> Array:
        """[requests, items] by the list model. Only a moment in the past makes it build `past`."""
        assert self.lists is not None
        return self.lists.scores(asked, self.past if self._is_past(asked.moments) else None)

    def _is_past(self, moments: Array) -> bool:
        return self.lists is not None and bool((moments <= self.lists.window.newest).any())

    def _by_next(
        self, user_rows: Array, k: int, asked: recommending.Request
    ) -> Iterator[recommending.Block]:
        ranking, stars, allowed = self.lists, self.stars, self._allowed(asked)
        assert ranking is not None
        moments = asked.moments(len(user_rows), ranking.window.newest)
        sessions = asked.sessions(len(user_rows), self.items)
        barrier = None if allowed is None else np.where(allowed, np.float32(0), np.float32(-np.inf))
        size, ranker = len(self.items), None
        parts = recommending.blocks_of(len(user_rows), size, k)
        # Tiles are faster for many users and items, but take a while to lay out.
        if len(user_rows) >= _TILED_USERS and size >= _TILED_ITEMS and not self._is_past(moments):
            ranker = ranking.ranker(np.arange(size) if allowed is None else np.flatnonzero(allowed))
            parts = _tiles(len(user_rows), 2 * k)

        def block(part: slice) -> recommending.Block:
            rows, session = user_rows[part], _within(sessions, part)
            found = self.requests(rows, moments[part], session)
            who, had = (_NOTHING, _NOTHING) if asked.include_rated else self._seen(rows, session)

            def dislike(some: Array, item_rows: Array) -> Array:
                assert stars is not None
                return recommending.dislike(stars, rows[some], item_rows)

            def shortlist(some: Array, count: int) -> tuple[Array, Array]:
                assert ranker is not None
                is_own = np.isin(who, some)
                left_out = np.searchsorted(some, who[is_own]), had[is_own]
                return ranking.shortlist(ranker, found.take(some), left_out, count)

            penalty = dislike if stars else None
            if ranker is None:
                scores = self.scores(found)
                if barrier is not None:
                    scores += barrier
                scores[who, had] = -np.inf
                best = recommending.best(scores, k, penalty)
            else:
                best = recommending.best_of(shortlist, (len(rows), size), k, penalty)
            values = stars.predict_rows(rows[best[0]], best[1]) if stars else best[2]
            return recommending.Block.of(part, best[0], best[1], values)

        yield from recommending.in_parallel(block, parts)

    def similar_blocks(
        self, item_rows: Array, k: int, filters: recommending.Filters
    ) -> Iterator[recommending.Block]:
        """Yields `similar` for rows of `items`. With no ranking part, it compares the factors."""
        errors.at_least(1, k=k)
        allowed = self._allowed(filters)

        def block(part: slice) -> recommending.Block:
            rows = item_rows[part]
            if self.lists is None:
                directions = arrays.unit_rows(self.folded("similar").item_table[:, 1:])
                scores = directions[rows] @ directions.T
            else:
                scores = recommending.similarities(self.lists, rows)
            scores[np.arange(len(rows)), rows] = scores[rows == ids.UNKNOWN] = -np.inf
            if allowed is not None:
                scores[:, ~allowed] = -np.inf
            return recommending.Block.of(part, *recommending.best(scores, k))

        parts = recommending.blocks_of(len(item_rows), len(self.items), k)
        yield from recommending.in_parallel(block, parts)


def _tiles(users: int, k: int) -> Iterator[slice]:
    """Blocks of users for a `top.Ranker`."""
    return arrays.slices(users, max(1, min(_USERS_AT_ONCE, 1_000_000 // k)))


def _within(sessions: tuple[Array, Array], part: slice) -> tuple[Array, Array]:
    """The sessions of one block of users."""
    low, high = np.searchsorted(sessions[0], [part.start, part.stop])
    return sessions[0][low:high] - part.start, sessions[1][low:high]
