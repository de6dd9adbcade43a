"""The table of lists: hit rate, NDCG and coverage of every method, over every item."""

import dataclasses
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from absl import logging

from experiments import contest, details, rankers, records, stages, subjects
from r3_keras import errors
from r3_keras.data import ids, splits
from r3_keras.evaluation import reports
from r3_keras.numerics.arrays import Array, Arrays

MOST_K = 100


class ListTask:
    """The task of listing what users had next. Tuned methods are refitted with the validation."""

    metric, of, sign = "ndcg", "mean", -1

    def __init__(
        self, tuning: stages.Stage, test: stages.Stage, k: int, folder: pathlib.Path
    ) -> None:
        self._tuning, self.test, self.k, self._folder = tuning, test, k, folder
        self.train, self.user_rows = test.data.train, np.arange(len(test.requests))

    def _record(self, stage: stages.Stage, method: Any, seed: int) -> records.Record:
        def answer(fitted: Any) -> tuple[dict[str, Any], Array]:
            item_rows = np.append(stage.items.rows(fitted.items.keys), ids.UNKNOWN)
            lists = item_rows[fitted.lists(stage.requests, self.k)]
            if stage is self.test:
                return {}, lists
            ndcg = stage.asked.ndcg(lists, stage.items, self.k).mean()
            return {"validation_ndcg": float(ndcg)}, lists[:0]

        asked = *stage.key, self.k, stage is self.test
        return records.fit(self._folder, method, stage.data, seed, answer, *asked)

    def trial(self, method: Any) -> records.Record:
        """A fit without the validation rows."""
        return self._record(self._tuning, method, 0)

    def final(self, method: Any, seed: int) -> records.Record:
        """A fit with them."""
        return self._record(self.test, method, seed)

    def values(self, record: records.Record) -> Array:
        """Each test request's NDCG."""
        return self.test.asked.ndcg(record.predictions, self.test.items, self.k)

    def figures(self, cell: contest.Cell) -> dict[str, float]:
        """The means over the seeds of all but the NDCG."""
        each_item = np.arange(len(self.train.items))
        listed = [np.isin(each_item, run.predictions).mean() for run in cell.runs]
        return {"hit_rate": float((cell.values > 0).mean()), "coverage": float(np.mean(listed))}

    def answers(self, record: records.Record) -> Arrays:
        """Each test request's list. An item that only the catalogue has is left out."""
        who, places = np.nonzero((lists := record.predictions) != ids.UNKNOWN)
        users, items = self.test.asked.relevant.users, self.test.items
        return {
            "user": np.array(users.strings(), object)[who],
            "rank": places + 1,
            "item": np.array(items.strings(), object)[lists[who, places]],
        }


def _usual_splits(read: subjects.Rows) -> Sequence[str]:
    rows, test, validation = read
    has_future = test is None and validation is None and np.ptp(rows.times) > 0
    if has_future and rows.orders is not None:
        return stages.OF_ORDERS
    return ["last", "future"] if has_future else ["last"]


def _stages(
    subject: subjects.Subject, read: subjects.Rows, split: str
) -> tuple[stages.Stage, stages.Stage]:
    rows, test, validation = read
    if split in stages.OF_REVIEWS:
        return stages.of_reviews(*read, dataclasses.replace(subject.protocol, split=split))
    unused = [validation, None if split == "click" else test]
    if subject.protocol != type(subject.protocol)() or any(rows is not None for rows in unused):
        raise errors.InputError(
            f"The split {split} makes its own cut of a whole log; give DATA with no filter and no "
            "held-out file."
        )
    return stages.of_clicks(rows, test) if split == "click" else stages.of_orders(rows, split)


def measure(
    subject: subjects.Subject,
    choice: rankers.Choice,
    *,
    split: str | None,
    ordered: bool,
    k: int,
    folder: pathlib.Path,
) -> Iterator[tuple[str, contest.Result]]:
    """Yields the result of one split, or by default of each that suits the rows."""
    errors.one_of((None, *stages.SPLITS), split=split)
    if not 1 <= k <= MOST_K:
        raise errors.InputError(f"k must be from 1 to {MOST_K}, got {k}.")
    rows, test, validation = subject.read()
    if ordered:
        rows = splits.as_sequence(rows)
        test = splits.as_sequence(test) if test and split == "click" else test
    elif np.isnan(rows.times).all() and split != "random" and (test is None or split == "click"):
        raise errors.InputError(
            "No row has a time, so none is last; pass ORDERED=1 or SPLIT=random."
        )
    names = [split] if split else _usual_splits((rows, test, validation))
    contest.announce(
        "The table", choice.for_split(names[0]), [len(rows)] * len(names), choice.seeds
    )
    for name in names:
        task = ListTask(*_stages(subject, (rows, test, validation), name), k, folder)
        logging.info(
            "%s, %s: %d training rows, and %d test requests.",
            *(subject.name, name, len(task.train), len(task.user_rows)),
        )
        has_text = bool(task.train.text_hashes.any())
        cells = contest.cells(choice.for_split(name), task, choice.seeds, has_text)
        yield name, contest.Result(f"{subject.name}, {name}", task, cells, choice.reference)


def table(result: contest.Result, choice: rankers.Choice) -> reports.Table:
    """A row for each method."""
    task, rows = result.task, []
    for name, cell in result.cells.items():
        hits, coverage = task.figures(cell).values()
        rows.append([cell.column.heading, f"{hits:.4f}", *result.shown(name), f"{coverage:.1%}"])
    against = result.reference.column.heading if result.reference else "the reference"
    header = ["Method", f"Hit rate@{task.k}", f"NDCG@{task.k}", f"Minus {against} [95%]"]
    header.append("Coverage")
    ranked = "Every item" if task.test.requests.include_rated else "Every item new to the user"
    notes = [
        f"{len(task.user_rows):,} test requests, {choice.seeds} seed(s), {choice.budget} budget. "
        f"{ranked} is ranked. No method is told when a user asks.",
        "± is the standard deviation over seeds. Intervals are a paired bootstrap over the "
        "requests. A winner's interval excludes 0.",
    ]
    notes += ["Only ours read the catalogue."] * bool(choice.items)
    lacks_sasrec = "ease" in result.cells and not (choice.python or choice.names)
    notes += ["SASRec did not run: it needs RecTools."] * lacks_sasrec
    device = f"Device: {result.distinct('device')}."
    return reports.Table(f"Lists on {result.name}", header, rows, notes, device)


def save_details(results: Sequence[contest.Result], stem: pathlib.Path) -> None:
    """See `details.save`."""
    details.save(
        results, stem, lambda r, c: r.task.figures(c) | {"device": c.runs[0].facts["device"]}
    )
