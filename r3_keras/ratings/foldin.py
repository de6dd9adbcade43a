"""Folds new ratings into a trained model, by exact solves of the IDs that they touch.

Each touched ID is solved from all its ratings against the other side *as trained*, in which an ID
that came later is a typical one. So the result does not depend on how the rows were batched.
"""

import dataclasses

import numpy as np

from r3_keras.data import changes, factors
from r3_keras.data.events import SIDES, Events, Standardisation, other_side
from r3_keras.numerics import arrays, ridge
from r3_keras.numerics.arrays import Array
from r3_keras.ratings import calibration, damped, sampler, spread
from r3_keras.ratings.solver import Solver, SolverSide
from r3_keras.text.text_map import TextMap

# Trained vectors are shrunk by their L2, so they vary less than the prior that they stand in for.
_PRIOR_WIDENING = 1.5
# Floors that keep a solve well posed where a column is constant, or the training error is tiny.
_MIN_VARIANCE, _MIN_NOISE = 1e-4, 0.05
# A vector fitted to few ratings absorbs about this many ratings' share of their noise.
_ABSORBED_RATINGS = 2


def solver_for(tables: factors.FactorModel, ratings: Events) -> Solver:
    """For a model that Adam trained, with each column's variance standing in for its prior's."""
    units = Standardisation(tables.mean, ratings.standardisation.std)
    users, items = tables.user_table / np.float32(units.std), tables.item_table.copy()
    items[:, 0] /= units.std

    def half(vectors: Array) -> SolverSide:
        variance = _PRIOR_WIDENING * vectors.var(axis=0) + _MIN_VARIANCE
        centre = np.zeros_like(vectors[0])
        return SolverSide(vectors=vectors, variance=variance, gains=np.ones(1), centre=centre)

    residuals = units.apply(ratings.ratings) - ridge.predict(users, items, ratings)
    return Solver(
        user=half(users),
        item=half(items),
        standardisation=units,
        noise=max(float(np.mean(residuals**2)), _MIN_NOISE),
        user_weights=np.ones(len(users), np.float32),
        dot_scale=1,
    )


def text_and_field_priors(solver: Solver, side: str) -> Array | float:
    """What text and fields add to each ID's base prior."""
    half = solver.side(side)
    field_priors = 0.0 if half.field_priors is None else half.field_priors
    if half.text_sums is None or half.text_counts is None:
        return field_priors
    return field_priors + half.text_sums / (half.text_counts[:, None] + solver.text_damping)


def _precisions(solver: Solver, side: str, ratings: Events) -> Array:
    """Each user's weight in the solves of `side`, given all the users' ratings."""
    weights = solver.user_weights
    if side == "item":
        weights = sampler.on_items(weights, ratings.influence())
    return (weights / solver.noise).astype(np.float32)


def with_base_priors(solver: Solver, ratings: Events) -> Solver:
    """Finds the priors under which the trained vectors solve these ratings exactly."""
    fitted = ridge.predict(solver.user.vectors, solver.item.vectors, ratings)
    residuals, halves = solver.standardisation.apply(ratings.ratings) - fitted, {}
    for side in SIDES:
        half, (rows, size), other = solver.side(side), ratings.side(side), other_side(side)
        weighted = residuals * _precisions(solver, side, ratings)[ratings.user_rows]
        design = [1, *(x[ratings.side(other)[0]] for x in solver.side(other).vectors.T[1:])]
        gradients = np.stack([np.bincount(rows, weighted * x, size) for x in design], axis=1)
        priors = half.vectors - gradients * half.variance - text_and_field_priors(solver, side)
        halves[side] = dataclasses.replace(
            half, base_priors=priors.astype(np.float32), is_trained=ratings.counts(side) > 0
        )
    return dataclasses.replace(solver, user=halves["user"], item=halves["item"])


def _grown(half: SolverSide, size: int) -> SolverSide:
    """A copy with room for new IDs, each of them typical."""
    assert half.base_priors is not None and half.is_trained is not None
    typical = half.base_priors[half.is_trained].mean(axis=0)

    def grown(values: Array | None, fill: Array | float = 0) -> Array | None:
        return None if values is None else arrays.grown(values, size, fill)

    usual_fields = 0 if half.field_priors is None else half.field_priors.mean(axis=0)
    return dataclasses.replace(
        half,
        vectors=arrays.grown(half.vectors, size, typical),
        damped_offsets=grown(half.damped_offsets),
        text_sums=grown(half.text_sums),
        text_counts=grown(half.text_counts),
        field_priors=grown(half.field_priors, usual_fields),
        base_priors=grown(half.base_priors, typical),
        is_trained=grown(half.is_trained),
    )


def _add_text(solver: Solver, text: TextMap, reviews: Events) -> None:
    reviews, added = text.read(reviews)
    for side, amounts in zip(SIDES, np.hsplit(added, len(SIDES)), strict=True):
        half = solver.side(side)
        if half.text_sums is not None and half.text_counts is not None:
            np.add.at(half.text_sums, reviews.side(side)[0], amounts)
            half.text_counts[:] += reviews.counts(side)


