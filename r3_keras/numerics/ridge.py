"""Exact solves of one side of the factor model, given the other.

A vector is [offset, factors]. With the items fixed, a user's vector minimises

    Σ weight · (rating − both offsets − factors · factors)² + Σ precision · (vector − prior)²,

which is a small ridge regression. All of a side's regressions are solved together.
"""

from typing import Protocol

import numpy as np
from scipy import sparse

from r3_keras.numerics import arrays, parallel
from r3_keras.numerics.arrays import Array

_CHUNK = 6000  # Regressions solved at once. A power of 2 would make transposes thrash the cache.
# As a share of its diagonal entry. A smaller pivot is lost in single precision's rounding, and may
# come out negative: that happens where thousands of an ID's rows have the same vector.
_MIN_PIVOT = 1e-4


class Pairs(Protocol):
    """Rows that each name a user and an item."""

    def side(self, side: str) -> tuple[Array, int]:
        """Each row's "user" or "item", and how many of those there are."""


def predict(users: Array, items: Array, pairs: Pairs) -> Array:
    """Both offsets plus the dot product of the factors, for each pair."""
    user_rows, item_rows = pairs.side("user")[0], pairs.side("item")[0]
    predicted = np.empty(len(user_rows), np.result_type(users, items))

    def work(part: slice) -> None:
        u, v = users.take(user_rows[part], axis=0), items.take(item_rows[part], axis=0)
        predicted[part] = u[:, 0] + v[:, 0] + np.einsum("nk,nk->n", u[:, 1:], v[:, 1:])

    parallel.each(work, arrays.slices(len(predicted), 16_384))
    return predicted


class Regressions:
    """The ratings, grouped by the IDs of one side: a regression for each."""

    def __init__(self, pairs: Pairs, side: str, targets: Array) -> None:
        own, size = pairs.side(side)
        other, others = pairs.side("item" if side == "user" else "user")
        order = np.argsort(own, kind="stable")
        bounds = np.append(0, np.cumsum(np.bincount(own, minlength=size))).astype(np.int32)
        values = sparse.csr_array(
            (targets[order], other[order], bounds), (size, others), np.float32
        )
        self.size = size
        self._chunks = []
        for part in arrays.slices(size, min(_CHUNK, max(size // 2 + 1, 512))):
            # In the order of the other side, whose large table is then read from end to end.
            chunk = values[part].tocsc().tocoo()
            pattern = sparse.coo_array((np.ones_like(chunk.data), chunk.coords), chunk.shape)
            self._chunks.append((part, chunk, pattern))

    def solve(
        self,
        other: Array,
        precision: Array,
        *,
        prior: Array | None = None,
        own_weights: Array | None = None,
        other_weights: Array | None = None,
        noise: Array | None = None,
    ) -> tuple[Array, Array]:
        """Solves every ID of this side.

        Args:
            other: [other IDs, width] vectors of the other side.
            precision: [width] L2 strength of each column; above 0, unless every ID has rows.
            prior: [IDs, width] values that L2 pulls towards; zero by default.
            own_weights: [IDs] weight of all the rows of each ID of this side.
            other_weights: The same for the other side.
            noise: [width, IDs] standard normal values, for drawing from the posterior.

        Returns:
            The minimisers [IDs, width], and a posterior draw (the minimisers, with no `noise`).
        """
        width = other.shape[1]
        design, products = _products(other, other_weights)
        diagonal = arrays.starts_of(np.arange(width, 0, -1))
        column = precision.astype(np.float32)[:, None]
        means = np.empty((self.size, width), np.float32)
        draws = means if noise is None else np.empty_like(means)

        def work(chunk: tuple[slice, sparse.coo_array, sparse.coo_array]) -> None:
            part, values, pattern = chunk
            sums = np.ascontiguousarray((pattern @ products).T)
            gram, right = sums[:-width], sums[-width:]
            np.subtract((values @ design).T, right, out=right)
            if own_weights is not None:
                sums *= own_weights[part]
            gram[diagonal] += column
            if prior is not None:
                right += column * prior[part].T
            lower = _factor(gram, right, diagonal)
            if noise is not None:
                draws[part] = _back(lower, lower[width] + noise[:, part]).T
            means[part] = _back(lower, lower[width]).T

        parallel.each(work, self._chunks)
        return means, draws


def _products(other: Array, weights: Array | None) -> tuple[Array, Array]:
    """With x = [1, factors] and weight w: w·x, and w·xxᵀ's lower triangle beside w·x·offset."""
    size, width = other.shape
    design = np.empty((size, width), np.float32)
    products = np.empty((size, width * (width + 3) // 2), np.float32)

    def work(part: slice) -> None:
        x = other[part].T.astype(np.float32, order="C")
        offset, x[0] = x[0].copy(), 1
        weighted = x if weights is None else x * weights[part]
        design[part] = weighted.T
        columns = [x[at:] * weighted[at] for at in range(width)]
        products[part] = np.concatenate([*columns, weighted * offset]).T

    parallel.each(work, arrays.slices(size, 2000))
    return design, products


def _factor(gram: Array, right: Array, diagonal: Array) -> Array:
    """Cholesky factors [width, width, n] of packed matrices, with L⁻¹·right as one more row.

    The batch is the last axis, so each step is one vector operation. LAPACK, which takes the
    matrices one at a time, is several times slower at this size.
    """
    width, count = right.shape
    lower = np.empty((width + 1, width, count), np.float32)
    for at, start in enumerate(diagonal):
        column = lower[at:, at]
        column[:-1], column[-1] = gram[start : start + width - at], right[at]
        if at:
            column -= np.einsum("ikn,kn->in", lower[at:, :at], lower[at, :at])
            np.maximum(column[0], _MIN_PIVOT * gram[start], out=column[0])
        column /= np.sqrt(column[0])
    return lower


def _back(lower: Array, values: Array) -> Array:
    """Overwrites `values` with L⁻ᵀ·values."""
    for at in reversed(range(len(values))):
        values[at] /= lower[at, at]
        values[:at] -= lower[at, :at] * values[at]
    return values
