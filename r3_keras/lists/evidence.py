"""What the tables and the log say of one block of requests: their candidates, and the signals."""

import dataclasses
import functools

import numpy as np

from r3_keras.data.events import Events
from r3_keras.data.requests import ItemLists, Requests
from r3_keras.lists import popularity, recent, signals
from r3_keras.lists.candidates import Candidates
from r3_keras.lists.own_items import OwnItems
from r3_keras.lists.popularity import HALF_LIVES
from r3_keras.lists.signals import Signals
from r3_keras.lists.tables import ListTables
from r3_keras.numerics import arrays, tiled_search, top
from r3_keras.numerics.arrays import Array

# How many candidates each source proposes: the network, each table of neighbours, the user's own
# items and the promoted ones. Each candidate costs time, and those further down seldom win.
FROM_NETWORK, FROM_NEIGHBOURS, FROM_OWN, FROM_PROMOTED = 100, 40, 100, 10
# A close complement gains about 4 by this. NDCG barely moves, and the lists make more sense.
_COMPLEMENT_BONUS = 2.5
# As a "time_away", two or three weeks.
_LATELY = 0.5


@dataclasses.dataclass(frozen=True, eq=False)
class ListLog:
    """The rows that lists go by.

    Attributes:
        wanted: See `baskets.wanted`.
        half_lives: The tables'.
        disliked: See `baskets.disliked`.
    """

    wanted: Events
    half_lives: Array
    disliked: Events | None = None

    @functools.cached_property
    def past(self) -> popularity.Popularity:
        """Popularity at any time. It takes a while to build, so requests for now do without."""
        return popularity.Popularity(self.wanted, self.half_lives)

    @functools.cached_property
    def rows_per_item(self) -> Array:
        """[items] how many rows each has."""
        return self.wanted.counts("item")


