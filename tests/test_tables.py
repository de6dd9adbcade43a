import dataclasses
import pathlib
import re
import subprocess
import types

import numpy as np
import pandas as pd
import pytest

from baselines import pmf
from data_prep import code_keys, protocols
from experiments import cli, contest, methods, records, table1, table2, table3

ROOT = pathlib.Path(__file__).parents[1]


@pytest.fixture
def run(r3, frame, tmp_path):
    def command(*flags, rows=frame):
        rows.to_csv(tmp_path / "mine.csv")
        return r3(
            "table2", "--data", tmp_path / "mine.csv", "--results", tmp_path, *flags, entry=cli.main
        )

    return command


@pytest.mark.slow
def test_table_2_fills_every_column_and_format(run, tmp_path):
    status, out, log = run("--budget=quick", "--seeds=1")
    assert status == 0
    assert log.startswith("Table 2 should take")
    assert "paper's" not in out
    folder = tmp_path / "tables" / "mine"
    assert {path.suffix for path in folder.glob("*.*")} == {".md", ".tex", ".csv", ".png"}
    caption, label = (folder / "table2.tex").read_text().splitlines()[2:4]
    assert (caption[:19], label) == (r"\caption{Test RMSE.", r"\label{tab:mine-table2}")
    assert "CPU" not in caption
    rows = pd.read_csv(folder / "table2.csv").set_index("method")
    assert len(rows) == len(methods.Choice.NAMES)
    assert rows.rmse.between(0.7, 1.2).all()
    assert rows.device.str.contains("CPU|GPU|NVIDIA").all()
    assert rows.word_vectors["R3"].startswith("word2vec trained")
    reference = rows.rmse[["Stats", "Offsets", "PMF", "R3, no text"]].min()
    np.testing.assert_allclose(rows.difference.fillna(0), rows.rmse - reference, atol=2e-6)
    assert rows.winner.tolist() == ((rows.rmse == rows.rmse.min()) & (rows.high < 0)).tolist()
    assert ("(winner)" in out) == rows.winner.any()
    assert f"{rows.rmse['HFT (built-in)']:.4f}" in out


def test_a_table_resumes_and_never_reuses_a_stale_record(run, frame, monkeypatch):
    fits, fit = [], pmf.Pmf.fit
    monkeypatch.setattr(pmf.Pmf, "fit", lambda *a, **k: fits.append(k["seed"]) or fit(*a, **k))

    def new_fits(*flags, **data):
        fits.clear()
        assert run("--methods=pmf", "--budget=quick", *flags, **data)[0] == 0
        return list(fits)

    assert new_fits("--seeds=2") == [0, 1]
    assert new_fits("--seeds=3") == [2]
    assert new_fits("--seeds=1", rows=frame.assign(rating=6 - frame.rating)) == [0]
    monkeypatch.setattr(code_keys, "for_code", lambda *names: "other code")
    assert new_fits("--seeds=1") == [0]


def test_test_ratings_choose_nothing(split, tmp_path):
    (column,) = methods.Choice(names=["pmf"]).columns("train")
    flipped = dataclasses.replace(
        split, test=dataclasses.replace(split.test, ratings=6 - split.test.ratings)
    )
    first, second = (
        contest.tuned(column, table2.RatingTask(s, tmp_path / str(n)), 1)
        for n, s in enumerate((split, flipped))
    )
    assert first.runs[0].facts["settings"] == second.runs[0].facts["settings"]
    assert not np.array_equal(first.values, second.values)


def result_of(residuals, **more):
    choice = methods.Choice(names=list(residuals), **more)
    run, task = records.Record({}, None), types.SimpleNamespace(user_rows=np.arange(300), sign=1)
    task.metric = task.of = "rmse"
    cells = {c.name: contest.Cell(c, [run], residuals[c.name]) for c in choice.columns()}
    return contest.Result("x", task, cells, choice.reference), choice


NOISE = np.random.default_rng(0).normal(size=(1, 300))


def test_a_winner_needs_an_interval_below_zero_and_the_papers_figures_their_category():
    def text(ours, category, split="last"):
        result, choice = result_of({"pmf": NOISE, "r3": ours})
        subject = types.SimpleNamespace(name="x", category=category, test_order=None)
        subject.account, subject.protocol = protocols.Account(1), protocols.Protocol(split=split)
        return table2.table([result], [subject], choice).text()

    clear, unclear = text(0.99 * NOISE, "electronics"), text(0.99 * NOISE[:, ::-1], None)
    assert ("(winner)" in clear, "1.178" in clear) == (True, True)
    assert ("(winner)" in unclear, "paper" in unclear) == (False, False)
    assert "1.178" not in text(NOISE, "electronics", "random")


