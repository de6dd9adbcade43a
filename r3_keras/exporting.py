"""A model for other systems: a SavedModel for TensorFlow Serving, or Parquet tables."""

import json
import pathlib
from typing import Any

import numpy as np

from r3_keras import errors, files
from r3_keras.serving import factors
from r3_keras.serving import model as model_module

FORMATS = ("savedmodel", "tables")


def export(model: model_module.Model, path: files.Path, *, format: str) -> None:
    """Writes a new folder, whole or not at all. It holds no rating history and no text."""
    errors.one_of(FORMATS, format=format)
    files.require_vacant(pathlib.Path(path))
    with files.atomic(path) as partial:
        partial.mkdir()
        if format == "tables":
            _tables(model.folded("Exporting tables"), partial)
        else:
            _saved_model(model.tables, partial)


def _tables(tables: factors.FactorModel, folder: pathlib.Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    from r3_keras import output

    for name, vectors in zip(("users", "items"), tables.vectors, strict=True):
        lists = pa.FixedSizeListArray.from_arrays(vectors[:-1].ravel(), vectors.shape[1])
        table = pa.table({"id": output.strings_of(getattr(tables, name)), "vector": lists})
        parquet.write_table(table, folder / f"{name}.parquet")
    scoring = {
        "formula": "clip(link(mean + user vector . item vector), scale)",
        "mean": tables.mean,
        "scale": tables.scale,
        "link": None
        if tables.link is None
        else dict(zip(("scores", "ratings"), tables.link.tolist(), strict=True)),
        "unknown_user": tables.vectors[0][-1].tolist(),
        "unknown_item": tables.vectors[1][-1].tolist(),
    }
    (folder / "scoring.json").write_text(json.dumps(scoring, indent=2) + "\n")


def _saved_model(tables: Any, folder: pathlib.Path) -> None:
    from r3_keras import network  # noqa: F401  (Loads TensorFlow quietly.)

    import tensorflow as tf  # isort: skip

    module, folds = tf.Module(), isinstance(tables, factors.FactorModel)
    vectors = tables.vectors if folds else (tables.user_vectors, tables.item_vectors)
    module.vectors = [tf.Variable(table, trainable=False) for table in vectors]
    module.indexes = [
        tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(index.encoded.tolist(), np.arange(len(index))),
            default_value=len(index),  # The row after the last is the unknown ID's.
        )
        for index in (tables.users, tables.items)
    ]
    if not folds:
        module.scoring = tables.scoring

    def rating(user: Any, item: Any) -> Any:
        if not folds:
            return tables.moments[0] + tables.moments[1] * module.scoring([user, item])
        score = tables.mean + tf.reduce_sum(user * item, axis=1)
        if tables.link is None:
            return score
        # Summed outwards from the middle knot: from a far end, float32 would lose digits.
        (knots, values), middle = tables.link.astype(np.float32), tables.link.shape[1] // 2
        low, high = knots[:-1], knots[1:]
        covered = tf.clip_by_value(score[:, None] + 0 * low, low, high) - np.clip(
            knots[middle], low, high
        )
        return values[middle] + tf.reduce_sum(covered * (np.diff(values) / np.diff(knots)), axis=1)

    @tf.function(
        input_signature=[tf.TensorSpec([None], tf.string, name) for name in ("user", "item")],
        autograph=False,
    )
    def serve(user: Any, item: Any) -> dict[str, Any]:
        rows = [
            index.lookup(tf.strings.strip(ids))
            for index, ids in zip(module.indexes, (user, item), strict=True)
        ]
        with tf.control_dependencies([tf.debugging.assert_equal(tf.size(user), tf.size(item))]):
            predicted = rating(*map(tf.gather, module.vectors, rows))
        return {
            "prediction": tf.clip_by_value(predicted, *map(float, tables.scale)),
            "known_user": rows[0] < len(tables.users),
            "known_item": rows[1] < len(tables.items),
        }

    module.serve = serve
    tf.saved_model.save(module, str(folder), signatures=serve)
