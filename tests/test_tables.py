import dataclasses
import pathlib
import subprocess

import numpy as np
import pandas as pd
import pytest

from baselines import pmf
from experiments import cli, methods, records, subjects, table2, table3
from r3_keras.data import splits
from r3_keras.storage import cache_keys

ROOT = pathlib.Path(__file__).parents[1]


@pytest.fixture
def run(r3, frame, tmp_path):
    def command(*flags, rows=frame):
        rows.to_csv(tmp_path / "mine.csv")
        return r3(
            "table2", "--data", tmp_path / "mine.csv", "--results", tmp_path, *flags, entry=cli.main
        )

    return command


def test_table_2_fills_every_column_and_format(run, tmp_path):
    status, out, log = run("--budget=quick", "--seeds=1")
    assert status == 0
    assert log.startswith("Table 2 should take")
    assert "paper's" not in out
    folder = tmp_path / "tables" / "mine"
    assert {path.suffix for path in folder.iterdir()} == {".md", ".tex", ".csv", ".png"}
    rows = pd.read_csv(folder / "table2.csv").set_index("method")
    assert len(rows) == len(methods.NAMES)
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
    monkeypatch.setattr(cache_keys, "for_code", lambda *names: "other code")
    assert new_fits("--seeds=1") == [0]


def test_test_ratings_choose_nothing(split, tmp_path):
    (column,) = methods.Choice(names=["pmf"]).columns("train")
    flipped = dataclasses.replace(
        split, test=dataclasses.replace(split.test, ratings=6 - split.test.ratings)
    )
    first, second = (
        table2.tuned(column, s, 1, tmp_path / str(n)) for n, s in enumerate((split, flipped))
    )
    assert first.runs[0].facts["settings"] == second.runs[0].facts["settings"]
    assert first.scores != second.scores


def test_a_winner_needs_an_interval_below_zero_and_the_papers_figures_their_category():
    columns = methods.Choice(names=["pmf", "r3"]).columns("train")
    record = records.Record(
        {"validation_rmse": 1, "device": "CPU", "word_vectors": None, "seed": 0}, None
    )
    noise = np.random.default_rng(0).normal(size=(1, 300))

    def text(ours, category):
        cells = {
            c.name: table2.Cell(c, [record], r) for c, r in zip(columns, (noise, ours), strict=True)
        }
        subject = subjects.Subject("x", splits.Account(1), None, category)
        return table2.table(
            [table2.Result(subject, cells, np.arange(300))], columns, "quick"
        ).text()

    clear, unclear = text(0.99 * noise, "electronics"), text(0.99 * noise[:, ::-1], None)
    assert ("(winner)" in clear, "1.178" in clear) == (True, True)
    assert ("(winner)" in unclear, "paper" in unclear) == (False, False)


def test_beating_a_weak_text_free_method_is_no_win():
    columns = methods.Choice(names=["offsets", "pmf", "hft"]).columns("train")
    noise = np.random.default_rng(0).normal(size=(1, 300))
    residuals = 1.1 * noise, noise, 0.999 * noise[:, ::-1]
    cells = {
        column.name: table2.Cell(column, [records.Record({"validation_rmse": n}, None)], values)
        for n, (column, values) in enumerate(zip(columns, residuals, strict=True))
    }
    result = table2.Result(None, cells, np.arange(300))
    assert (result.reference.column.name, result.winner) == ("pmf", None)


def test_a_file_with_no_text_gets_the_columns_that_can_run(run, frame):
    status, out, _ = run("--methods=stats,hft,deepconn", rows=frame.drop(columns="text"))
    assert (status, out.count("no text")) == (0, 2)


@pytest.mark.parametrize(
    "flag",
    [
        "--methods=svd",
        "--seeds=0",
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


def test_table_3_has_every_row(split, monkeypatch):
    monkeypatch.setattr(table3, "BATCHES", 2)
    table = table3.make(
        [subjects.Subject("x", splits.Account(1), lambda: split, "video_games")], "train"
    )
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


def test_a_benchmark_writes_its_table_and_says_what_it_needs(r3, tmp_path):
    command = ["bench", "--size=small", "--results", tmp_path]
    assert r3(*command, "--only=tokens", entry=cli.main)[0] == 0
    assert "Regex and dict" in (tmp_path / "bench/tokens.md").read_text()
    status, _, log = r3(*command, "--only=parts", entry=cli.main)
    assert (status, "DATA=FILE" in log) == (2, True)
