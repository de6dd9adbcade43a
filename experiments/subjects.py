"""The data that a table is made for: an Amazon category, a review file or the generated sample."""

import dataclasses
import functools
import pathlib
from collections.abc import Callable
from typing import Any

import numpy as np

import r3_keras
from data_prep import categories, prepared, protocols, store
from experiments import paper
from r3_keras.data import splits
from r3_keras.data.events import Events
from r3_keras.numerics.arrays import Array
from r3_keras.reading import reader

# Every row as it was read, and any test and validation rows that the user gave.
Rows = tuple[Events, Events | None, Events | None]


@dataclasses.dataclass(frozen=True, eq=False)
class Subject:
    """Named rows, which are read and split only when that is wanted.

    Attributes:
        name: What tables call it.
        protocol: How it is filtered and split.
        read: Returns the rows.
        file: The category's download, whose split is cached.
    """

    name: str
    protocol: protocols.Protocol
    read: Callable[[], Rows]
    file: categories.Download | None = None

    @functools.cached_property
    def _made(self) -> tuple[Callable[[], protocols.Split], protocols.Account, Array | None]:
        if self.file:
            folder = prepared.prepare(self.file, self.protocol)
            return lambda: store.load(folder), store.load_account(folder), None
        rows, test, validation = self.read()
        split, account = self.protocol.apply(rows, test, validation)
        order = None if test is None else np.argsort(splits.order_of(test.rated()))
        return lambda: split, account, order

    def load(self) -> protocols.Split:
        """The split of its ratings."""
        return self._made[0]()

    @property
    def account(self) -> protocols.Account:
        """What the protocol removed and kept."""
        return self._made[1]

    @property
    def test_order(self) -> Array | None:
        """What puts the test rows back in the order of their file, if they came in one."""
        return self._made[2]

    @property
    def category(self) -> str | None:
        """The paper's category that it is, if any."""
        return self.file.category if self.file and self.file.category in paper.CATEGORIES else None

    @property
    def default_vectors(self) -> str:
        """The paper's vectors for the paper's categories; otherwise nothing is downloaded."""
        return "google-news" if self.category else "train"


def of_category(file: categories.Download, **changes: Any) -> Subject:
    """A category under the paper's protocol, with any changes."""
    protocol = dataclasses.replace(prepared.PAPER_PROTOCOL, **changes)
    return Subject(file.category, protocol, lambda: (prepared.read(file), None, None), file)


def of_file(
    path: str,
    test: str | None = None,
    validation: str | None = None,
    reading: dict[str, Any] | None = None,
    **protocol: Any,
) -> Subject:
    """A review file, with no date or core filter unless one is asked for."""

    def read() -> Rows:
        settings = reading or {}
        rows = reader.read(path, **settings)

        def held_out(given: str | None) -> Events | None:
            return reader.read_like(rows.schema, given, **settings) if given else None

        return rows, held_out(test), held_out(validation)

    name = pathlib.Path(path).resolve().name.split(".")[0] or "data"
    return Subject(name, protocols.Protocol(**protocol), read)


def generated() -> Subject:
    """The built-in sample."""
    rows = reader.read(r3_keras.Sample().table())
    return Subject("generated sample", protocols.Protocol(core=5), lambda: (rows, None, None))
