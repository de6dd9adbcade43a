"""`r3 info`."""

import argparse
import json

import r3_keras
from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)


def run(arguments: shell.Arguments) -> None:
    """Print a model's settings, data fingerprint, validation figures and format version."""
    model = r3_keras.load(arguments.model)
    topics = {"topics": [" ".join(words) for words in model.topics]} if model.topics else {}
    print(json.dumps(model.info | topics | {"parts": ["serving", *model.parts]}, indent=2))
