"""Folds new ratings into a trained model, by exact solves of the IDs that they touch.

A known ID's vector is taken as the exact solution for its old ratings, which fixes the prior that
it is pulled towards. New ratings and text then move it from there. A new ID starts from the prior
of IDs with about as many ratings, plus what its reviews say.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from absl import logging

from r3_keras import arrays, errors
from r3_keras.arrays import Array, Arrays
from r3_keras.data import datasets, ids, repeats, splits
from r3_keras.serving import model as model_module
from r3_keras.solvers import ridge, stored_state
from r3_keras.text import review_vectors, tokens

SIDES = datasets.SIDES
_ROUNDS = 2


def _merge(
    history: datasets.Reviews, given: datasets.Reviews
) -> tuple[datasets.Reviews, datasets.Reviews, Array]:
    """The rows of `given` that are news, the history with them, and which of them are new pairs."""
    old_keys, keys = history.pair_keys(), given.pair_keys()
    order = np.argsort(old_keys)
    at = order[np.minimum(np.searchsorted(old_keys, keys, sorter=order), len(order) - 1)]
    known = old_keys[at] == keys
    is_older, is_later = given.times < history.times[at], given.times > history.sort_times[at]
    news = ~known | is_later | ((given.ratings != history.ratings[at]) & ~is_older)
    kept = np.ones(len(history), bool)
    kept[at[known & news]] = False
    # A changed rating with no time keeps the place of the one that it replaces.
    times = np.where(known & np.isnan(given.times), history.times[at], given.times)
    given = dataclasses.replace(given, times=times).take(news)
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(history, name)[kept], getattr(given, name)])
        for name in ("user_rows", "item_rows", "ratings", "times")
    }
    return given, splits.in_order(dataclasses.replace(history, **columns)), ~known[news]


def _grown(values: Array, size: int, fill: float = 0.0) -> Array:
    extra = np.full((size - len(values), *values.shape[1:]), fill, values.dtype)
    return np.concatenate([values, extra])


class _Update:
    """One fold-in. `state` is a copy of the model's, grown to the new indexes."""

    def __init__(
        self,
        state: Arrays,
        before: datasets.Reviews,
        after: datasets.Reviews,
        news: datasets.Reviews,
    ) -> None:
        self.state, self._before, self._after = dict(state), before, after
        self._moments = tuple(state["moments"])
        self.touched = {side: np.flatnonzero(news.counts(side)) for side in SIDES}
        self.state["weights"] = _grown(state["weights"], len(after.users), 1.0)
        for side in SIDES:
            for name in {f"{side}.vectors", f"{side}.pull", f"{side}.texts"} & state.keys():
                self.state[name] = _grown(state[name], after.side(side)[1])
        self._priors = {side: self._implied_priors(side) for side in SIDES}

    def _of_touched(self, rows: datasets.Reviews, side: str) -> datasets.Reviews:
        return rows.take(np.isin(rows.side(side)[0], self.touched[side], kind="table"))

    def _implied_priors(self, side: str) -> Array:
        """The priors for which the touched IDs' vectors solve their old ratings exactly."""
        state, touched, rows = self.state, self.touched[side], self._of_touched(self._before, side)
        vectors = state[f"{side}.vectors"]
        residuals = rows.standardised(self._moments) - ridge.predict(
            state["user.vectors"], state["item.vectors"], rows
        )
        residuals *= state["weights"][rows.user_rows] / state["noise"]
        other = datasets.other(side)
        design = state[f"{other}.vectors"].T.copy()
        design[0] = 1
        own, size = rows.side(side)
        force = [
            np.bincount(own, residuals * x[rows.side(other)[0]], size)[touched] for x in design
        ]
        implied = vectors[touched] - np.stack(force, axis=1) * state[f"{side}.variance"]
        is_new = self._before.counts(side)[touched] == 0
        typical = state[f"{side}.priors"]
        buckets = np.minimum(
            stored_state.bucket(self._after.counts(side)[touched]), len(typical) - 1
        )
        implied[is_new] = vectors[touched[is_new]] = typical[buckets[is_new]]
        return implied

    def add_text(self, prior: Arrays, reviews: datasets.Reviews) -> None:
        """Moves the priors by what the new reviews say."""
        assert reviews.texts is not None
        words = tokens.tokenize(reviews.texts, stored_state.vocabulary_of(prior))
        reviews, words = reviews.take(words.lengths > 0), words.take(words.lengths > 0)
        for side in (side for side in SIDES if f"{side}.words" in prior):
            pulls = review_vectors.Encoder(
                prior["idf"], prior[f"{side}.words"], prior["usual"]
            ).encode(words)
            pulls -= np.outer(reviews.standardised(self._moments), prior[f"{side}.slope"])
            sums, counts, touched = (
                self.state[f"{side}.pull"],
                self.state[f"{side}.texts"],
                self.touched[side],
            )
            self._priors[side] -= sums[touched] / (counts[touched, None] + prior["damping"])
            np.add.at(sums, reviews.side(side)[0], pulls - prior[f"{side}.centre"])
            counts += reviews.counts(side)
            self._priors[side] += sums[touched] / (counts[touched, None] + prior["damping"])

    def solve(self, user_noise: float | None) -> None:
        """Alternates exact solves of the touched IDs, with all others fixed."""
        state, systems = self.state, {}
        for side in SIDES:
            rows, index = self._of_touched(self._after, side), getattr(self._after, f"{side}s")
            own = np.searchsorted(self.touched[side], rows.side(side)[0])
            few: Any = {
                f"{side}s": ids.IdIndex(index.encoded[self.touched[side]]),
                f"{side}_rows": own,
            }
            systems[side] = ridge.Side(
                dataclasses.replace(rows, **few), side, rows.standardised(self._moments)
            )
        # The side with more new rows goes first, so that the other does not absorb its ratings.
        novelty = {s: (self._before.counts(s) == 0)[self._after.side(s)[0]].sum() for s in SIDES}
        for side in sorted(SIDES, key=lambda side: -novelty[side]) * _ROUNDS:
            weights = (state["weights"] / state["noise"]).astype(np.float32)
            state[f"{side}.vectors"][self.touched[side]], _ = systems[side].solve(
                state[f"{datasets.other(side)}.vectors"],
                1 / state[f"{side}.variance"],
                prior=self._priors[side].astype(np.float32),
                own_weights=weights[self.touched[side]] if side == "user" else None,
                other_weights=weights if side == "item" else None,
            )
            if side == "user" and user_noise:
                self._weigh_new_users(user_noise)

    def _weigh_new_users(self, strength: float) -> None:
        """Gives each new user a noise level of their own, as the sampler does."""
        state, is_new = self.state, self._before.counts("user") == 0
        rows = self._after.take(is_new[self._after.user_rows])
        fitted = ridge.predict(state["user.vectors"], state["item.vectors"], rows)
        squares = (rows.standardised(self._moments) - fitted) ** 2 / state["noise"]
        # A vector fitted to few ratings absorbs some of their noise: about two ratings' worth.
        counts = np.maximum(rows.counts("user") - 2, 0)
        weights = (counts + strength) / (
            np.bincount(rows.user_rows, squares, len(is_new)) + strength
        )
        state["weights"][is_new] = weights[is_new]


