"""Do reviews and fields help? The same model with and without them."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.api import evaluating, training
from r3_keras.api.dataset import TEXTS, Dataset
from r3_keras.api.plan import Plan
from r3_keras.api.presets import RatingSettings
from r3_keras.data import repeats, splits
from r3_keras.data.catalogue import Catalogue
from r3_keras.data.events import SIDES, Events
from r3_keras.evaluation import list_metrics, metrics, reports
from r3_keras.numerics.arrays import Array
from r3_keras.reading import options, reader, sources
from r3_keras.storage import files

# The breakdown groups IDs by their number of ratings, and leaves out groups too small to judge.
_EDGES, _LEAST_ROWS = (0, 1, 3, 6, 11, 31, 101), 30
_K = 10
_RIVALS = {"Reviews": ("none", "shuffled"), "Fields": ("no fields",)}


def _groups(counts: Array) -> dict[str, Array]:
    groups = {}
    for low, high in zip(_EDGES, [*_EDGES[1:], np.inf], strict=True):
        rows = (counts >= low) & (counts < high)
        if rows.sum() >= _LEAST_ROWS:
            groups[f"{low}+" if high == np.inf else f"{low}-{high - 1}" if low else "0"] = rows
    return groups


@dataclasses.dataclass(frozen=True, eq=False)
class Ablation:
    """The test results with "real", "shuffled" and "none" as text, and with "no fields".

    Attributes:
        residuals: For each of those, [seeds, rated test rows]; empty with no ratings.
        gains: For each, [seeds, test users] NDCG at 10; empty with no lists.
        user_rows: Each rated test row's user.
        counts: For each side, how many training rows each rated test row's ID has.
        item_counts: For each test user, the fewest training rows that one of their items has.
        device: What the models were trained on.
    """

    residuals: dict[str, Array]
    gains: dict[str, Array]
    user_rows: Array
    counts: dict[str, Array]
    item_counts: Array
    device: str

    def rmse(self, text: str) -> float:
        """The mean over the seeds."""
        return float(np.mean([metrics.rmse(row) for row in self.residuals[text]]))

    def interval(self, against: str, rows: Array | slice = slice(None)) -> metrics.Interval:
        """RMSE with everything real, less that of another fit."""
        real, other = (self.residuals[text][:, rows] for text in ("real", against))
        return metrics.paired_interval(real, other, self.user_rows[rows])

    def list_interval(self, against: str, users: Array | slice = slice(None)) -> metrics.Interval:
        """The same for NDCG."""
        real, other = (self.gains[text][:, users] for text in ("real", against))
        return metrics.paired_interval(real, other, np.arange(real.shape[1]), of="mean")

    @property
    def helps(self) -> bool:
        """Whether real text beats shuffled and none on the ratings, by intervals that exclude 0."""
        rivals = _RIVALS["Reviews"]
        return all(r in self.residuals and self.interval(r).high < 0 for r in rivals)

    def _verdict(self, what: str, *, of_lists: bool) -> str:
        rivals = _RIVALS[what]
        intervals = list(map(self.list_interval if of_lists else self.interval, rivals))
        gains = [(i.low, i.high) if of_lists else (-i.high, -i.low) for i in intervals]
        base = self.gains[rivals[0]].mean() if of_lists else self.rmse(rivals[0])
        change = f"by {abs(intervals[0].difference) / (base or 1):.2%}"
        where = " the lists" * of_lists
        better, worse = ("raise NDCG", "lower NDCG") if of_lists else ("lower RMSE", "raise RMSE")
        if all(low > 0 for low, _ in gains):
            shuffled = ", and shuffled reviews do not" * (len(rivals) > 1)
            return f"{what} help{where}: they {better} {change}{shuffled}."
        if gains[0][1] < 0:
            remedy = "with --text none" if what == "Reviews" else "without --items"
            return f"{what} hurt{where or ' here'}: they {worse} {change}. Train {remedy}."
        return (
            f"No clear gain{where and ' in' + where} from {what.lower()}: the difference is within "
            "the noise of this test set."
        )

    @property
    def verdict(self) -> str:
        """A line for the reviews and for the fields, on the ratings and on the lists."""
        return "\n".join(
            self._verdict(what, of_lists=results is self.gains)
            for what, rivals in _RIVALS.items()
            for results in (self.residuals, self.gains)
            if rivals[0] in results
        )

    @property
    def _plainest(self) -> str:
        return "none" if "none" in self.residuals | self.gains else "no fields"

    def breakdown(self, side: str) -> dict[str, Array]:
        """Test rows by how many ratings their user or item has, leaving out tiny groups."""
        return _groups(self.counts[side])

    def tables(self) -> list[reports.Table]:
        """The RMSEs and their breakdown, then the NDCGs and theirs."""

        def overall(
            name: str,
            results: dict[str, Array],
            of: str,
            against: Callable[[str], metrics.Interval],
        ) -> reports.Table:
            rows = [
                [fit, metrics.over_seeds(values, of), "" if fit == "real" else str(against(fit))]
                for fit, values in results.items()
            ]
            seeds, size = results["real"].shape
            unit = "users" if of == "mean" else "ratings"
            title = f"Test {name} on {size:,} {unit}, {seeds} seed(s), {self.device}"
            return reports.Table(title, ["Text", name, "Real minus this row [95%]"], rows)

        tables = []
        if self.residuals:
            pair = ("real", self._plainest)
            parts = [
                [side, name, f"{rows.sum():,}"]
                + [f"{metrics.rmse(self.residuals[fit][:, rows]):.4f}" for fit in pair]
                + [str(self.interval(pair[1], rows))]
                for side in SIDES
                for name, rows in self.breakdown(side).items()
            ]
            header = [
                "Side",
                "Its ratings",
                "Test rows",
                "Real",
                pair[1].capitalize(),
                "Difference [95%]",
            ]
            tables.append(overall("RMSE", self.residuals, "rmse", self.interval))
            tables.append(reports.Table("By number of training ratings", header, parts))
        if self.gains:
            tables.append(overall("NDCG@10", self.gains, "mean", self.list_interval))
            pair = ("real", self._plainest)
            parts = [
                [name, f"{users.sum():,}"]
                + [f"{self.gains[fit][:, users].mean():.4f}" for fit in pair]
                + [str(self.list_interval(pair[1], users))]
                for name, users in _groups(self.item_counts).items()
            ]
            header = [
                "The item's rows",
                "Test users",
                "Real",
                pair[1].capitalize(),
                "Difference [95%]",
            ]
            tables.append(reports.Table("NDCG@10 by the item's training rows", header, parts))
        return tables

    def plot(self, path: files.Path) -> None:
        """Draws the breakdown of the RMSE or, with no ratings, the differences in NDCG."""
        from r3_keras.evaluation import plots

        if not self.residuals:
            rows = {fit: self.list_interval(fit) for fit in list(self.gains)[1:]}
            label = "NDCG@10 with everything, minus each row's (95% interval)"
            return plots.intervals(path, {"The lists": rows}, label, lower_is_better=False)
        panels = {
            f"By the {side}'s number of ratings": {"all": self.interval(self._plainest)}
            | {
                name: self.interval(self._plainest, rows)
                for name, rows in self.breakdown(side).items()
            }
            for side in SIDES
        }
        what = "reviews" if self._plainest == "none" else "fields"
        plots.intervals(path, panels, f"RMSE with {what} less RMSE without (95% interval)")


def ablate(
    reviews: sources.Source,
    test: sources.Source | None = None,
    *,
    items: sources.Source | None = None,
    preset: str | RatingSettings = "plus",
    seeds: int = 3,
    **settings: Any,
) -> Ablation:
    """Tells whether reviews and fields help, by training as `train` does with and without them.

    With no `test`, each user's last row is held out.
    """
    errors.at_least(1, seeds=seeds)
    reading, others = options.split_off(settings)
    plan = Plan.of(preset, **others)
    dataset = Dataset.read(plan, reviews, items=items, **reading)
    if dataset.log.texts is None and items is None:
        raise errors.InputError(
            "No row has review text; name it with --text-column, or give --items."
        )
    given = None if test is None else reader.read_like(dataset.schema, test, **reading)
    train, held = _split(dataset.log, given)
    catalogue = None if items is None else dataset.catalogue
    whole = Dataset.of(train, dataset.schema, catalogue)
    fits = {text: (text, whole) for text in (TEXTS if train.texts else ["real"])}
    if catalogue:  # The same items, so that only what is said of them differs.
        fits["no fields"] = "real", Dataset.of(train, dataset.schema, Catalogue(catalogue.items))

    rated, questions = held.rated(), list_metrics.Questions.of(held)
    residuals: dict[str, list[Array]] = {}
    gains: dict[str, list[Array]] = {}
    for (name, (text, data)), seed in itertools.product(fits.items(), range(seeds)):
        logging.info("Training %s, seed %d.", "with text " * (name == text) + name, seed)
        model = training.carry_out(plan, data, text=text, seed=seed)
        if model.ratings and len(rated):
            missed = metrics.residuals(model, rated, model.ratings.scale)
            residuals.setdefault(name, []).append(missed)
        if model.lists:
            lists = evaluating.lists_for(model, questions, _K)
            gains.setdefault(name, []).append(questions.ndcg(lists, model.items, _K))

    in_training, latest = rated.reindex(train.users, train.items), train.latest()
    relevant, item_counts = questions.relevant, np.full(len(questions.times), len(train))
    own_items = train.items.rows(relevant.items.keys)[relevant.item_rows]
    np.minimum.at(item_counts, relevant.user_rows, np.append(latest.counts("item"), 0)[own_items])
    return Ablation(
        item_counts=item_counts,
        residuals={name: np.stack(runs) for name, runs in residuals.items()},
        gains={name: np.stack(runs) for name, runs in gains.items()},
        user_rows=rated.user_rows,
        counts={s: np.append(latest.counts(s), 0)[in_training.side(s)[0]] for s in SIDES},
        device=model.facts.lists.device if model.facts.lists else model.facts.device,
    )


def _split(log: Events, test: Events | None) -> tuple[Events, Events]:
    """The log without any twin of a test row; and the test rows, by default each user's last."""
    is_given = test is not None
    if test is None:
        test = log.latest().take(splits.validation_rows(log.latest()))
    is_twin = repeats.have_twins(log, test)
    if is_given and is_twin.any():
        logging.warning("Left out %d training rows that are also in the test.", is_twin.sum())
    if not len(test) or is_twin.all():
        raise errors.InputError("Too few rows are left to train on some and test on others.")
    return splits.as_log(log.take(~is_twin).compact()), test
