"""What a model says of itself: all that `r3 info` prints."""

import dataclasses
import typing
from typing import Any

import numpy as np

from r3_keras.data import factors, ids
from r3_keras.data.events import Events
from r3_keras.numerics.arrays import Array

# JSON values by name.
Json = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataFacts:
    """The rows that a model was trained on, with any that were folded in since."""

    fingerprint: str
    rows: int
    users: int
    items: int
    rows_with_text: int
    mean_rating: float | None = None
    scale: list[float] | None = None

    @classmethod
    def of(cls, log: Events, scale: tuple[float, float] | None) -> DataFacts:
        """Describes a log. The mean is of each pair's latest rating."""
        ratings = log.latest_ratings().ratings
        return cls(
            fingerprint=log.fingerprint,
            rows=len(log),
            users=len(log.users),
            items=len(log.items),
            rows_with_text=int(np.count_nonzero(log.text_hashes)),
            mean_rating=float(ratings.mean()) if len(ratings) else None,
            scale=list(scale) if scale else None,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RatingFigures:
    """The ratings' figures on the held-out rows. No RMSE is of a model fitted to its own rows."""

    rows: int = 0
    rmse: float | None = None
    rmse_without_text: float | None = None
    rmse_with_text: float | None = None
    rmse_without_fields: float | None = None
    rmse_with_fields: float | None = None
    best_epoch: int | None = None
    epochs: int | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListFacts:
    """The list model's settings, and what the held-out rows chose.

    Attributes:
        is_personal: False where they could not show any list to beat the most popular items.
        lists_again: Whether they showed that people come back for their own items.
    """

    settings: Json
    device: str
    uses_text: bool
    uses_fields: bool
    is_personal: bool
    lists_again: bool | None = None
    best_epoch: int
    validation_rows: int
    validation_ndcg: float | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Facts:
    """Settings, data and validation figures.

    Attributes:
        format_version: That of the folder from which the model was loaded.
        settings: The ratings' settings, as `cache_keys.describe` gives them.
        seed: The seed.
        device: What fitted the ratings.
        served_by: "NumPy", or "Keras" for a scorer that cannot fold.
        data: The rows.
        validation: The ratings' figures.
        uses_text: Whether text shaped the ratings.
        text: "real", "shuffled" or "none".
        lists: The same for the lists.
        custom_priors: The names of the priors that are not this project's.
        updates: The fingerprint and size of each batch that was folded in.
        notes: What the heads say, such as which word vectors they read.
    """

    format_version: int | None = None
    settings: Json = dataclasses.field(default_factory=dict)
    seed: int = 0
    device: str = ""
    served_by: str = "NumPy"
    data: DataFacts | None = None
    validation: RatingFigures = RatingFigures()
    uses_text: bool = False
    text: str | None = None
    lists: ListFacts | None = None
    custom_priors: list[str] | None = None
    updates: list[Json] | None = None
    notes: Json = dataclasses.field(default_factory=dict)

    def resized(self, **counts: Any) -> Facts:
        """With new counts of the data's rows, users or items."""
        data = self.data and dataclasses.replace(self.data, **counts)
        return dataclasses.replace(self, data=data)

    def to_json(self) -> Json:
        """As JSON values, without those that are None. The notes stand beside the fields."""
        values = dataclasses.asdict(
            self, dict_factory=lambda pairs: {name: v for name, v in pairs if v is not None}
        )
        for name, note in values.pop("notes").items():
            values[name] = values[name] | note if name in values else note
        return values

    @classmethod
    def from_json(cls, values: Json) -> Facts:
        """Undoes `to_json`. Whatever has no field becomes a note, so nothing is lost."""
        notes: Json = {}
        return _from_json(cls, values, notes, notes=notes)


@dataclasses.dataclass(frozen=True, eq=False)
class FittedRatings:
    """What a fit of the ratings gives: a predictor, and the facts of its fit."""

    predictor: factors.RatingPredictor
    facts: Facts

    def predict(self, user_ids: ids.Ids, item_ids: ids.Ids, /) -> Array:
        """One rating on the scale for each pair."""
        return self.predictor.predict(user_ids, item_ids)

    @property
    def info(self) -> Json:
        """`facts` as JSON values."""
        return self.facts.to_json()


def _from_json(kind: Any, values: Json, rest: Json, **members: object) -> Any:
    hints = typing.get_type_hints(kind)
    for name, value in values.items():
        if name not in hints:
            rest[name] = value
        elif dataclasses.is_dataclass(inner := (*typing.get_args(hints[name]), hints[name])[0]):
            unknown: Json = {}
            members[name] = _from_json(inner, value, unknown)
            rest |= {name: unknown} if unknown else {}
        else:
            members[name] = value
    return kind(**members)