def update(model: model_module.Model, reviews: datasets.Reviews) -> model_module.Model:
    """A model that also knows these reviews. Untouched IDs keep their predictions exactly."""
    tables, stored = model.folded("update"), model.part("history", "update")
    low, high = reviews.scale
    if low < tables.scale[0] or high > tables.scale[1]:
        raise errors.InputError(
            f"The new ratings run from {low:g} to {high:g}, beyond the model's scale of "
            f"{tables.scale[0]:g} to {tables.scale[1]:g}; correct them, or train again."
        )
    users, items = tables.users.union(reviews.users), tables.items.union(reviews.items)
    before = dataclasses.replace(
        model_module.history_reviews(tables, stored), users=users, items=items
    )
    news, after, is_new_pair = _merge(
        before, reviews.take(repeats.latest_of_pairs(reviews)).reindex(users, items)
    )
    logging.info(
        "Folding in %d of %d ratings, with %d new users and %d new items.",
        *(len(news), len(reviews), len(users) - len(tables.users), len(items) - len(tables.items)),
    )
    if not len(news):
        return model
    step = _Update(stored, before, after, news)
    written = news.take(is_new_pair & (news.text_hashes != 0))
    if len(written) and {"user.pull", "item.pull"} & stored.keys():
        step.add_text(arrays.under("prior", model.part("text", "update with text")), written)
    step.solve((model.info["settings"]["solves"] or {}).get("user_noise"))
    served, changed = stored_state.served_tables(step.state, after, tables.scale), {}
    for side, touched in step.touched.items():
        served[side][:, 0] += step.state[f"{side}.shift"]
        changed[f"{side}_table"] = table = _grown(
            getattr(tables, f"{side}_table"), len(served[side])
        )
        table[touched] = served[side][touched]
    sizes = {"rows": len(after), "users": len(users), "items": len(items)}
    record = {"fingerprint": news.fingerprint, "rows": len(news)}
    info = model.info | {"data": model.info["data"] | sizes}
    info["updates"] = [*model.info.get("updates", []), record]
    history = step.state | model_module.history_arrays(after)
    updated = dataclasses.replace(tables, users=users, items=items, **changed)  # type: ignore[arg-type]
    return model_module.Model(updated, info, {**model.parts, "history": history.copy})
