"""One record for each fit, so that an interrupted table resumes and a stale fit is never reused."""

import dataclasses
import json
import pathlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from data_prep import code_keys
from r3_keras.data.holdout import Holdout
from r3_keras.evaluation import list_metrics, metrics
from r3_keras.network import devices
from r3_keras.numerics import machine
from r3_keras.numerics.arrays import Array
from r3_keras.storage import cache_keys, files

VERSION = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Record:
    """A fit's facts as JSON values, and its predictions or lists (not scores) for the test."""

    facts: dict[str, Any]
    predictions: Array


def load(path: pathlib.Path) -> Record:
    """Opens a record by its JSON file."""
    return Record(json.loads(path.read_bytes()), np.load(path.with_suffix(".npy")))


def fit(
    folder: pathlib.Path,
    method: Any,
    data: Holdout,
    seed: int,
    answer: Callable[[Any], tuple[dict[str, Any], Array]],
    *asked: Any,
) -> Record:
    """The record of this method, data, seed, device and code: stored, or else made now.

    `answer` takes the fitted method to further facts and its predictions. `asked` must cover all
    else that those depend on.
    """
    code = code_keys.for_code(metrics.__name__, list_metrics.__name__)
    key = code_keys.for_fit(method, data.fingerprint, seed, devices.name(), code, *asked)
    path = folder / f"{key}.json"
    try:
        return load(path)
    except OSError, ValueError, EOFError:
        pass  # Absent or damaged: either way it is made again.
    start = time.perf_counter()
    predictor = method.fit(data, seed=seed)
    info = getattr(predictor, "info", {})
    facts = {
        "format_version": VERSION,
        "settings": cache_keys.describe(method),
        "data": data.fingerprint,
        "seed": seed,
        "seconds": round(time.perf_counter() - start, 2),
        "device": info.get("device", machine.processor()),
        "word_vectors": info.get("word_vectors"),
    }
    more, predictions = answer(predictor)
    facts |= more
    with files.atomic(path.with_suffix(".npy")) as partial:
        np.save(partial, predictions)
    files.write_text(path, json.dumps(facts, indent=2) + "\n")
    return Record(facts, predictions)
