"""What a model says of itself: all that `r3 info` prints."""

from __future__ import annotations

import dataclasses
import typing
from typing import Any

import numpy as np

from r3_keras.data import datasets


@dataclasses.dataclass(frozen=True, kw_only=True)
class Data:
    """The rows that a model was trained on, with any that were folded in since."""

    fingerprint: str
    rows: int
    users: int
    items: int
    rows_with_text: int
    mean_rating: float | None = None
    scale: list[float] | None = None

    @classmethod
    def of(cls, rows: datasets.Reviews, scale: tuple[float, float] | None) -> Data:
        """Describes these rows."""
        rated = rows.rated()
        return cls(
            fingerprint=rows.fingerprint,
            rows=len(rows),
            users=len(rows.users),
            items=len(rows.items),
            rows_with_text=int(np.count_nonzero(rows.text_hashes)),
            mean_rating=rated.moments[0] if len(rated) else None,
            scale=list(scale or rated.scale) if len(rated) else None,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Validation:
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
class Lists:
    """The list model's settings, and what the held-out rows chose.

    Attributes:
        is_personal: False where they could not show any list to beat the most popular items.
    """

    settings: dict[str, Any]
    device: str
    uses_text: bool
    uses_fields: bool
    is_personal: bool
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
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    seed: int = 0
    device: str = ""
    served_by: str = "NumPy"
    data: Data | None = None
    validation: Validation = Validation()
    uses_text: bool = False
    text: str | None = None
    lists: Lists | None = None
    custom_priors: list[str] | None = None
    updates: list[dict[str, Any]] | None = None
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        """As JSON values, without those that are None. The notes stand beside the fields."""
        values = dataclasses.asdict(
            self, dict_factory=lambda pairs: {name: v for name, v in pairs if v is not None}
        )
        for name, note in values.pop("notes").items():
            values[name] = values[name] | note if name in values else note
        return values

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Facts:
        """Undoes `to_json`. Whatever has no field becomes a note, so nothing is lost."""
        notes: dict[str, Any] = {}
        return _from_json(cls, values, notes, notes=notes)


def _from_json(kind: Any, values: dict[str, Any], rest: dict[str, Any], **members: Any) -> Any:
    hints = typing.get_type_hints(kind)
    for name, value in values.items():
        if name not in hints:
            rest[name] = value
        elif dataclasses.is_dataclass(inner := (*typing.get_args(hints[name]), hints[name])[0]):
            unknown: dict[str, Any] = {}
            members[name] = _from_json(inner, value, unknown)
            rest |= {name: unknown} if unknown else {}
        else:
            members[name] = value
    return kind(**members)
