"""`r3 similar`."""

import argparse

import r3_keras
from r3_keras.cli import flags, lists, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)
    parser.add_argument(
        "--item", nargs="+", action="extend", required=True, metavar="ID", help="items"
    )
    lists.add_filters(parser)


def run(arguments: shell.Arguments) -> None:
    """List the items that are most like each item, as CSV."""
    import pyarrow as pa

    from r3_keras.model.options import Filters
    from r3_keras.reading import cells

    model, items = r3_keras.load(arguments.model), cells.strings(pa.array(arguments.item))
    rows = model.items.rows(arguments.item)
    lists.name_unknown(items.filter(rows < 0), "item(s) get no list")
    filters = Filters(**lists.filters(arguments, model))
    blocks = model.similar_blocks(rows, arguments.k, filters)
    lists.write(["item", "rank", "similar", "score"], items, model, blocks, arguments)
