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
from r3_keras.data import columnar, sample
from r3_keras.model import model
from r3_keras.storage import cache_keys, csv_text, files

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
