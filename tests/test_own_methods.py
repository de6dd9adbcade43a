"""A researcher's own splits, metric and methods, in both tables."""

import os
import re
import sys

import numpy as np
import pandas as pd
import pytest

import r3_keras
from baselines import ease, ials, popular
from baselines.published import sasrec
from experiments import cli
from r3_keras.data import splits
from r3_keras.data.holdout import Holdout
from r3_keras.data.requests import Requests
from r3_keras.data.times import NOW
from tests import helpers, test_docs

MINE = """
import numpy as np
from helper import STARS

class Three:
    def fit(self, data):
        data.train.ratings[:] = 0

    def predict(self, users, items):
        return [STARS] * len(users)

class Constant:
    grid = {"level": ["min", "mean", "median"]}

    def __init__(self, level):
        self.level = level

    def fit(self, data, *, seed):
        self.value = getattr(np, self.level)(data.train.ratings)
        return self

    def predict(self, users, items):
        return np.full(len(users), self.value)

class Next:
    def fit(self, data):
        self.last = dict(zip(data.train.user_ids, data.train.item_ids))

    def recommend(self, users, k):
        ends = [self.last[user].replace("craze", "0-0").split("-") for user in users]
        return [[f"{aisle}-{(int(step) + n) % 25}" for n in range(k)] for aisle, step in ends]

class Short(Three):
    def predict(self, users, items):
        return 3

class Misnamed(Constant):
    grid = {"depth": [1]}
"""


@pytest.fixture
def run(r3, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "helper.py").write_text("STARS = 3")

    def command(name, rows, *flags, **files):
        for flag, part in {"data": rows, **files}.items():
            part.to_csv(f"{flag}.csv", index=False)
            flags += (f"--{flag}={flag}.csv",)
        try:
            return r3(name, *flags, entry=cli.main)
        finally:
            for module in ("mine", "helper"):
                sys.modules.pop(module, None)

    return command


def figures(name):
    return pd.read_csv(f"results/tables/data/{name}.csv").set_index("method")


@pytest.mark.slow
def test_own_methods_on_own_files_get_tuning_records_intervals_and_predictions(
    run, frame, tmp_path
):
    frame = frame.assign(rating=np.where(frame.index % 3, 5, 1), user="=" + frame.user)
    files = {"test": frame[:300], "validation": frame[300:600]}
    flags = ["--methods=mine:Three,stats,mine:Constant", "--reference=mine:Three", "--seeds=2"]
    status, _, log = run("table2", frame[600:], *flags, **files)
    assert f"{len(frame) - 600} training, 300 validation and 300 test" in log
    assert (status, run("table2", frame[600:], *flags, "--metric=mae", **files)[0]) == (0, 0)
    rmse, mae = figures("table2"), figures("table2-mae")
    assert (rmse.settings["Constant"], mae.settings["Constant"]) == ("level=mean", "level=median")
    assert (rmse.rmse["Three"], mae.mae["Three"], rmse.seeds.tolist()) == (2, 2, [1, 1, 2])
    assert mae.difference["Constant"] == pytest.approx(4 / 3 - 2, abs=1e-5)
    saved = pd.read_csv("results/tables/data/table2-runs/data-stats-seed0.csv")
    assert saved.user.tolist() == ("'" + frame.user[:300]).tolist()
    assert saved.item.tolist() == frame.item[:300].tolist()
    assert np.sqrt(((saved.prediction - saved.rating) ** 2).mean()) == pytest.approx(
        rmse.rmse["Stats"], abs=1e-5
    )
    (tmp_path / "helper.py").write_text("STARS = 5")
    run("table2", frame[600:], *flags, "--metric=mse", **files)
    assert figures("table2-mse").mse["Three"] == pytest.approx(16 / 3)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("yours:Three", "neither in"),
        ("mine:Four", "defines no Four"),
        ("mine:STARS", "must be a class"),
        ("mine.py:", "as module:Name"),
        ("mine:Misnamed", "The grid of"),
        ("mine:Next", "needs a method predict"),
        ("mine:Short", "one rating for each"),
    ],
)
def test_a_faulty_own_method_is_named(run, frame, name, words):
    status, _, log = run("table2", frame, f"--methods={name}", "--quiet")
    assert (status, log.count("\n"), words in log) == (2, 1, True)


def test_the_documented_method_runs_in_both_tables(run, frame, tmp_path):
    page = test_docs.ROOT / "docs/own-methods.md"
    (tmp_path / "mine.py").write_text(
        next(c for kind, c in test_docs.blocks(page) if kind == "python")
    )
    for command, names in re.findall(
        r"^make (\w+) .*METHODS=(\S+)", page.read_text(), re.MULTILINE
    ):
        assert run(command, frame, f"--methods={names}", "--seeds=1")[0] == 0
    assert figures("table2").rmse["ItemMeans"] < frame.rating.std()
    assert figures("ranking-last").ndcg["ItemMeans"] > 0


