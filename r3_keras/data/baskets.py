"""The view of a log that lists learn from: the rows that show wanting, grouped into baskets.

A basket is the rows of one order, or of one user at one time. Its rows have no order among them.
"""

import dataclasses

import numpy as np

from r3_keras.data import kinds
from r3_keras.data.events import Events
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# What takes back each kind that can be taken back.
_UNDONE_BY = {kinds.PURCHASE: kinds.RETURN, kinds.CART: kinds.REMOVAL}


def wanted(log: Events, *, is_ordered: bool) -> Events:
    """The wanted rows of a log, by user and then by basket, with `baskets` and `strengths`.

    An item is in a basket once, and each row has its pair's latest rating. Where the file
    `is_ordered`, its rows of one time are a sequence, unless they are of one order.
    """
    events = _with_pair_ratings(log)
    if events.kinds is not None:
        events = events.take(_still_wanted(events))
    strengths = kinds.STRENGTHS[events.column("kinds")]
    events = dataclasses.replace(events, strengths=strengths / strengths.max(initial=1e-9))
    return _once_per_basket(_in_baskets(events, is_ordered))


def disliked(log: Events) -> Events:
    """The dislikes that no later row of their pair takes back."""
    if log.kinds is None:
        return log.take(np.empty(0, np.int64))
    counts = (log.kinds == kinds.DISLIKE) | (
        kinds.STRENGTHS[log.kinds] > kinds.STRENGTHS[kinds.VIEW]
    )
    telling = log.take(counts)
    order = np.argsort(telling.pair_keys(), kind="stable")
    last = telling.take(np.sort(order[arrays.ends_of_runs(telling.pair_keys()[order])]))
    return last.take(last.column("kinds") == kinds.DISLIKE)


def bounds(events: Events) -> tuple[Array, Array]:
    """For each row of `wanted` ones: where its basket starts, and how many rows that has."""
    ends = np.flatnonzero(arrays.ends_of_runs(events.column("baskets"))) + 1
    sizes = np.diff(ends, prepend=0)
    return np.repeat(ends - sizes, sizes), np.repeat(sizes, sizes)


def repeats(events: Events) -> Array:
    """Marks the rows whose pair came before."""
    is_repeat = np.ones(len(events), bool)
    is_repeat[np.unique(events.pair_keys(), return_index=True)[1]] = False
    return is_repeat


def _with_pair_ratings(log: Events) -> Events:
    """A rating of something that the log also has unrated is a review of it, and no new event."""
    is_rated = ~np.isnan(log.ratings)
    if log.is_latest is None or log.is_latest.all() or not is_rated.any():
        return log
    pairs = np.unique(log.pair_keys(), return_inverse=True)[1]
    latest_ratings = np.full(pairs.max() + 1, np.nan)
    latest_ratings[pairs[log.is_latest]] = log.ratings[log.is_latest]
    is_purchase = log.column("kinds") == kinds.PURCHASE
    is_review = is_rated & (np.bincount(pairs, ~is_rated & is_purchase) > 0)[pairs]
    return dataclasses.replace(log, ratings=latest_ratings[pairs]).take(~is_review)


def _still_wanted(events: Events) -> Array:
    """Marks the rows that show wanting, and were neither undone nor disliked since."""
    assert events.kinds is not None
    is_wanted = kinds.STRENGTHS[events.kinds] > 0
    for kind, undoing in _UNDONE_BY.items():
        is_undoing = events.kinds == undoing
        is_affected = np.isin(events.pair_keys(), events.pair_keys()[is_undoing])
        rows = np.flatnonzero(is_affected & (is_undoing | (events.kinds == kind)))
        if len(rows):
            is_wanted[rows] &= ~_is_undone(events.take(rows), is_undoing[rows])
    return is_wanted & ~np.isin(events.pair_keys(), disliked(events).pair_keys())


def _is_undone(events: Events, is_undoing: Array) -> Array:
    """Marks the rows whose whole quantity went back. A return takes the latest purchases first.

    That is so once the pair's running total falls to what it was before the row.
    """
    pairs = np.unique(events.pair_keys(), return_inverse=True)[1]
    # With no time to go by, a return comes after the purchases.
    times = np.where(is_undoing & np.isnan(events.times), np.inf, events.sort_times)
    order = np.lexsort([is_undoing, times, pairs])
    changes = (np.where(is_undoing, -1.0, 1.0) * events.column("quantities"))[order]
    totals = np.cumsum(changes)
    # Each pair's totals lie above those of all earlier pairs, so one running minimum serves all.
    totals += pairs[order] * (np.ptp(totals) + 1)
    lowest_to_come = np.minimum.accumulate(totals[::-1])[::-1]
    is_undone = np.empty(len(events), bool)
    is_undone[order] = lowest_to_come <= totals - changes + 1e-4  # Weights are fractions.
    return is_undone


def _in_baskets(events: Events, is_ordered: bool) -> Events:
    """Brings each order's rows together at the time of its first, and numbers the baskets."""
    firsts = np.arange(len(events))
    if events.orders is not None:
        keys = arrays.hash_rows(events.orders, events.user_rows.astype(np.int64))
        _, first, orders = np.unique(keys, return_index=True, return_inverse=True)
        firsts = np.where(events.orders != 0, first[orders], firsts)
        order = np.argsort(firsts, kind="stable")
        events = dataclasses.replace(events, times=events.times[firsts]).take(order)
        firsts = firsts[order]
    is_same = firsts[1:] == firsts[:-1]
    if events.has_times and not is_ordered:
        is_same |= (np.diff(events.times) == 0) & (np.diff(events.user_rows) == 0)
    numbers = np.cumsum(np.append(False, ~is_same), dtype=np.int32)[: len(events)]
    return dataclasses.replace(events, baskets=numbers)


def _once_per_basket(events: Events) -> Events:
    """Keeps the strongest row of an item in each basket."""
    if events.is_latest is None or events.is_latest.all():
        return events
    keys = events.column("baskets").astype(np.int64) * len(events.items) + events.item_rows
    order = np.lexsort([events.text_hashes != 0, events.column("strengths"), keys])
    return events.take(np.sort(order[arrays.ends_of_runs(keys[order])]))
