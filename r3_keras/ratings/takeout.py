"""Takes ratings out of a trained model, by solving again the IDs that lose them.

An ID that loses a large share of its ratings, as when fake accounts go, has also bent its prior and
the vectors of those who rated it. These are straightened first.
"""

import dataclasses

import numpy as np

from r3_keras.data import changes, factors
from r3_keras.data.events import SIDES, Events, other_side
from r3_keras.numerics.arrays import Array
from r3_keras.ratings import foldin
from r3_keras.ratings.solver import Solver

# Where less than this share of an ID goes, its pull on its neighbours is within the solves' noise.
_LARGE_SHARE = 0.5
# Each round solves the neighbours and then the ID.
_ROUNDS = 2
# The share of their usual variance that such an ID's factors get.
_FACTOR_FREEDOM = 0.1


def without(
    tables: factors.FactorModel, solver: Solver, removal: changes.Removal
) -> tuple[factors.FactorModel, Solver]:
    """The tables and the solver after a removal."""
    assert removal.before is not None and removal.after is not None
    before, after = removal.before.latest.rated(), removal.after.latest.rated()
    if solver.user.base_priors is None:
        solver = foldin.with_base_priors(solver, before)
    is_lost, is_trained = removal.removes(before), _is_trained(solver, before)
    solver, tables = solver.without(removal), tables.without(removal)
    if not len(after):
        return tables, solver

    def lost_shares(side: str, counted: Array | bool) -> Array:
        """How much of what was learned of each ID goes: all, once half its ratings do."""
        lost, every = (
            before.take(marks & counted).counts(side) for marks in (is_lost, is_lost | True)
        )
        return removal.cut(side, np.minimum(2 * lost / np.maximum(every, 1), 1))

    is_touched = {side: lost_shares(side, True) > 0 for side in SIDES}
    for side in SIDES:
        if (text_sums := solver.side(side).text_sums) is not None:
            text_sums *= 1 - lost_shares(side, True)[:, None]
        shares = lost_shares(side, is_trained)
        _towards_typical(solver, side, shares)
        is_touched[other_side(side)] |= _straighten(
            solver, side, shares > _LARGE_SHARE, after, tables.scale
        )
    return foldin.solved_tables(tables, solver, is_touched, after), solver


def _is_trained(solver: Solver, ratings: Events) -> Array:
    """Marks the ratings between IDs that training knew. Only those can have shaped its vectors."""
    assert solver.user.is_trained is not None and solver.item.is_trained is not None
    return solver.user.is_trained[ratings.user_rows] & solver.item.is_trained[ratings.item_rows]


def _towards_typical(solver: Solver, side: str, shares: Array) -> None:
    """Takes away these shares of what sets each ID's prior and trained vector apart."""
    half = solver.side(side)
    assert half.base_priors is not None and half.is_trained is not None
    if shares.any():
        typical = half.base_priors[half.is_trained].mean(axis=0)
        half.base_priors[:] += shares[:, None] * (typical - half.base_priors)
        shares = shares * (shares > _LARGE_SHARE)
        half.vectors[:] += shares[:, None] * (typical - half.vectors)
        if half.damped_offsets is not None:
            half.damped_offsets[:] *= 1 - shares


def _straighten(
    solver: Solver, side: str, is_bent: Array, ratings: Events, scale: tuple[float, float]
) -> Array:
    """Solves the trained vectors of these IDs and of their neighbours, whom it marks."""
    other, half = other_side(side), solver.side(side)
    assert half.base_priors is not None and half.is_trained is not None
    is_neighbour = ratings.take(is_bent[ratings.side(side)[0]]).counts(other) > 0
    # With its features gone, an offset may be as far out as any. The factors must stay near the
    # typical ones, since the neighbours still lean the way that those were bent.
    variance = half.variance * _FACTOR_FREEDOM
    variance[0] = max(half.vectors[half.is_trained, 0].var(), half.variance[0])
    wide = dataclasses.replace(solver, **{side: dataclasses.replace(half, variance=variance)})  # type: ignore[arg-type]
    for own, marks in [(other, is_neighbour), (side, is_bent)] * _ROUNDS:
        trained = solver.side(own)
        if len(rows := np.flatnonzero(marks & trained.is_trained)):
            trained.vectors[rows], columns = foldin.solve(wide, own, rows, ratings, scale)
            if trained.damped_offsets is not None:
                trained.damped_offsets[rows] = columns[:, -1]
    rows = np.flatnonzero(is_bent & half.is_trained)
    half.base_priors[rows] = (half.vectors - foldin.text_and_field_priors(solver, side))[rows]
    return is_neighbour
