import errno
import importlib.metadata
import itertools
import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
from concurrent import futures

import numpy as np
import pandas as pd
import pytest

import r3_keras
from data_prep import code_keys
from r3_keras.storage import checkpoints, files
from tests.helpers import needs_tensorflow

VERSION_1 = pathlib.Path(__file__).parent / "fixtures" / "model-v1"


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("version", [2, 3])
def test_a_model_with_every_part_opens_whole(version, is_saved_again, tmp_path):
    """The fixtures were trained on generated reviews. Never regenerate them."""
    folder = VERSION_1.with_name(f"model-v{version}")
    model, rows = r3_keras.load(folder), pd.read_csv(folder.with_suffix(".csv"))
    assert model.info["format_version"] == version
    if is_saved_again:
        model.save(tmp_path / "m")
        model = r3_keras.load(tmp_path / "m")
    stars = model.predict(rows.user, rows.item, interval=0.8)
    np.testing.assert_allclose(stars, rows[["prediction", "low", "high"]].T, atol=1e-5)
    assert [own[0][0] for own in model.recommend(rows.user)] == rows["first"].tolist()
    assert model.similar(["1-1"], where=["price<1"], show=["genres"])[0][0][::2] == (
        "1-0",
        "aisle1|all",
    )
    assert r3_keras.explain(model, "1-2").words[0][0] == "number2"
    updated = r3_keras.update(model, rows.assign(user="new"), items=pd.DataFrame({"item": ["z"]}))
    assert all(known.all() for known in updated.knows(["new"], ["z"]))
    assert not r3_keras.forget(updated, users=["new"]).knows(["new"])[0].any()


@pytest.mark.parametrize("version", [2, 3])
def test_every_stored_array_survives_a_load_and_a_save(version, tmp_path):
    def values(folder):
        arrays = [a for path in folder.glob("*.npz") for a in np.load(path).values()]
        return [a.tobytes() for a in arrays if a.size > 2]

    folder = VERSION_1.with_name(f"model-v{version}")
    r3_keras.load(folder).save(tmp_path / "m")
    lost = set(values(folder)) - set(values(tmp_path / "m"))
    # Version 3 has the log's user rows in place of counts, one text map for both sides, and a
    # re-ranker in place of the blend.
    assert len(lost) == (6 if version == 2 else 0)


def test_a_version_1_model_opens_whole():
    """The fixture was trained on generated reviews. Never regenerate it."""
    model, rows = r3_keras.load(VERSION_1), pd.read_csv(VERSION_1.with_suffix(".csv"))
    np.testing.assert_allclose(model.predict(rows.user, rows.item), rows.prediction, atol=1e-5)
    assert len(model.recommend(rows.user[:1], 3)[0]) == 3
    stored = json.loads((VERSION_1 / "model.json").read_text())["info"]
    assert model.info == {"format_version": 1, **stored}
    old = model.history.events.take([-1])
    same = pd.DataFrame({"user": old.user_ids, "item": old.item_ids, "rating": old.ratings})
    barely = r3_keras.update(model, same.assign(time=old.times + 1))
    assert barely is not model
    np.testing.assert_allclose(barely.predict(rows.user, rows.item), rows.prediction, atol=2e-3)
    assert r3_keras.explain(model, rows.item[0], rows).reviews
    assert r3_keras.update(model, rows.assign(user="new")).knows(["new"])[0].all()


def test_info(r3, folder, model):
    info = json.loads(r3("info", folder)[1])
    assert (info["format_version"], info["settings"]["rank"]) == (3, 4)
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
    why, whole = (r3_keras.explain(m, frame.item[0], frame) for m in (r3_keras.load(copy), model))
    assert why.reviews and why == whole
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
            lambda p: p.write_text(p.read_text().replace('version": 3', 'version": 4')),
            "upgrade",
        ),
    ],
)
def test_a_bad_folder_gets_a_clear_error(r3, copy, name, damage, message):
    damage(next(copy.glob(name)))
    status, out, log = r3("recommend", copy, "--all", "--by=rating")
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
    kept = sorted(path.name.split("-")[0] for path in copy.iterdir())
    assert kept == ["history", "model.json", "notes.txt", "serving", "text"]
    assert r3_keras.load(copy).info["data"] == r3_keras.load(VERSION_1).info["data"]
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


@pytest.mark.slow
def test_updates_of_one_folder_at_once_all_survive(copy, frame, tmp_path):
    names = [f"new{number}" for number in range(4)]
    for name in names:
        frame[:3].assign(user=name).to_csv(tmp_path / f"{name}.csv")
    command = [sys.executable, "-m", "r3_keras", "update", copy, "--out", copy, "--quiet"]
    running = [subprocess.Popen([*command, tmp_path / f"{name}.csv"]) for name in names]
    assert [process.wait(timeout=100) for process in running] == [0] * 4
    assert r3_keras.load(copy).knows(names)[0].all()


