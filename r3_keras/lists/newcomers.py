"""A fair chance for new items, which have neither counts nor followers yet."""

import dataclasses

import numpy as np

from r3_keras.data import ids
from r3_keras.data.requests import ItemLists, Requests
from r3_keras.data.times import NOW
from r3_keras.lists.evidence import Evidence, ListLog
from r3_keras.lists.tables import ListTables
from r3_keras.numerics import blocks
from r3_keras.numerics.arrays import Array

# The bonus is set on this many lists of each kind, which have the default length.
_REQUESTS, _PLACES = 600, 10
# A promoted item may have half of an average item's places. This allows for sampling error.
_FAIR_SHARE = 0.4
# However many are promoted, they count as at most this share of the other items.
_MAX_PROMOTED = 0.1
# In log odds. It keeps the bonus finite where a catalogue is too small to fill a list.
_MAX_BONUS = 15.0


def bonuses(tables: ListTables, log: ListLog) -> tuple[float, float]:
    """The most that keeps promoted items to their share, in users' lists and in sessions."""
    if not len(tables.promoted):
        return 0.0, 0.0
    events, rng = log.wanted, np.random.default_rng(0)
    users = rng.permutation(np.flatnonzero(events.counts("user")))[:_REQUESTS]
    items = events.item_rows[rng.integers(0, len(events), _REQUESTS)]
    of_users = Requests(user_rows=users, times=np.full(len(users), NOW))
    of_sessions = Requests(
        user_rows=np.full(_REQUESTS, ids.UNKNOWN),
        times=np.full(_REQUESTS, NOW),
        sessions=ItemLists(np.arange(_REQUESTS), items),
    )
    others = max(int((~tables.is_cold).sum()), 1)
    share = _FAIR_SHARE * min(len(tables.promoted) / others, _MAX_PROMOTED)
    plain = dataclasses.replace(tables, bonuses=(0.0, 0.0))

    def most(requests: Requests) -> float:
        """Just short of the bonus that would win one place too many."""
        needed = np.sort(_bonuses_needed(plain, log, requests))
        return float(min(_MAX_BONUS, needed[int(share * len(needed))] - 1e-4))

    return most(of_users), most(of_sessions)


def _bonuses_needed(tables: ListTables, log: ListLog, requests: Requests) -> Array:
    """For each place of each list, the bonus from which a promoted item takes it."""
    needed = []
    for block in blocks.for_dense_scores(len(requests), len(tables.vectors), _PLACES):
        evidence = Evidence(tables, log, requests.take(block))
        candidates = evidence.candidates()
        scores, is_promoted = evidence.scores(candidates), tables.is_promoted[candidates.item_rows]
        # The best promoted item must beat the last of the others, the second the last but one...
        promoted = _best(np.where(is_promoted, scores, -np.inf))
        others = _best(np.where(is_promoted, -np.inf, scores))
        is_contested = np.isfinite(promoted) & np.isfinite(others[:, ::-1])
        gaps = np.subtract(
            others[:, ::-1], promoted, out=np.full(promoted.shape, np.inf), where=is_contested
        )
        needed.append(gaps.ravel())
    return np.concatenate(needed)


def _best(scores: Array) -> Array:
    """[requests, _PLACES] best first."""
    padded = np.pad(scores, ((0, 0), (0, _PLACES)), constant_values=-np.inf)
    return -np.sort(-padded, axis=1)[:, :_PLACES]