def solve(
    solver: Solver, side: str, touched: Array, every: Events, scale: tuple[float, float]
) -> tuple[Array, Array]:
    """The vectors, and the calibration's columns, of the touched IDs of one side."""
    half, other = solver.side(side), solver.side(other_side(side))
    assert half.base_priors is not None and half.is_trained is not None
    prior = (half.base_priors + text_and_field_priors(solver, side))[touched].astype(np.float32)
    ratings = every.take(np.isin(every.side(side)[0], touched, kind="table"))
    influence, ratings = every.influence()[ratings.user_rows], ratings.narrowed(side, touched)
    targets = solver.standardisation.apply(ratings.ratings)
    weights, regressions = (
        _precisions(solver, side, every),
        ridge.Regressions(ratings, side, targets),
    )

    def solved(**row_weights: Array) -> tuple[Array, Array]:
        vectors, _ = regressions.solve(other.vectors, 1 / half.variance, prior=prior, **row_weights)
        users, items = (vectors, other.vectors) if side == "user" else (other.vectors, vectors)
        return vectors, targets - ridge.predict(users, items, ratings)

    if side == "item":
        vectors, residuals = solved(other_weights=weights)
    else:
        is_new = ~half.is_trained[touched]
        weights = np.where(is_new, np.float32(1 / solver.noise), weights[touched])
        vectors, residuals = solved(own_weights=weights)
        if (strength := solver.user_noise) and is_new.any():  # As the sampler does for the others.
            squares = np.bincount(ratings.user_rows, residuals**2, len(touched)) / solver.noise
            counts = np.maximum(ratings.counts("user") - _ABSORBED_RATINGS, 0)
            weights[is_new] *= ((counts + strength) / (squares + strength))[is_new]
            vectors, residuals = solved(own_weights=weights)
    damped_offsets = None
    if other.damped_offsets is not None:
        damped_weights = influence if side == "item" else None
        damped_offsets = damped.solve(side, ratings, targets, other.damped_offsets, damped_weights)
    return vectors, calibration.columns(
        side,
        ratings,
        residuals=residuals,
        offsets=vectors[:, 0],
        damped_offsets=damped_offsets,
        influence=influence,
        scale=scale,
        habit_centres=solver.habit_centres,
    )


def fold_in(
    tables: factors.FactorModel, solver: Solver, text: TextMap | None, update: changes.Update
) -> tuple[factors.FactorModel, Solver]:
    """The tables and the solver after an update. `text` reads its new reviews, if it has any."""
    after = update.after.rated()
    if solver.user.base_priors is None:
        solver = with_base_priors(solver, update.before.rated())
    # A new user's own offset is noise to the items that they rate.
    new_user_weight = solver.noise / (solver.noise + solver.user.variance[0])
    solver = dataclasses.replace(
        solver,
        user=_grown(solver.user, len(after.users)),
        item=_grown(solver.item, len(after.items)),
        user_weights=arrays.grown(solver.user_weights, len(after.users), new_user_weight),
    )
    if text:
        _add_text(solver, text, update.new_reviews.rated())
    is_touched = {side: update.news.rated().counts(side) > 0 for side in SIDES}
    if solver.item.field_priors is not None:
        changed = np.flatnonzero(update.old_features.differs(update.new_features))
        features = update.new_features.take(changed).joined()
        solver.item.field_priors[changed] = features @ solver.field_map
        is_touched["item"][changed] = True
    return solved_tables(tables, solver, is_touched, after), solver


def solved_tables(
    tables: factors.FactorModel, solver: Solver, is_touched: dict[str, Array], after: Events
) -> factors.FactorModel:
    """The tables of the IDs of `after`, with the touched ones solved from those ratings."""
    centres = {side: solver.side(side).centre for side in SIDES}
    served = {
        "user": arrays.grown(tables.user_table, len(after.users)),
        "item": arrays.grown(tables.item_table, len(after.items)),
    }
    spreads = tables.spreads and tables.spreads.grown(len(after.users), len(after.items))
    for side in SIDES:
        if not len(touched := np.flatnonzero(is_touched[side])):
            continue
        half, std = solver.side(side), solver.standardisation.std
        vectors, columns = solve(solver, side, touched, after, tables.scale)
        table = calibration.table(side, vectors, columns, half.gains, solver.dot_scale)
        served[side][touched] = factors.in_rating_units(side, table, centres, std)
        if spreads and half.spread_gains is not None:
            terms = spreads.user_terms if side == "user" else spreads.item_terms
            terms[touched] = spread.terms(columns, half.spread_gains)
    return dataclasses.replace(
        tables,
        users=after.users,
        items=after.items,
        user_table=served["user"],
        item_table=served["item"],
        spreads=spreads,
    )
