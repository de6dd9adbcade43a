import json
import os
import socket
import subprocess
import sys

import pytest

import r3_keras
from r3_keras.network import devices

FLAGS = ["--preset=paper", "--l2=10", "--epochs=6"]
TWO_DEVICES = """
import sys, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from r3_keras.cli import main
from r3_keras.network import devices
assert devices.strategy().num_replicas_in_sync == 2
runs = {"paper": ["--preset=paper", "--l2=10", "--epochs=6"], "lists": ["--text=none"]}
for out, flags in runs.items():
    assert main.main(["train", f"{out}.parquet", "--distribute", "--out", out, *flags]) == 0
"""


def rmse(model, frame):
    return r3_keras.evaluate(model, frame[:400])["rmse"]["model"]


@pytest.fixture(scope="module")
def alone(frame):
    return rmse(r3_keras.train(frame[400:], preset="paper", l2=10.0, epochs=6), frame)


def test_two_local_devices_match_one(frame, rows, alone, python, tmp_path):
    frame[400:].to_parquet(tmp_path / "paper.parquet")
    rows[:1500].to_parquet(tmp_path / "lists.parquet")
    done = python("-c", TWO_DEVICES, cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 0, done.stderr
    assert rmse(r3_keras.load(tmp_path / "paper"), frame) == pytest.approx(alone, rel=0.005)
    one, two = r3_keras.train(rows[:1500], text="none"), r3_keras.load(tmp_path / "lists")
    assert (one.lists.vectors * two.lists.vectors).sum(axis=1).min() > 0.99


def test_two_workers_resume_after_a_kill_and_only_the_chief_saves(frame, alone, tmp_path, cache):
    frame[400:].to_parquet(tmp_path / "a.parquet")
    started = []

    def start():
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (a, b)]}
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            env = os.environ | {
                "TF_CONFIG": config,
                "R3_CHECKPOINT_SECONDS": "0",
                "no_proxy": "127.0.0.1",
            }
            command = [
                sys.executable,
                "-m",
                "r3_keras",
                "train",
                "a.parquet",
                "--distribute",
                *FLAGS,
                f"--out=model{index}",
            ]
            started.append(
                subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True)
            )
        return started[-2:]

    try:
        chief, worker = start()
        assert any(line.startswith("epoch 3") for line in chief.stderr)
        worker.kill()
        assert chief.wait(timeout=120) != 0
        assert not list(tmp_path.glob("model*"))
        logs = [process.communicate(timeout=150)[1] for process in start()]
    finally:
        for process in started:
            process.kill()
    assert [process.returncode for process in started[2:]] == [0, 0], logs
    assert all("Resuming an interrupted fit" in log for log in logs)
    assert [path.name for path in tmp_path.glob("model*")] == ["model0"]
    assert rmse(r3_keras.load(tmp_path / "model0"), frame) == pytest.approx(alone, rel=0.005)


def test_asking_for_a_missing_gpu_fails_clearly(r3, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_gpus", list)
    status, _, log = r3("train", "a.csv", "--out", tmp_path / "m", "--device=gpu", "--preset=paper")
    assert status == 2
    assert "No GPU is visible" in log
