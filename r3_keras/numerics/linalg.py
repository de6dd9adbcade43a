"""Products of tall matrices on every core, and randomised principal components."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from r3_keras.numerics import arrays, parallel
from r3_keras.numerics.arrays import Array

# BLAS is two or three times faster on so many rows at a time, which stay in the processor's cache.
_BLOCK_ROWS = 2000


def tall_times(tall: Array, small: Array) -> Array:
    """`tall @ small`, where BLAS is held to one thread."""
    product = np.empty((len(tall), small.shape[1]), np.result_type(tall, small))
    blocks = arrays.slices(len(tall), _BLOCK_ROWS)
    parallel.each(lambda rows: np.matmul(tall[rows], small, out=product[rows]), blocks)
    return product


def column_products(wide: Array, narrow: Array) -> Array:
    """The same for `wide.T @ narrow`, of two tall matrices."""
    blocks = list(arrays.slices(len(wide), _BLOCK_ROWS))
    sums = np.empty((len(blocks), narrow.shape[1], wide.shape[1]), np.result_type(wide, narrow))

    def work(number: int) -> None:
        np.matmul(narrow[blocks[number]].T, wide[blocks[number]], out=sums[number])

    parallel.each(work, range(len(blocks)))
    return sums.sum(axis=0).T


def _orthonormal(tall: Array) -> Array:
    """A basis of the columns, from their small Gram matrix: several times faster than QR."""
    wide = tall.astype(np.float64)
    values, axes = np.linalg.eigh(wide.T @ wide)
    kept = values > 1e-12 * values.max(initial=0)
    return tall @ (axes[:, kept] / np.sqrt(values[kept])).astype(np.float32)


def gram_times(parts: Sequence[sparse.csr_array], basis: Array) -> Array:
    """XᵀX · basis, on every core, for the sparse X whose rows are in these parts."""
    return sum(parallel.imap(lambda part: part.T @ (part @ basis), parts), np.zeros_like(basis))


def top_components(
    times: Callable[[Array], Array], size: int, count: int, passes: int = 4
) -> tuple[Array, Array]:
    """The largest eigenvalues and their vectors, leaving out those that are about 0.

    Args:
        times: Multiplies a [size, n] matrix by a positive semi-definite [size, size] one.
        size: The order of that matrix.
        count: How many to find.
        passes: Power iterations.
    """
    basis = np.random.default_rng(0).standard_normal((size, min(count + 16, size)), np.float32)
    for _ in range(passes):
        basis = _orthonormal(times(basis))
    values, rotation = np.linalg.eigh(basis.T @ times(basis))
    best = np.argsort(-values)[:count]
    best = best[values[best] > 1e-6]
    return values[best], basis @ rotation[:, best]
