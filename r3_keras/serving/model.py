"""A trained model: its serving tables, and the parts that only some commands need."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data import datasets, ids
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.serving import factors, top
from r3_keras.serving import facts as facts_module
from r3_keras.serving import history as history_module
from r3_keras.storage import fields, files, folder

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
        users: The users that it knows.
        items: The items that it knows.
        stars: What predicts ratings.
        facts: Its settings, data and validation figures.
        parts: The "history" and "text" parts, where the model has them.
    """

    users: ids.IdIndex
    items: ids.IdIndex
    stars: factors.RatingPredictor
    facts: facts_module.Facts
    parts: Mapping[str, folder.Part] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        rows: datasets.Reviews,
        stars: factors.RatingPredictor,
        facts: facts_module.Facts,
        *,
        state: Arrays,
        text: Arrays,
    ) -> Model:
        """A model of these rows, with a solver's `state` and a `text` model. Both may be empty."""
        facts = dataclasses.replace(
            facts,
            data=facts_module.Data.of(rows, stars.scale),
            uses_text=bool(text),
            served_by="NumPy" if isinstance(stars, factors.FactorModel) else "Keras",
        )
        parts = {"history": fields.flatten(history_module.History.of(rows)) | state, "text": text}
        return cls(rows.users, rows.items, stars, facts, {n: p for n, p in parts.items() if p})

    @property
    def info(self) -> dict[str, Any]:
        """`facts` as JSON values."""
        return self.facts.to_json()

    def with_facts(self, **changes: Any) -> Model:
        """The same model, with some of `facts` changed."""
        return dataclasses.replace(self, facts=dataclasses.replace(self.facts, **changes))

    def predict(self, users: ids.Ids, items: ids.Ids) -> Array:
        """One rating on the scale for each pair. An unknown ID counts as an average one."""
        return self.stars.predict(users, items)

    def knows(self, users: ids.Ids = (), items: ids.Ids = ()) -> tuple[Array, Array]:
        """Which of these users, and which of these items, the model was trained on."""
        return self.users.rows(users) >= 0, self.items.rows(items) >= 0

    def folded(self, purpose: str) -> factors.FactorModel:
        """The factor tables, which `purpose` needs."""
        if not isinstance(self.stars, factors.FactorModel):
            raise errors.InputError(
                f"{purpose} needs a scorer that folds into tables; train with dot or outer."
            )
        return self.stars

    def part(self, name: str, purpose: str) -> folder.Part:
        """The "history" or "text" part, which `purpose` needs."""
        if name not in self.parts:
            raise errors.InputError(
                f"{purpose} needs the model's {name}-*.npz, which this copy lacks; use the "
                "whole model folder."
            )
        return self.parts[name]

    @functools.cached_property
    def history(self) -> history_module.History:
        """Who rated what."""
        return fields.restore(history_module.History, self.part("history", "This"))

    @functools.cached_property
    def item_counts(self) -> Array:
        """How many ratings each item has."""
        return np.bincount(self.history.item_rows, minlength=len(self.items))

    def recommend_blocks(
        self,
        user_rows: Array,
        k: int = 10,
        *,
        candidates: ids.Ids | None = None,
        min_ratings: int = 0,
        include_rated: bool = False,
    ) -> Iterator[Recommendations]:
        """Yields `recommend` for rows of `users`, a block at a time, as arrays."""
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
            rated = (nothing, nothing) if include_rated else self.history.rated_by(rows)
            who, item_rows, products = ranker.best(users[rows], rated, k)
            ranks = arrays.ranges(
                np.ones(len(rows), np.int64), np.bincount(who, minlength=len(rows))
            )
            yield Recommendations(who + part.start, ranks, item_rows, tables.to_ratings(products))

    @functools.cached_property
    def _ranker(self) -> top.Ranker:
        return top.Ranker(self.folded("recommend").vectors[1], np.arange(len(self.items)))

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
        rows = self.users.rows(users)
        lists: list[list[tuple[str, float]]] = [[] for _ in rows]
        for block in self.recommend_blocks(rows, k, **filters):
            pairs = zip(
                self.items.strings(block.item_rows), block.predictions.tolist(), strict=True
            )
            for position, pair in zip(block.positions.tolist(), pairs, strict=True):
                lists[position].append(pair)
        return lists

    def save(self, path: files.Path) -> None:
        """Writes the model folder. An earlier model there is replaced in one step."""
        indexes = {"users": self.users.to_array(), "items": self.items.to_array()}
        info = dataclasses.replace(self.facts, format_version=None).to_json()
        folder.save(path, info, {"serving": indexes | self.stars.to_arrays(), **self.parts})
