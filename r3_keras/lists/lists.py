"""The list model's tables, and the scores that they give.

    score = query · item vector + popularity's weights · log counts + boosts from neighbours

A blend, fitted to held-out rows, weighs each term by the kind of request.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from r3_keras.lists import popularity, query, recent
from r3_keras.numerics import arrays, top
from r3_keras.numerics.arrays import Array

CONTEXTS, HALF_LIVES, BOOSTS = 8, 4, 3
# The blend's columns: the query's product, the network's own use of popularity, each count, and
# each of the two tables' boosts.
TERMS = 2 + HALF_LIVES + 2 * BOOSTS


@dataclasses.dataclass(frozen=True, eq=False)
class Neighbours:
    """For each item, the [items, most] `rows` that it leads to, with `weights` (0 for none)."""

    rows: Array
    weights: Array

    def boosts(self, asked: recent.Recent, is_sequence: bool) -> tuple[Array, Array]:
        """Rising keys, request × items + item, of the neighbours; and their [keys, BOOSTS].

        The boosts come from the last few items, from all the recent ones, and from the last.
        """
        who, slots = np.nonzero(asked.pulls * bool(self.rows.size))
        sources = asked.items[who, slots]
        strengths = self.weights[sources] * asked.pulls[who, slots, None]
        keys = (who[:, None] * len(self.rows) + self.rows[sources]).ravel()
        keys, places = np.unique(keys, return_inverse=True)
        filled = np.minimum(asked.lengths, asked.items.shape[1])[who]
        says = (is_sequence * 0.6**slots, filled**-0.5, is_sequence * (slots == 0))
        near, every, last = (
            np.bincount(places, (strengths * say[:, None]).ravel(), len(keys)) for say in says
        )
        return keys, np.stack([3 * np.sqrt(near), 3 * np.sqrt(every), 10 * last], axis=1)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ListModel:
    """All that ranks items, but for the users' histories.

    Attributes:
        vectors: [items, width] of length 1. They serve the history and the candidates.
        query: The weights that make a query of them.
        window: How a history is read.
        half_lives: See `popularity.half_lives`.
        counts: [items, half-lives] after the newest row.
        least_counts: [half-lives] a typical item's, which a favoured one is credited with.
        is_young: [items] marks those that had no row in training.
        is_favoured: Marks those of them that the catalogue describes.
        followers: The items that people had soon after, or before, each item.
        lookalikes: The items whose catalogue fields are most like each item's.
        blend: [CONTEXTS, TERMS].
        young_bonus: Added to a favoured item's score, for a user with a history.
    """

    vectors: Array
    query: query.Weights
    window: recent.Window
    half_lives: Array
    counts: Array
    least_counts: Array
    is_young: Array
    is_favoured: Array
    followers: Neighbours
    lookalikes: Neighbours
    blend: Array
    young_bonus: float = 0.0

    @functools.cached_property
    def _least(self) -> Array:
        """[half-lives, items] the counts that each item is credited with."""
        return np.outer(self.least_counts, self.is_favoured).astype(np.float32)

    def features(self, counts: Array, item_rows: Array | slice = slice(None)) -> Array:
        """The features of these items' counts."""
        return popularity.features(np.maximum(counts, self._least.T[item_rows]))

    @functools.cached_property
    def columns(self) -> Array:
        """[width + half-lives, items]: the vectors above the popularity after the newest row."""
        return np.vstack([self.vectors.T, self.features(self.counts).T]).copy("C")

    @functools.cached_property
    def _bonuses(self) -> Array | None:
        """However many items are young, together they get what a tenth of the items would."""
        if not (self.young_bonus and self.is_favoured.any()):
            return None
        crowding = np.log(max(10 * self.is_favoured.sum() / max((~self.is_young).sum(), 1), 1))
        return (self.is_favoured * (self.young_bonus - crowding)).astype(np.float32)

    def contexts(self, asked: recent.Recent) -> Array:
        """[requests, CONTEXTS]: each request's kind. The last says that the counts are stale."""
        has_items = asked.gaps[:, 0] < recent.NO_GAP
        is_live = has_items & (asked.moments > self.window.newest)
        away = has_items * asked.gaps[:, 0] / recent.LONGEST_GAP
        kinds = [
            has_items,
            has_items & (away < 0.25),
            away,
            has_items * (np.log1p(asked.lengths) / 3 - 0.7),
        ]
        return np.array([*kinds, ~has_items, is_live, is_live * away, is_live], np.float32).T

    def network(self, asked: recent.Recent) -> tuple[Array, Array]:
        """See `query.query`."""
        inputs = self.vectors[asked.items], asked.pulls, asked.gaps
        return query.query(self.query, *inputs, is_sequence=self.window.is_sequence)

    def terms(self, asked: recent.Recent, item_rows: Array, counts: Array) -> Array:
        """[requests, items, TERMS] for [requests, items] rows with these counts."""
        queries, gates = self.network(asked)
        features = self.features(counts, item_rows)
        terms = [
            self.vectors[item_rows] @ queries[:, :, None],
            features @ gates[:, :, None],
            features,
        ]
        wanted = np.arange(len(asked))[:, None] * len(self.vectors) + item_rows
        for table in (self.followers, self.lookalikes):
            keys, boosts = table.boosts(asked, self.window.is_sequence)
            at = np.searchsorted(keys, wanted)
            at[np.append(keys, -1)[at] != wanted] = -1
            terms.append(np.pad(boosts, ((0, 1), (0, 0)))[at])
        return np.concatenate(terms, axis=2, dtype=np.float32)

    def queries(self, asked: recent.Recent) -> tuple[Array, Array]:
        """[requests, width + half-lives] to multiply by `columns`, and the boosts' weights."""
        weights, (queries, gates) = self.contexts(asked) @ self.blend, self.network(asked)
        gates = gates * weights[:, 1:2] + weights[:, 2 : 2 + HALF_LIVES]
        return np.hstack([queries * weights[:, :1], gates]), weights[:, -2 * BOOSTS :]

    def scores(self, asked: recent.Recent, past: popularity.Popularity | None = None) -> Array:
        """[requests, items]: `terms`, blended. Moments up to the newest row's need the `past`."""
        queries, weights = self.queries(asked)
        if past is None:
            scores = queries @ self.columns
        else:
            queries, gates = queries[:, :-HALF_LIVES], queries[:, -HALF_LIVES:]
            scores, least = queries @ self.columns[:-HALF_LIVES], self._least
            moments = np.where(asked.moments > self.window.newest, np.inf, asked.moments)
            distinct, own = np.unique(moments, return_inverse=True)
            for at, counts in enumerate(past.sweep(distinct, len(self.vectors))):
                features, rows = (
                    popularity.features(np.maximum(counts, least)),
                    np.flatnonzero(own == at),
                )
                for row, added in zip(rows, gates[rows] @ features, strict=True):
                    scores[row] += added
        if self._bonuses is not None:
            np.add(scores, self._bonuses, out=scores, where=asked.lengths[:, None] > 0)
        for keys, amounts in self._boosts(asked, weights):
            scores.reshape(-1)[keys] += amounts
        return scores

    def _boosts(self, asked: recent.Recent, weights: Array) -> Iterator[tuple[Array, Array]]:
        """For each table, the keys of `Neighbours.boosts` and what they add."""
        own_weights = weights[:, :BOOSTS], weights[:, BOOSTS:]
        for table, own in zip((self.followers, self.lookalikes), own_weights, strict=True):
            if table.rows.size and own.any():
                keys, boosts = table.boosts(asked, self.window.is_sequence)
                yield keys, np.einsum("kb,kb->k", boosts, own[keys // len(table.rows)])

    def ranker(self, candidates: Array) -> top.Ranker:
        """What `shortlist` searches."""
        bonuses = (
            np.zeros(len(self.vectors), np.float32) if self._bonuses is None else self._bonuses
        )
        items = np.column_stack([self.features(self.counts), bonuses, self.vectors])
        return top.Ranker(items, candidates, HALF_LIVES + 1)

    def shortlist(
        self, ranker: top.Ranker, asked: recent.Recent, left_out: tuple[Array, Array], size: int
    ) -> tuple[Array, Array]:
        """[requests, size] item rows and their `scores`, the largest, after the newest row."""
        queries, weights = self.queries(asked)
        has_items = (asked.lengths > 0).astype(np.float32)
        users = np.column_stack([queries[:, -HALF_LIVES:], has_items, queries[:, :-HALF_LIVES]])
        boosts = [(np.empty(0, np.int64), np.empty(0)), *self._boosts(asked, weights)]
        keys, amounts = map(np.concatenate, zip(*boosts, strict=True))
        if len(boosts) > 2:
            keys, places = np.unique(keys, return_inverse=True)
            amounts = np.bincount(places, amounts)
        who, rows = map(np.append, np.divmod(keys, len(self.vectors)), left_out)
        amounts = np.append(amounts, np.full(len(left_out[0]), -np.inf)).astype(np.float32)
        who, rows, found = ranker.best(users.astype(np.float32), (who, rows, amounts), size)
        cells = who, arrays.places_in_runs(np.bincount(who))
        columns, scores = (
            np.zeros((len(asked), size), np.int64),
            np.full((len(asked), size), -np.inf),
        )
        columns[cells], scores[cells] = rows, found
        return columns, scores
