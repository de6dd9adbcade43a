"""Review text, kept on disk in Arrow batches so that a corpus never has to fit in memory."""

import dataclasses
import itertools
import pathlib
import tempfile
import threading
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import xxhash

from r3_keras.data import columnar
from r3_keras.numerics import arrays, parallel, progress
from r3_keras.numerics.arrays import Array

_SCHEMA = pa.schema([("text", pa.string())])
_BATCH_ROWS = 16_384


def hashes_of(text: pa.Array) -> Array:
    """Each string's XXH3, which no release can change, for finding copies; 0 for no text."""
    (data, offsets), digest = columnar.view_of(text.fill_null("")), xxhash.xxh3_64_intdigest
    hashes = [digest(data[start:end]) for start, end in itertools.pairwise(offsets.tolist())]
    return (np.array(hashes, np.uint64) | np.uint64(1)) * (np.diff(offsets) > 0)


class Store:
    """An Arrow file of strings, appended to and then read. With no path it has no name on disk."""

    def __init__(self, path: pathlib.Path | None = None, mode: str = "w+b") -> None:
        self.path = path
        self._file: IO[bytes] = path.open(mode) if path else tempfile.TemporaryFile()  # noqa: SIM115
        self._writer = pa.ipc.new_file(self._file, _SCHEMA) if "+" in mode else None
        self._lock = threading.Lock()

    def __del__(self) -> None:
        if hasattr(self, "_writer"):
            self._writer = None
            self._file.close()

    def append(self, text: pa.Array) -> None:
        """Adds strings at the end."""
        assert self._writer is not None
        for part in arrays.slices(len(text), _BATCH_ROWS):
            self._writer.write_batch(pa.record_batch([text[part]], schema=_SCHEMA))

    def finish(self) -> None:
        """Ends the writing."""
        if self._writer is not None:
            self._writer.close()
            self._file.truncate()
            self._writer = None

    def close(self) -> None:
        """Ends the reading too."""
        self.finish()
        self._file.close()

    def __iter__(self) -> Iterator[pa.Array]:
        with self._lock:
            self.finish()
            reader = pa.ipc.open_file(self._file, options=pa.ipc.IpcReadOptions(use_threads=False))
        for number in range(reader.num_record_batches):
            with self._lock:
                batch = reader.get_batch(number)
            yield batch.column(0)


@dataclasses.dataclass(frozen=True, eq=False)
class Texts:
    """One text for each review: a selection of a store's rows, in any order.

    Attributes:
        store: The strings.
        rows: Each review's row in the store, or -1 for none.
        hashes: Each review's `hashes_of`.
        shared: Tokens and vectors that `corpus.share` made. Every selection keeps them.
        derived: Those that were made from these texts alone. A selection makes its own.
    """

    store: Store
    rows: Array
    hashes: Array
    shared: object = None
    derived: dict[type, object] = dataclasses.field(default_factory=dict, init=False)

    @classmethod
    def of(cls, batches: Iterable[pa.Array]) -> Texts:
        """Stores batches of strings."""
        store, parts = Store(), []
        for batch in batches:
            store.append(batch)
            parts.append(hashes_of(batch))
        hashes = np.concatenate(parts)
        return cls(store, np.arange(len(hashes)), hashes)

    def __getitem__(self, rows: Array) -> Texts:
        """A selection, by mask or position. No text is copied."""
        return Texts(self.store, self.rows[rows], self.hashes[rows], self.shared)

    def padded(self, count: int) -> Texts:
        """With `count` empty texts at the end."""
        rows, hashes = (
            np.pad(self.rows, (0, count), constant_values=-1),
            np.pad(self.hashes, (0, count)),
        )
        return Texts(self.store, rows, hashes)

    def batches(self) -> Iterator[tuple[Array, pa.Array]]:
        """Yields (positions, their strings), in the order in which they are stored."""
        order = np.argsort(self.rows)
        wanted, start = self.rows[order], 0
        stored, total = parallel.prefetch(self.store), self.rows.max(initial=0)
        for batch in progress.of_steps(stored, "texts", total, lambda _: start):  # noqa: B023
            low, high = np.searchsorted(wanted, [start, start + len(batch)])
            if high > low:
                yield order[low:high], batch.take(wanted[low:high] - start).fill_null("")
            start += len(batch)

    def strings(self) -> list[str]:
        """Every text, in order. For small selections."""
        strings = np.full(len(self.rows), "", object)
        for positions, batch in self.batches():
            strings[positions] = batch.to_pylist()
        return strings.tolist()

    def move(self, path: pathlib.Path) -> Array:
        """Cuts a named store down to these distinct rows, and moves it. Nothing can read it after.

        It is rewritten in place, behind the reading, which takes half the time and room of a copy.

        Returns:
            Each text's row in the file.
        """
        assert self.store.path is not None
        self.store.finish()
        store, rows, start = Store(self.store.path, "r+b"), np.empty_like(self.rows), 0
        for positions, batch in self.batches():
            store.append(batch)
            rows[positions] = np.arange(start, start + len(batch))
            start += len(batch)
        self.store.close()
        store.close()
        self.store.path.replace(path)
        return rows
