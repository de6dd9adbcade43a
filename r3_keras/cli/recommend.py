"""`r3 recommend`."""

import argparse
import sys
from typing import Any

import r3_keras
from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)
    who = parser.add_mutually_exclusive_group(required=True)
    who.add_argument(
        "--user",
        nargs="+",
        action="extend",
        metavar="ID",
        help="user IDs; write --user=-x for one that starts with -",
    )
    who.add_argument("--users", metavar="FILE", help="one ID a line, or a table with a user column")
    who.add_argument("--all", action="store_true", help="every user that the model knows")
    parser.add_argument("-k", type=int, default=10, help="items for each user (default: 10)")
    parser.add_argument("--candidates", metavar="FILE", help="the only items allowed, like --users")
    parser.add_argument(
        "--min-ratings", type=int, default=0, metavar="N", help="leave out items with fewer"
    )
    parser.add_argument(
        "--include-rated", action="store_true", help="allow items that the user has rated"
    )
    parser.add_argument("--flag-unknown", action="store_true", help="add a known_user column")


def run(arguments: shell.Arguments) -> None:
    """List each user's best unrated items, as CSV."""
    import pyarrow as pa
    from absl import logging

    from r3_keras import errors
    from r3_keras.data import columnar
    from r3_keras.output import csv_text
    from r3_keras.reading import cells, id_lists

    model = r3_keras.load(arguments.model)
    if arguments.all:
        users = columnar.id_strings(model.users)
    else:
        users = (
            id_lists.read(arguments.users, "user")
            if arguments.users
            else cells.strings(pa.array(arguments.user))
        )
    rows = model.users.rows(columnar.id_keys(users))
    filters = shell.given(arguments, "min_ratings", "include_rated")
    if arguments.candidates:
        filters["candidates"] = columnar.id_keys(id_lists.read(arguments.candidates, "item"))
        if count := (~model.knows(items=filters["candidates"])[1]).sum():
            logging.warning("Left out %d candidate(s) that the model does not know.", count)
    if len(unknown := users.filter(rows < 0)):
        shown = ", ".join(map(errors.quote, unknown[:20])) + (", …" if len(unknown) > 20 else "")
        logging.warning("%d unknown user(s) get the best items overall: %s", len(unknown), shown)
    users, items = csv_text.cells(users), csv_text.cells(columnar.id_strings(model.items))
    header = ["user", "rank", "item", "prediction", "known_user"][: 4 + arguments.flag_unknown]

    def lines(block: Any) -> Any:
        who = block.positions
        columns = [users.take(who), block.ranks, items.take(block.item_rows), block.predictions]
        return csv_text.lines([*columns, rows[who] >= 0][: len(header)])

    blocks = model.recommend_blocks(rows, arguments.k, **filters)
    csv_text.write(sys.stdout.buffer, ",".join(header), map(lines, blocks))
