"""String IDs to table rows, a whole batch at a time, in NumPy alone."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# A list, tuple, NumPy array or pandas Series of strings or whole numbers.
Ids = Any
UNKNOWN = -1
# A longer ID is a misread cell.
MAX_BYTES = 1000
# From this many bytes, a hash stands for an ID. A UUID is shorter.
LONG = 48
# For each width, the masks that keep a key's first 0, 1, 2… bytes.
_MASKS = {
    width: (np.tri(width + 1, width, -1, np.uint8) * np.uint8(255)).view(f"V{width}").ravel()
    for width in range(8, LONG + 16, 8)
}


def canonical(value: object) -> str:
    """An ID as text: 42, 42.0 and " 42 " are all "42". None is no ID, and NaN neither."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if value is None or str(value) == "<NA>" or (isinstance(value, float) and value != value):
        return ""
    return (value.decode() if isinstance(value, bytes) else str(value)).strip()


def _other_spelling(key: bytes) -> bytes:
    """42 for 42.0, and the reverse. Any other key stays."""
    whole = key.removesuffix(b".0")
    if not whole.removeprefix(b"-").isdigit():
        return key
    return whole + b".0" if whole == key else whole


def _key_of(long_id: bytes) -> bytes:
    return b"\x01" + hashlib.blake2b(long_id, digest_size=15).hexdigest().encode()


def pack(data: bytes, starts: Array, lengths: Array, width: int | None = None) -> Array:
    """The keys of slices of `data`: zero-padded byte strings of `width`, a multiple of 8.

    An ID is its own key, unless it has `LONG` bytes or more. Then a hash stands for it, so that
    one long ID does not pad all the others.
    """
    longest = int(lengths.max(initial=0))
    width = width or _width_for(min(longest, LONG - 1))
    padded = data + bytes(width)
    windows: Array = np.ndarray(len(data) + 1, f"V{width}", padded, strides=(1,))
    words = windows[starts].view("<u8")
    words &= _MASKS[width].take(lengths, mode="clip").view("<u8")
    keys = words.view(f"S{width}")
    if longest >= LONG:
        long = np.flatnonzero(lengths >= LONG)
        keys[long] = list(map(_key_of, _slices(data, starts[long], lengths[long])))
    return keys


def _slices(data: bytes, starts: Array, lengths: Array) -> list[bytes]:
    return [data[at : at + n] for at, n in zip(starts.tolist(), lengths.tolist(), strict=True)]


def _width_for(longest: int) -> int:
    # A spare zero byte ends every stored key, so a longer one that is cut short never matches.
    return longest // 8 * 8 + 8


def _bounds(joined: bytes) -> tuple[Array, Array]:
    """The start and length of each ID in bytes where a NUL ends each."""
    ends = (np.frombuffer(joined, np.uint8) == 0).nonzero()[0]
    starts = np.zeros(len(ends), ends.dtype)
    np.add(ends[:-1], 1, out=starts[1:])
    return starts, ends - starts


def _join(ids: Sequence[Any]) -> tuple[bytes, Array, Array]:
    try:
        text = "\0".join(ids)
    except TypeError:
        text = "\0".join(map(canonical, ids))
    joined = (text + "\0").encode(errors="replace") if ids else b""
    starts, lengths = _bounds(joined)
    if len(starts) != len(ids):
        raise errors.InputError("An ID holds a NUL character; remove it.")
    return joined, starts, lengths


