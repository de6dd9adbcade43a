"""Between Arrow strings and our IDs, with no Python loop."""

import numpy as np
import pyarrow as pa

from r3_keras.data import ids
from r3_keras.numerics.arrays import Array


def view_of(text: pa.Array) -> tuple[memoryview, Array]:
    """The strings' bytes end to end, and the offsets that bound each."""
    _, offset_buffer, data = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[text.offset : text.offset + len(text) + 1]
    return memoryview(data or b"")[offsets[0] : offsets[-1]], offsets - offsets[0]


def bytes_of(text: pa.Array) -> tuple[bytes, Array]:
    """The same, copied."""
    data, offsets = view_of(text)
    return bytes(data), offsets


def id_keys(text: pa.Array) -> Array:
    """The strings in the form that an `IdIndex` looks up fastest."""
    data, offsets = bytes_of(text)
    return ids.pack(data, offsets[:-1], np.diff(offsets))


def id_index(distinct: pa.Array) -> ids.IdIndex:
    """An index of these strings, in their order."""
    data, offsets = bytes_of(distinct)
    return ids.IdIndex.of_slices(data, offsets[:-1], np.diff(offsets))


def id_strings(index: ids.IdIndex) -> pa.Array:
    """Undoes `id_index`."""
    return pa.array(index.strings() if index.long_ids else index.keys).cast(pa.string())