def test_a_lock_keeps_threads_apart_and_leaves_no_file(tmp_path):
    def add(_):
        with files.locked(tmp_path), files.locked(tmp_path):
            count = int((tmp_path / "count").read_text())
            (tmp_path / "count").write_text(str(count + 1))

    (tmp_path / "count").write_text("0")
    with futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(200)))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"count": "200"}


@pytest.mark.parametrize("step", range(3))
def test_a_load_during_a_save_gives_one_whole_model(copy, monkeypatch, step):
    other, read, reads = r3_keras.load(VERSION_1), pathlib.Path.read_bytes, itertools.count()

    def interrupted(path):
        if path.suffix == ".npz" and next(reads) == step:
            other.save(copy)
        return read(path)

    monkeypatch.setattr(pathlib.Path, "read_bytes", interrupted)
    loaded = r3_keras.load(copy)
    assert loaded.info["data"] == other.info["data"]
    assert loaded.history.events.fingerprint == other.history.events.fingerprint
    assert loaded.parts.ratings.text.get().vocabulary == other.parts.ratings.text.get().vocabulary


def test_a_loaded_model_survives_its_files_being_overwritten(copy, model, frame):
    loaded = r3_keras.load(copy)
    for path in copy.iterdir():
        path.write_bytes(b"")
    assert loaded.recommend(frame.user[:3]) == model.recommend(frame.user[:3])


def test_another_models_part_is_refused(copy):
    shutil.copy(next(VERSION_1.glob("history-*")), next(copy.glob("history-*")))
    with pytest.raises(r3_keras.InputError, match="another model's"):
        r3_keras.load(copy).recommend(["?"])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_copy_of_the_reviews_outlives_a_kill_and_the_next_run(python, frame, tmp_path, number):
    frame.to_csv(tmp_path / "a.csv")
    (scratch := tmp_path / "tmp").mkdir()
    script = f"""
import os
from r3_keras.cli import main
from r3_keras.reading import columns
columns.choose = lambda *_: os.kill(os.getpid(), {int(number)})
main.main(["inspect", "a.csv"])
"""
    place = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(scratch)}}
    assert python("-c", script, **place).returncode != 0
    assert any(scratch.iterdir()) == (number == signal.SIGKILL)
    assert python("-m", "r3_keras", "inspect", "a.csv", **place).returncode == 0
    assert not any(scratch.iterdir())


def test_a_job_under_way_keeps_its_scratch_folder(tmp_path):
    with files.scratch(tmp_path) as first, files.scratch(tmp_path):
        assert first.is_dir()


def test_an_unwritable_place_is_refused_before_any_work(r3, tmp_path, monkeypatch):
    def refuse(**_):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # Permissions do not bind root.
    status, _, log = r3("train", "absent.csv", "--out", tmp_path / "a" / "m")
    assert (status, "cannot be written (Permission denied)" in log) == (2, True)


@needs_tensorflow
def test_a_saved_model_that_cannot_be_written_is_one_line(r3, folder, tmp_path, monkeypatch):
    import tensorflow as tf

    def full(*_, **__):
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")

    monkeypatch.setattr(tf.saved_model, "save", full)
    status, _, log = r3("export", folder, "--format=savedmodel", "--out", tmp_path / "s")
    assert (status, log.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])


def test_a_damaged_checkpoint_is_discarded(cache, monkeypatch):
    monkeypatch.setenv("R3_CHECKPOINT_SECONDS", "0")
    checkpoint, path = checkpoints.Checkpoint("key"), cache / "checkpoints" / "key.npz"
    checkpoint.save(1, lambda: {"values": np.arange(9.0)})
    content = path.read_bytes()
    for at in range(0, len(content), 3):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            path.write_bytes(damaged)
            state = checkpoint.load()
            assert state is None or (state["epoch"], state["values"].tolist()) == (1, [*range(9)])


def test_a_key_follows_the_code_and_libraries_behind_a_fit_and_no_other(monkeypatch):
    def key_with(changed):
        read, version = pathlib.Path.read_bytes, importlib.metadata.version
        with monkeypatch.context() as patch:
            patch.setattr(
                pathlib.Path, "read_bytes", lambda p: read(p) + b"#" * p.match(changed or "-")
            )
            patch.setattr(
                importlib.metadata, "version", lambda n: "0" if n == changed else version(n)
            )
            return code_keys.for_fit(r3_keras.R3.paper())

    key = key_with(None)
    assert {key_with(name) for name in ("cli/train.py", "reading/reader.py", "tabulate")} == {key}
    for name in ("tensorflow", "gensim", "network/loop.py", "text/tokens.py", "paper/attention.py"):
        assert key_with(name) != key, name
