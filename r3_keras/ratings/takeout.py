"""Takes ratings out of a trained model, by solving again the IDs that lose them.

An ID that loses many ratings unlike its others, as when fake accounts go, has also had its prior
bent by them, and the vectors of its neighbours: those on the other side of its ratings. These are
straightened first.
"""

import dataclasses
from typing import Any

import numpy as np

from r3_keras.data import changes, factors
from r3_keras.data.events import SIDES, Events, other_side
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array
from r3_keras.ratings import foldin
from r3_keras.ratings.solver import Solver, SolverSide

# Ratings bend an ID if their mean is a standard deviation from that of its others, and they are
# this many, and this share of those.
_MIN_BENDING, _MIN_SHARE = 5, 0.25
# Each round solves the neighbours and then the ID.
_ROUNDS = 2


def without(
    tables: factors.FactorModel, solver: Solver, removal: changes.Removal
) -> tuple[factors.FactorModel, Solver]:
    """The tables and the solver after a removal."""
    assert removal.before is not None and removal.after is not None
    before, after = removal.before.latest.rated(), removal.after.latest.rated()
    if solver.user.base_priors is None:
        solver = foldin.with_base_priors(solver, before)
    assert solver.user.is_trained is not None and solver.item.is_trained is not None
    lost = before.take(removal.removes(before))
    # Only ratings between IDs that training knew can have shaped its vectors.
    shaping = lost.take(
        solver.user.is_trained[lost.user_rows] & solver.item.is_trained[lost.item_rows]
    )
    solver, tables = solver.without(removal), tables.without(removal)
    if not len(after):
        return tables, solver

    def bent_by(some: Events, side: str) -> Array:
        counts, gone = (removal.cut(side, v) for v in (some.counts(side), _means(some, side)))
        is_unlike = np.abs(gone - _means(after, side)) > solver.standardisation.std
        return is_unlike & (counts >= np.maximum(_MIN_BENDING, _MIN_SHARE * after.counts(side)))

    is_touched = {side: removal.cut(side, lost.counts(side)) > 0 for side in SIDES}
    for side in SIDES:
        if (text_sums := solver.side(side).text_sums) is not None:
            text_sums[bent_by(lost, side)] = 0  # The words of the ratings that stay go too.
        if (is_bent := bent_by(shaping, side)).any():
            is_touched[other_side(side)] |= _straighten(solver, side, is_bent, after, tables.scale)
    return foldin.solved_tables(tables, solver, is_touched, after), solver


def _means(ratings: Events, side: str) -> Array:
    rows, size = ratings.side(side)
    return arrays.group_means(rows, ratings.ratings, size)


def _make_typical(half: SolverSide, marks: Array) -> None:
    assert half.base_priors is not None and half.is_trained is not None
    half.vectors[marks] = half.base_priors[marks] = half.base_priors[half.is_trained].mean(axis=0)
    if half.damped_offsets is not None:
        half.damped_offsets[marks] = 0


def _straighten(
    solver: Solver, side: str, is_bent: Array, ratings: Events, scale: tuple[float, float]
) -> Array:
    """Solves anew the trained vectors of these IDs and of their neighbours, whom it marks."""
    other, half = other_side(side), solver.side(side)
    assert half.base_priors is not None and half.is_trained is not None
    is_neighbour = ratings.take(is_bent[ratings.side(side)[0]]).counts(other) > 0
    _make_typical(half, is_bent)
    _make_typical(solver.side(other), is_neighbour)
    variance = half.variance.copy()  # With its features gone, an offset may be as far out as any.
    variance[0] = max(half.vectors[half.is_trained, 0].var(), variance[0])
    halves: dict[str, Any] = {side: dataclasses.replace(half, variance=variance)}
    wide = dataclasses.replace(solver, **halves)
    for own, marks in [(other, is_neighbour), (side, is_bent)] * _ROUNDS:
        trained = solver.side(own)
        if len(rows := np.flatnonzero(marks & trained.is_trained)):
            trained.vectors[rows], columns = foldin.solve(wide, own, rows, ratings, scale)
            if trained.damped_offsets is not None:
                trained.damped_offsets[rows] = columns[:, -1]
    half.base_priors[is_bent] = (half.vectors - foldin.text_and_field_priors(solver, side))[is_bent]
    return is_neighbour
