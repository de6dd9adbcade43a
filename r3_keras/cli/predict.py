"""`r3 predict`."""

import argparse
import sys
from typing import Any

import r3_keras
from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)
    flags.add_files(parser, "PAIRS")


def run(arguments: shell.Arguments) -> None:
    """Predict the rating of each user-item pair in a file, as CSV."""
    from r3_keras import output, parallel
    from r3_keras.reading import cells, options, reader

    tables = r3_keras.load(arguments.model).tables

    def lines(pair: tuple[Any, Any]) -> Any:
        users, items = (
            tables.users.rows(cells.encoded(pair[0])),
            tables.items.rows(cells.encoded(pair[1])),
        )
        predictions = tables.predict_rows(users, items)
        return output.csv_lines([*map(output.csv_cells, pair), predictions, users >= 0, items >= 0])

    pairs = reader.stream_ids(arguments.files, options.Options(**flags.reading(arguments)))
    header = "user,item,prediction,known_user,known_item"
    output.write_csv(sys.stdout.buffer, header, parallel.imap(lines, pairs))
