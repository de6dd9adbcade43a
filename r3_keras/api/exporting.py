"""A model for other systems: a SavedModel for TensorFlow Serving, or Parquet tables."""

import json
import pathlib

import numpy as np

from r3_keras import errors
from r3_keras.data import factors, ids
from r3_keras.model.model import Model
from r3_keras.model.options import ListOptions
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Tensor
from r3_keras.paper.variants.predictor import NetworkPredictor
from r3_keras.storage import files

# Users whose queries are made at once. Their recent items' vectors take up to 100 MB.
_BATCH = 8192
FORMATS = ("savedmodel", "tables")
# Exactly what `str.strip` removes.
_OUTER_SPACES = r"^[\pZ\t-\r\x1c-\x1f\x85]+|[\pZ\t-\r\x1c-\x1f\x85]+$"


def export(model: Model, path: files.Path, *, format: str) -> None:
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
        n: t if t.ndim == 1 else pa.FixedSizeListArray.from_arrays(t.ravel(), t.shape[1])
        for n, t in tables.items()
    }
    parquet.write_table(pa.table({"id": columnar.id_strings(index), **columns}), path)


def _tables(model: Model, folder: pathlib.Path) -> None:
    users, items = {}, {}
    if model.ratings:
        tables = model.folded("Exporting tables")
        users["vector"], items["vector"] = (vectors[:-1] for vectors in tables.vectors)
        _write_scoring(tables, folder)
    if model.lists:
        items["ranking_vector"] = model.lists.item_columns.T
    if (on_sale := model.catalogue.on_sale) is not None:
        items["on_sale"] = on_sale
    if model.lists and model.history:
        requests = ListOptions().requests(model, np.arange(len(model.users)))
        batches = (requests.take(block) for block in arrays.slices(len(requests), _BATCH))
        queries = [
            model.lists.queries(model.lists.window.of_requests(model.history.wanted, each))
            for each in batches
        ]
        users["ranking_vector"] = np.vstack(queries)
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


def _saved_model(tables: factors.RatingPredictor, folder: pathlib.Path) -> None:
    from r3_keras import network  # noqa: F401  (Loads TensorFlow quietly.)

    import tensorflow as tf  # isort: skip

    module = tf.Module()
    if isinstance(tables, NetworkPredictor):
        vectors, module.scoring = (tables.user_vectors, tables.item_vectors), tables.scoring.model
    else:
        assert isinstance(tables, factors.FactorModel)
        vectors = tables.vectors
    module.vectors = [tf.Variable(table, trainable=False) for table in vectors]
    module.indexes = [
        tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(index.strings(), np.arange(len(index))),
            default_value=len(index),  # The row after the last is the unknown ID's.
        )
        for index in (tables.users, tables.items)
    ]

    def rating(user: Tensor, item: Tensor) -> Tensor:
        if isinstance(tables, NetworkPredictor):
            return tables.standardisation.undo(module.scoring([user, item]))
        bent, constant = tables.linked(tf.reduce_sum(user * item, axis=1), tf)
        return bent + constant

    @tf.function(
        input_signature=[tf.TensorSpec([None], tf.string, name) for name in ("user", "item")],
        autograph=False,
    )
    def serve(user: Tensor, item: Tensor) -> dict[str, Tensor]:
        rows = [
            index.lookup(tf.strings.regex_replace(given, _OUTER_SPACES, ""))
            for index, given in zip(module.indexes, (user, item), strict=True)
        ]
        with tf.control_dependencies([tf.debugging.assert_equal(tf.size(user), tf.size(item))]):
            predicted = rating(*map(tf.gather, module.vectors, rows, strict=True))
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
