"""Array types, and the operations on grouped rows that NumPy lacks."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Arrays = dict[str, Array]
# A value of whichever library runs the code: NumPy, or Keras and its back end.
Tensor = Any


def slices(length: int, size: int) -> Iterator[slice]:
    """Cuts `range(length)` into consecutive pieces of at most `size`."""
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def starts_of(lengths: Array) -> Array:
    """Where each run begins, when runs of these lengths lie end to end."""
    return np.cumsum(lengths, dtype=np.int64) - lengths


def ranges(starts: Array, lengths: Array) -> Array:
    """Joins `arange(start, start + length)` of every pair."""
    shifts = np.repeat(starts - starts_of(lengths), lengths)
    shifts += np.arange(len(shifts))
    return shifts


def places_in_runs(lengths: Array) -> Array:
    """Counts from 0 within each run, when runs of these lengths lie end to end."""
    return ranges(np.zeros(len(lengths), np.int64), lengths)


def places_among(marks: Array) -> Array:
    """For each marked element, how many marked ones come before it."""
    return np.cumsum(marks, dtype=np.int32) - 1


def count_up_to(values: Array, starts: Array, lengths: Array, limits: Array) -> Array:
    """How many values of each rising run are not above its limit, by binary search.

    A run may begin with NaNs, which are never above.
    """
    low, high = np.zeros_like(lengths), lengths
    for _ in range(int(lengths.max(initial=0)).bit_length()):
        middle = (low + high) // 2
        is_above = (values.take(starts + middle, mode="clip") > limits) | (low == high)
        low, high = np.where(is_above, low, middle + 1), np.where(is_above, middle, high)
    return low


def group_means(
    rows: Array, values: Array, size: int, damping: float = 0.0, weights: Array | None = None
) -> Array:
    """Sum / (count + damping) of the values in each of `size` groups; 0 for an empty one."""
    counts = np.bincount(rows, weights, size) + damping
    sums = np.bincount(rows, values if weights is None else values * weights, size)
    return sums / np.where(counts > 0, counts, 1)


def grown(values: Array, size: int, fill: Array | float = 0) -> Array:
    """A copy with rows of `fill` added, up to `size` rows."""
    extra = np.full((size - len(values), *values.shape[1:]), fill, values.dtype)
    return np.concatenate([values, extra])


def padded(owners: Array, values: Array, rows: int, width: int) -> Array:
    """[rows, at most `width`] of each owner's first values, and then -1. `owners` must rise."""
    counts = np.bincount(owners, minlength=rows)
    longest = int(counts.max(initial=1))
    is_filled = np.arange(min(longest, width)) < counts[:, None]
    grid = np.full(is_filled.shape, -1)
    grid[is_filled] = values if longest <= width else values[places_in_runs(counts) < width]
    return grid


def unit_rows(table: Array) -> Array:
    """Each row at length 1, or 0 if it was, in single precision."""
    lengths = np.linalg.norm(table, axis=1, keepdims=True)
    return (table / np.maximum(lengths, 1e-12)).astype(np.float32, copy=False)


def digest(*columns: Array) -> str:
    """A short hash of every value."""
    total = hashlib.sha256()
    for column in columns:
        total.update(np.ascontiguousarray(column).ravel().data)
    return total.hexdigest()[:16]


def ends_of_runs(values: Array) -> Array:
    """Marks the last element of each run of equal values."""
    return np.append(values[1:] != values[:-1], True)[: len(values)]


def mix(values: Array) -> Array:
    """Scrambles 64-bit integers (SplitMix64's finaliser), alike on every machine and release."""
    values = values ^ (values >> np.uint64(30))
    for factor, shift in ((0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31)):
        values *= np.uint64(factor)
        values ^= values >> np.uint64(shift)
    return values


def hash_rows(first: Array, *others: Array) -> Array:
    """One hash for each row of some columns, whose values take 64 bits each."""
    hashes = first.view(np.uint64)
    for column in others:
        hashes = mix(hashes + column.view(np.uint64))
    return hashes


def join_bytes(padded: Array) -> Array:
    """Byte strings with no NUL as one array of bytes, in which a NUL ends each."""
    grid = padded.astype(f"S{padded.itemsize + 1}").view(np.uint8)
    grid = grid.reshape(len(padded), padded.itemsize + 1)
    return grid[np.arange(grid.shape[1]) <= np.strings.str_len(padded)[:, None]]


def prefixed(prefix: str, named: Arrays) -> Arrays:
    """Puts `prefix` before every name, so that several sets of arrays share one file."""
    return {f"{prefix}.{name}": array for name, array in named.items()}


def under(prefix: str, named: Arrays) -> Arrays:
    """Undoes `prefixed`."""
    start = prefix + "."
    return {name.removeprefix(start): a for name, a in named.items() if name.startswith(start)}
