"""What `r3 recommend` and `r3 similar` share: the filters, and the CSV."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from absl import logging

from r3_keras import errors
from r3_keras.cli import shell

if TYPE_CHECKING:  # `r3 --help` loads no library.
    import pyarrow as pa

    from r3_keras.model.model import Model
    from r3_keras.numerics.arrays import Array
    from r3_keras.numerics.blocks import Block


def add_filters(parser: argparse.ArgumentParser) -> None:
    """How long a list is, which items may be on it, and what is shown of them."""
    parser.add_argument("-k", type=int, default=10, help="items on each list (default: 10)")
    parser.add_argument(
        "--candidates", metavar="FILE", help="the only items allowed, one ID a line"
    )
    parser.add_argument("--exclude", metavar="FILE", help="items to leave out, likewise")
    parser.add_argument(
        "--min-ratings", type=int, metavar="N", help="leave out items with fewer rows"
    )
    parser.add_argument(
        "--where", action="append", metavar="FIELD=VALUE", help="or FIELD=A|B; also !=, < and >"
    )
    parser.add_argument(
        "--at-most", action="append", metavar="FIELD=N", help="items of one brand or category"
    )
    parser.add_argument("--offset", type=int, metavar="N", help="items to pass over, for paging")
    parser.add_argument(
        "--flag-model", action="store_true", help="add a column of the model's name"
    )
    parser.add_argument(
        "--show", nargs="+", action="extend", metavar="FIELD", help="columns to add"
    )


def add_session(parser: argparse.ArgumentParser) -> None:
    """What the user has just seen, what is in their cart, and when they ask."""
    parser.add_argument(
        "--after", nargs="+", action="extend", metavar="ITEM", help="items just seen, oldest first"
    )
    parser.add_argument(
        "--cart", nargs="+", action="extend", metavar="ITEM", help="the items in the cart"
    )
    parser.add_argument(
        "--at", metavar="TIME", help="the time (default: just after the newest row)"
    )


def filters(arguments: shell.Arguments, model: Model) -> shell.Settings:
    """The filters that were given."""
    from r3_keras.data import columnar
    from r3_keras.model import listings
    from r3_keras.model.options import Filters
    from r3_keras.reading import id_lists

    given = shell.given(arguments, "min_ratings", "where", "at_most", "offset")
    for name, path in shell.given(arguments, "candidates", "exclude").items():
        given[name] = columnar.id_keys(items := id_lists.read(path, "item"))
        if name == "candidates":
            name_unknown(
                items.filter(model.items.rows(given[name]) < 0), "candidate(s) are left out"
            )
    for condition in Filters(**given).unmet_conditions(model):
        logging.warning("%s", listings.why_empty(condition))
    return given


def name_unknown(unknown: Sequence[object], consequence: str) -> None:
    """Warns of IDs that the model does not know."""
    if len(unknown):
        shown = ", ".join(map(errors.quote, unknown[:20])) + (", …" if len(unknown) > 20 else "")
        logging.warning("%d unknown %s: %s", len(unknown), consequence, shown)


def write(
    header: Sequence[str],
    asked: pa.Array,
    model: Model,
    blocks: Iterable[Block],
    arguments: shell.Arguments,
    is_known: Array | None = None,
) -> None:
    """Writes the ID asked for, the rank, the item and its value; then any further columns."""
    import pyarrow as pa

    from r3_keras.data import columnar
    from r3_keras.numerics import progress
    from r3_keras.storage import csv_text

    fields = [model.catalogue.field(name) for name in arguments.show or ()]
    asked, items = csv_text.cells(asked), csv_text.cells(columnar.id_strings(model.items))
    shown = [csv_text.cells(pa.array(field.strings(), pa.string())) for field in fields]

    def lines(block: Block) -> pa.Buffer:
        columns = [
            asked.take(block.positions),
            block.ranks,
            items.take(block.item_rows),
            block.values,
        ]
        columns += [] if is_known is None else [is_known[block.positions]]
        if arguments.flag_model:
            columns.append(pa.repeat(model.name, len(block.ranks)))
        return csv_text.lines([*columns, *(cells.take(block.item_rows) for cells in shown)])

    header = [*header, *["model"] * arguments.flag_model]
    names = csv_text.cells(pa.array([*header, *(field.name for field in fields)]))
    blocks = progress.of_steps(blocks, "lists", len(asked), lambda block: block.end())
    csv_text.write(sys.stdout.buffer, ",".join(names.to_pylist()), map(lines, blocks))
