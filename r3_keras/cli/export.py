"""`r3 export`."""

import argparse

import r3_keras
from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)
    parser.add_argument(
        "--format", required=True, choices=("savedmodel", "tables"), help="what to write"
    )
    parser.add_argument("--out", required=True, metavar="PATH", help="a new folder")


def run(arguments: shell.Arguments) -> None:
    """Write a SavedModel for TensorFlow Serving, or Parquet tables of IDs and vectors."""
    r3_keras.export(r3_keras.load(arguments.model), arguments.out, format=arguments.format)
    print(f"Saved {arguments.out}")
