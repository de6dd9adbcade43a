"""Randomised principal components."""

from collections.abc import Callable

import numpy as np

from r3_keras.numerics.arrays import Array


def top_components(times: Callable[[Array], Array], size: int, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues and their vectors, leaving out those that are about 0.

    Args:
        times: Multiplies a [size, n] matrix by a positive semi-definite [size, size] one.
        size: The order of that matrix.
        count: How many to find.
    """
    basis = np.random.default_rng(0).standard_normal((size, min(count + 16, size)), np.float32)
    for _ in range(4):
        basis = np.ascontiguousarray(np.linalg.qr(times(basis))[0])
    values, rotation = np.linalg.eigh(basis.T @ times(basis))
    best = np.argsort(-values)[:count]
    best = best[values[best] > 1e-6]
    return values[best], basis @ rotation[:, best]
