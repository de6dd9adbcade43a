"""Table 3: microseconds an entry, over 100 batches of 1,024 after warm-up."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from absl import logging

from baselines import deepconn
from experiments import contest, paper, subjects
from r3_keras.api.presets import R3
from r3_keras.data.events import SIDES
from r3_keras.data.holdout import Holdout
from r3_keras.evaluation import reports
from r3_keras.network import devices, keras, layers
from r3_keras.numerics import machine
from r3_keras.numerics.arrays import Array
from r3_keras.text import corpus

BATCHES, BATCH_SIZE, WARM_UP = 100, 1024, 5
# Longer documents would take hours to time, and would only raise the ratio.
MOST_WORDS = 1500
LABELS = (
    "DeepCoNN, text in the call",
    "DeepCoNN, towers cached",
    "R3 in TensorFlow",
    "R3 folded, in NumPy",
)
Batch = list[Array]


def microseconds(
    call: Callable[[Any], Any],
    batches: Sequence[Any],
    prepare: Callable[[Any], Any] = lambda batch: batch,
) -> float:
    """The mean time of `call` for one entry. `prepare` and the first batches are not timed."""
    seconds, shapes = [], None
    for number, batch in enumerate(batches):
        inputs = prepare(batch)
        now = [np.shape(array) for array in inputs.values()] if isinstance(inputs, dict) else None
        if now != shapes:  # A new shape is compiled anew, which is warm-up too.
            call(inputs)
            shapes = now
        start = time.perf_counter()
        call(inputs)
        if number >= WARM_UP:
            seconds.append(time.perf_counter() - start)
    return 1e6 * float(np.mean(seconds)) / BATCH_SIZE


def _deepconn(data: Holdout, vectors: str, batches: list[Batch]) -> list[float]:
    trained = deepconn.DeepConn(vectors=vectors, rounds=1, max_words=MOST_WORDS).fit(data, seed=0)
    network = trained.network
    rows = [keras.Input((), dtype="int32") for _ in SIDES]
    outputs = (trained.user_outputs, trained.item_outputs)
    looked_up = [
        layers.frozen_table(t, side)(r) for t, side, r in zip(outputs, SIDES, rows, strict=True)
    ]

    def documents(batch: Batch) -> Any:
        return network.texts(dict(zip(SIDES, batch, strict=True)))

    return [
        microseconds(devices.compiled(network.whole), batches, documents),
        microseconds(devices.compiled(keras.Model(rows, network.top(looked_up))), batches),
    ]


def measure(
    subject: subjects.Subject, vectors: str | None
) -> tuple[list[float | None], str | None]:
    """The time for each of `LABELS`, and the word vectors used. DeepCoNN needs text."""
    data, vectors = subject.load().data, vectors or subject.default_vectors
    train, rng = data.train, np.random.default_rng(0)
    drawn = rng.integers(0, len(train), (WARM_UP + BATCHES, BATCH_SIZE))
    batches = [[train.user_rows[rows], train.item_rows[rows]] for rows in drawn]
    logging.info("%s: training R3 and DeepCoNN briefly, then timing them.", subject.name)
    with contest.quietly():
        fitted = R3.paper(vectors=vectors, epochs=2).fit(data, seed=0)
        theirs = _deepconn(data, vectors, batches) if corpus.of(train) else [None, None]
    ours = [
        microseconds(devices.compiled(fitted.network.rating_head), batches),
        microseconds(lambda batch: fitted.predictor.predict_rows(*batch), batches),
    ]
    return [*theirs, *ours], fitted.info.get("word_vectors")


def _three_digits(value: float) -> str:
    """Such as "0.0363" or "2,520", with no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,g}"


def make(chosen: Sequence[subjects.Subject], vectors: str | None) -> reports.Table:
    """Times every subject, with the paper's figures beside its own categories."""
    header, names = ["Model"], set()
    rows = [[label] for label in (*LABELS, "Ratio, DeepCoNN with text to R3 in TensorFlow")]
    for subject in chosen:
        times, name = measure(subject, vectors)
        names.add(name or "none")
        columns = {subject.name: times}
        if subject.category:
            slow, fast = paper.TABLE_3[subject.category]
            columns["The paper's"] = [slow, None, fast, None]
        for heading, values in columns.items():
            header.append(heading)
            cells = ["" if value is None else _three_digits(value) for value in values]
            cells.append(f"{values[0] / values[2]:.0f}×" if values[0] and values[2] else "")
            for row, cell in zip(rows, cells, strict=True):
                row.append(cell)
    notes = [
        f"Mean of {BATCHES} batches of {BATCH_SIZE:,} integer IDs after warm-up, "
        "compiled by XLA, waiting for the result.",
        f"Word vectors: {'; '.join(sorted(names))}. Documents are cut at {MOST_WORDS:,} words.",
        "The built-in DeepCoNN was trained for one round and R3 for 2 epochs: "
        "more training changes no timing.",
        "The paper's ratio is about 500×, on its own categories and a 1080 Ti.",
    ]
    device = f"Device: {devices.name()}. NumPy ran on the {machine.processor()}."
    return reports.Table("Table 3: microseconds an entry", header, rows, notes, device)
