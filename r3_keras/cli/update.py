"""`r3 update`."""

import argparse

import r3_keras
from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)
    flags.add_files(parser, "NEW_REVIEWS")
    parser.add_argument("--out", required=True, metavar="DIR2", help="the model folder to write")


def run(arguments: shell.Arguments) -> None:
    """Fold new users, items and ratings into a model, without retraining."""
    reading = flags.reading(arguments)
    model = r3_keras.update(arguments.model, arguments.files, out=arguments.out, **reading)
    print(f"Saved {arguments.out}: {len(model.users):,} users, {len(model.items):,} items")
