import errno
import json
import pathlib
import shutil

import numpy as np
import pandas as pd
import pytest

import r3_keras

VERSION_1 = pathlib.Path(__file__).parent / "fixtures" / "model-v1"


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def test_a_version_1_model_opens_whole():
    """The fixture was trained on generated reviews. Never regenerate it."""
    model, rows = r3_keras.load(VERSION_1), pd.read_csv(VERSION_1.with_suffix(".csv"))
    np.testing.assert_allclose(model.predict(rows.user, rows.item), rows.prediction, atol=1e-5)
    assert len(model.recommend(rows.user[:1], 3)[0]) == 3
    assert r3_keras.explain(model, rows.item[0], rows).kind == "prior"
    assert r3_keras.update(model, rows.assign(user="new")).knows(["new"])[0].all()


def test_info(r3, folder, model):
    info = json.loads(r3("info", folder)[1])
    assert (info["format_version"], info["settings"]["rank"]) == (1, 4)
    assert (info["data"], info["validation"]) == (model.info["data"], model.info["validation"])


def test_the_folder_holds_no_pickle_and_no_review(folder, frame):
    assert sorted(path.name.split("-")[0] for path in folder.iterdir()) == [
        "history",
        "model.json",
        "serving",
        "text",
    ]
    for path in folder.glob("*.npz"):
        with np.load(path, allow_pickle=False) as stored:
            assert all(array.dtype != object for array in stored.values())
    everything = b"".join(path.read_bytes() for path in folder.iterdir())
    assert not any(text.encode() in everything for text in frame.text if text.count(" ") > 1)


def test_the_history_and_text_can_be_left_behind(copy, model, frame):
    next(copy.glob("history-*")).unlink()
    assert r3_keras.explain(r3_keras.load(copy), frame.item[0], frame).words
    next(copy.glob("text-*")).unlink()
    bare = r3_keras.load(copy)
    assert np.array_equal(
        bare.predict(frame.user, frame.item), model.predict(frame.user, frame.item)
    )
    assert bare.recommend(["?"], include_rated=True) == model.recommend(["?"])
    with pytest.raises(r3_keras.InputError, match="history"):
        bare.recommend(frame.user[:1])


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("serving-*", pathlib.Path.unlink, "missing"),
        ("serving-*", lambda p: p.write_bytes(p.read_bytes()[:999]), "damaged"),
        ("serving-*", lambda p: p.write_bytes(b""), "damaged"),
        ("serving-*", flip, "damaged"),
        ("history-*", flip, "damaged"),
        ("model.json", pathlib.Path.unlink, "not a model folder"),
        ("model.json", lambda p: p.write_text("[1"), "damaged"),
        (
            "model.json",
            lambda p: p.write_text(p.read_text().replace('"serving-', '"../serving-')),
            "damaged",
        ),
        (
            "model.json",
            lambda p: p.write_text(p.read_text().replace('version": 1', 'version": 2')),
            "upgrade",
        ),
    ],
)
def test_a_bad_folder_gets_a_clear_error(r3, copy, name, damage, message):
    damage(next(copy.glob(name)))
    status, out, log = r3("recommend", copy, "--all")
    assert (status, out, log.count("\n")) == (2, "", 1)
    assert message in log


@pytest.mark.parametrize("name", ["thesis.txt", "model.json"])
def test_a_folder_that_is_not_a_model_is_never_replaced(model, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(r3_keras.InputError, match="Not overwriting"):
            model.save(target)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_replacing_a_model_keeps_other_files_and_open_models(copy, model, frame):
    (copy / "notes.txt").touch()
    already_open = r3_keras.load(copy)
    r3_keras.load(VERSION_1).save(copy)
    assert {path.name for path in copy.iterdir()} == {
        "notes.txt",
        *(path.name for path in VERSION_1.iterdir()),
    }
    assert already_open.recommend(frame.user[:3]) == model.recommend(frame.user[:3])


def test_a_save_killed_at_any_step_leaves_a_whole_model(copy, python):
    script = """
import os, sys, r3_keras
replace, steps = os.replace, iter(range(int(sys.argv[3]), -1, -1))
os.replace = lambda *paths: replace(*paths) if next(steps) else os.kill(os.getpid(), 9)
r3_keras.load(sys.argv[1]).save(sys.argv[2])
"""
    before, steps = r3_keras.load(copy).recommend(["?"]), 0
    while (status := python("-c", script, VERSION_1, copy, steps).returncode) == -9:
        assert r3_keras.load(copy).recommend(["?"]) == before
        steps += 1
    assert (status, len(list(copy.iterdir()))) == (0, 4)
    assert steps >= 4
    assert r3_keras.load(copy).recommend(["?"]) != before


def test_a_full_disk_leaves_nothing_half_written(r3, copy, folder, frame, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    frame[:5].assign(user="new").to_csv(tmp_path / "a.csv")
    monkeypatch.setattr("os.fsync", full)
    for target in (copy, tmp_path / "fresh"):
        status, _, log = r3("update", folder, tmp_path / "a.csv", "--out", target, "--quiet")
        assert (status, log) == (1, "r3: [Errno 28] No space left on device\n")
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", "copy"}
    assert {path.name for path in copy.iterdir()} == {path.name for path in folder.iterdir()}
