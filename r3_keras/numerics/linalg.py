"""Randomised principal components."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from r3_keras.numerics import parallel
from r3_keras.numerics.arrays import Array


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
