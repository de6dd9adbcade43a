"""The one place where predictions meet held-out ratings."""

import dataclasses

import numpy as np

from r3_keras import errors
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout, Predictor
from r3_keras.numerics.arrays import Array

# What is taken of each row's value, and then of the mean. The first three are of residuals.
FIGURES: dict[str, tuple[np.ufunc, np.ufunc]] = {
    "rmse": (np.square, np.sqrt),
    "mse": (np.square, np.positive),
    "mae": (np.abs, np.positive),
    "mean": (np.positive, np.positive),
}


def predictions(predictor: Predictor, rows: Events, scale: tuple[float, float]) -> Array:
    """A prediction for each row's pair, with every method's clipped to the scale alike."""
    predicted = np.asarray(predictor.predict(rows.user_ids, rows.item_ids), np.float64)
    if predicted.shape != (len(rows),):
        raise errors.InputError(
            f"predict must give one rating for each of {len(rows)} pairs, not {predicted.shape}."
        )
    if not np.isfinite(predicted).all():
        raise errors.TrainingError("Training diverged: not every pair has a finite prediction.")
    return np.clip(predicted, *scale)


def residuals(predictor: Predictor, rows: Events, scale: tuple[float, float]) -> Array:
    """Prediction less rating, for each row."""
    return predictions(predictor, rows, scale) - rows.ratings


def rmse(values: Array) -> float:
    """The root of the mean square."""
    return figure(values)


def validation_rmse(predictor: Predictor, data: Holdout) -> float:
    """The figure by which settings and stopping points are chosen."""
    return rmse(residuals(predictor, data.validation, data.scale))


def figure(values: Array, of: str = "rmse") -> float:
    """One of `FIGURES`."""
    each, overall = FIGURES[of]
    return float(overall(np.mean(each(values))))


def over_seeds(values: Array, of: str = "rmse") -> str:
    """The mean figure of [seeds, rows] values and, with several seeds, its standard deviation."""
    scores = [figure(row, of) for row in values]
    return f"{np.mean(scores):.4f}" + (
        f" ± {np.std(scores, ddof=1):.4f}" if len(scores) > 1 else ""
    )


@dataclasses.dataclass(frozen=True)
class Interval:
    """One method's figure less another's, and its 95% interval."""

    difference: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.difference:+.4f} [{self.low:+.4f}, {self.high:+.4f}]"


def paired_interval(
    first: Array, second: Array, user_rows: Array, *, of: str = "rmse", draws: int = 1000
) -> Interval:
    """A bootstrap over users of the difference between two methods' figures.

    Args:
        first: [seeds, rows] values of one method, which are pooled over the seeds.
        second: The same for the other method, on the same rows.
        user_rows: Each row's user. A user's rows are drawn together.
        of: The name of a figure in `FIGURES`.
        draws: The number of resamples.
    """
    _, users = np.unique(user_rows, return_inverse=True)
    each, overall = FIGURES[of]
    means = [each(values.astype(np.float64)).mean(axis=0) for values in (first, second)]
    sums = np.stack([*(np.bincount(users, values) for values in means), np.bincount(users)])

    def difference(totals: Array) -> float:
        return float(overall(totals[0] / totals[2]) - overall(totals[1] / totals[2]))

    rng, count = np.random.default_rng(0), sums.shape[1]
    resampled = [
        difference(sums @ np.bincount(rng.integers(0, count, count), minlength=count))
        for _ in range(draws)
    ]
    return Interval(difference(sums.sum(axis=1)), *np.quantile(resampled, [0.025, 0.975]).tolist())
