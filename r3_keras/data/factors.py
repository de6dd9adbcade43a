"""The folded model: link(mean + user offset + item offset + user factors · item factors)."""

from __future__ import annotations

import abc
import bisect
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data import datasets, fields, ids, intervals
from r3_keras.numerics import arrays
from r3_keras.numerics import link as link_module
from r3_keras.numerics.arrays import Array, Arrays

_BATCH = 16_384


@dataclasses.dataclass(frozen=True, eq=False)
class RatingPredictor(abc.ABC):
    """What every model of the stars has: the IDs that it knows, and its scale."""

    users: ids.IdIndex
    items: ids.IdIndex
    scale: tuple[float, float]

    @abc.abstractmethod
    def predict_rows(self, user_rows: Array, item_rows: Array) -> Array:
        """Ratings for rows of the indexes, with `ids.UNKNOWN` for an unknown ID."""

    def predict(self, user_ids: ids.Ids, item_ids: ids.Ids, /) -> Array:
        """One rating on the scale for each pair. An unknown ID counts as an average one."""
        user_rows, item_rows = self.users.rows(user_ids), self.items.rows(item_ids)
        if len(user_rows) != len(item_rows):
            raise errors.InputError(
                f"Give as many users as items, got {len(user_rows)} and {len(item_rows)}."
            )
        return self.predict_rows(user_rows, item_rows)

    def to_arrays(self) -> Arrays:
        """All but the IDs, as plain arrays."""
        return {"scale": np.array(self.scale)}


def in_rating_units(side: str, table: Array, centres: dict[str, Array], spread: float) -> Array:
    """Rows of one side's standardised [offset, factors], as `FactorModel` holds them.

    Each side's mean, in `centres`, moves into the other side's offsets. That changes no known
    pair's score, and makes zeros stand for the average ID.
    """
    centred = (table - centres[side]).astype(np.float32)
    centred[:, 0] += centred[:, 1:] @ centres[datasets.other(side)][1:]
    centred[:, : None if side == "user" else 1] *= spread
    return centred


