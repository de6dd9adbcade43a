"""`r3 explain`."""

import argparse

import r3_keras
from r3_keras.cli import flags, lists, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)
    parser.add_argument("--item", required=True, metavar="ID", help="the item")
    parser.add_argument(
        "--reviews", nargs="+", metavar="FILE", help="files with the item's reviews"
    )
    parser.add_argument("--user", metavar="ID", help="the user (default: an average one)")
    lists.add_session(parser)
    parser.add_argument(
        "--top", type=int, default=10, metavar="N", help="words and reviews to show"
    )
    parser.add_argument("--html", metavar="PAGE", help="write one HTML page with the words shaded")
    flags.add_reading(parser)


def run(arguments: shell.Arguments) -> None:
    """Say why an item is on a user's list, and split its predicted rating into parts."""
    from r3_keras.storage import files

    settings = shell.given(arguments, "user", "top", "after", "cart", "at") | flags.reading(
        arguments
    )
    result = r3_keras.explain(
        r3_keras.load(arguments.model), arguments.item, arguments.reviews, **settings
    )
    if arguments.html:
        files.write_text(arguments.html, result.html())
        print(f"Saved {arguments.html}")
    else:
        print(result.text(), end="")
