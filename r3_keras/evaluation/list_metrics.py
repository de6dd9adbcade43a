"""The one place where lists meet held-out rows. Every item that a user has not had is ranked."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from r3_keras.data import datasets, ids
from r3_keras.lists import recommending
from r3_keras.model import model as model_module
from r3_keras.numerics import arrays, progress
from r3_keras.numerics.arrays import Array

# Ranking costs users × items, so a large file is judged on a fixed sample of its users.
MAX_USERS = 25_000


@dataclasses.dataclass(frozen=True, eq=False)
class Questions:
    """The held-out rows, and for each of their users the time of the first, or NaN."""

    rows: datasets.Ratings
    moments: Array

    @classmethod
    def of(cls, held: datasets.Reviews) -> Questions:
        """Every item that a user has in `held` counts as relevant, whatever its rating."""
        held = held.compact()
        held = held.take(
            np.isin(held.user_rows, np.argsort(held.users.hashes())[:MAX_USERS])
        ).compact()
        moments = np.full(len(held.users), np.nan)
        np.fmin.at(moments, held.user_rows, held.times)
        return cls(held.take(np.unique(held.pair_keys(), return_index=True)[1]), moments)

    def lists_of(self, model: model_module.Model, k: int, **request: Any) -> Array:
        """[users, k] rows of the model's items, then `ids.UNKNOWN`; as of each user's moment."""
        at = request.pop("at", self.moments)
        moments = np.broadcast_to(np.nan if at is None else at, len(self.moments))
        return lists_at(model, model.users.rows(self.rows.users.keys), moments, k, **request)

    def gains(
        self, lists: Array, items: ids.IdIndex, k: int, counted: Array | None = None
    ) -> Array:
        """Each user's NDCG at `k` on the rows marked `counted`; NaN for a user with none."""
        rows = self.rows if counted is None else self.rows.take(counted)
        item_rows, size = items.rows(rows.items.keys)[rows.item_rows], np.int64(len(items) + 1)
        relevant = (rows.user_rows * size + item_rows)[item_rows >= 0]
        is_hit = np.isin(np.arange(len(lists))[:, None] * size + lists, relevant)
        worth = 1 / np.log2(np.arange(min(k, max(len(items), len(rows)))) + 2)
        ideal = np.append(np.nan, np.cumsum(worth))[np.minimum(rows.counts("user"), k)]
        return is_hit @ worth[: lists.shape[1]] / ideal


def lists_at(
    model: model_module.Model, user_rows: Array, moments: Array, k: int, **request: Any
) -> Array:
    """[users, k] rows of the model's items, then `ids.UNKNOWN`. A moment of NaN is now."""
    order = np.argsort(moments, kind="stable")  # Users of one moment share its counts.
    asked = recommending.Request(at=moments[order], **request)
    blocks = model.recommend_blocks(user_rows[order], k, asked)
    blocks = progress.of_steps(blocks, "lists", len(order), recommending.Block.end)
    return as_grid(blocks, len(order), min(k, len(model.items)))[np.argsort(order)]


def by_popularity(items: ids.IdIndex, counts: Array) -> Array:
    """The item rows by falling count. Ties fall by a hash."""
    return np.lexsort([items.hashes(), -counts])


def as_grid(blocks: Iterable[recommending.Block], users: int, k: int) -> Array:
    """[users, k] item rows, with `ids.UNKNOWN` after a short list."""
    grid = np.full((users, k), ids.UNKNOWN)
    for block in blocks:
        grid[block.positions, block.ranks - 1] = block.item_rows
    return grid


def most_popular(model: model_module.Model, user_rows: Array, k: int) -> Array:
    """The same for the items with most rows, less those that each user has had."""
    counts, blocks = model.item_counts, []
    tied = by_popularity(model.items, counts)
    for part in arrays.slices(len(user_rows), 256):
        who, places = model.history.rows_of(user_rows[part])
        first = tied[: k + np.bincount(who).max(initial=0)]
        cells = np.arange(part.stop - part.start)[:, None] * len(counts) + first
        had = np.isin(cells, who * len(counts) + model.history.item_rows[places])
        who, columns, scores = recommending.best(np.where(had, -np.inf, -np.arange(len(first))), k)
        blocks.append(recommending.Block.of(part, who, first[columns], scores))
    return as_grid(blocks, len(user_rows), min(k, len(counts)))


def coverage(lists: Array, items: ids.IdIndex) -> float:
    """The share of the items that are on any list."""
    return len(np.setdiff1d(lists, ids.UNKNOWN)) / len(items)
