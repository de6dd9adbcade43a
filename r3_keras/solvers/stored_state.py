"""What a model stores beyond its serving tables, so that it can be updated and explained."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from r3_keras import arrays
from r3_keras.arrays import Array, Arrays
from r3_keras.data import datasets
from r3_keras.serving import factors
from r3_keras.solvers import habits, ridge
from r3_keras.text import corpus

if TYPE_CHECKING:
    from r3_keras.solvers import priors

SIDES = datasets.SIDES


def bucket(counts: Array) -> Array:
    """Groups IDs that have about as many ratings."""
    return np.log2(np.maximum(counts, 1)).astype(int)


def _by_bucket(counts: Array, values: Array) -> Array:
    """The mean of `values` over IDs with about as many ratings; for few IDs, nearer that of all."""
    buckets, overall = bucket(counts), values.mean(axis=0)
    size = buckets.max() + 1
    columns = [arrays.group_means(buckets, column, size, 5.0) for column in (values - overall).T]
    return (overall + np.stack(columns, axis=1)).astype(np.float32)


def of_solves(
    train: datasets.Reviews,
    solved: Arrays,
    features: priors.Features,
    gains: dict[str, Array],
    dot_scale: float,
) -> Arrays:
    """What `update` needs of a model fitted by exact solves."""
    state: Arrays = {
        name: solved[name] for name in ("noise", "weights", "habit_centres") if name in solved
    }
    state |= {"moments": np.array(train.moments), "dot_scale": np.array(dot_scale)}
    for side in SIDES:
        vectors = solved[f"{side}.vectors"]
        prior = features.values[side] @ solved[f"{side}.map"]
        own = {"vectors": vectors, "variance": solved[f"{side}.variance"], "gains": gains[side]}
        own |= {"centre": vectors.mean(axis=0), "priors": _by_bucket(train.counts(side), prior)}
        state |= arrays.prefixed(side, own)
    return state


def of_tables(tables: factors.FactorModel, train: datasets.Reviews) -> Arrays:
    """The same for any other folded model, with each column's spread standing in for its prior."""
    spread = train.moments[1]
    vectors = {"user": tables.user_table / np.float32(spread), "item": tables.item_table.copy()}
    vectors["item"][:, 0] /= spread
    moments = (tables.mean, spread)
    residuals = train.standardised(moments) - ridge.predict(vectors["user"], vectors["item"], train)
    state = {"noise": np.array(max(np.mean(residuals**2), 0.05)), "moments": np.array(moments)}
    state |= {"weights": np.ones(len(train.users), np.float32), "dot_scale": np.array(1.0)}
    for side, table in vectors.items():
        own = {"vectors": table, "variance": 1.5 * table.var(axis=0) + 1e-4, "gains": np.ones(1)}
        own |= {"centre": table[0] * 0, "priors": table[:1] * 0}
        state |= arrays.prefixed(side, own)
    return state


def text_model(
    train: datasets.Reviews, summary: priors.ReviewSummary, maps: dict[str, Array], damping: float
) -> tuple[Arrays, Arrays]:
    """The text prior as each word's pull on each side's vectors, and each ID's pull so far."""
    text = corpus.of(train)
    assert text is not None
    idf = summary.encoder.idf
    # A word that too few reviews use has no pull, and could give away what one review said.
    words = [
        word if weight else "" for word, weight in zip(text.tokens.vocabulary, idf, strict=False)
    ]
    stored = {
        "vocabulary": np.array("\n".join(words).encode()),
        "idf": idf,
        "usual": summary.encoder.usual,
        "damping": np.array(damping),
    }
    sums: Arrays = {}
    for side, weights in maps.items():
        own = {"words": summary.encoder.loadings, "slope": summary.slope, "centre": summary.centre}
        stored |= arrays.prefixed(side, {name: value @ weights for name, value in own.items()})
        sums |= {
            f"{side}.pull": summary.sums[side] @ weights,
            f"{side}.texts": summary.counts[side],
        }
    return arrays.prefixed("prior", stored), sums


def vocabulary_of(stored: Arrays) -> list[str]:
    """The words of a stored text model."""
    return stored["vocabulary"].item().decode().split("\n")


def item_direction(state: Arrays) -> Array:
    """How an average user's score, in rating units, changes with an item's vector."""
    user = state["dot_scale"] * state["user.centre"][1:]
    return state["moments"][1] * np.append(state["item.gains"][0], user)


def served_tables(
    state: Arrays, rows: datasets.Reviews, scale: tuple[float, float]
) -> dict[str, Array]:
    """The serving tables that a state gives, up to a constant in each side's offsets."""
    vectors = {side: state[f"{side}.vectors"] for side in SIDES}
    spread, dot_scale = state["moments"][1], state["dot_scale"]
    columns = {side: table[:, :1] for side, table in vectors.items()}
    if "habit_centres" in state:
        targets = rows.standardised(tuple(state["moments"]))
        described, _ = habits.columns(rows, targets, vectors, scale, state["habit_centres"])
        columns = {side: np.c_[columns[side], described[side]] for side in SIDES}
    tables = {}
    for side in SIDES:
        centred = (vectors[side] - state[f"{side}.centre"])[:, 1:]
        offsets = columns[side] @ state[f"{side}.gains"]
        offsets += dot_scale * centred @ state[f"{datasets.other(side)}.centre"][1:]
        tables[side] = np.c_[
            offsets * spread, centred * (spread * dot_scale if side == "user" else 1)
        ]
    return tables


def shifts(state: Arrays, tables: factors.FactorModel, train: datasets.Reviews) -> Arrays:
    """The constants that turn `served_tables` into a new model's own tables."""
    served = served_tables(state, train, tables.scale)
    own = {"user": tables.user_table, "item": tables.item_table}
    return {f"{side}.shift": np.mean(own[side][:, 0] - served[side][:, 0]) for side in SIDES}
