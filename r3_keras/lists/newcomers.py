"""A fair chance for items that have no rows yet, and so neither counts nor followers."""

import dataclasses

import numpy as np

from r3_keras.data.events import Events
from r3_keras.data.requests import Requests
from r3_keras.data.times import NOW
from r3_keras.lists.neighbours import Neighbours
from r3_keras.lists.tables import ListTables
from r3_keras.numerics import arrays, blocks
from r3_keras.numerics.arrays import Array

# The bonus is set on the lists of this many users, which have the default length.
_USERS, _PLACES = 300, 10
# A cold item gets this share of the places that an average item has.
_FAIR = 0.5


def bonus(tables: ListTables, of_fields: Array, events: Events) -> float:
    """What a cold item's score needs for that, found by treating a tenth of the items as cold."""
    chosen = (events.items.hashes() % 10 == 0) & ~tables.is_cold
    if not chosen.any():
        return 0.0
    kept = tables.followers.weights * ~chosen[tables.followers.rows]
    mock = dataclasses.replace(
        tables,
        vectors=np.where(chosen[:, None], arrays.unit_rows(of_fields), tables.vectors),
        counts=tables.counts * ~chosen[:, None],
        is_cold=tables.is_cold | chosen,
        is_promoted=tables.is_promoted | chosen,
        followers=Neighbours(tables.followers.rows, kept),
    )
    users, gaps = np.random.default_rng(0).permutation(len(events.users))[:_USERS], []
    requests = Requests(user_rows=users, times=np.full(len(users), NOW))
    for block in blocks.for_dense_scores(len(users), len(events.items), _PLACES):
        scores = mock.scores(tables.window.of_requests(events, requests.take(block)))
        scores[events.items_of(users[block])] = -1e9
        bar = np.sort(scores[:, ~mock.is_cold], axis=1)[:, -_PLACES:][:, :1]
        gaps.append(bar - np.sort(scores[:, chosen], axis=1)[:, -_PLACES:])
    share = _FAIR * chosen.sum() / (~tables.is_cold).sum() * _PLACES / gaps[0].shape[1]
    return float(np.clip(np.quantile(np.vstack(gaps), min(share, 1)), 0.01, 5))