@pytest.mark.slow
def test_the_table_of_lists_under_both_splits(run, rows):
    methods = "--methods=popular,recent,pctm,ease,ease-fading,ials,mine:Next,mine:Three"
    status, out, _ = run("ranking", rows, methods, "--seeds=1")
    last, future = figures("ranking-last"), figures("ranking-future")
    assert (status, out.count("Hit rate@10")) == (0, 2)
    assert last.ndcg["Next"] > last.ndcg["EASE"] > last.ndcg["Most popular"] == last.ndcg["Three"]
    assert last.ndcg["iALS"] > 3 * last.ndcg["Most popular"]
    assert future.ndcg["Next"] > future.ndcg["EASE"] > future.ndcg["Most popular"]
    listed = pd.read_csv("results/tables/data/ranking-last-runs/data_last-mine_Next-seed0.csv")
    is_last = ~rows.duplicated("user", keep="last")
    assert listed.merge(rows[~is_last]).empty
    hits = listed.merge(rows[is_last])
    by_hand = np.array([(1 / np.log2(hits["rank"] + 1)).sum(), len(hits)]) / is_last.sum()
    assert last.loc["Next", ["ndcg", "hit_rate"]].tolist() == pytest.approx(by_hand, abs=1e-5)
    assert last.coverage["Next"] == pytest.approx(
        listed.item.nunique() / rows[~is_last].item.nunique(), abs=1e-5
    )


@pytest.mark.slow
def test_our_row_is_what_train_and_evaluate_give(run, rows):
    rows = rows[:2400].drop(columns=["time", "text", "rating"])
    status, _, log = run("ranking", rows, "--methods=r3")
    assert (status, "ORDERED=1" in log) == (2, True)
    assert run("ranking", rows, "--methods=r3-no-text,r3", "--ordered", "--seeds=1")[0] == 0
    is_last = ~rows.duplicated("user", keep="last")
    expected = r3_keras.evaluate(r3_keras.train(rows[~is_last], ordered=True), rows[is_last])
    # The table counts an item that training lacks as a miss, and evaluate leaves it out.
    known_share = 1 - expected["unknown_items"] / expected["rows"]
    assert figures("ranking-last").ndcg.to_dict() == {
        "Ours": pytest.approx(expected["ndcg"]["model"] * known_share, abs=1e-5)
    }


@pytest.fixture(scope="module")
def data(rows):
    train = splits.one_per_pair(r3_keras.read(rows))
    return Holdout.apart(train, train.take(np.empty(0, int)))


def asking(user_rows):
    return Requests(user_rows=user_rows, times=np.full(len(user_rows), NOW))


@pytest.mark.slow
def test_the_table_of_lists_on_orders(run):
    status, out, _ = run("ranking", helpers.grocer(), "--seeds=1", "--budget=quick")
    assert (status, out.count("Hit rate@10")) == (0, 3)
    order, new, cart = (figures(f"ranking-{name}").ndcg for name in ("order", "new", "cart"))
    habits = order[["Own items, then recently popular", "TIFU-KNN", "Ours"]]
    assert habits.min() > 0.6 > 3 * order["Recently popular"]
    assert new.max() < 0.3  # What is new is drawn at random, so more would be a leak.
    assert min(cart["Counted pairs"], cart["Ours"]) > 0.5 > 3 * cart["Most popular"]
    status, _, log = run("ranking", helpers.grocer(), "--split=cart", "--core=5")
    assert (status, "its own cut" in log) == (2, True)


@pytest.mark.slow
def test_the_table_of_lists_on_sessions(run, rows):
    clicks = rows[rows.item != "craze"][["user", "item"]].rename(columns={"user": "session"})
    status, out, _ = run("ranking", clicks, "--split=click", "--ordered", "--seeds=1")
    assert (status, "450 test requests" in out) == (0, True)  # 90 sessions of six clicks.
    ndcg = figures("ranking-click").ndcg
    assert ndcg[["Counted pairs", "PCTM", "Ours"]].min() > 0.5 > 5 * ndcg["Most popular"]


def test_ease_is_each_items_ridge_regression_on_the_others(data):
    had = pd.crosstab(data.train.user_rows, data.train.item_rows).to_numpy(float)
    others = np.delete(had, 5, axis=1)
    weights = np.linalg.solve(
        others.T @ others + 20 * np.eye(others.shape[1]), others.T @ had[:, 5]
    )
    scores = ease.Ease(l2=20.0).fit(data, seed=0).scores(asking(np.arange(len(had))), 10)
    np.testing.assert_allclose(scores[:, 5], others @ weights, atol=1e-4)


@pytest.mark.parametrize("method", [popular.Popular(), ease.Ease(), ials.Ials(sweeps=2)], ids=repr)
def test_an_unknown_user_gets_the_most_popular_items(method, data):
    (listed,) = method.fit(data, seed=0).lists(asking(np.array([-1])), 5)
    counts = data.train.counts("item")
    assert counts[listed].tolist() == sorted(counts)[:-6:-1]


def test_a_python_without_rectools_fails_with_its_log(data):
    with pytest.raises(r3_keras.R3Error, match="SASRec failed.*Its log is"):
        sasrec.Sasrec(python="false").fit(data, seed=0)


@pytest.mark.skipif("SASREC_PYTHON" not in os.environ, reason="needs RecTools")
def test_the_real_sasrec_learns_what_comes_next(run, rows):
    python = f"--sasrec-python={os.environ['SASREC_PYTHON']}"
    run(
        "ranking",
        rows,
        "--methods=popular,sasrec",
        "--split=last",
        "--budget=quick",
        "--seeds=1",
        python,
    )
    assert figures("ranking-last").ndcg["SASRec"] > 0.5
