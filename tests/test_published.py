"""The wrappers, against small stand-ins; and against the real programs where those are named."""

import os
import pathlib
import pickle
import re
import sys

import numpy as np
import pandas as pd
import pytest

import r3_keras
from baselines.published import deepconn, hft, process
from data_prep import protocols
from r3_keras.evaluation import metrics

# Splits by the C library's rand() and predicts 2 stars plus a 256th of the user's number.
HFT = """
import ctypes, os, shutil, sys
shutil.copy(sys.argv[1], os.environ["SEEN"])
libc = ctypes.CDLL(None)
libc.srand(0)
blocks = [[], [], []]
for line in open(sys.argv[1]):
    user, item, rating = line.split()[:3]
    draw = libc.rand() / (2**31 - 1)
    block = blocks[2 if draw < 0.1 else 1 if draw < 0.2 else 0]
    block.append(f"{user} {item} {rating} {2 + int(user) / 256}\\n")
open(sys.argv[6], "w").write("\\n".join("".join(reversed(block)) for block in blocks))
"""
# Stands in for Python 2: keeps what it was given, and predicts as above.
PYTHON2 = """
import os, shutil, sys
if "launch" in sys.argv[2]:
    shutil.copytree("../data/music", os.environ["SEEN"])
    users = [int(line.split(",")[0]) for line in open("../data/music/music_valid.csv")]
    open("../predictions", "w").write("".join(f"{2 + user / 256}\\n" for user in users))
"""


@pytest.fixture(scope="module")
def tens(frame):
    """A split on a scale of 10 to 50, with repeated pairs."""
    rows = pd.concat([frame[:500], frame[:80].assign(text="again")])
    return protocols.Protocol(keep_repeats=True).apply(
        r3_keras.read(rows.assign(rating=rows.rating * 10))
    )[0]


@pytest.fixture
def stand_in(tmp_path, monkeypatch, tens, cache):
    monkeypatch.setenv("SEEN", str(tmp_path / "seen"))

    def make(kind, code):
        program = tmp_path / "program"
        program.write_text(f"#!{sys.executable}\nprint('its own log')\n{code}")
        program.chmod(0o755)
        pairs = tens.test.user_ids, tens.test.item_ids
        if kind == "hft":
            return hft.PublishedHft(program=program, pairs=pairs)
        for script in (tmp_path / "model/train.py", tmp_path / "pro_data/data_pro.py"):
            script.parent.mkdir()
            script.touch()
        return deepconn.PublishedDeepConn(folder=tmp_path, python=program, pairs=pairs)

    return make


@pytest.mark.parametrize(
    ("kind", "code"), [("hft", HFT), ("deepconn", PYTHON2)], ids=["hft", "deepconn"]
)
def test_predictions_come_back_to_their_pairs_and_scale(
    kind, code, stand_in, tens, check_contract, tmp_path
):
    predictor = check_contract(stand_in(kind, code), tens)
    train, test = tens.data.train, tens.test
    expected = 20 + 10 * predictor.users.rows(test.user_ids) / 256
    np.testing.assert_allclose(predictor.predict(test.user_ids, test.item_ids), expected)
    with pytest.raises(r3_keras.InputError, match="scored only"):
        predictor.predict(["?"], ["?"])
    if kind == "hft":
        lines = [line.split() for line in (tmp_path / "seen").read_text().splitlines()]
        assert all(int(line[4]) == len(line) - 5 for line in lines)
        assert {len(line) for line in lines[len(train) :]} == {5}
    else:
        lines = [
            line.split(",") for line in (tmp_path / "seen/music_valid.csv").read_text().split()
        ]
        reviews = pickle.loads((tmp_path / "seen/user_review").read_bytes())
        assert sorted(sum(reviews.values(), [])) == sorted(train.texts.strings())
    assert {float(line[2]) for line in lines} == {1, 2, 3, 4, 5}
    assert {float(line[2]) for line in lines[-len(test) :]} == {1}


@pytest.mark.parametrize(
    ("kind", "code", "message"),
    [
        *((kind, "raise SystemExit(3)", "exited with status 3") for kind in ("hft", "deepconn")),
        *((kind, "", "without writing predictions") for kind in ("hft", "deepconn")),
        ("hft", "import os; os.write(1, b'its own log'); os.kill(os.getpid(), 9)", "signal 9"),
        ("hft", HFT.replace("libc.srand(0)", ""), "did not keep to our split"),
        ("hft", "open('predictions', 'w').write('a b')", "another format"),
        ("deepconn", PYTHON2.replace("in users", "in users[1:]"), "did not keep to our split"),
    ],
    ids=range(8),
)
def test_a_failure_is_an_error_that_keeps_the_log(stand_in, tens, kind, code, message):
    with pytest.raises(process.ProgramError, match=message) as caught:
        stand_in(kind, code).fit(tens.data, seed=0)
    assert (
        "its own log"
        in pathlib.Path(re.search(r"log is (.+)\.$", str(caught.value))[1]).read_text()
    )


def test_a_missing_program_is_refused(tmp_path):
    with pytest.raises(r3_keras.InputError, match="HFT_PROGRAM"):
        hft.PublishedHft(program=tmp_path / "none")
    with pytest.raises(r3_keras.InputError, match="DEEPCONN_DIR"):
        deepconn.PublishedDeepConn(folder=tmp_path, python=sys.executable)


@pytest.mark.skipif("HFT_PROGRAM" not in os.environ, reason="set HFT_PROGRAM")
def test_the_real_hft(split, check_contract):
    method = hft.PublishedHft(
        program=os.environ["HFT_PROGRAM"], pairs=(split.test.user_ids, split.test.item_ids)
    )
    errors = metrics.residuals(check_contract(method, split), split.test, (1, 5))
    assert metrics.rmse(errors) < split.test.ratings.std()


@pytest.mark.skipif("DEEPCONN_DIR" not in os.environ, reason="set DEEPCONN_DIR and DEEPCONN_PYTHON")
def test_the_real_deepconn(tens, check_contract):
    copy, python = os.environ["DEEPCONN_DIR"], os.environ["DEEPCONN_PYTHON"]
    pairs = tens.test.user_ids, tens.test.item_ids
    method = deepconn.PublishedDeepConn(
        folder=copy, python=python, pairs=pairs, filters=4, epochs=15, learning_rate=0.02
    )
    errors = metrics.residuals(check_contract(method, tens), tens.test, (10, 50))
    assert metrics.rmse(errors) < 1.3 * tens.test.ratings.std()
