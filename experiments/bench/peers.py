"""R3+ beside other people's libraries, on real reviews. Each peer is an optional dependency."""

import contextlib
import dataclasses
import importlib.util
import io
import itertools
import pathlib
import tempfile
import time
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import r3_keras
from baselines import pmf, stats
from data_prep import protocols
from experiments import contest, methods, records, subjects, table2, tuning
from experiments.bench import timing
from r3_keras.data import factors, splits
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.evaluation import metrics, reports
from r3_keras.numerics.arrays import Array
from r3_keras.reading import reader

SEEDS = 3


@dataclasses.dataclass(frozen=True)
class SurpriseSvd:
    """Surprise's SVD at rank 8."""

    l2: float = 0.02
    epochs: int = 20

    def fit(self, data: Holdout, *, seed: int) -> factors.FactorModel:
        """Fits, and copies the parameters out so that our metric scores them."""
        import surprise

        train = data.train
        frame = pd.DataFrame(
            {"user": train.user_rows, "item": train.item_rows, "rating": train.ratings}
        )
        rows = surprise.Dataset.load_from_df(
            frame, surprise.Reader(rating_scale=train.scale)
        ).build_full_trainset()
        svd = surprise.SVD(
            n_factors=8, reg_all=self.l2, n_epochs=self.epochs, random_state=seed
        ).fit(rows)
        users = np.c_[svd.bu, svd.pu][[rows.to_inner_uid(row) for row in range(len(train.users))]]
        items = np.c_[svd.bi, svd.qi][[rows.to_inner_iid(row) for row in range(len(train.items))]]
        return factors.FactorModel(
            train.users, train.items, train.scale, rows.global_mean, users, items
        )


@dataclasses.dataclass(frozen=True, eq=False)
class _FittedFm(factors.RatingPredictor):
    machine: Any

    def design(self, user_rows: Array, item_rows: Array) -> sparse.csr_matrix:
        """One-hot users beside one-hot items; an unknown ID sets nothing."""
        sides = ((self.users, user_rows), (self.items, item_rows))
        return sparse.hstack(
            [sparse.eye(len(i) + 1, len(i), format="csr")[r] for i, r in sides], format="csr"
        )

    def predict_rows(self, user_rows: Array, item_rows: Array) -> Array:
        return self.machine.predict(self.design(user_rows, item_rows))


@dataclasses.dataclass(frozen=True)
class MyFm:
    """myFM's Bayesian factorisation machine at rank 8, which needs no tuning."""

    def fit(self, data: Holdout, *, seed: int) -> _FittedFm:
        """Takes 200 Gibbs sweeps."""
        import myfm

        train = data.train
        fitted = _FittedFm(
            train.users, train.items, train.scale, myfm.MyFMRegressor(rank=8, random_seed=seed)
        )
        design, groups = (
            fitted.design(train.user_rows, train.item_rows),
            [len(train.users), len(train.items)],
        )
        with contextlib.redirect_stderr(io.StringIO()):  # Its progress bar.
            fitted.machine.fit(
                design, train.ratings, n_iter=200, n_kept_samples=190, group_shapes=groups
            )
        return fitted


def accuracy(request: timing.Request) -> reports.Table:
    """Each method, tuned on each user's last training rating and refitted on the whole file."""
    train, test = (
        splits.one_per_pair(reader.read(request.file("data"))),
        reader.read(request.file("test")),
    )
    inner = protocols.hold_out(train, splits.validation_rows(train))
    whole = Holdout.apart(train, inner.validation)
    grids = {c.name: c.grid for c in methods.Choice(budget="full").columns("train")}

    def searched(start: Any, name: str) -> Any:
        return tuning.search(
            start, grids[name], lambda m: metrics.validation_rmse(m.fit(inner, seed=0), inner)
        )

    def best_svd() -> Any:
        trials = itertools.starmap(SurpriseSvd, itertools.product((0.02, 0.1, 0.3), (20, 50)))
        return min(trials, key=lambda m: metrics.validation_rmse(m.fit(inner, seed=0), inner))

    choosers = {
        "Stats": (None, stats.Stats),
        "Offsets": (None, lambda: searched(pmf.Pmf(rank=0), "offsets")),
        "PMF": (None, lambda: searched(pmf.Pmf(), "pmf")),
        "Surprise SVD, 6 settings": ("surprise", best_svd),
        "myFM": ("myfm", MyFm),
    }
    rows = []
    for name, (package, choose) in choosers.items():
        if package and not importlib.util.find_spec(package):
            rows.append([name, 'not installed: pip install ".[peers]"', ""])
            continue
        start = time.perf_counter()
        chosen = choose()
        fits = [chosen.fit(whole, seed=0)]
        elapsed = time.perf_counter() - start
        fits += [chosen.fit(whole, seed=seed) for seed in range(1, SEEDS)]
        rows.append([name, _scores(fits, test, train), timing.show(elapsed)])
    with tempfile.TemporaryDirectory() as scratch:
        folders = [pathlib.Path(scratch, str(seed)) for seed in range(SEEDS)]
        times = [
            timing.r3("train", request.data, "--task=ratings", "--seed", f.name, "--out", f)[0]
            for f in folders
        ]
        rows.append(
            [
                "R3+, r3 train --task ratings",
                _scores([r3_keras.load(f) for f in folders], test, train),
                timing.show(float(np.median(times))),
            ]
        )
    notes = [
        f"Mean ± standard deviation of {SEEDS} seeds. "
        "Times cover tuning and one refit; R3+'s is the whole command."
    ]
    return reports.Table(f"Test RMSE on {request.name}", ["Method", "RMSE", "Time"], rows, notes)


def _scores(fits: list[Any], test: Events, train: Events) -> str:
    return metrics.over_seeds(np.stack([metrics.residuals(fit, test, train.scale) for fit in fits]))


def hft(request: timing.Request) -> reports.Table:
    """The built-in HFT beside the published program, on Table 2's rows, with one seed."""
    split, rows = subjects.of_file(request.file("data"), request.file("test")).load(), []
    for program in (None, request.file("hft_program")):
        (column,) = methods.Choice(names=["hft"], hft_program=program).columns("train")
        with tempfile.TemporaryDirectory() as scratch:
            cell = contest.tuned(column, table2.RatingTask(split, pathlib.Path(scratch)), 1)
            fits = len(list(pathlib.Path(scratch).glob("*.json")))
            total = sum(
                records.load(path).facts["seconds"] for path in pathlib.Path(scratch).glob("*.json")
            )
        chosen = timing.show(cell.runs[0].facts["seconds"])
        rows.append(
            [
                column.heading,
                metrics.over_seeds(cell.values),
                chosen,
                f"{timing.show(total)} for {fits} fits",
            ]
        )
    return reports.Table(
        f"HFT on {request.name}", ["Method", "Test RMSE", "The chosen fit", "Tuning"], rows
    )
