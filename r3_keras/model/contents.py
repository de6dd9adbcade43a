"""What a model holds: its serving tables, and the parts that only some commands need."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from r3_keras import errors
from r3_keras.data import catalogue as catalogue_module
from r3_keras.data import datasets, factors, fields, ids
from r3_keras.data import facts as facts_module
from r3_keras.data import history as history_module
from r3_keras.data import keywords as keywords_module
from r3_keras.lists import lists as lists_module
from r3_keras.lists import popularity
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.storage import files, folder


@dataclasses.dataclass(frozen=True, eq=False)
class Contents:
    """A trained model's tables. Each part is parsed when it is first wanted.

    Attributes:
        users: The users that it knows.
        items: The items that it knows.
        stars: What predicts ratings, unless it was trained for lists alone.
        facts: Its settings, data and validation figures.
        parts: The "lists", "catalogue", "history" and "text" parts, where it has them.
    """

    users: ids.IdIndex
    items: ids.IdIndex
    stars: factors.RatingPredictor | None
    facts: facts_module.Facts
    parts: Mapping[str, folder.Part] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        rows: datasets.Reviews,
        stars: factors.RatingPredictor | None,
        facts: facts_module.Facts,
        **parts: Arrays,
    ) -> Self:
        """A model of these rows, which are added to the "history" part."""
        served_by = "NumPy" if isinstance(stars, factors.FactorModel | None) else "Keras"
        data = facts_module.Data.of(rows, stars.scale if stars else None)
        facts = dataclasses.replace(facts, data=data, served_by=served_by)
        model = cls(rows.users, rows.items, stars, facts).with_parts(**parts)
        return model.with_parts(history=fields.flatten(history_module.History.of(rows)))

    def with_facts(self, **changes: Any) -> Self:
        """The same model, with some of `facts` changed."""
        return dataclasses.replace(self, facts=dataclasses.replace(self.facts, **changes))

    def with_parts(self, **added: folder.Part) -> Self:
        """The same model, with arrays added to its parts or replaced there."""
        parts = {n: {**self.parts.get(n, {}), **part} for n, part in added.items() if part}
        return dataclasses.replace(self, parts={**self.parts, **parts})

    def save(self, path: files.Path) -> None:
        """Writes the model folder. An earlier model there is replaced in one step."""
        serving = {"users": self.users.to_array(), "items": self.items.to_array()}
        serving |= self.stars.to_arrays() if self.stars else {}
        info = dataclasses.replace(self.facts, format_version=None).to_json()
        folder.save(path, info, {"serving": serving, **self.parts})

    @property
    def info(self) -> dict[str, Any]:
        """`facts` as JSON values."""
        return self.facts.to_json()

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
        """How many rows each item has."""
        return np.bincount(self.history.item_rows, minlength=len(self.items))

    @functools.cached_property
    def lists(self) -> lists_module.ListModel | None:
        """What ranks items, unless the model was trained for ratings alone."""
        stored = self.parts.get("lists")
        return fields.restore(lists_module.ListModel, stored) if stored else None

    @functools.cached_property
    def catalogue(self) -> catalogue_module.Catalogue:
        """The items' fields, in the order of `items`. There may be none."""
        return catalogue_module.Catalogue.from_arrays(self.items, self.parts.get("catalogue", {}))

    @functools.cached_property
    def keywords(self) -> keywords_module.Keywords | None:
        """The words that set each item's reviews apart, where the model has them."""
        stored = self.parts.get("text", {})
        has_them = "keywords.words" in stored
        return fields.restore(keywords_module.Keywords, stored, "keywords.") if has_them else None

    @property
    def topics(self) -> list[list[str]]:
        """Each topic's words, where the model was trained with a `TopicHead`."""
        stored = self.parts.get("text", {})
        lines = stored["topics"].item().decode().split("\n") if "topics" in stored else []
        return [line.split() for line in lines]

    @functools.cached_property
    def past(self) -> popularity.Popularity:
        """Popularity at any moment."""
        assert self.lists is not None
        return popularity.Popularity(
            self.history.reviews(self.users, self.items), self.lists.half_lives
        )

    def rating_predictor(self, purpose: str) -> factors.RatingPredictor:
        """`stars`, which `purpose` needs."""
        if self.stars is None:
            had_none = self.facts.data is not None and self.facts.data.mean_rating is None
            cause = "its rows had no ratings" if had_none else "it was trained with --task lists"
            raise errors.InputError(
                f"{purpose} needs a model of the ratings, and this has none: {cause}. Use "
                "recommend, or train again with ratings."
            )
        return self.stars

    def folded(self, purpose: str) -> factors.FactorModel:
        """The factor tables, which `purpose` needs."""
        if not isinstance(stars := self.rating_predictor(purpose), factors.FactorModel):
            raise errors.InputError(
                f"{purpose} needs a scorer that folds into tables; train with dot or outer."
            )
        return stars
