"""A model for other systems: a SavedModel for TensorFlow Serving, or Parquet tables."""

import json
import pathlib
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data import factors, ids
from r3_keras.lists import recommending
from r3_keras.model import model as model_module
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array
from r3_keras.storage import files

FORMATS = ("savedmodel", "tables")
# Exactly what `str.strip` removes.
_OUTER_SPACES = r"^[\pZ\t-\r\x1c-\x1f\x85]+|[\pZ\t-\r\x1c-\x1f\x85]+$"


def export(model: model_module.Model, path: files.Path, *, format: str) -> None:
    """Writes a new folder, whole or not at all. It holds no rating history and no text."""
    errors.one_of(FORMATS, format=format)
    files.require_vacant(pathlib.Path(path))
    with files.atomic(path) as partial:
        partial.mkdir()
        if format == "tables":
            _tables(model, partial)
        else:
            _saved_model(model.rating_predictor("A SavedModel"), partial)


def _write_vectors(path: pathlib.Path, index: ids.IdIndex, **tables: Array) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    from r3_keras.data import columnar

    columns = {
        n: pa.FixedSizeListArray.from_arrays(t.ravel(), t.shape[1]) for n, t in tables.items()
    }
    parquet.write_table(pa.table({"id": columnar.id_strings(index), **columns}), path)


def _tables(model: model_module.Model, folder: pathlib.Path) -> None:
    users, items = {}, {}
    if model.stars:
        tables = model.folded("Exporting tables")
        users["vector"], items["vector"] = (vectors[:-1] for vectors in tables.vectors)
        _write_scoring(tables, folder)
    if model.lists:
        items["ranking_vector"] = model.lists.columns.T
    if model.lists and "history" in model.parts:
        rows, nothing = np.arange(len(model.users)), np.empty(0, int)
        now = recommending.Request().moments(len(rows), model.lists.window.newest)
        parts = arrays.slices(len(rows), 8192)
        asked = (model.requests(rows[part], now[part], (nothing, nothing)) for part in parts)
        users["ranking_vector"] = np.vstack([model.lists.queries(each)[0] for each in asked])
    _write_vectors(folder / "users.parquet", model.users, **users)
    _write_vectors(folder / "items.parquet", model.items, **items)


def _write_scoring(tables: factors.FactorModel, folder: pathlib.Path) -> None:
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
            tf.lookup.KeyValueTensorInitializer(index.strings(), np.arange(len(index))),
            default_value=len(index),  # The row after the last is the unknown ID's.
        )
        for index in (tables.users, tables.items)
    ]
    if not folds:
        module.scoring = tables.scoring

    def rating(user: Any, item: Any) -> Any:
        if not folds:
            return tables.moments[0] + tables.moments[1] * module.scoring([user, item])
        bent, constant = tables.linked(tf.reduce_sum(user * item, axis=1), tf)
        return bent + constant

    @tf.function(
        input_signature=[tf.TensorSpec([None], tf.string, name) for name in ("user", "item")],
        autograph=False,
    )
    def serve(user: Any, item: Any) -> dict[str, Any]:
        rows = [
            index.lookup(tf.strings.regex_replace(given, _OUTER_SPACES, ""))
            for index, given in zip(module.indexes, (user, item), strict=True)
        ]
        with tf.control_dependencies([tf.debugging.assert_equal(tf.size(user), tf.size(item))]):
            predicted = rating(*map(tf.gather, module.vectors, rows))
        return {
            "prediction": tf.clip_by_value(predicted, *map(float, tables.scale)),
            "known_user": rows[0] < len(tables.users),
            "known_item": rows[1] < len(tables.items),
        }

    module.serve = serve
    try:
        tf.saved_model.save(module, str(folder), signatures=serve)
    except tf.errors.OpError as error:  # Such as a full disk.
        raise OSError(f"Could not write the SavedModel: {error.message}") from error