def test_beating_a_weak_text_free_method_is_no_win_unless_it_is_named():
    residuals = {"offsets": 1.3 * NOISE, "pmf": NOISE, "hft": 0.999 * NOISE[:, ::-1]}
    result, named = result_of(residuals)[0], result_of(residuals, reference="offsets")[0]
    assert (result.reference.column.name, result.winner) == ("pmf", None)
    assert (named.reference.column.name, named.winner) == ("offsets", "hft")


def test_validation_chooses_between_the_readings_and_both_are_listed(run):
    status, out, _ = run("--methods=pmf", "--seeds=1")
    found = re.search(
        r"chose offsets with L2 \(validation (\S+),.* without L2 \(validation (\S+),", out
    )
    assert (status, float(found[1]) < float(found[2])) == (0, True)
    (column,) = methods.Choice(names=["r3"]).columns()
    assert [getattr(settings, "offsets", False) for _, settings, _ in column.ways] == [False, True]


def test_table_1_gives_the_papers_sparsity_as_printed():
    account = protocols.Account(100, users=10, items=20)
    subject = types.SimpleNamespace(name="electronics", category="electronics", account=account)
    assert [row[-1] for row in table1.make([subject]).rows] == ["50.000%", "0.008%"]


def test_a_file_with_no_text_gets_the_columns_that_can_run(run, frame):
    status, out, _ = run("--methods=stats,hft,deepconn", rows=frame.drop(columns="text"))
    assert (status, out.count("no text")) == (0, 2)


@pytest.mark.parametrize(
    "flag",
    [
        "--methods=svd",
        "--seeds=0",
        "--metric=r2",
        "--split=first",
        "--reference=svd",
        "--budget=x",
        "--core=0",
        "--since=May",
        "--source=full",
        "--hft-program=none",
        "--deepconn-dir=.",
    ],
)
def test_a_nonsense_setting_is_one_line(run, flag):
    status, _, log = run(flag)
    assert (status, log.count("\n")) == (2, 1)


@pytest.mark.slow
def test_table_3_has_every_row(split, monkeypatch):
    monkeypatch.setattr(table3, "BATCHES", 2)
    monkeypatch.setattr(table3, "BATCH_SIZE", 32)
    subject = types.SimpleNamespace(name="x", load=lambda: split, category="video_games")
    table = table3.make([subject], "train")
    assert all(float(row[1]) > 0 for row in table.rows[:4])
    assert [row[2] for row in table.rows] == ["199", "", "0.428", "", "465×"]


def test_a_version_1_record_opens():
    record = records.load(ROOT / "tests/fixtures/record-v1.json")
    assert record.facts["settings"] == {"kind": "Stats"}
    assert np.isfinite(record.predictions).all()


def test_make_passes_values_as_single_arguments(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/r3-paper").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "bin/r3-paper").chmod(0o755)
    (tmp_path / ".installed").touch()
    name = 'my "odd"; `file` (1).csv'
    command = [
        "make",
        "table2",
        f"VENV={tmp_path}",
        f"DATA={name}",
        "TEST=~/t.csv",
        "SEEDS=2",
        "KEEP_REPEATS=1",
        "SINGLE_PASS=0",
    ]
    env = {"PATH": "/usr/bin:/bin"}
    out = subprocess.run(
        command, cwd=ROOT, env=env, capture_output=True, text=True, check=True
    ).stdout
    assert out.splitlines() == [
        "table2",
        f"--data={name}",
        "--test=~/t.csv",
        "--keep-repeats",
        "--seeds=2",
    ]


@pytest.mark.slow
def test_a_benchmark_writes_its_table_and_says_what_it_needs(r3, tmp_path):
    command = ["bench", "--size=small", "--results", tmp_path]
    assert r3(*command, "--only=tokens", entry=cli.main)[0] == 0
    assert "Regex and dict" in (tmp_path / "bench/tokens.md").read_text()
    status, _, log = r3(*command, "--only=parts", entry=cli.main)
    assert (status, "DATA=FILE" in log) == (2, True)
