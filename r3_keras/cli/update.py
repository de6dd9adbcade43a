"""`r3 update`."""

import argparse

import r3_keras
from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)
    parser.add_argument(
        "files", nargs="*", metavar="NEW_REVIEWS", help="files, or a folder of parts"
    )
    flags.add_items(parser)
    flags.add_complete(parser)
    flags.add_reading(parser)
    parser.add_argument("--out", required=True, metavar="DIR2", help="the model folder to write")


def run(arguments: shell.Arguments) -> None:
    """Fold new users, items and ratings into a model, without retraining."""
    reading = flags.reading(arguments) | shell.given(arguments, "items", "complete")
    model = r3_keras.update(arguments.model, arguments.files, out=arguments.out, **reading)
    print(f"Saved {arguments.out}: {len(model.users):,} users, {len(model.items):,} items")
