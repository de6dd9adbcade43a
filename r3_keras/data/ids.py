"""String IDs to table rows, a whole batch at a time, in NumPy alone."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from r3_keras import arrays, errors
from r3_keras.arrays import Array

# A list, tuple, NumPy array or pandas Series of strings or whole numbers.
Ids = Any
UNKNOWN = -1
MAX_BYTES = 1000


def canonical(value: object) -> str:
    """An ID as text: 42, 42.0 and " 42 " are all "42"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return (value.decode() if isinstance(value, bytes) else str(value)).strip()


def pack(data: bytes, starts: Array, lengths: Array, width: int | None = None) -> Array:
    """Copies slices of `data` into zero-padded byte strings of `width`, a multiple of 8."""
    width = width or _width_for(int(lengths.max(initial=0)))
    padded = data + bytes(width)
    windows: Array = np.ndarray(len(data) + 1, f"V{width}", padded, strides=(1,))
    words = windows[starts].view("<u8")
    words &= _masks(width).take(lengths, mode="clip").view("<u8")
    return words.view(f"S{width}")


def _width_for(longest: int) -> int:
    # A spare zero byte ends every stored ID, so a longer ID that is cut short never matches.
    return longest // 8 * 8 + 8


@functools.cache
def _masks(width: int) -> Array:
    return (np.tri(width + 1, width, -1, np.uint8) * np.uint8(255)).view(f"V{width}").ravel()


def _encode(ids: list[Any] | tuple[Any, ...], width: int | None) -> Array:
    try:
        joined = "\0".join(ids)
    except TypeError:
        joined = "\0".join(map(canonical, ids))
    data = (joined + "\0").encode(errors="replace") if ids else b""
    ends = (np.frombuffer(data, np.uint8) == 0).nonzero()[0]
    if len(ends) != len(ids):
        raise errors.InputError("An ID holds a NUL character; remove it.")
    starts = np.zeros_like(ends)
    np.add(ends[:-1], 1, out=starts[1:])
    return pack(data, starts, ends - starts, width)


class IdIndex:
    """Distinct IDs in a fixed order.

    Attributes:
        encoded: The IDs as UTF-8 byte strings of one width.
    """

    def __init__(self, encoded: Array) -> None:
        width = _width_for(int(np.strings.str_len(encoded).max(initial=0)))
        self.encoded = np.ascontiguousarray(encoded, f"S{width}")
        self._multipliers = arrays.mix(np.arange(1, width // 8 + 1, dtype="<u8")) | np.uint64(1)

    @classmethod
    def of(cls, ids: Ids) -> IdIndex:
        """Indexes distinct IDs in the order given."""
        return cls(_encode(list(ids), None))

    def __len__(self) -> int:
        return len(self.encoded)

    def strings(self, rows: Array | slice = slice(None)) -> list[str]:
        """The IDs at these rows."""
        return [encoded.decode() for encoded in self.encoded[rows].tolist()]

    def hashes(self) -> Array:
        """A 64-bit hash of each ID that depends on nothing but its bytes."""
        return arrays.mix(arrays.mix(self._words(self.encoded)) @ self._multipliers)

    def union(self, other: IdIndex) -> IdIndex:
        """These IDs in their rows, then those of `other` that are new."""
        new = other.encoded[self.rows(other.encoded) == UNKNOWN]
        return IdIndex(np.concatenate([self.encoded, new]))

    def rows(self, ids: Ids) -> Array:
        """The row of each ID, or `UNKNOWN`."""
        if not isinstance(ids, list | tuple):
            if isinstance(ids, str | bytes) or getattr(ids, "ndim", 1) != 1:
                raise errors.InputError(f"Give IDs as a flat list, got {errors.quote(ids)}.")
            if isinstance(ids, np.ndarray) and ids.dtype.kind == "S":
                return self._find(np.ascontiguousarray(ids, self.encoded.dtype))[0]
            ids = ids.tolist() if hasattr(ids, "tolist") else list(ids)
        rows, unknown = self._find(_encode(ids, self.encoded.itemsize))
        # Files are read with the spaces around IDs removed, so the same IDs must match here.
        untidy = [at for at in unknown.tolist() if isinstance(s := ids[at], str) and s != s.strip()]
        if untidy:
            rows[untidy] = self.rows([ids[at].strip() for at in untidy])
        return rows

    def _words(self, encoded: Array) -> Array:
        return encoded.view("<u8").reshape(len(encoded), len(self._multipliers))

    def _slots(self, encoded: Array, shift: np.uint64) -> Array:
        hashes = self._words(encoded) @ self._multipliers
        hashes ^= hashes >> np.uint64(32)
        hashes *= self._multipliers[0]
        return (hashes >> shift).view(np.int64)

    @functools.cached_property
    def _table(self) -> tuple[Array, np.uint64, dict[bytes, int]]:
        """A sparse table of one row a slot, and the few IDs whose slot was taken."""
        bits = (8 * len(self)).bit_length()
        shift = np.uint64(64 - bits)
        slots, rows = self._slots(self.encoded, shift), np.arange(len(self), dtype=np.int32)
        table = np.zeros(1 << bits, np.int32)
        table[slots] = rows
        lost = rows[table[slots] != rows]
        return table, shift, dict(zip(self.encoded[lost].tolist(), lost.tolist(), strict=True))

    def _find(self, encoded: Array) -> tuple[Array, Array]:
        """Each ID's row, and the positions of the unknown ones."""
        if not len(self):
            return np.full(len(encoded), UNKNOWN, np.int32), np.arange(len(encoded))
        table, shift, overflow = self._table
        rows = table.take(self._slots(encoded, shift))
        wrong = (self._words(self.encoded.take(rows)) ^ self._words(encoded)).T
        missed = functools.reduce(np.bitwise_or, wrong).nonzero()[0]
        if len(missed):
            rows[missed] = [overflow.get(key, UNKNOWN) for key in encoded[missed].tolist()]
            missed = missed[rows[missed] == UNKNOWN]
        return rows, missed
