"""The data that a table is made for: an Amazon category, a review file or the generated sample."""

import dataclasses
import pathlib
from collections.abc import Callable
from typing import Any

import r3_keras
from data_prep import amazon, catalogue, store
from experiments import paper
from r3_keras.data import datasets, splits
from r3_keras.reading import reader


@dataclasses.dataclass(frozen=True)
class Subject:
    """A named split, loaded only when it is wanted.

    Attributes:
        name: What tables call it.
        account: What the protocol removed and kept.
        load: Returns the split.
        category: The paper's category that it is, if any.
    """

    name: str
    account: splits.Account
    load: Callable[[], datasets.Split]
    category: str | None = None

    @property
    def default_vectors(self) -> str:
        """The paper's vectors for the paper's categories; otherwise nothing is downloaded."""
        return "google-news" if self.category else "train"


def of_category(file: catalogue.Download, **protocol: Any) -> Subject:
    """Prepares the category by the paper's protocol, with any changes, unless that is done."""
    folder = amazon.prepare(file, dataclasses.replace(amazon.PAPER_PROTOCOL, **protocol))
    category = file.category if file.category in paper.CATEGORIES else None
    return Subject(file.category, store.load_account(folder), lambda: store.load(folder), category)


def of_file(path: str, test: str | None, reading: dict[str, Any], **protocol: Any) -> Subject:
    """Splits a review file, with no date or core filter unless one is asked for."""
    rules = splits.Protocol(**protocol)
    held_out = reader.read_test(test, **reading) if test else None
    split, account = rules.apply(reader.read(path, **reading), held_out)
    return Subject(
        pathlib.Path(path).resolve().name.split(".")[0] or "data", account, lambda: split
    )


def generated() -> Subject:
    """The built-in sample."""
    split, account = splits.Protocol(core=5).apply(reader.read(r3_keras.Sample().table()))
    return Subject("generated sample", account, lambda: split)
