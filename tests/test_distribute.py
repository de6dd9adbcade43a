import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

import r3_keras
from r3_keras.network import devices
from tests.helpers import names, needs_tensorflow

RUNS = {
    "paper": ["--preset=paper", "--l2=10", "--epochs=6"],
    "lists": ["--task=lists", "--text=none"],
}
# It still gains in these. On the plateau after them, rounding would choose the best epoch.
LIST_EPOCHS = 4
# Both networks in one process, which starts TensorFlow once.
TRAIN_BOTH = f"""
import functools, sys
from r3_keras.api import plan
from r3_keras.cli import main
plan.Lists = functools.partial(plan.Lists, epochs={LIST_EPOCHS})
for name in sys.argv[2:]:
    words = ["train", name + ".parquet", "--distribute", "--out", name + sys.argv[1]]
    if status := main.main(words + {RUNS}[name]):
        sys.exit(status)
"""
TWO_DEVICES = """
import os
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # As the command would, had it loaded TensorFlow.
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from r3_keras.network import devices
assert devices.strategy().num_replicas_in_sync == 2
"""
ON_CPUS = {"CUDA_VISIBLE_DEVICES": "", "no_proxy": "127.0.0.1"}


@pytest.fixture(scope="module")
def alone(frame, rows):
    paper = r3_keras.train(frame[400:], preset="paper", l2=10.0, epochs=6)
    lists = r3_keras.Lists(epochs=LIST_EPOCHS)
    return paper, r3_keras.train(rows[:1500], task="lists", text="none", lists=lists)


@pytest.fixture
def check_match(frame, rows, alone, tmp_path):
    """Writes the inputs, and returns a check that the models are those of one process."""
    frame[400:].to_parquet(tmp_path / "paper.parquet")
    rows[:1500].to_parquet(tmp_path / "lists.parquet")

    def check():
        paper, lists = (r3_keras.load(tmp_path / f"{name}0") for name in RUNS)
        ours, theirs = (
            r3_keras.evaluate(m, frame[:400])["rmse"]["model"] for m in (paper, alone[0])
        )
        assert ours == pytest.approx(theirs, rel=0.005)
        assert (lists.lists.vectors * alone[1].lists.vectors).sum(axis=1).min() > 0.99
        assert lists.facts.lists.is_personal  # So the re-ranker was trained, and is what serves.
        users = rows.user[:1500].unique()
        ours, theirs = (map(names, m.recommend(users)) for m in (lists, alone[1]))
        assert np.mean([len(set(a) & set(b)) for a, b in zip(ours, theirs, strict=True)]) > 9

    return check


@pytest.mark.slow
@needs_tensorflow
def test_two_local_devices_match_one(check_match, python, tmp_path):
    done = python("-c", TWO_DEVICES + TRAIN_BOTH, 0, *RUNS, cwd=tmp_path, env=os.environ | ON_CPUS)
    assert done.returncode == 0, done.stderr
    check_match()


@pytest.mark.slow
@needs_tensorflow
def test_two_workers_match_one_resume_after_a_kill_and_only_the_chief_saves(
    check_match, tmp_path, cache
):
    started = []

    def start(*runs):
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (a, b)]}
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            env = os.environ | ON_CPUS | {"TF_CONFIG": config, "R3_CHECKPOINT_SECONDS": "0"}
            command = [sys.executable, "-c", TRAIN_BOTH, str(index), *runs]
            started.append(
                subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True)
            )
        return started[-2:]

    try:
        chief, worker = start(*RUNS)
        assert any(line.startswith("epoch 3: next-item") for line in chief.stderr)
        worker.kill()
        assert chief.wait(timeout=120) != 0
        assert not (tmp_path / "lists0").exists()
        logs = [process.communicate(timeout=150)[1] for process in start("lists")]
    finally:
        for process in started:
            process.kill()
    assert [process.returncode for process in started[2:]] == [0, 0], logs
    assert all("Resuming an interrupted fit" in log for log in logs)
    assert not list(tmp_path.glob("*1"))
    check_match()


def test_asking_for_a_missing_gpu_fails_clearly(r3, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_gpus", list)
    status, _, log = r3("train", "a.csv", "--out", tmp_path / "m", "--device=gpu", "--preset=paper")
    assert status == 2
    assert "No GPU is visible" in log
