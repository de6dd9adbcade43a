"""`r3 predict`."""

import argparse
import sys
from typing import TYPE_CHECKING

import r3_keras
from r3_keras.cli import flags, shell

if TYPE_CHECKING:  # `r3 --help` loads no library.
    import pyarrow as pa

    from r3_keras.numerics.arrays import Array


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)
    flags.add_files(parser, "PAIRS")
    parser.add_argument(
        "--interval", type=float, metavar="SHARE", help="add low and high; such as 0.8"
    )


def run(arguments: shell.Arguments) -> None:
    """Predict the rating of each user-item pair in a file, as CSV."""
    from r3_keras.data import columnar
    from r3_keras.numerics import parallel
    from r3_keras.reading import options, reader
    from r3_keras.storage import csv_text

    model, coverage = r3_keras.load(arguments.model), arguments.interval
    tables = model.rating_predictor("predict")

    def lines(pair: tuple[pa.Array, pa.Array]) -> pa.Buffer:
        users, items = (
            tables.users.rows(columnar.id_keys(pair[0])),
            tables.items.rows(columnar.id_keys(pair[1])),
        )
        predictions = tables.predict_rows(users, items)
        ends: tuple[Array, ...] = ()
        if coverage is not None:
            ends = model.folded("An interval").interval(predictions, (users, items), coverage)
        return csv_text.lines(
            [*map(csv_text.cells, pair), predictions, users >= 0, items >= 0, *ends]
        )

    pairs = reader.stream_ids(
        arguments.files, options.Options(**flags.reading(arguments)), model.schema
    )
    header = "user,item,prediction,known_user,known_item" + ",low,high" * (coverage is not None)
    csv_text.write(sys.stdout.buffer, header, parallel.imap(lines, pairs))
