"""`r3 forget`."""

import argparse

import r3_keras
from r3_keras import errors
from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)
    for side in ("user", "item"):
        parser.add_argument(
            f"--{side}",
            nargs="+",
            action="extend",
            default=[],
            metavar="ID",
            help=f"{side}s to remove",
        )
    parser.add_argument(
        "--out", required=True, metavar="DIR2", help="the folder to write; may be DIR"
    )


def run(arguments: shell.Arguments) -> None:
    """Remove users or items, with their rows and vectors, from a model."""
    if not (arguments.user or arguments.item):
        raise errors.InputError("Name whom to forget, with --user or --item.")
    model = r3_keras.forget(
        arguments.model, users=arguments.user, items=arguments.item, out=arguments.out
    )
    print(f"Saved {arguments.out}: {len(model.users):,} users, {len(model.items):,} items")
    print(
        "Stars and counts go by the rows that are left; what the others taught the lists' vectors "
        "stays until the next training. Remove them from your training files, and from other "
        "copies and exports of the model, too."
    )
