"""Columns that sum up an ID's history beyond its vector: its recent drift and its use of the scale.

A user's next rating leans towards their latest ones. These columns enter the calibration
linearly, so they fold into the offsets.
"""

import numpy as np

from r3_keras.data.events import SIDES, Events
from r3_keras.data.times import DAY
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

_DAMPING = {"user": 3.0, "item": 8.0}


def _traits(rows: Events, residuals: Array, scale: tuple[float, float]) -> list[Array]:
    return [rows.ratings >= scale[1], rows.ratings <= scale[0], residuals**2]


def centres(rows: Events, residuals: Array, scale: tuple[float, float]) -> Array:
    """The means that `columns` takes off: of three traits of a row, and of each side's activity."""
    activity = [np.log1p(rows.counts(side)) for side in SIDES]
    return np.array([values.mean() for values in (*_traits(rows, residuals, scale), *activity)])


def columns(
    side: str,
    rows: Events,
    residuals: Array,
    offsets: Array,
    weights: Array | None,
    scale: tuple[float, float],
    means: Array,
) -> list[Array]:
    """Describes every ID of one side.

    Args:
        side: "user" or "item".
        rows: Ratings, sorted by user and time.
        residuals: Those ratings, standardised, less what the vectors predict.
        offsets: This side's offsets.
        weights: Each row's weight, or None for 1.
        scale: The lowest and highest rating.
        means: From `centres`.
    """
    own, size = rows.side(side)
    found = [
        arrays.group_means(own, trait - mean, size, _DAMPING[side], weights)
        for trait, mean in zip(_traits(rows, residuals, scale), means, strict=False)
    ]
    activity = np.log1p(rows.counts(side)) - means[3 + SIDES.index(side)]
    activity *= rows.counts(side) > 0  # A new ID is not an obscure one.
    found += [0.3 * activity, activity * offsets]
    return found + (_recent(rows, residuals) if side == "user" else [])


def _recent(rows: Events, residuals: Array) -> list[Array]:
    """Each user's mean residual over their last day, last months and last few ratings."""
    last = (np.cumsum(rows.counts("user")) - 1)[rows.user_rows]
    age = (rows.times[last] - rows.times) / DAY
    means = []
    for weights in (
        age < 1,
        np.exp(-age / 100),
        0.6 ** np.minimum(last - np.arange(len(rows)), 60),
    ):
        weights = np.where(np.isnan(age), 0.0, weights)
        total = np.bincount(rows.user_rows, weights, len(rows.users)) + 2
        means.append(np.bincount(rows.user_rows, weights * residuals, len(rows.users)) / total)
    return means
