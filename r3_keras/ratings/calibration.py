"""The few numbers above the vectors, fitted to ratings that the vectors have not seen.

    rating = link(constant + scale · factors · factors + each side's columns · its gains)

A side's columns are its solved offset, its habits and its damped offset. L2 holds every number
near a neutral start, so a few held-out rows cannot move it far.
"""

import dataclasses

import numpy as np

from r3_keras.data.events import SIDES, Events
from r3_keras.numerics import link, newton
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.ratings import habits

# Each L2 counts as about that many held-out ratings. The constant's is the largest, since the
# held-out ratings are users' last, whose mean need not last.
_CONSTANT_L2, _GAIN_L2, _SLOPE_L2 = 400.0, 100.0, 100.0
# The problem is nearly linear, so a few Gauss-Newton steps solve it.
_STEPS = 3
# The link must rise, or the order by rating would not be that of the scores.
_MIN_SLOPE = 0.2
_FOLDS = 5
# With this many ratings beyond each user's first, the solves and the damped offsets start level.
_ROWS_FOR_HALF_TRUST = 2000


@dataclasses.dataclass(frozen=True, eq=False)
class Calibration:
    """The fitted numbers. `gains` has each side's, and `slopes` is None with no link."""

    constant: float
    dot_scale: float
    gains: Arrays
    slopes: Array | None


def columns(
    side: str,
    events: Events,
    *,
    residuals: Array,
    offsets: Array,
    damped_offsets: Array | None,
    influence: Array,
    scale: tuple[float, float],
    habit_centres: Array | None,
) -> Array:
    """[IDs, columns] that the gains weigh: the offset, any habits and any damped offset."""
    found = [offsets]
    if habit_centres is not None:
        weights = influence if side == "item" else None
        found += habits.columns(side, events, residuals, offsets, weights, scale, habit_centres)
    if damped_offsets is not None:
        found.append(damped_offsets)
    return np.stack(found, axis=1, dtype=np.float32)


def table(side: str, vectors: Array, id_columns: Array, gains: Array, dot_scale: float) -> Array:
    """One side's calibrated [offset, factors]. The dot product's scale goes into the users."""
    return np.c_[id_columns @ gains, vectors[:, 1:] * (dot_scale if side == "user" else 1)]


def _predict(weights: Array, slopes: Array, design: Array) -> Array:
    return link.through_zero(design @ weights, link.BENDS @ slopes)


def _least_squares(design: Array, targets: Array, neutral: Array, bend: bool) -> list[Array]:
    """The weights and the link's slopes, which stay 1 unless `bend`."""
    count, pieces = len(neutral), len(link.BENDS)
    starts, ends = link.KNOTS[:-1, None], link.KNOTS[1:, None]

    def residuals(point: Array) -> Array:
        return _predict(point[:count], point[count:], design) - targets

    def derivatives(point: Array) -> tuple[Array, Array]:
        scores = design @ point[:count]
        slopes = point[count:][np.searchsorted(link.KNOTS[1:-1], scores)]
        by_slope = np.zeros((pieces, len(scores)))
        if bend:
            by_slope = np.clip(scores, starts, ends) - np.clip(0, starts, ends)
        jacobian = np.column_stack([design * slopes[:, None], by_slope.T])
        return 2 * jacobian.T @ residuals(point), 2 * jacobian.T @ jacobian

    start = np.append(neutral, np.ones(pieces))
    best = newton.minimise(
        lambda point: float(np.square(residuals(point)).sum()),
        derivatives,
        start,
        l2=np.repeat([_CONSTANT_L2, _GAIN_L2, _SLOPE_L2], [1, count - 1, pieces]),
        centre=start,
        max_steps=_STEPS,
        lower_bounds=np.repeat([-np.inf, _MIN_SLOPE], [count, pieces]),
    )
    return np.split(best, [count])


def fit(
    validation: Events,
    targets: Array,
    vectors: Arrays,
    id_columns: Arrays,
    *,
    repeats: int,
    bend: bool,
) -> tuple[Calibration, Array]:
    """Fits the calibration.

    Args:
        validation: The held-out rows.
        targets: Their ratings, standardised.
        vectors: Each side's [IDs, 1 + rank].
        id_columns: Each side's `columns`.
        repeats: How many of the solved ratings are not their user's first.
        bend: Whether there is a link.

    Returns:
        The calibration, and each row's prediction by one that was fitted without that row.
    """
    users, items = (vectors[side][validation.side(side)[0], 1:] for side in SIDES)
    blocks = [id_columns[side][validation.side(side)[0]] for side in SIDES]
    design = np.column_stack([np.ones(len(validation)), (users * items).sum(axis=1), *blocks])
    trust = repeats / (repeats + _ROWS_FOR_HALF_TRUST)
    neutral_gains = [[trust, *np.zeros(block.shape[1] - 2), 1 - trust] for block in blocks]
    neutral = np.concatenate([[0, trust], *neutral_gains])
    folds, predicted = validation.user_rows % _FOLDS, np.empty(len(validation))
    for fold in range(_FOLDS):
        is_in = folds == fold
        weights, slopes = _least_squares(design[~is_in], targets[~is_in], neutral, bend)
        predicted[is_in] = _predict(weights, slopes, design[is_in])
    weights, slopes = _least_squares(design, targets, neutral, bend)
    gains = dict(zip(SIDES, np.split(weights[2:], [blocks[0].shape[1]]), strict=True))
    fitted = Calibration(float(weights[0]), float(weights[1]), gains, slopes if bend else None)
    return fitted, predicted
