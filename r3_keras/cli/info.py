"""`r3 info`."""

import argparse
import dataclasses
import json

import r3_keras
from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)


def run(arguments: shell.Arguments) -> None:
    """Print a model's settings, schema, data, validation figures and format version."""
    from r3_keras.storage import folder

    stored = folder.load(arguments.model)
    model = r3_keras.Model.from_stored(stored)
    topics = {"topics": [" ".join(words) for words in model.topics]} if model.topics else {}
    more = {"schema": dataclasses.asdict(model.schema), "parts": list(stored.archives)}
    print(json.dumps({"name": model.name} | model.info | topics | more, indent=2))
