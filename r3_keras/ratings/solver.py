"""What a model keeps of its solves, so that ratings can be folded into it later."""

import dataclasses

from r3_keras.data import changes
from r3_keras.data.events import Standardisation
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SolverSide:
    """The users' or the items' half. Each ID's prior is its base, plus its text's and its fields'.

    Attributes:
        variance: [1 + rank] of a vector around its prior.
        gains: The calibration's weight of each column.
        centre: The mean of the calibrated [offset, factors] table.
        spread_gains: See `spread.terms`.
        vectors: [IDs, 1 + rank] as trained. An ID that came later has a typical one.
        damped_offsets: [IDs] as trained.
        text_sums: [IDs, 1 + rank] sums of what each ID's reviews add to its prior.
        text_counts: [IDs] how many reviews those are.
        field_priors: [IDs, 1 + rank] what the catalogue adds to each prior.
        base_priors: [IDs, 1 + rank], found by the first update.
        is_trained: [IDs] marks those that training knew, from then on.
    """

    variance: Array
    gains: Array
    centre: Array
    spread_gains: Array | None = None
    vectors: Array
    damped_offsets: Array | None = None
    text_sums: Array | None = None
    text_counts: Array | None = None
    field_priors: Array | None = None
    base_priors: Array | None = None
    is_trained: Array | None = None

    def without(self, side: str, removal: changes.Removal) -> SolverSide:
        """The rows of the IDs that are left."""
        return dataclasses.replace(
            self,
            vectors=removal.cut(side, self.vectors),
            damped_offsets=removal.cut(side, self.damped_offsets),
            text_sums=removal.cut(side, self.text_sums),
            text_counts=removal.cut(side, self.text_counts),
            field_priors=removal.cut(side, self.field_priors),
            base_priors=removal.cut(side, self.base_priors),
            is_trained=removal.cut(side, self.is_trained),
        )


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Solver:
    """Both halves, and what they share. Everything is in standardised ratings.

    Attributes:
        standardisation: From ratings to those units.
        noise: The variance of a rating around its prediction.
        user_weights: [users] by which each user's `noise` is divided.
        dot_scale: The calibration's weight of the factors' product.
        habit_centres: See `habits.centres`; None with no habits.
        field_map: From an item's joined features to its field prior.
        user_noise: See `Solves`.
        text_damping: See `TextPrior`.
    """

    user: SolverSide
    item: SolverSide
    standardisation: Standardisation
    noise: float
    user_weights: Array
    dot_scale: float
    habit_centres: Array | None = None
    field_map: Array | None = None
    user_noise: float | None = None
    text_damping: float | None = None

    def side(self, side: str) -> SolverSide:
        """The "user" or "item" half."""
        return self.user if side == "user" else self.item

    @property
    def uses_text(self) -> bool:
        """Whether reviews shape either side's priors."""
        return self.user.text_sums is not None or self.item.text_sums is not None

    def without(self, removal: changes.Removal) -> Solver:
        """The rows of the IDs that are left."""
        return dataclasses.replace(
            self,
            user=self.user.without("user", removal),
            item=self.item.without("item", removal),
            user_weights=removal.cut("user", self.user_weights),
        )