class Evidence:
    """One block of requests, for one model."""

    def __init__(
        self,
        tables: ListTables,
        log: ListLog,
        requests: Requests,
        recent_items: recent.RecentItems | None = None,
    ) -> None:
        """`recent_items` takes the place of the requests' own."""
        self._tables, self._log, self.requests = tables, log, requests
        self._items = len(tables.vectors)
        self.recent = recent_items or tables.window.of_requests(log.wanted, requests)
        self._queries = tables.queries(self.recent)
        self._is_past = tables.window.is_past(requests.times)
        neighbours = {
            signals.FOLLOWERS: tables.followers,
            signals.SUCCESSORS: tables.successors,
            signals.LOOKALIKES: tables.lookalikes,
            signals.COMPLEMENTS: tables.complements,
        }
        self._links = {
            names: table.of(self.recent) for names, table in neighbours.items() if table.rows.size
        }
        self._own = None
        if tables.lists_again or requests.lists_own(by_default=False):
            self._own = OwnItems.of(log.wanted, requests, tables.window)

    # What may be listed.

    @functools.cached_property
    def barred(self) -> ItemLists:
        """What is never listed: the cart; and by default the item being looked at, and dislikes."""
        requests, disliked = self.requests, self._log.disliked
        if requests.include_rated:
            return requests.carts
        barred = requests.carts + requests.sessions.last()
        if disliked is not None and len(disliked):
            barred += ItemLists(*disliked.items_of(requests.user_rows, until=requests.times))
        return barred

    @functools.cached_property
    def not_new(self) -> ItemLists:
        """Those, and the users' own items."""
        own = self._own.pairs if self._own else self.requests.own_items(self._log.wanted)
        return own + self.barred

    # The first stage.

    def network_scores(self) -> Array:
        """[requests, items], with -inf for all but the allowed new items."""
        tables, queries = self._tables, self._queries
        if self._is_past.any():
            scores = queries[:, :-HALF_LIVES] @ tables.item_columns[:-HALF_LIVES]
            times = np.where(self._is_past, self.requests.times, np.inf)
            for rows, counts in self._log.past.sweep(times, self._items):
                log_counts = tables.log_counts(counts.T).T
                for row, added in zip(rows, queries[rows, -HALF_LIVES:] @ log_counts, strict=True):
                    scores[row] += added
        else:
            scores = queries @ tables.item_columns
        if self.requests.allowed is not None:  # Adding is faster than assigning by the mask.
            scores += np.where(self.requests.allowed, np.float32(0), np.float32(-np.inf))
        scores[self.not_new.owners, self.not_new.item_rows] = -np.inf
        return scores

    def best_new(self, count: int, search: tiled_search.TiledSearch | None = None) -> Array:
        """[requests, at most `count`] new items, best first by the network, with -1 for none."""
        if self.requests.only == "again":
            return np.full((len(self.requests), 1), -1)
        if search is None:
            return top.best_columns(self.network_scores(), count)
        queries = np.roll(self._queries, HALF_LIVES, axis=1)
        hidden = self.not_new.owners, self.not_new.item_rows
        owners, item_rows, _ = search.best(queries, hidden, count)
        return arrays.padded(owners, item_rows, len(self.requests), count)

    def best_own(self, count: int) -> Array:
        """The same for the users' own items, by how often they have had them of late."""
        if not (self._own and self.requests.lists_own(self._tables.lists_again)):
            return np.full((len(self.requests), 1), -1)
        pairs, allowed = self._own.pairs, self.requests.allowed
        is_listable = np.ones(len(pairs), bool) if allowed is None else allowed[pairs.item_rows]
        if len(self.barred):
            is_listable &= ~np.isin(pairs.keys(self._items), self.barred.keys(self._items))
        return self._own.most_frequent(count, is_listable)

    def _nearby(self) -> Array:
        """New items that are neighbours of the recent ones, or are promoted; -1 for none."""
        tables, allowed = self._tables, self.requests.allowed
        found = [
            links.strongest(FROM_NEIGHBOURS, tables.window.is_sequence)
            for links in self._links.values()
        ]
        promoted = tables.promoted if allowed is None else tables.promoted[allowed[tables.promoted]]
        if len(promoted):
            scores = self._queries @ tables.item_columns[:, promoted]
            found.append(promoted[top.best_columns(scores, FROM_PROMOTED)])
        nearby = Candidates(np.hstack([np.full((len(self.requests), 1), -1), *found]), self._items)
        is_listable = nearby.is_valid & ~nearby.marks(self.not_new)
        if allowed is not None:
            is_listable &= allowed[nearby.item_rows]
        return np.where(is_listable, nearby.item_rows, -1)

    def candidates(self, search: tiled_search.TiledSearch | None = None) -> Candidates:
        """What every source proposes. Filters have been applied."""
        proposed = [self.best_new(FROM_NETWORK, search), self.best_own(FROM_OWN)]
        if self.requests.only != "again":
            proposed.append(self._nearby())
        return Candidates(np.hstack(proposed), self._items)

    # The second stage.

    def counts(self, item_rows: Array) -> Array:
        """[requests, candidates, half-lives] as of each request."""
        counts, is_past = self._tables.counts.take(item_rows, axis=0), self._is_past
        if is_past.any():
            counts[is_past] = self._log.past.counts(
                item_rows[is_past], self.requests.times[is_past]
            )
        return counts

    def signals(self, candidates: Candidates) -> Signals:
        """Every signal, as of each request."""
        tables, item_rows = self._tables, candidates.item_rows
        of_pairs = np.zeros((len(signals.OF_PAIRS), *item_rows.shape), np.float32)
        columns = dict(zip(signals.OF_PAIRS, of_pairs, strict=True))
        log_counts = tables.log_counts(self.counts(item_rows), item_rows)
        queries, gates = self._queries[:, :-HALF_LIVES, None], self._queries[:, -HALF_LIVES:, None]
        columns["network"][:] = (tables.vectors.take(item_rows, axis=0) @ queries)[:, :, 0]
        columns["gated_popularity"][:] = (log_counts @ gates)[:, :, 0]
        columns["item_repeat_rate"][:] = tables.repeat_rates[item_rows]
        columns["item_basket_size"][:] = tables.basket_sizes[item_rows]
        for number, name in enumerate(popularity.NAMES):
            columns[name][:] = log_counts[:, :, number]
        for names, links in self._links.items():
            sums = links.sums(candidates, self.recent, tables.window.is_sequence)
            for name, values in zip(names, sums, strict=True):
                columns[name][:] = values
        if self._own:
            found, cells = candidates.find_pairs(self._own.pairs)
            places = np.divmod(cells, item_rows.shape[1])
            for name, values in self._own.pair_signals.items():
                columns[name][places] = values[found]
        return Signals(of_pairs, self._request_signals())

    def _request_signals(self) -> Array:
        requests, clock = self.requests, self._tables.window.clock
        newest_age, has_cart = self.recent.ages[:, 0], requests.carts.counts(len(requests)) > 0
        has_history, looks_ahead = newest_age != recent.EMPTY, requests.looks_ahead
        if looks_ahead is None:
            looks_ahead = ~self._is_past & ~requests.is_shopping & (clock is not None)
        found = {
            "has_history": has_history,
            "history_length": np.log1p(self.recent.lengths),
            "time_away": np.where(has_history, newest_age / recent.MAX_AGE, 0),
            "is_just_active": newest_age == (clock.min_age if clock else 0),
            "looks_ahead": looks_ahead,
            "has_cart": has_cart,
            **(self._own.request_signals if self._own else {}),
        }
        none = np.zeros(len(requests))
        return np.array([found.get(name, none) for name in signals.OF_REQUESTS], np.float32).T

    def scores(self, candidates: Candidates) -> Array:
        """[requests, candidates] by the re-ranker, with -inf for those that are not valid."""
        tables, found = self._tables, self.signals(candidates)
        scores = tables.reranker.scores(found.of_pairs, found.of_requests)
        scores -= popularity.doubt(found.named("popularity_all"))
        if (is_promoted := tables.is_promoted[candidates.item_rows]).any():
            scores = np.where(is_promoted, self._scores_if_promoted(found), scores)
        if tables.complements.rows.size and len(self.requests.carts):
            # Beside one item, a customer expects what goes with it, and not what everyone buys.
            is_lone = self.requests.carts.counts(len(scores)) == 1
            closeness = found.named("complements_newest")
            scores += _COMPLEMENT_BONUS * is_lone[:, None] * np.sqrt(closeness)
        return np.where(candidates.is_valid, scores, -np.inf)

    def _scores_if_promoted(self, found: Signals) -> Array:
        """Long after a user's last row, a list goes mostly by trends, which a new item lacks.

        So it is scored as for a user who was here lately and has just come back.
        """
        of_requests = found.of_requests.copy()
        columns = dict(zip(signals.OF_REQUESTS, of_requests.T, strict=True))
        columns["looks_ahead"][:] = 0
        np.minimum(columns["time_away"], _LATELY, out=columns["time_away"])
        bonuses = np.take(self._tables.bonuses, self.requests.is_shopping) * columns["has_history"]
        return self._tables.reranker.scores(found.of_pairs, of_requests) + bonuses[:, None]
