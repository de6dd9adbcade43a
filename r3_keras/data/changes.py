"""New rows, merged into those that a model already has."""

import dataclasses
from typing import Any

import numpy as np

from r3_keras.data import datasets, repeats, splits


def merge(before: datasets.Reviews, given: datasets.Reviews) -> datasets.Change:
    """Adds new pairs. A row of a known pair replaces the stored one, unless it is older."""
    users, items = before.users.union(given.users), before.items.union(given.items)
    history = dataclasses.replace(before, users=users, items=items)
    given = given.take(repeats.latest_of_pairs(given)).reindex(users, items)
    old_keys, keys = history.pair_keys(), given.pair_keys()
    order = np.argsort(old_keys)
    at = order[np.minimum(np.searchsorted(old_keys, keys, sorter=order), len(order) - 1)]
    known = old_keys[at] == keys
    is_older, is_later = given.times < history.times[at], given.times > history.sort_times[at]
    is_news = ~known | is_later | ((given.ratings != history.ratings[at]) & ~is_older)
    kept = np.ones(len(history), bool)
    kept[at[known & is_news]] = False
    # A changed rating with no time keeps the place of the one that it replaces.
    times = np.where(known & np.isnan(given.times), history.times[at], given.times)
    news = dataclasses.replace(given, times=times).take(is_news)
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(history, name)[kept], getattr(news, name)])
        for name in ("user_rows", "item_rows", "ratings", "times")
    }
    after = splits.in_order(dataclasses.replace(history, **columns))
    written = news.take(~known[is_news] & (news.text_hashes != 0))
    return datasets.Change(before, after, news, written)
