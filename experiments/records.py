"""One record for each fit, so that an interrupted table resumes and a stale fit is never reused."""

import dataclasses
import json
import pathlib
import time
from typing import Any

import numpy as np

from r3_keras.data import datasets
from r3_keras.evaluation import metrics
from r3_keras.network import devices
from r3_keras.numerics import machine
from r3_keras.numerics.arrays import Array
from r3_keras.storage import cache_keys, files

VERSION = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Record:
    """A fit's facts as JSON values, and its predictions (not scores) for the test pairs."""

    facts: dict[str, Any]
    predictions: Array


def load(path: pathlib.Path) -> Record:
    """Opens a record by its JSON file."""
    return Record(json.loads(path.read_bytes()), np.load(path.with_suffix(".npy")))


def fit(folder: pathlib.Path, method: Any, split: datasets.Split, seed: int) -> Record:
    """The record of this method, data, seed, device and code: stored, or else made now."""
    pairs = dataclasses.replace(split.test, ratings=np.zeros(len(split.test)))
    key = cache_keys.for_fit(
        method,
        split.data.fingerprint,
        pairs.fingerprint,
        seed,
        devices.name(),
        cache_keys.for_code(metrics.__name__),
    )
    path = folder / f"{key}.json"
    try:
        return load(path)
    except (OSError, ValueError, EOFError):
        pass  # Absent or damaged: either way it is made again.
    if hasattr(method, "pairs"):
        method = dataclasses.replace(method, pairs=(pairs.user_ids, pairs.item_ids))
    start = time.perf_counter()
    predictor = method.fit(split.data, seed=seed)
    info = getattr(predictor, "info", {})
    facts = {
        "format_version": VERSION,
        "settings": cache_keys.describe(method),
        "data": split.data.fingerprint,
        "seed": seed,
        "seconds": round(time.perf_counter() - start, 2),
        "device": info.get("device", machine.processor()),
        "word_vectors": info.get("word_vectors"),
        "validation_rmse": metrics.validation_rmse(predictor, split.data),
    }
    predictions = metrics.predictions(predictor, pairs, split.data.train.scale)
    with files.atomic(path.with_suffix(".npy")) as partial:
        np.save(partial, predictions)
    files.write_text(path, json.dumps(facts, indent=2) + "\n")
    return Record(facts, predictions)
