"""The rows that the list model holds out, and the requests that they stand for.

They are of two kinds. The newest rows are the future, which a shop asks about: nothing after them
is known. Some users' last rows are requests in the past, with later rows by others. One future is
one run of trends, so half of the past requests also get the counts of a while before.
"""

import dataclasses

import numpy as np

from r3_keras.data import splits
from r3_keras.data.events import Events
from r3_keras.data.requests import Requests
from r3_keras.lists import blend, popularity, recent, tables
from r3_keras.lists.inputs import Inputs
from r3_keras.numerics import blocks, top
from r3_keras.numerics.arrays import Array

# What is held out. More of either would steady the choices, and leave the first fit less to learn.
_NEWEST_SHARE, _PAST_USERS = 0.04, 5000
# With fewer requests than the first, every held-out row is one. The other two bound the time that
# the blend takes, and that each epoch's check takes.
_LEAST_REQUESTS, _MOST_REQUESTS, _REQUESTS_FOR_STOPPING = 500, 8000, 2500
# A request is scored against this many other items, of which some are always the best by a rough
# blend and some the most popular. They are drawn by the counts of one of a few periods.
_OTHERS, _BEST, _POPULAR, _PERIODS = 96, 40, 12, 24
# Stale counts lack up to this share of the rows, which is twice what the future holds.
_MOST_LAG = 0.08


def newest_rows(events: Events) -> Array:
    """Marks the newest few hundredths of the rows, each counting as its user's do."""
    if not recent.has_times(events):
        return np.zeros(len(events), bool)
    order = np.argsort(events.sort_times, kind="stable")
    total = np.cumsum(popularity.user_weights(events)[events.user_rows[order]])
    cut = events.sort_times[order[np.searchsorted(total, (1 - _NEWEST_SHARE) * total[-1])]]
    return events.sort_times > cut


def held_rows(events: Events) -> Array:
    """Marks the `newest_rows`, and the last rows of a sample of the users."""
    is_last, chosen = splits.validation_rows(events), np.zeros(len(events.users), bool)
    users = np.unique(events.user_rows[is_last])
    chosen[users[np.argsort(events.users.hashes()[users])[:_PAST_USERS]]] = True
    held = newest_rows(events) | (is_last & chosen[events.user_rows])
    return held if not held.all() else ~held


class Validation:
    """Requests for held-out rows, each asked as of its own time."""

    def __init__(self, held: Events, inputs: Inputs) -> None:
        train, past = inputs.events, inputs.past
        # Of a user's held-out rows with no training row between them, the first is the request.
        lengths = train.spans_of(held.user_rows, until=inputs.window.times_of(held))[1]
        asked = (np.diff(held.user_rows, prepend=-1) != 0) | (np.diff(lengths, prepend=0) != 0)
        if asked.sum() < _LEAST_REQUESTS:
            asked[:] = True
        held = held.take(asked & ~inputs.is_cold[held.item_rows])
        self._rows = held.take(np.argsort(held.pair_hashes())[:_MOST_REQUESTS])
        self._train, self._past = train, past
        times, rng = np.sort(train.sort_times), np.random.default_rng(0)
        own = inputs.window.times_of(self._rows)
        lags = (rng.random(len(self)) * _MOST_LAG * len(times)).astype(int)
        before = times[np.maximum(np.searchsorted(times, own) - 1 - lags, 0)]
        existed = past.counts(self._rows.item_rows[:, None], before)[:, 0, -1] > 1e-9
        is_lagged = (own <= times[-1]) & (np.arange(len(self)) % 2 == 0)
        self._times, self._counted = own, np.where(is_lagged & existed, before, own)

    def __len__(self) -> int:
        return len(self._rows)

    def sample(self, model: tables.ListTables, *, is_brief: bool = False) -> blend.SampledRequests:
        """Draws each request's other items, favouring those that might outrank the true one."""
        chosen = np.argsort(self._counted[: _REQUESTS_FOR_STOPPING if is_brief else None])
        rows, times, counted = (
            self._rows.take(chosen),
            self._times[chosen],
            self._counted[chosen],
        )
        every = model.window.of_requests(
            self._train, Requests(user_rows=rows.user_rows, times=times)
        )
        # The draw can do with the counts of a period's middle; the terms get the exact ones.
        step = len(rows) // _PERIODS + 1
        rough = counted[np.minimum(np.arange(len(rows)) // step * step + step // 2, len(rows) - 1)]
        popular = top.largest(model.counts.T[-1:], 4 * _POPULAR)[0]
        proposal, rng = dataclasses.replace(model, blend=blend.PROPOSAL), np.random.default_rng(0)
        count = min(_OTHERS, len(rows.items))
        terms = np.empty((len(rows), 1 + count, tables.TERMS), np.float32)
        importance = np.ones((len(rows), 1 + count), np.float32)
        noise = rng.gumbel(size=2 * len(rows.items)).astype(np.float32)
        noises = np.lib.stride_tricks.sliding_window_view(noise, len(rows.items))
        for part in blocks.for_dense_scores(len(rows), len(rows.items), count):
            asked, each = every.take(part), np.arange(part.stop - part.start)[:, None]
            scores = proposal.scores(dataclasses.replace(asked, times=rough[part]), self._past)
            scores[self._train.items_of(rows.user_rows[part])] = -np.inf
            scores[each[:, 0], rows.item_rows[part]] = -np.inf
            keys = scores + noises[rng.integers(0, len(noises), len(asked))]
            # The strongest rivals are always in, since a sampled rank is far too often a top one.
            liked = np.isfinite(scores[:, popular]) * model.counts[popular, -1]
            sure = np.c_[top.largest(scores, _BEST), popular[top.largest(liked, _POPULAR)]]
            keys[each, sure] = scores[each, sure] = scores[each, sure] + 1000
            others = top.largest(keys, count)
            bar = keys[each, others].min(axis=1, keepdims=True)
            with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
                drawn = -1 / np.expm1(-np.exp(scores[each, others] - bar))
            importance[part, 1:] = np.where(keys[each, others] > bar, drawn, 0)
            items = np.c_[rows.item_rows[part], others]
            counts = self._past.counts(items, counted[part])
            importance[part, 1:] *= (counts[:, 1:, -1] > 1e-9) | (counted == times)[part, None]
            terms[part] = model.terms(asked, items, counts)
        contexts = model.contexts(every)
        contexts[(counted < times) & (every.lengths > 0), tables.CONTEXTS.index("stale counts")] = 1
        return blend.SampledRequests(terms, contexts, importance)
