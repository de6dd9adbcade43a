"""Factor tables, which R3+, the paper's model and most baselines all end in.

rating = link(mean + user offset + item offset + user factors · item factors)
"""

import abc
import dataclasses
import functools
from types import ModuleType

import numpy as np

from r3_keras import errors
from r3_keras.data import changes, ids, intervals
from r3_keras.data.events import Events, Standardisation, other_side
from r3_keras.numerics import arrays
from r3_keras.numerics import link as link_module
from r3_keras.numerics.arrays import Array, Arrays, Tensor

# The vectors that this many pairs gather still fit in the processor's cache.
_BATCH = 16_384


@dataclasses.dataclass(frozen=True, eq=False)
class RatingPredictor(abc.ABC):
    """What every model of the ratings has: the IDs that it knows, and its scale."""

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


def in_rating_units(side: str, table: Array, centres: Arrays, std: float) -> Array:
    """Rows of one side's standardised [offset, factors], as `FactorModel` holds them.

    Each side's mean, in `centres`, moves into the other side's offsets. That changes no known
    pair's score, and makes zeros stand for the average ID.
    """
    centred = (table - centres[side]).astype(np.float32)
    centred[:, 0] += centred[:, 1:] @ centres[other_side(side)][1:]
    if side == "user":
        centred *= std
    else:
        centred[:, 0] *= std  # The users' factors carry the units of the product.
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
        train: Events,
        users: Array,
        items: Array,
        constant: float = 0.0,
        *,
        link: Array | None = None,
        scale: tuple[float, float] | None = None,
        standardisation: Standardisation | None = None,
    ) -> FactorModel:
        """Converts [offset, factors] tables that were fitted to `train`'s standardised ratings."""
        units = standardisation or train.standardisation
        u, v = users.mean(axis=0, dtype=np.float64), items.mean(axis=0, dtype=np.float64)
        centres = {"user": u, "item": v}
        return cls(
            users=train.users,
            items=train.items,
            scale=scale or train.scale,
            mean=float(units.undo(constant + u[0] + v[0] + u[1:] @ v[1:])),
            user_table=in_rating_units("user", users, centres, units.std),
            item_table=in_rating_units("item", items, centres, units.std),
            link=None if link is None else units.undo(link.astype(np.float64)),
        )

    def without(self, removal: changes.Removal) -> FactorModel:
        """The tables of the IDs that are left."""
        return dataclasses.replace(
            self,
            users=removal.users,
            items=removal.items,
            user_table=removal.cut("user", self.user_table),
            item_table=removal.cut("item", self.item_table),
            spreads=self.spreads and self.spreads.without(removal),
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

    def linked(self, products: Tensor, ops: ModuleType = np) -> tuple[Tensor, float]:
        """Two terms that add up to the unclipped rating, from dot products of `vectors`."""
        if self.link is None:
            return products, self.mean
        start, knots, bends = self._bends
        return link_module.bent(products, knots, bends, ops), start

    def to_ratings(self, products: Array) -> Array:
        """Ratings, from dot products of `vectors`."""
        scores = np.add(*self.linked(products), dtype=np.float64)
        return np.minimum(np.maximum(scores, self.scale[0], out=scores), self.scale[1], out=scores)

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
