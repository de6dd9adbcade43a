"""The rows that the list model holds out, and the requests that they stand for.

They are of two kinds. The newest rows are the future, which a shop asks about: nothing after them
is known. Some users' last rows are moments in the past, with later rows by others. One future is
one run of trends, so half of the past requests also get the counts of a while before.
"""

import dataclasses

import numpy as np

from r3_keras.data import datasets, history
from r3_keras.lists import blend, lists, popularity, recommending
from r3_keras.numerics import top
from r3_keras.numerics.arrays import Array

_LATE_SHARE, _PAST_USERS = 0.04, 5000
_LEAST_REQUESTS, _MOST_REQUESTS, _REQUESTS_FOR_STOPPING = 500, 8000, 2500
_BEST, _POPULAR, _OTHERS, _PERIODS = 40, 12, 96, 24
_MOST_LAG = 0.08


def late_rows(rows: datasets.Reviews) -> Array:
    """Marks the newest few hundredths of the rows, each counting as its user's do."""
    order = np.argsort(rows.sort_times, kind="stable")
    total = np.cumsum(popularity.user_weights(rows)[rows.user_rows[order]])
    cut = rows.sort_times[order[np.searchsorted(total, (1 - _LATE_SHARE) * total[-1])]]
    return rows.sort_times > cut


def held_rows(job: datasets.Job, late: Array) -> Array:
    """Marks the `late` rows, and the job's held-out rows of a sample of the users."""
    if job.is_kept_out:
        return job.held
    chosen = np.zeros(len(job.rows.users), bool)
    users = np.unique(job.rows.user_rows[job.held])
    chosen[users[np.argsort(job.rows.users.hashes()[users])[:_PAST_USERS]]] = True
    held = late | (job.held & chosen[job.rows.user_rows])
    return held if not held.all() else ~held


class Validation:
    """Requests for held-out rows, each asked as of its own moment."""

    def __init__(
        self,
        rows: datasets.Reviews,
        held: Array,
        known: history.History,
        past: popularity.Popularity,
    ) -> None:
        asked = held & np.append(True, ~held[:-1] | (np.diff(rows.user_rows) != 0))
        asked = held if asked.sum() < _LEAST_REQUESTS else asked
        asked = (
            asked & (np.bincount(known.item_rows, minlength=len(rows.items)) > 0)[rows.item_rows]
        )
        chosen = np.flatnonzero(asked)
        self._rows = rows.take(chosen[np.argsort(rows.take(chosen).pair_hashes())[:_MOST_REQUESTS]])
        self._known, self._past = known, past
        times, rng = np.sort(np.nan_to_num(known.times, nan=-np.inf)), np.random.default_rng(0)
        own = np.full(len(self), np.inf) if times[0] == times[-1] else self._rows.sort_times
        lags = (rng.random(len(self)) * _MOST_LAG * len(times)).astype(int)
        before = times[np.maximum(np.searchsorted(times, own) - 1 - lags, 0)]
        existed = past.counts(self._rows.item_rows[:, None], before)[:, 0, -1] > 1e-9
        is_lagged = (own <= times[-1]) & (np.arange(len(self)) % 2 == 0)
        self._moments, self._counted = own, np.where(is_lagged & existed, before, own)

    def __len__(self) -> int:
        return len(self._rows)

    def sample(self, model: lists.ListModel, *, is_brief: bool = False) -> blend.Sample:
        """Draws each request's other items, favouring those that might outrank the true one."""
        chosen = np.argsort(self._counted[: _REQUESTS_FOR_STOPPING if is_brief else None])
        rows, moments, counted = (
            self._rows.take(chosen),
            self._moments[chosen],
            self._counted[chosen],
        )
        every = model.window.of_users(self._known, rows.user_rows, moments)
        # The draw can do with the counts of a period's middle; the terms get the exact ones.
        step = len(rows) // _PERIODS + 1
        rough = counted[np.minimum(np.arange(len(rows)) // step * step + step // 2, len(rows) - 1)]
        popular = top.largest(model.counts.T[-1:], 4 * _POPULAR)[0]
        proposal, rng = dataclasses.replace(model, blend=blend.PROPOSAL), np.random.default_rng(0)
        count = min(_OTHERS, len(rows.items))
        terms = np.empty((len(rows), 1 + count, lists.TERMS), np.float32)
        stands_for = np.ones((len(rows), 1 + count), np.float32)
        noise = rng.gumbel(size=2 * len(rows.items)).astype(np.float32)
        noises = np.lib.stride_tricks.sliding_window_view(noise, len(rows.items))
        for part in recommending.blocks_of(len(rows), len(rows.items), count):
            asked, each = every.take(part), np.arange(part.stop - part.start)[:, None]
            scores = proposal.scores(dataclasses.replace(asked, moments=rough[part]), self._past)
            who, places = self._known.rows_of(rows.user_rows[part])
            scores[who, self._known.item_rows[places]] = -np.inf
            scores[each[:, 0], rows.item_rows[part]] = -np.inf
            keys = scores + noises[rng.integers(0, len(noises), len(asked))]
            # The likeliest rivals are always in, since a sampled rank is far too often a top one.
            liked = np.isfinite(scores[:, popular]) * model.counts[popular, -1]
            sure = np.c_[top.largest(scores, _BEST), popular[top.largest(liked, _POPULAR)]]
            keys[each, sure] = scores[each, sure] = scores[each, sure] + 1000
            others = top.largest(keys, count)
            bar = keys[each, others].min(axis=1, keepdims=True)
            with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
                drawn = -1 / np.expm1(-np.exp(scores[each, others] - bar))
            stands_for[part, 1:] = np.where(keys[each, others] > bar, drawn, 0)
            items = np.c_[rows.item_rows[part], others]
            counts = self._past.counts(items, counted[part])
            stands_for[part, 1:] *= (counts[:, 1:, -1] > 1e-9) | (counted == moments)[part, None]
            terms[part] = model.terms(asked, items, counts)
        contexts = model.contexts(every)
        contexts[(counted < moments) & (every.lengths > 0), -1] = 1
        return blend.Sample(terms, contexts, stands_for)
