"""Intervals around predicted ratings, as wide as the user, the item and the prediction call for."""

import dataclasses
import numbers

import numpy as np

from r3_keras import errors
from r3_keras.data import changes
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# Places on the scale, between which the prediction's part of the spread is straight.
PLACES = np.linspace(0, 1, 9)
# Ratings yet to come stray a little further than the held-out ones: about a point in a hundred.
_ALLOWANCE = 0.08


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Spreads:
    """A pair's typical error is exp(the user's term + the item's + the prediction's).

    Attributes:
        user_terms: [users + 1]; the last is the unknown user's.
        item_terms: The same for the items.
        curve: The prediction's term at each of `PLACES`.
        multiples: Rising quantiles of the held-out errors, each over its typical one.
        steps: The ratings that can be given, where they are few.
    """

    user_terms: Array
    item_terms: Array
    curve: Array
    multiples: Array
    steps: Array | None = None

    def grown(self, users: int, items: int) -> Spreads:
        """A copy for these many IDs, in which each new one has the unknown ID's term."""
        return dataclasses.replace(
            self,
            user_terms=arrays.grown(self.user_terms, users + 1, self.user_terms[-1]),
            item_terms=arrays.grown(self.item_terms, items + 1, self.item_terms[-1]),
        )

    def without(self, removal: changes.Removal) -> Spreads:
        """The spreads of the IDs that are left."""
        return dataclasses.replace(
            self,
            user_terms=removal.cut("user", self.user_terms),
            item_terms=removal.cut("item", self.item_terms),
        )

    def around(
        self,
        predicted: Array,
        rows: tuple[Array, Array],
        scale: tuple[float, float],
        coverage: float,
    ) -> tuple[Array, Array]:
        """The low and high ends between which `coverage` of such ratings fall."""
        if not (isinstance(coverage, numbers.Real) and 0 < coverage < 1):
            raise errors.InputError(
                f"interval must lie between 0 and 1, such as 0.8; got {errors.quote(coverage)}."
            )
        terms = np.interp(predicted, scale[0] + PLACES * (scale[1] - scale[0]), self.curve)
        terms += self.user_terms[rows[0]] + self.item_terms[rows[1]]
        level = coverage + _ALLOWANCE * coverage * (1 - coverage)
        half = np.exp(terms) * np.quantile(self.multiples, float(level))
        low, high = np.clip(predicted - half, *scale), np.clip(predicted + half, *scale)
        if self.steps is not None:  # What lies between two steps covers nothing.
            low = self.steps.take(np.searchsorted(self.steps, low), mode="clip")
            high = self.steps.take(np.searchsorted(self.steps, high, "right") - 1, mode="clip")
        return np.minimum(low, predicted), np.maximum(high, predicted)
