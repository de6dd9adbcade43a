"""Do reviews help? The same model with real, shuffled and no text."""

import dataclasses
from typing import Any

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.api import training
from r3_keras.data import datasets, repeats, splits
from r3_keras.evaluation import metrics
from r3_keras.numerics.arrays import Array
from r3_keras.output import reports
from r3_keras.reading import reader, sources
from r3_keras.storage import files

_EDGES = (0, 1, 3, 6, 11, 31, 101)
_LEAST_ROWS = 30


@dataclasses.dataclass(frozen=True, eq=False)
class Ablation:
    """The test residuals of each kind of text, and what they say.

    Attributes:
        residuals: For "real", "shuffled" and "none", [seeds, test rows].
        user_rows: Each test row's user.
        counts: For each side, how many training ratings each test row's ID has.
        device: What the models were trained on.
    """

    residuals: dict[str, Array]
    user_rows: Array
    counts: dict[str, Array]
    device: str

    def rmse(self, text: str) -> float:
        """The mean over the seeds."""
        return float(np.mean([metrics.rmse(row) for row in self.residuals[text]]))

    def interval(self, against: str, rows: Array | slice = slice(None)) -> metrics.Interval:
        """RMSE with real text less that with "shuffled" or "none"."""
        real, other = (self.residuals[text][:, rows] for text in ("real", against))
        return metrics.paired_interval(real, other, self.user_rows[rows])

    @property
    def helps(self) -> bool:
        """Whether real text beats both shuffled text and none, by intervals that exclude 0."""
        return all(self.interval(against).high < 0 for against in ("shuffled", "none"))

    @property
    def verdict(self) -> str:
        """The answer in one line."""
        interval = self.interval("none")
        change = f"{abs(interval.difference) / (self.rmse('none') or 1):.2%}"
        if self.helps:
            return f"Reviews help: they lower RMSE by {change}, and shuffled reviews do not."
        if interval.low > 0:
            return f"Reviews hurt here: they raise RMSE by {change}. Train with --text none."
        return "No clear gain from reviews: the difference is within the noise of this test set."

    def breakdown(self, side: str) -> dict[str, Array]:
        """Test rows by how many ratings their user or item has, leaving out tiny groups."""
        groups = {}
        for low, high in zip(_EDGES, [*_EDGES[1:], np.inf], strict=True):
            rows = (self.counts[side] >= low) & (self.counts[side] < high)
            if rows.sum() >= _LEAST_ROWS:
                groups[f"{low}+" if high == np.inf else f"{low}-{high - 1}" if low else "0"] = rows
        return groups

    def tables(self) -> list[reports.Table]:
        """The RMSEs, then the breakdown."""
        seeds, size = self.residuals["real"].shape
        overall = [
            [text, metrics.over_seeds(values), "" if text == "real" else str(self.interval(text))]
            for text, values in self.residuals.items()
        ]
        parts = [
            [side, name, f"{rows.sum():,}"]
            + [f"{metrics.rmse(self.residuals[text][:, rows]):.4f}" for text in ("real", "none")]
            + [str(self.interval("none", rows))]
            for side in datasets.SIDES
            for name, rows in self.breakdown(side).items()
        ]
        title = f"Test RMSE on {size:,} ratings, {seeds} seed(s), {self.device}"
        header = ["Side", "Its ratings", "Test rows", "Real", "None", "Real less none [95%]"]
        return [
            reports.Table(title, ["Text", "RMSE", "Real less this [95%]"], overall),
            reports.Table("By number of training ratings", header, parts),
        ]

    def plot(self, path: files.Path) -> None:
        """Draws the breakdown."""
        from r3_keras.evaluation import plots

        panels = {
            f"By the {side}'s number of ratings": {"all": self.interval("none")}
            | {name: self.interval("none", rows) for name, rows in self.breakdown(side).items()}
            for side in datasets.SIDES
        }
        plots.intervals(path, panels, "RMSE with reviews less RMSE without (95% interval)")


def ablate(
    reviews: sources.Source,
    test: sources.Source | None = None,
    *,
    preset: Any = "plus",
    seeds: int = 3,
    **settings: Any,
) -> Ablation:
    """Tells whether reviews help, by training as `train` does with real, shuffled and no text.

    With no `test`, each user's last rating is held out.
    """
    errors.at_least(1, seeds=seeds)
    reading = training.take_reader_settings(settings)
    plan = training.Plan.of(preset, **settings)
    test = None if test is None else reader.read_test(test, **reading)
    reviews = reader.read(reviews, **reading)
    if reviews.texts is None:
        raise errors.InputError("No row has review text; name its column with --text-column.")
    train = splits.for_training(reviews)
    if test is None:
        held = splits.validation_rows(train)
        test, train = train.take(held), train.take(~held)
    elif (twins := repeats.have_twins(train, test)).any():
        logging.warning("Left out %d training rows that are also in the test.", twins.sum())
        train = train.take(~twins)
    if not len(test) or not len(train):
        raise errors.InputError("Too few ratings are left to train on some and test on others.")
    train, residuals = train.compact(), {}
    for text in training.TEXTS:
        runs = []
        for seed in range(seeds):
            logging.info("Training with text %s, seed %d.", text, seed)
            model = plan.fit(train, seed=seed, text=text)
            runs.append(metrics.residuals(model, test, train.scale))
        residuals[text] = np.stack(runs)
    known = test.reindex(train.users, train.items)
    counts = {
        side: np.append(train.counts(side), 0)[known.side(side)[0]] for side in datasets.SIDES
    }
    return Ablation(residuals, test.user_rows, counts, model.facts.device)
