"""Folds new ratings into a trained model, by exact solves of the IDs that they touch.

Each touched ID is solved from all its ratings against the other side *as trained*, in which an ID
that came later is a typical one. So the result does not depend on how the rows were batched.
"""

import dataclasses

import numpy as np

from r3_keras.data import content, datasets, factors
from r3_keras.numerics import arrays, ridge
from r3_keras.numerics.arrays import Array
from r3_keras.ratings import damped, sampler, spread, state
from r3_keras.text import review_vectors, tokens

SIDES = datasets.SIDES


def _content_prior(known: state.State, side: str) -> Array | float:
    """What text and fields add to each ID's prior."""
    own = known.side(side)
    fields = 0.0 if own.described is None else own.described
    if own.pull is None or own.texts is None:
        return fields
    return fields + own.pull / (own.texts[:, None] + known.text_damping)


def _row_weights(known: state.State, side: str, rows: datasets.Reviews) -> Array:
    """Each user's weight in the solves of `side`, for rows that hold all the users' ratings."""
    weights = known.weights if side == "user" else sampler.on_items(known.weights, rows.influence())
    return (weights / known.noise).astype(np.float32)


def _anchored(known: state.State, rows: datasets.Reviews) -> state.State:
    """Finds the priors for which the vectors solve these rows exactly, less what content gave."""
    fitted = ridge.predict(known.user.vectors, known.item.vectors, rows)
    residuals, sides = rows.standardised(known.moments) - fitted, {}
    for side in SIDES:
        own, (own_rows, size) = known.side(side), rows.side(side)
        weighted = residuals * _row_weights(known, side, rows)[rows.user_rows]
        other = datasets.other(side)
        design = [1, *(x[rows.side(other)[0]] for x in known.side(other).vectors.T[1:])]
        force = np.stack([np.bincount(own_rows, weighted * x, size) for x in design], axis=1)
        anchors = own.vectors - force * own.variance - _content_prior(known, side)
        sides[side] = dataclasses.replace(
            own, anchors=anchors.astype(np.float32), trained=rows.counts(side) > 0
        )
    return dataclasses.replace(known, user=sides["user"], item=sides["item"])


def _grown(own: state.Side, size: int) -> state.Side:
    """A copy with room for new IDs, each of them typical."""
    assert own.anchors is not None and own.trained is not None
    typical = own.anchors[own.trained].mean(axis=0)
    fills = {
        "vectors": typical,
        "anchors": typical,
        "damped": 0,
        "pull": 0,
        "texts": 0,
        "described": 0 if own.described is None else own.described.mean(axis=0),
        "trained": 0,
    }
    present = {name: values for name in fills if (values := getattr(own, name)) is not None}
    return dataclasses.replace(
        own, **{name: arrays.grown(values, size, fills[name]) for name, values in present.items()}
    )


def _add_text(known: state.State, text: state.TextModel, reviews: datasets.Reviews) -> None:
    assert reviews.texts is not None
    words = tokens.tokenize(reviews.texts, text.vocabulary.split("\n"))
    reviews, words = reviews.take(words.lengths > 0), words.take(words.lengths > 0)
    for side in SIDES:
        own, pulls = known.side(side), getattr(text, side)
        if own.pull is not None and own.texts is not None:
            added = review_vectors.tfidf(words, slice(None), text.idf) @ pulls.words - pulls.centre
            np.add.at(own.pull, reviews.side(side)[0], added)
            own.texts[:] += reviews.counts(side)


