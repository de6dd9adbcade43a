"""Damped offsets: the plain model that R3+ falls back on, as far as the data cannot carry more."""

import numpy as np

from r3_keras.data.events import Events, other_side
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

_DAMPING = {"user": 3.0, "item": 10.0}
# Each round solves both sides; the offsets have settled by then.
_ROUNDS = 6


def solve(side: str, rows: Events, targets: Array, other: Array, weights: Array | None) -> Array:
    """One side's offsets, given the other's and each row's weight."""
    own, size = rows.side(side)
    rest = targets - other[rows.side(other_side(side))[0]]
    return arrays.group_means(own, rest, size, _DAMPING[side], weights)


def fit(rows: Events, targets: Array, influence: Array) -> dict[str, Array]:
    """Each side's offsets. `influence` is each row's weight on its item."""
    users = np.zeros(len(rows.users))
    for _ in range(_ROUNDS):
        items = solve("item", rows, targets, users, influence)
        users = solve("user", rows, targets, items, None)
    return {"user": users, "item": items}