class IdIndex:
    """Distinct IDs in a fixed order.

    Attributes:
        keys: Each ID as `pack` gives it. They can be looked up like the IDs.
        long_ids: The ID behind each key that is a hash.
    """

    def __init__(self, keys: Array, long_ids: Mapping[bytes, bytes] | None = None) -> None:
        width = _width_for(int(np.strings.str_len(keys).max(initial=0)))
        self.keys, self.long_ids = np.ascontiguousarray(keys, f"S{width}"), long_ids or {}
        self._multipliers = arrays.mix(np.arange(1, width // 8 + 1, dtype="<u8")) | np.uint64(1)

    @classmethod
    def of(cls, ids: Ids) -> IdIndex:
        """Indexes distinct IDs in the order given."""
        return cls.of_slices(*_join(list(ids)))

    @classmethod
    def of_slices(cls, data: bytes, starts: Array, lengths: Array) -> IdIndex:
        """The same for IDs that lie in `data`, as UTF-8."""
        keys, long = pack(data, starts, lengths), lengths >= LONG
        pairs = zip(keys[long].tolist(), _slices(data, starts[long], lengths[long]), strict=True)
        return cls(keys, dict(pairs))

    @classmethod
    def from_array(cls, stored: Array) -> IdIndex:
        """Undoes `to_array`."""
        joined = stored.tobytes()
        return cls.of_slices(joined, *_bounds(joined))

    def to_array(self) -> Array:
        """The IDs' bytes, with a NUL after each."""
        if not self.long_ids:
            return arrays.join_bytes(self.keys)
        return np.frombuffer(_join(self.strings())[0], np.uint8)

    def __len__(self) -> int:
        return len(self.keys)

    def strings(self, rows: Array | slice = slice(None)) -> list[str]:
        """The IDs at these rows."""
        keys = self.keys[rows].tolist()
        return [
            key.decode()
            for key in (map(self.long_ids.get, keys, keys, strict=True) if self.long_ids else keys)
        ]

    def hashes(self) -> Array:
        """A 64-bit hash of each ID that depends on nothing but its bytes."""
        return arrays.mix(arrays.mix(self._words(self.keys)) @ self._multipliers)

    def take(self, rows: Array) -> IdIndex:
        """A selection, by mask or position."""
        return IdIndex(self.keys[rows], self.long_ids)

    def union(self, other: IdIndex) -> IdIndex:
        """These IDs in their rows, then those of `other` that are new."""
        new = other.keys[self.rows(other.keys) == UNKNOWN]
        return IdIndex(np.concatenate([self.keys, new]), {**self.long_ids, **other.long_ids})

    def rows(self, ids: Ids) -> Array:
        """The row of each ID, or `UNKNOWN`."""
        if not isinstance(ids, list | tuple):
            if isinstance(ids, str | bytes) or getattr(ids, "ndim", 1) != 1:
                raise errors.InputError(f"Give IDs as a flat list, got {errors.quote(ids)}.")
            if isinstance(ids, np.ndarray) and ids.dtype.kind == "S" and ids.itemsize <= LONG:
                return self._rows_of_keys(ids)
            ids = ids.tolist() if hasattr(ids, "tolist") else list(ids)
        rows, unknown = self._find(pack(*_join(ids), self.keys.itemsize))
        if len(unknown):  # Files are read without the spaces around IDs, so these must match too.
            tidy = [canonical(ids[at]) for at in unknown.tolist()]
            rows[unknown] = self._rows_of_keys(pack(*_join(tidy)))
        return rows

    def _rows_of_keys(self, keys: Array) -> Array:
        """A whole number is also found where only one side has the ".0" that pandas gives it."""
        rows, unknown = self._find(np.ascontiguousarray(keys, self.keys.dtype))
        if len(unknown) and (self._has_floats or b".0" in keys[unknown].tobytes()):
            others = [_other_spelling(key) for key in keys[unknown].tolist()]
            rows[unknown] = self._find(np.array(others, self.keys.dtype))[0]
        return rows

    @functools.cached_property
    def _has_floats(self) -> bool:
        return bool(np.strings.endswith(self.keys, b".0").any())

    def _words(self, keys: Array) -> Array:
        return keys.view("<u8").reshape(len(keys), len(self._multipliers))

    def _slots(self, keys: Array, shift: np.uint64) -> Array:
        hashes = self._words(keys) @ self._multipliers
        hashes ^= hashes >> 32
        hashes *= self._multipliers[0]
        return (hashes >> shift).view(np.int64)

    @functools.cached_property
    def _table(self) -> tuple[Array, np.uint64, dict[bytes, int]]:
        """A sparse table of one row a slot, and the few IDs whose slot was taken."""
        bits = (8 * len(self)).bit_length()
        shift = np.uint64(64 - bits)
        slots, rows = self._slots(self.keys, shift), np.arange(len(self), dtype=np.int32)
        table = np.zeros(1 << bits, np.int32)
        table[slots] = rows
        lost = rows[table[slots] != rows]
        return table, shift, dict(zip(self.keys[lost].tolist(), lost.tolist(), strict=True))

    def _find(self, keys: Array) -> tuple[Array, Array]:
        """Each ID's row, and the positions of the unknown ones."""
        if not len(self):
            return np.full(len(keys), UNKNOWN, np.int32), np.arange(len(keys))
        table, shift, overflow = self._table
        rows = table.take(self._slots(keys, shift))
        missed = (self.keys.take(rows) != keys).nonzero()[0]
        if len(missed):
            rows[missed] = [overflow.get(key, UNKNOWN) for key in keys[missed].tolist()]
            missed = missed[rows[missed] == UNKNOWN]
        return rows, missed
