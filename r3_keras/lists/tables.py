"""The list model's tables, and the scores that they give.

    score = query · item vector + popularity's weights · log counts + boosts from neighbours

A blend, fitted to held-out rows, weighs each term by the kind of request.
"""

import dataclasses
import functools

import numpy as np

from r3_keras.lists import neighbours, popularity, query, recent
from r3_keras.lists.neighbours import Neighbours
from r3_keras.lists.popularity import HALF_LIVES
from r3_keras.lists.recent import RecentItems
from r3_keras.numerics import arrays, tiled_search
from r3_keras.numerics.arrays import Array

# The blend's rows: the features of a request. Its weights are the sum of these rows, each times
# its feature. A request is live if it has a history and comes after the newest row.
CONTEXTS = (
    "history",
    "just active",
    "time away",
    "length of history",
    "no history",
    "live",
    "live, time away",
    "stale counts",
)
# The blend's columns: the terms of the score.
QUERY, GATED_COUNTS = 0, 1
COUNTS = slice(2, 2 + HALF_LIVES)
FOLLOWER_BOOSTS = slice(COUNTS.stop, COUNTS.stop + len(neighbours.BOOSTS))
LOOKALIKE_BOOSTS = slice(FOLLOWER_BOOSTS.stop, FOLLOWER_BOOSTS.stop + len(neighbours.BOOSTS))
TERMS = LOOKALIKE_BOOSTS.stop

