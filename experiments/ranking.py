"""The table of lists: hit rate, NDCG and coverage of every method, over every unseen item."""

import dataclasses
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from absl import logging

from data_prep import protocols
from experiments import contest, details, rankers, records, subjects
from r3_keras import errors
from r3_keras.data import ids, splits
from r3_keras.data.events import SIDES, Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.times import NOW
from r3_keras.evaluation import list_metrics, reports
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays

MOST_K = 100


class _Stage:
    """Rows to train on, and the held-out rows that their lists are judged by."""

    def __init__(self, train: Events, held: Events) -> None:
        protocols.require_rows(train, held)
        self.data = Holdout.apart(train.compact(), held.take(np.empty(0, int)).ratings_alone())
        self.asked = list_metrics.Questions.of(held)
        self.items = self.data.train.items.union(self.asked.relevant.items)

    def lists(self, fitted: Any, k: int, *, tell: bool) -> Array:
        """[1 or 2, users, k] rows of `items`: not told the time, and if it matters, told it."""
        users, told = self.asked.user_rows(self.data.train.users), self.asked.times
        times = [self.asked.asked_now().times, told]
        count = 2 if tell and fitted.reads_time and not (told == NOW).all() else 1
        rows = np.append(self.items.rows(fitted.items.keys), ids.UNKNOWN)
        return rows[np.stack([fitted.lists(users, own, k) for own in times[:count]])]


def _first_known(train: Events, later: Events) -> Events:
    """Each known user's first later row on a known item."""
    users, items = ((train.counts(side) > 0)[later.side(side)[0]] for side in SIDES)
    later = later.take(users & items)
    return later.take(np.unique(later.user_rows, return_index=True)[1])


class ListTask:
    """The task of listing what users had next. Tuned methods are refitted with the validation."""

    metric, of, sign = "ndcg", "mean", -1

    def __init__(
        self, read: subjects.Rows, protocol: protocols.Protocol, k: int, folder: pathlib.Path
    ) -> None:
        def cut(rows: Events, parts: int) -> tuple[Events, Events]:
            held = protocol.held(rows, parts)
            kept, rest = rows.take(~held), rows.take(held)
            return kept, _first_known(kept, rest) if protocol.split == "future" else rest

        (rows, test, given), self.k, self._folder = read, k, folder
        rows = protocol.filtered(rows, protocols.Account(len(rows)), test=test, validation=given)
        rows, test = cut(rows, 10) if test is None else (rows, test)
        if given is None:
            self._tuning = _Stage(*cut(rows, 9))
        else:
            self._tuning = _Stage(rows, given := protocol.apart(given, test))
            rows = rows.compact()
            rows = splits.in_order(rows.followed_by(splits.usable_validation(rows, given)))
        self._test = _Stage(rows, test)
        self.train, self.user_rows = self._test.data.train, np.arange(len(self._test.asked.times))

    def _record(self, stage: _Stage, method: Any, seed: int) -> records.Record:
        def answer(fitted: Any) -> tuple[dict[str, Any], Array]:
            tell = stage is self._test or isinstance(method, rankers.Told)
            lists = stage.lists(fitted, self.k, tell=tell)
            if stage is self._test:
                return {}, lists
            ndcg = stage.asked.ndcg(lists[-1], stage.items, self.k).mean()
            return {"validation_ndcg": float(ndcg)}, lists[:0]

        asked = stage.asked.relevant.fingerprint, arrays.digest(stage.asked.times)
        more = self.k, stage is self._test, stage.data.train.sequence is None
        return records.fit(self._folder, method, stage.data, seed, answer, *asked, *more)

    def trial(self, method: Any) -> records.Record:
        """A fit without the validation rows."""
        return self._record(self._tuning, method, 0)

    def final(self, method: Any, seed: int) -> records.Record:
        """A fit with them."""
        return self._record(self._test, method, seed)

    def values(self, record: records.Record, told: bool = False) -> Array:
        """Each test user's NDCG."""
        return self._test.asked.ndcg(record.predictions[int(told)], self._test.items, self.k)

    def figures(self, cell: contest.Cell) -> dict[str, float | None]:
        """The means over the seeds of all but the NDCG."""
        size, runs = len(self.train.items), cell.runs
        listed = [np.isin(np.arange(size), run.predictions[0]).mean() for run in runs]
        told = [self.values(run, told=True).mean() for run in runs if len(run.predictions) > 1]
        return {
            "hit_rate": float((cell.values > 0).mean()),
            "coverage": float(np.mean(listed)),
            "ndcg_told_the_time": float(np.mean(told)) if told else None,
        }

    def answers(self, record: records.Record) -> Arrays:
        """Each test user's list. An item that only the catalogue has is left out."""
        who, places = np.nonzero((lists := record.predictions[0]) != ids.UNKNOWN)
        users, items = self._test.asked.relevant.users, self._test.items
        return {
            "user": np.array(users.strings(), object)[who],
            "rank": places + 1,
            "item": np.array(items.strings(), object)[lists[who, places]],
        }