def _solve(
    known: state.State,
    side: str,
    touched: Array,
    every: datasets.Reviews,
    prior: Array,
    scale: tuple[float, float],
) -> tuple[Array, Array]:
    """The vectors, and the columns for the head, of the touched IDs of one side."""
    own, other = known.side(side), known.side(datasets.other(side))
    mine = np.isin(every.side(side)[0], touched, kind="table")
    rows, influence = every.take(mine), every.influence()[every.user_rows[mine]]
    rows = rows.narrowed(side, touched)
    targets, weights = rows.standardised(known.moments), _row_weights(known, side, every)
    system = ridge.Side(rows, side, targets)

    def solved(**row_weights: Array) -> tuple[Array, Array]:
        vectors, _ = system.solve(other.vectors, 1 / own.variance, prior=prior, **row_weights)
        pair = (vectors, other.vectors) if side == "user" else (other.vectors, vectors)
        return vectors, targets - ridge.predict(*pair, rows)

    if side == "item":
        vectors, residuals = solved(other_weights=weights)
    else:
        assert own.trained is not None
        is_new = ~own.trained[touched]
        weights = np.where(is_new, np.float32(1 / known.noise), weights[touched])
        vectors, residuals = solved(own_weights=weights)
        # New users get a noise level too, as in the sampler.
        if (user_noise := known.user_noise) and is_new.any():
            squares = np.bincount(rows.user_rows, residuals**2, len(touched)) / known.noise
            # A vector fitted to few ratings absorbs some of their noise: about two ratings' worth.
            counts = np.maximum(rows.counts("user") - 2, 0)
            weights[is_new] *= ((counts + user_noise) / (squares + user_noise))[is_new]
            vectors, residuals = solved(own_weights=weights)
    plain = None
    if other.damped is not None:
        plain = damped.solve(
            side, rows, targets, other.damped, influence if side == "item" else None
        )
    described = state.columns(
        side, rows, residuals, vectors[:, 0], plain, influence, scale, known.habit_centres
    )
    return vectors, described


def update(
    tables: factors.FactorModel,
    known: state.State,
    text: state.TextModel | None,
    change: datasets.Change,
    contents: tuple[content.Content, content.Content],
) -> tuple[factors.FactorModel, state.State]:
    """The tables and the state after a change. Untouched IDs keep their rows exactly.

    Args:
        tables: The model before it.
        known: Its state.
        text: Its text prior, where the change has text for it.
        change: The rows before and after.
        contents: The items' fields before and after.
    """
    after, news = change.after.rated(), change.news.rated()
    if known.user.anchors is None:
        known = _anchored(known, change.before.rated())
    # A new user's own offset is noise to the items that they rate.
    newcomer = known.noise / (known.noise + known.user.variance[0])
    known = dataclasses.replace(
        known,
        user=_grown(known.user, len(after.users)),
        item=_grown(known.item, len(after.items)),
        weights=arrays.grown(known.weights, len(after.users), newcomer),
    )
    if text:
        _add_text(known, text, change.written.rated())
    counts = {side: news.counts(side) for side in SIDES}
    if known.item.described is not None:
        changed = np.flatnonzero(contents[0].differs(contents[1]))
        known.item.described[changed] = contents[1].take(changed).joined() @ known.field_map
        counts["item"][changed] += 1
    spreads = tables.spreads
    centres, served = {side: known.side(side).centre for side in SIDES}, []
    for side, before in zip(SIDES, (tables.user_table, tables.item_table), strict=True):
        own, touched = known.side(side), np.flatnonzero(counts[side])
        served.append(arrays.grown(before, len(own.vectors)))
        if len(touched):
            assert own.anchors is not None
            prior = (own.anchors + _content_prior(known, side))[touched].astype(np.float32)
            vectors, described = _solve(known, side, touched, after, prior, tables.scale)
            table = state.table(side, vectors, described, own.gains, known.dot_scale)
            served[-1][touched] = factors.in_rating_units(side, table, centres, known.moments[1])
        if spreads and own.spread_gains is not None:
            terms = getattr(spreads, f"{side}_terms")
            terms = arrays.grown(terms, len(own.vectors) + 1, terms[-1])
            if len(touched):
                terms[touched] = spread.terms(described, own.spread_gains)
            spreads = dataclasses.replace(spreads, **{f"{side}_terms": terms})
    updated = dataclasses.replace(
        tables,
        users=after.users,
        items=after.items,
        user_table=served[0],
        item_table=served[1],
        spreads=spreads,
    )
    return updated, known
