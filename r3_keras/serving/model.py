"""A trained model: its serving tables, and the parts that only some commands need."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from r3_keras import arrays, errors, files
from r3_keras.arrays import Array, Arrays
from r3_keras.data import datasets, ids
from r3_keras.serving import factors, folder, top

_USERS_AT_ONCE = 1024


@dataclasses.dataclass(frozen=True, eq=False)
class Recommendations:
    """One entry for each recommended item, by user and then best first."""

    positions: Array  # Of the user, in the list that was asked for.
    ranks: Array
    item_rows: Array
    predictions: Array


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A trained model. It never changes, and is safe to share between threads.

    Attributes:
        tables: What predicts.
        info: Settings, data fingerprint and validation figures, as JSON values.
        parts: Readers of the "history" and "text" parts, where the model has them.
    """

    tables: factors.Tables
    info: dict[str, Any]
    parts: Mapping[str, folder.Part] = dataclasses.field(default_factory=dict)

    def predict(self, users: ids.Ids, items: ids.Ids) -> Array:
        """One rating on the scale for each pair. An unknown ID counts as an average one."""
        return self.tables.predict(users, items)

    def knows(self, users: ids.Ids = (), items: ids.Ids = ()) -> tuple[Array, Array]:
        """Which of these users, and which of these items, the model was trained on."""
        return self.tables.users.rows(users) >= 0, self.tables.items.rows(items) >= 0

    def folded(self, purpose: str) -> factors.FactorModel:
        """The factor tables, which `purpose` needs."""
        if not isinstance(self.tables, factors.FactorModel):
            raise errors.InputError(
                f"{purpose} needs a scorer that folds into tables; train with dot or outer."
            )
        return self.tables

    def part(self, name: str, purpose: str) -> Arrays:
        """The "history" or "text" part, which `purpose` needs."""
        if name not in self.parts:
            raise errors.InputError(
                f"{purpose} needs the model's {name}-*.npz, which this copy lacks; use the "
                "whole model folder."
            )
        return self.parts[name]()

    @functools.cached_property
    def _rated(self) -> tuple[Array, Array, Array, Array]:
        """The rated item rows by user, each user's start and count there, and the items' counts."""
        history = self.part("history", "Leaving out rated items, or counting ratings,")
        counts = np.append(history["user_counts"], 0)  # An unknown user has rated nothing.
        item_counts = np.bincount(history["item_rows"], minlength=len(self.tables.items))
        return history["item_rows"], arrays.starts_of(counts), counts, item_counts

    @property
    def item_counts(self) -> Array:
        """How many ratings each item has."""
        return self._rated[3]

    def rated_by(self, user_rows: Array) -> tuple[Array, Array]:
        """(Position in `user_rows`, item row) of every rating by these users."""
        rated, starts, counts, _ = self._rated
        who = np.repeat(np.arange(len(user_rows)), counts[user_rows])
        return who, rated[arrays.ranges(starts[user_rows], counts[user_rows])]

    def recommend_blocks(
        self,
        user_rows: Array,
        k: int = 10,
        *,
        candidates: ids.Ids | None = None,
        min_ratings: int = 0,
        include_rated: bool = False,
    ) -> Iterator[Recommendations]:
        """Yields `recommend` for rows of `tables.users`, a block at a time, as arrays."""
        errors.at_least(1, k=k)
        errors.at_least(0, min_ratings=min_ratings)
        tables = self.folded("recommend")
        allowed = np.arange(len(tables.items))
        if candidates is not None:
            allowed = np.setdiff1d(tables.items.rows(candidates), ids.UNKNOWN)
            if not len(allowed):
                raise errors.InputError("The model knows none of the candidate items; check them.")
        if min_ratings:
            allowed = allowed[self.item_counts[allowed] >= min_ratings]
        users, items = tables.vectors
        ranker = self._ranker if len(allowed) == len(tables.items) else top.Ranker(items, allowed)
        nothing = np.empty(0, np.int64)
        block = max(1, min(_USERS_AT_ONCE, 2_000_000 // k))
        for part in arrays.slices(len(user_rows), block):
            rows = user_rows[part]
            rated = (nothing, nothing) if include_rated else self.rated_by(rows)
            who, item_rows, products = ranker.best(users[rows], rated, k)
            ranks = arrays.ranges(
                np.ones(len(rows), np.int64), np.bincount(who, minlength=len(rows))
            )
            yield Recommendations(who + part.start, ranks, item_rows, tables.to_ratings(products))

    @functools.cached_property
    def _ranker(self) -> top.Ranker:
        return top.Ranker(self.folded("recommend").vectors[1], np.arange(len(self.tables.items)))

    def recommend(
        self, users: ids.Ids, k: int = 10, **filters: Any
    ) -> list[list[tuple[str, float]]]:
        """For each user, up to `k` (item, predicted rating), best first.

        Items are ranked before predictions are clipped to the scale. An unknown user gets the best
        items overall; `knows` tells which users those are.

        Args:
            users: User IDs.
            k: The most items for each user.
            **filters: `candidates`, the only items allowed; `min_ratings`, the least number of
                ratings of an item; `include_rated`, to allow what the user has rated.
        """
        rows = self.tables.users.rows(users)
        lists: list[list[tuple[str, float]]] = [[] for _ in rows]
        for block in self.recommend_blocks(rows, k, **filters):
            pairs = zip(
                self.tables.items.strings(block.item_rows), block.predictions.tolist(), strict=True
            )
            for position, pair in zip(block.positions.tolist(), pairs, strict=True):
                lists[position].append(pair)
        return lists

    def save(self, path: files.Path) -> None:
        """Writes the model folder. An earlier model there is replaced in one step."""
        parts = {"serving": self.tables.to_arrays()} | {n: read() for n, read in self.parts.items()}
        folder.save(path, {k: v for k, v in self.info.items() if k != "format_version"}, parts)


def load(path: files.Path) -> Model:
    """Opens a model folder. This needs only NumPy, unless the scorer could not fold."""
    info, parts = folder.load(path)
    stored = parts.pop("serving")()
    try:
        if "keras" in stored:
            from r3_keras.network import predictor

            return Model(predictor.NetworkPredictor.from_arrays(stored), info, parts)
        return Model(factors.FactorModel.from_arrays(stored), info, parts)
    except KeyError as error:
        raise errors.InputError(f"{path} is damaged: it lacks {error}; copy it again.") from error


def history_arrays(reviews: datasets.Reviews) -> Arrays:
    """The ratings, which must be sorted by user and time, as the "history" part stores them."""
    return {
        "user_counts": reviews.counts("user"),
        "item_rows": reviews.item_rows,
        "ratings": reviews.ratings,
        "times": reviews.times,
    }


def history_reviews(tables: factors.Tables, stored: Arrays) -> datasets.Reviews:
    """Undoes `history_arrays`."""
    user_rows = np.repeat(np.arange(len(tables.users), dtype=np.int32), stored["user_counts"])
    columns = stored["item_rows"], stored["ratings"], stored["times"]
    return datasets.Reviews(tables.users, tables.items, user_rows, *columns)