def measure(
    subject: subjects.Subject,
    choice: rankers.Choice,
    *,
    split: str | None,
    ordered: bool,
    k: int,
    folder: pathlib.Path,
) -> Iterator[tuple[str, contest.Result]]:
    """Yields each split's result: by default "last" and, where the rows allow it, "future"."""
    if not 1 <= k <= MOST_K:
        raise errors.InputError(f"k must be from 1 to {MOST_K}, got {k}.")
    rows, test, validation = subject.read()
    rows = splits.as_sequence(rows) if ordered else rows
    if not ordered and np.isnan(rows.times).all() and test is None and split != "random":
        raise errors.InputError(
            "No row has a time, so none is last; pass ORDERED=1 or SPLIT=random."
        )
    has_future = test is None and validation is None and np.ptp(rows.times) > 0
    names, columns = (
        [split] if split else ["last", *["future"] * bool(has_future)],
        choice.columns(),
    )
    contest.announce("The table", columns, [len(rows)] * len(names), choice.seeds)
    for name in names:
        protocol = dataclasses.replace(subject.protocol, split=name)
        task = ListTask((rows, test, validation), protocol, k, folder)
        logging.info(
            "%s, %s: %d training rows, and %d test users.",
            *(subject.name, name, len(task.train), len(task.user_rows)),
        )
        cells = contest.cells(columns, task, choice.seeds, bool(task.train.text_hashes.any()))
        yield name, contest.Result(f"{subject.name}, {name}", task, cells, choice.reference)


def table(result: contest.Result, choice: rankers.Choice) -> reports.Table:
    """A row for each method."""
    task, rows = result.task, []
    for name, cell in result.cells.items():
        hits, coverage, told = task.figures(cell).values()
        rows.append([cell.column.heading, f"{hits:.4f}", *result.shown(name), f"{coverage:.1%}"])
        rows[-1].append("" if told is None else f"{told:.4f}")
    against = result.reference.column.heading if result.reference else "the reference"
    header = ["Method", f"Hit rate@{task.k}", f"NDCG@{task.k}", f"Less {against} [95%]"]
    header += ["Coverage", "NDCG, told the time"]
    notes = [
        f"{len(task.user_rows):,} test users, {choice.seeds} seed(s), {choice.budget} budget. "
        "Every item that a user has not had is ranked. Only the last column knows when they ask.",
        "± is the standard deviation over seeds. Intervals are a paired bootstrap over test users. "
        "A winner's interval excludes 0.",
    ]
    notes += ["Only ours read the catalogue."] * bool(choice.items)
    notes += ["SASRec did not run: it needs RecTools."] * (not (choice.python or choice.names))
    device = f"Device: {result.distinct('device')}."
    return reports.Table(f"Lists on {result.name}", header, rows, notes, device)


def save_details(results: Sequence[contest.Result], stem: pathlib.Path) -> None:
    """See `details.save`."""
    details.save(
        results, stem, lambda r, c: r.task.figures(c) | {"device": c.runs[0].facts["device"]}
    )
