"""A fair chance for items that have no rows yet, and so neither counts nor followers."""

import dataclasses

import numpy as np

from r3_keras.data import history, ids
from r3_keras.lists import lists, recommending
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

_USERS, _PLACES = 300, 10
# A young item gets this share of the places that an average item has.
_FAIR = 0.5


def bonus(
    tables: lists.ListModel, of_fields: Array, known: history.History, items: ids.IdIndex
) -> float:
    """What a young item's score needs for that, found by treating a tenth of the items as young."""
    chosen = (items.hashes() % 10 == 0) & ~tables.is_young
    if not chosen.any():
        return 0.0
    kept = tables.followers.weights * ~chosen[tables.followers.rows]
    mock = dataclasses.replace(
        tables,
        vectors=np.where(chosen[:, None], arrays.unit_rows(of_fields), tables.vectors),
        counts=tables.counts * ~chosen[:, None],
        is_young=tables.is_young | chosen,
        is_favoured=tables.is_favoured | chosen,
        followers=lists.Neighbours(tables.followers.rows, kept),
    )
    users = np.random.default_rng(0).permutation(len(known.user_counts))[:_USERS]
    now, gaps = recommending.Request().moments(len(users), tables.window.newest), []
    for part in recommending.blocks_of(len(users), len(items), _PLACES):
        scores = mock.scores(tables.window.of_users(known, users[part], now[part]))
        who, places = known.rows_of(users[part])
        scores[who, known.item_rows[places]] = -1e9
        bar = np.sort(scores[:, ~mock.is_young], axis=1)[:, -_PLACES:][:, :1]
        gaps.append(bar - np.sort(scores[:, chosen], axis=1)[:, -_PLACES:])
    share = _FAIR * chosen.sum() / (~tables.is_young).sum() * _PLACES / gaps[0].shape[1]
    return float(np.clip(np.quantile(np.vstack(gaps), min(share, 1)), 0.01, 5))