@dataclasses.dataclass(frozen=True, eq=False)
class FactorModel(RatingPredictor):
    """Eq. 1, with an optional link. An unknown ID contributes zeros.

    Attributes:
        mean: The score of an unknown user for an unknown item.
        user_table: [users, 1 + rank] of [offset, factors].
        item_table: The same for the items.
        link: [2, points] scores and ratings, both rising, joined by straight lines; or None.
        spreads: What intervals need, where the model has it.
    """

    mean: float
    user_table: Array
    item_table: Array
    link: Array | None = None
    spreads: intervals.Spreads | None = None

    def __post_init__(self) -> None:
        parts = (self.mean, self.user_table, self.item_table, 0 if self.link is None else self.link)
        if not all(np.isfinite(part).all() for part in parts):
            raise errors.TrainingError("Training diverged: the model holds non-finite values.")

    @classmethod
    def from_standardised(
        cls,
        train: datasets.Ratings,
        users: Array,
        items: Array,
        constant: float = 0.0,
        *,
        link: Array | None = None,
        scale: tuple[float, float] | None = None,
        moments: tuple[float, float] | None = None,
    ) -> FactorModel:
        """Converts [offset, factors] tables fitted to `train.standardised(moments)`."""
        mean, spread = moments or train.moments
        u, v = users.mean(axis=0, dtype=np.float64), items.mean(axis=0, dtype=np.float64)
        return cls(
            *(train.users, train.items, scale or train.scale),
            mean=float(mean + spread * (constant + u[0] + v[0] + u[1:] @ v[1:])),
            user_table=in_rating_units("user", users, {"user": u, "item": v}, spread),
            item_table=in_rating_units("item", items, {"user": u, "item": v}, spread),
            link=None if link is None else mean + spread * link.astype(np.float64),
        )

    @functools.cached_property
    def vectors(self) -> tuple[Array, Array]:
        """Tables whose dot product is the score less `mean`. Each ends with the unknown ID's row.

        Users are [offset, 1, factors] and items [1, offset, factors].
        """
        users, items = (np.pad(t, ((0, 1), (0, 0))) for t in (self.user_table, self.item_table))
        return np.insert(users, 1, 1, axis=1), np.insert(items, 0, 1, axis=1)

    @functools.cached_property
    def _bends(self) -> tuple[float, Array, Array]:
        """The link as a constant, knots and bends: a third of `np.interp`'s time."""
        assert self.link is not None
        knots = self.link[0] - self.mean
        bends = np.diff(np.diff(self.link[1]) / np.diff(knots), prepend=0)
        start = self.link[1, 0] - bends @ knots[:-1]
        return float(start), knots[:-1, None].astype(np.float32), bends.astype(np.float32)

    def linked(self, products: Any, ops: Any = np) -> tuple[Any, float]:
        """Two terms that add up to the unclipped rating, from dot products of `vectors`."""
        if self.link is None:
            return products, self.mean
        start, knots, bends = self._bends
        return link_module.bent(products, knots, bends, ops), start

    def to_ratings(self, products: Array) -> Array:
        """Ratings, from dot products of `vectors`."""
        scores = np.add(*self.linked(products), dtype=np.float64)
        return np.minimum(np.maximum(scores, self.scale[0], out=scores), self.scale[1], out=scores)

    @functools.cached_property
    def _pieces(self) -> tuple[list[float], list[float], list[float]]:
        """`linked` as where each straight piece ends, and its height at 0 and its slope."""
        if self.link is None:
            return [], [self.mean], [1.0]
        knots, ratings = self.link[0] - self.mean, self.link[1]
        slopes = np.diff(ratings) / np.diff(knots)
        return knots[1:-1].tolist(), (ratings[:-1] - slopes * knots[:-1]).tolist(), slopes.tolist()

    def predict(self, user_ids: ids.Ids, item_ids: ids.Ids, /) -> Array:
        """One pair, as a request brings it, is worked out with next to no NumPy."""
        if not (type(user_ids) is type(item_ids) is list and len(user_ids) == len(item_ids) == 1):
            return super().predict(user_ids, item_ids)
        (users, items), (ends, heights, slopes) = self.vectors, self._pieces
        product = float(users[self.users.row(*user_ids)].dot(items[self.items.row(*item_ids)]))
        at, (low, high) = bisect.bisect(ends, product), self.scale
        return np.array([min(max(heights[at] + slopes[at] * product, low), high)], float)

    def predict_rows(self, user_rows: Array, item_rows: Array) -> Array:
        """Ratings for rows of the indexes, with `ids.UNKNOWN` for an unknown ID."""
        if len(user_rows) > _BATCH:
            parts = arrays.slices(len(user_rows), _BATCH)
            return np.concatenate([self.predict_rows(user_rows[p], item_rows[p]) for p in parts])
        users, items = self.vectors
        return self.to_ratings(
            np.einsum("nk,nk->n", users.take(user_rows, axis=0), items.take(item_rows, axis=0))
        )

    def interval(
        self, predicted: Array, rows: tuple[Array, Array], coverage: float
    ) -> tuple[Array, Array]:
        """The low and high ends for the predictions of these user and item rows."""
        if self.spreads is None:
            raise errors.InputError("This model has no intervals; train it again, as R3+.")
        return self.spreads.around(predicted, rows, self.scale, coverage)

    def to_arrays(self) -> Arrays:
        """All but the IDs, as plain arrays."""
        named = {"user_table": self.user_table, "item_table": self.item_table}
        named |= {} if self.link is None else {"link": self.link}
        named |= fields.flatten(self.spreads, "spreads.") if self.spreads else {}
        return super().to_arrays() | {"mean": np.array(self.mean), **named}

    @classmethod
    def from_arrays(
        cls, users: ids.IdIndex, items: ids.IdIndex, stored: Mapping[str, Array]
    ) -> FactorModel:
        """Undoes `to_arrays`."""
        tables = stored["user_table"], stored["item_table"], stored.get("link")
        has_spreads = "spreads.curve" in stored
        spreads = fields.restore(intervals.Spreads, stored, "spreads.") if has_spreads else None
        return cls(
            users, items, tuple(stored["scale"].tolist()), float(stored["mean"]), *tables, spreads
        )