# A user is just active below this share of the greatest age, which is within 15 hours.
_JUST_ACTIVE = 0.25
# These make the log of a history's length about 0 at seven items, and about as wide as the others.
_LENGTH_SCALE, _LENGTH_CENTRE = 3, 0.7
# However many items are promoted, together they get what this share of the warm items would.
_MAX_PROMOTED_SHARE = 0.1
# In `similarities`, a close neighbour gains about 0.2: it orders items whose cosines are alike.
_SIMILAR_BOOST_WEIGHT = 1 / 6


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ListTables:
    """All that scores items, but for the users' histories.

    Attributes:
        vectors: [items, width] of length 1. They serve the history and the candidates.
        query: The weights that make a query of them.
        window: How a history is read.
        half_lives: See `popularity.half_lives`.
        counts: [items, half-lives] after the newest row.
        median_counts: [half-lives] a typical item's, which a promoted one is credited with.
        is_cold: [items] marks those that had no row in training.
        is_promoted: Marks those of them that the catalogue describes.
        followers: The items that people had soon after, or before, each item.
        lookalikes: The items whose catalogue fields are most like each item's.
        blend: [CONTEXTS, TERMS].
        cold_bonus: Added to a promoted item's score, for a user with a history.
    """

    vectors: Array
    query: query.Weights
    window: recent.Window
    half_lives: Array
    counts: Array
    median_counts: Array
    is_cold: Array
    is_promoted: Array
    followers: Neighbours
    lookalikes: Neighbours
    blend: Array
    cold_bonus: float = 0.0

    # The items' side of the score.

    @functools.cached_property
    def _min_counts(self) -> Array:
        """[half-lives, items] the counts that each item is credited with."""
        return np.outer(self.median_counts, self.is_promoted).astype(np.float32)

    def _log_counts(self, counts: Array, item_rows: Array | slice = slice(None)) -> Array:
        return popularity.log_counts(np.maximum(counts, self._min_counts.T[item_rows]))

    @functools.cached_property
    def item_columns(self) -> Array:
        """[width + half-lives, items]: the vectors above the log counts after the newest row."""
        return np.vstack([self.vectors.T, self._log_counts(self.counts).T]).copy("C")

    @functools.cached_property
    def _bonuses(self) -> Array | None:
        """[items] what each gains for a user with a history; None if no item gains."""
        if not (self.cold_bonus and self.is_promoted.any()):
            return None
        share = self.is_promoted.sum() / max((~self.is_cold).sum(), 1)
        crowding = np.log(max(share / _MAX_PROMOTED_SHARE, 1))
        return np.where(self.is_promoted, self.cold_bonus - crowding, 0).astype(np.float32)

    # The requests' side.

    def contexts(self, recent_items: RecentItems) -> Array:
        """[requests, CONTEXTS]."""
        newest_age = recent_items.ages[:, 0]
        has_items, away = newest_age != recent.EMPTY, newest_age / recent.MAX_AGE
        length = np.log1p(recent_items.lengths) / _LENGTH_SCALE - _LENGTH_CENTRE
        is_live = np.zeros(len(recent_items), bool)
        if self.window.clock:
            is_live = has_items & ~self.window.is_past(recent_items.times)
        features = {
            "history": has_items,
            "just active": has_items & (away < _JUST_ACTIVE),
            "time away": np.where(has_items, away, 0),
            "length of history": np.where(has_items, length, 0),
            "no history": ~has_items,
            "live": is_live,
            "live, time away": np.where(is_live, away, 0),
            "stale counts": is_live,  # No count includes the rows since the newest.
        }
        return np.array([features[name] for name in CONTEXTS], np.float32).T

    def network(self, recent_items: RecentItems) -> tuple[Array, Array]:
        """See `query.query`."""
        return query.query(
            self.query,
            self.vectors[recent_items.items],
            recent_items.weights,
            recent_items.ages,
            is_sequence=self.window.is_sequence,
        )

    def queries(self, recent_items: RecentItems) -> tuple[Array, Array]:
        """[requests, width + half-lives] to multiply by `item_columns`; and [requests, TERMS]."""
        weights = self.contexts(recent_items) @ self.blend
        queries, gates = self.network(recent_items)
        count_weights = gates * weights[:, [GATED_COUNTS]] + weights[:, COUNTS]
        return np.hstack([queries * weights[:, [QUERY]], count_weights]), weights

    def _boosts(self, recent_items: RecentItems, weights: Array) -> list[tuple[Array, Array]]:
        """For each table that counts, the keys of `Neighbours.boosts` and what they add."""
        found = []
        for table, columns in (
            (self.followers, FOLLOWER_BOOSTS),
            (self.lookalikes, LOOKALIKE_BOOSTS),
        ):
            if table.rows.size and weights[:, columns].any():
                keys, boosts = table.boosts(recent_items, self.window.is_sequence)
                key_weights = weights[keys // len(self.vectors), columns]
                found.append((keys, np.einsum("kb,kb->k", boosts, key_weights)))
        return found

    # The score: term by term for training, for every item, and for the best items alone.

    def terms(self, recent_items: RecentItems, item_rows: Array, counts: Array) -> Array:
        """[requests, items, TERMS] for [requests, items] rows with these counts."""
        queries, gates = self.network(recent_items)
        log_counts = self._log_counts(counts, item_rows)
        terms = [
            self.vectors[item_rows] @ queries[:, :, None],
            log_counts @ gates[:, :, None],
            log_counts,
        ]
        wanted = np.arange(len(recent_items))[:, None] * len(self.vectors) + item_rows
        for table in (self.followers, self.lookalikes):
            keys, boosts = table.boosts(recent_items, self.window.is_sequence)
            places = np.searchsorted(keys, wanted)
            places[np.append(keys, -1)[places] != wanted] = -1  # The row of zeros added below.
            terms.append(np.pad(boosts, ((0, 1), (0, 0)))[places])
        return np.concatenate(terms, axis=2, dtype=np.float32)

    def scores(self, recent_items: RecentItems, past: popularity.Popularity | None = None) -> Array:
        """[requests, items]: `terms`, blended. Times up to the newest row's need the `past`."""
        queries, weights = self.queries(recent_items)
        if past is None:
            scores = queries @ self.item_columns
        else:
            scores = queries[:, :-HALF_LIVES] @ self.item_columns[:-HALF_LIVES]
            self._add_past_counts(scores, queries[:, -HALF_LIVES:], recent_items.times, past)
        if self._bonuses is not None:
            np.add(scores, self._bonuses, out=scores, where=recent_items.lengths[:, None] > 0)
        for keys, amounts in self._boosts(recent_items, weights):
            scores.reshape(-1)[keys] += amounts
        return scores

    def _add_past_counts(
        self, scores: Array, count_weights: Array, times: Array, past: popularity.Popularity
    ) -> None:
        times = np.where(self.window.is_past(times), times, recent.NOW)
        distinct, places = np.unique(times, return_inverse=True)
        for place, counts in enumerate(past.sweep(distinct, len(self.vectors))):
            log_counts = popularity.log_counts(np.maximum(counts, self._min_counts))
            rows = np.flatnonzero(places == place)
            for row, added in zip(rows, count_weights[rows] @ log_counts, strict=True):
                scores[row] += added

    def search(self, candidates: Array) -> tiled_search.TiledSearch:
        """What `shortlist` searches. The log counts and the bonus are its bias columns."""
        bonuses = (
            np.zeros(len(self.vectors), np.float32) if self._bonuses is None else self._bonuses
        )
        items = np.column_stack([self._log_counts(self.counts), bonuses, self.vectors])
        return tiled_search.TiledSearch(items, candidates, biases=HALF_LIVES + 1)

    def shortlist(
        self,
        search: tiled_search.TiledSearch,
        recent_items: RecentItems,
        hidden: tiled_search.Adjustments,
        size: int,
    ) -> tuple[Array, Array]:
        """[requests, size] item rows and their `scores`, the largest, after the newest row."""
        queries, weights = self.queries(recent_items)
        bonus_weights = np.minimum(recent_items.lengths, 1)
        queries = np.c_[queries[:, -HALF_LIVES:], bonus_weights, queries[:, :-HALF_LIVES]]
        adjustments = hidden
        if boosts := self._boosts(recent_items, weights):
            keys, amounts = map(np.concatenate, zip(*boosts, strict=True))
            if len(boosts) > 1:  # The search takes one amount for a pair.
                keys, places = np.unique(keys, return_inverse=True)
                amounts = np.bincount(places, amounts)
            owners, item_rows = np.divmod(keys, len(self.vectors))
            adjustments = tiled_search.Adjustments(owners, item_rows, amounts) + hidden
        owners, item_rows, found = search.best(queries.astype(np.float32), adjustments, size)
        cells = owners, arrays.places_in_runs(np.bincount(owners))
        columns = np.zeros((len(recent_items), size), np.int64)
        scores = np.full(columns.shape, -np.inf)
        columns[cells], scores[cells] = item_rows, found
        return columns, scores

    def similarities(self, item_rows: Array) -> Array:
        """[asked, items]: the cosine of the vectors, plus a little for being a neighbour."""
        scores = self.vectors[item_rows] @ self.item_columns[:-HALF_LIVES]
        ones = np.ones((len(item_rows), 1), np.float32)
        alone = RecentItems(item_rows[:, None], ones, ones, ones[:, 0], ones[:, 0])
        for table in (self.followers, self.lookalikes):
            keys, boosts = table.boosts(alone, is_sequence=False)
            scores.reshape(-1)[keys] += _SIMILAR_BOOST_WEIGHT * boosts.sum(axis=1)
        # For an item with no vector, a score of 0 means that nothing is known.
        for row in np.flatnonzero(~self.vectors[item_rows].any(axis=1)):
            scores[row, scores[row] == 0] = -np.inf
        return scores
