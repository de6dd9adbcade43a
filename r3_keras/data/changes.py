"""New rows, merged into those that a model already has."""

import dataclasses
from typing import Any

import numpy as np

from r3_keras.data import datasets, ids, splits


def merge(before: datasets.Reviews, given: datasets.Reviews, items: ids.IdIndex) -> datasets.Change:
    """Adds new pairs. A row of a known pair replaces the stored one, unless it is older.

    Args:
        before: The model's rows.
        given: The new rows. Those with no time come after all others.
        items: The model's items, then any that are new to it.
    """
    users = before.users.union(given.users)
    history = dataclasses.replace(before, users=users, items=items)
    given = splits.for_training(given).reindex(users, items)
    old_keys, keys = history.pair_keys(), given.pair_keys()
    order = np.argsort(old_keys)
    at = order[np.minimum(np.searchsorted(old_keys, keys, sorter=order), len(order) - 1)]
    known, is_rated = old_keys[at] == keys, ~np.isnan(given.ratings)
    is_older, is_later = given.times < history.times[at], given.times > history.sort_times[at]
    had_rating = known & ~np.isnan(history.ratings[at])
    is_other = (given.ratings != history.ratings[at]) & ~(is_older & had_rating)
    is_news = ~known | np.where(is_rated, is_later | is_other, is_later & ~had_rating)
    kept = np.ones(len(history), bool)
    kept[at[known & is_news]] = False
    # A changed rating with no time keeps the place of the one that it replaces.
    stand_in = np.where(known, history.times[at], np.fmax.reduce(history.times))
    times = np.where(np.isnan(given.times), stand_in, given.times)
    news = dataclasses.replace(given, times=times).take(is_news)
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(history, name)[kept], getattr(news, name)])
        for name in ("user_rows", "item_rows", "ratings", "times")
    }
    if given.sequence is not None or np.isnan(given.times).any() or not len(given):
        places = np.where(known, at, len(history) + np.arange(len(given)))
        columns["sequence"] = np.append(np.flatnonzero(kept), places[is_news])
    after = dataclasses.replace(history, **columns)
    order = splits.order_of(after)
    is_added = np.append(np.zeros(kept.sum(), bool), ~known[is_news])[order]
    written = news.take(~(had_rating | (known & ~is_rated))[is_news] & (news.text_hashes != 0))
    return datasets.Change(before, after.take(order), news, is_added, written)
