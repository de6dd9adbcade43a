"""Generated inputs at the sizes of the paper's categories, cached between runs."""

import dataclasses
import inspect
import pathlib
import sys
from collections.abc import Callable

import duckdb
import numpy as np
import pyarrow as pa
from absl import logging
from isal import igzip
from pyarrow import parquet

from experiments import paper
from r3_keras.data import columnar, fields, ids, sample
from r3_keras.numerics import link as link_module
from r3_keras.output import csv_text
from r3_keras.serving import factors, facts, history, model
from r3_keras.storage import cache_keys, files

# Lengths as in Amazon's reviews: mostly short, with a long tail.
AMAZON_LIKE = sample.Sample(words=100_000, mean_length=65, length_spread=1.1, signal=0.05)
IMDB_LIKE = dataclasses.replace(AMAZON_LIKE, mean_length=127, length_spread=0.3)


def sized(category: str, share: float = 1.0) -> sample.Sample:
    """Amazon-like reviews with a share of a category's users, items and rows."""
    users, items, rows = (round(count * share) for count in paper.TABLE_1[category])
    return dataclasses.replace(AMAZON_LIKE, users=users, items=items, rows=rows)


def _cached(recipe: object, ending: str, write: Callable[[pathlib.Path], None]) -> pathlib.Path:
    code = [inspect.getsource(module) for module in (sample, sys.modules[__name__])]
    path = files.cache() / "bench" / f"generated-{cache_keys.for_values(recipe, code)[:10]}{ending}"
    if not path.exists():
        logging.info("Generating %s", path)
        with files.atomic(path) as partial:
            write(partial)
    return path


def as_parquet(recipe: sample.Sample) -> pathlib.Path:
    """The reviews as a Parquet file."""

    def write(path: pathlib.Path) -> None:
        with parquet.ParquetWriter(
            path, dataclasses.replace(recipe, rows=1).table().schema
        ) as writer:
            for batch in recipe.batches():
                writer.write_batch(batch)

    return _cached(recipe, ".parquet", write)


def as_amazon_json(recipe: sample.Sample) -> pathlib.Path:
    """The reviews as gzipped JSON Lines, with the fields of the 2018 release."""
    record = """to_json({overall: rating, verified: true,
        reviewTime: strftime(make_timestamp(time * 1000000), '%m %-d, %Y'), reviewerID: "user",
        asin: item, style: {'Format:': ' Generated'}, reviewerName: 'Generated', reviewText: text,
        summary: left(text, 25), unixReviewTime: time})::VARCHAR"""

    def write(path: pathlib.Path) -> None:
        with igzip.open(path, "wb") as file:
            for batch in recipe.batches():
                lines = duckdb.from_arrow(batch).select(record).to_arrow_table().column(0)
                file.write(csv_text.lines([lines.combine_chunks()]))

    return _cached(recipe, ".json.gz", write)


def random_model(category: str, *, offsets: bool = True, plus: bool = True) -> model.Model:
    """Random tables of R3+'s or R3's shape and a category's size; each user has rated ten items."""
    rng, (users, items, _) = np.random.default_rng(0), paper.TABLE_1[category]
    tables = [rng.normal(0, 0.2, (size, 9)).astype(np.float32) for size in (users, items)]
    for table in tables:
        table[:, 0] *= 2 * offsets
    indexes = [
        ids.IdIndex.of(names.to_pylist())
        for names in (sample.names("A", users, 13), sample.names("B", items, 9))
    ]
    knots = link_module.KNOTS.astype(float)
    link = 4 + np.stack([knots, np.where(knots > 0, 0.8, 1.1) * knots]) if plus else None
    rated = rng.integers(0, items, 10 * users, np.int32)
    times = np.sort(rng.integers(15_500, 17_800, (users, 10))).ravel() * 86_400.0
    rows = history.History(np.full(users, 10), rated, np.full(len(rated), 5.0), times)
    folded = factors.FactorModel(
        indexes[0], indexes[1], (1.0, 5.0), 4.0, tables[0], tables[1], link
    )
    return model.Model(
        folded.users, folded.items, folded, facts.Facts(), {"history": fields.flatten(rows)}
    )


def pairs_file(tables: model.Model, rows: int) -> pathlib.Path:
    """A CSV file of random known pairs."""

    def write(path: pathlib.Path) -> None:
        rng = np.random.default_rng(0)
        columns: list[pa.Array] = [
            columnar.id_strings(i).take(rng.integers(0, len(i), rows))
            for i in (tables.users, tables.items)
        ]
        with path.open("wb") as file:
            csv_text.write(file, "user,item", [csv_text.lines(columns)])

    return _cached((len(tables.users), rows), ".csv", write)
