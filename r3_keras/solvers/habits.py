"""Columns that sum up an ID's history beyond its vector: its recent drift and its use of the scale.

A user's next rating leans towards their latest ones. These columns enter the rating head
linearly, so they fold into the offsets.
"""

import numpy as np

from r3_keras import arrays
from r3_keras.arrays import Array
from r3_keras.data import datasets
from r3_keras.solvers import ridge

_DAMPING = {"user": 3.0, "item": 8.0}


def columns(
    rows: datasets.Reviews,
    targets: Array,
    vectors: dict[str, Array],
    scale: tuple[float, float],
    centres: Array | None = None,
) -> tuple[dict[str, Array], Array]:
    """Describes every ID.

    Args:
        rows: Ratings, sorted by user and time.
        targets: Those ratings, standardised.
        vectors: Each side's [IDs, width] vectors.
        scale: The lowest and highest rating.
        centres: What an earlier call returned, to describe more rows alike.

    Returns:
        Each side's [IDs, columns], and the means that were taken off.
    """
    residuals = targets - ridge.predict(vectors["user"], vectors["item"], rows)
    traits = [rows.ratings >= scale[1], rows.ratings <= scale[0], residuals**2]
    activity = {side: np.log1p(rows.counts(side)) for side in datasets.SIDES}
    if centres is None:
        centres = np.array([values.mean() for values in (*traits, *activity.values())])
    described = {}
    for number, side in enumerate(datasets.SIDES):
        own, size = rows.side(side)
        count = activity[side] - centres[len(traits) + number]
        described[side] = [
            *(
                arrays.group_means(own, t - c, size, _DAMPING[side])
                for t, c in zip(traits, centres, strict=False)
            ),
            0.3 * count,
            count * vectors[side][:, 0],
        ]
    described["user"] += _recent(rows, residuals)
    return {s: np.stack(described[s], axis=1, dtype=np.float32) for s in datasets.SIDES}, centres


def _recent(rows: datasets.Reviews, residuals: Array) -> list[Array]:
    """Each user's mean residual over their last day, last months and last few ratings."""
    last = (np.cumsum(rows.counts("user")) - 1)[rows.user_rows]
    age = (rows.times[last] - rows.times) / datasets.DAY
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
