"""Adds new rows to a model's log, so that adding a file twice changes nothing more."""

import dataclasses

import numpy as np

from r3_keras.data import changes, repeats, splits
from r3_keras.data.catalogue import Catalogue
from r3_keras.data.events import Events
from r3_keras.data.history import History
from r3_keras.data.item_features import ItemFeatures
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array


def _find_pairs(given: Events, log: Events) -> tuple[Array, Array]:
    """Marks the given rows whose pair is in the log, and gives the position of its latest row."""
    assert log.is_latest is not None
    keys, wanted, latest = log.pair_keys(), given.pair_keys(), np.flatnonzero(log.is_latest)
    latest = latest[np.argsort(keys[latest])]
    positions = latest.take(np.searchsorted(keys[latest], wanted), mode="clip")
    return keys[positions] == wanted, positions


def _supersedes(given: Events, stored: Events) -> Array:
    """Marks the given rows that take the place of the stored row beside them.

    A rating does if it is later, or if it differs and is not older. A row with no rating does if it
    is later, but never takes the place of a rating.
    """
    is_later, is_older = given.times > stored.sort_times, given.times < stored.times
    was_rated = ~np.isnan(stored.ratings)
    is_changed = (given.ratings != stored.ratings) & ~(is_older & was_rated)
    return np.where(np.isnan(given.ratings), is_later & ~was_rated, is_later | is_changed)


def is_logged(given: Events, log: Events) -> Array:
    """Marks the given rows that the log has already. One with no time matches any time.

    Equal rows are counted, so two equal lines of one order are two rows, and stay two.
    """
    log = log.take(repeats.is_among(log.pair_hashes(), given.pair_hashes()))

    def keys(events: Events, times: Array) -> Array:
        ratings = np.nan_to_num(events.ratings, nan=np.inf)
        kinds, orders = events.column("kinds").astype(np.int64), events.column("orders")
        return arrays.hash_rows(events.pair_hashes(), ratings, times, kinds, orders)

    no_times = np.full(len(log), -np.inf)
    is_timed = ~np.isnan(log.times)
    logged = np.sort(np.append(keys(log, no_times), keys(log, log.times)[is_timed]))
    wanted = keys(given, given.sort_times)
    copies = np.searchsorted(logged, wanted, "right") - np.searchsorted(logged, wanted)
    order = np.argsort(wanted, kind="stable")
    earlier_copies = np.empty(len(wanted), np.int64)
    earlier_copies[order] = arrays.places_in_runs(np.unique(wanted, return_counts=True)[1])
    return earlier_copies < copies


def merge(
    history: History,
    given: Events,
    catalogue: Catalogue,
    old_features: ItemFeatures,
    new_features: ItemFeatures,
) -> changes.Update:
    """The update that adds the `given` rows. The catalogue has the model's items, then new ones."""
    users, items = history.events.users.union(given.users), catalogue.items
    log = dataclasses.replace(history.events, users=users, items=items)
    given = splits.as_log(given).reindex(users, items)
    assert log.is_latest is not None and given.is_latest is not None

    is_old_pair, positions = _find_pairs(given, log)
    stored = log.take(positions)
    is_news = given.is_latest & (~is_old_pair | _supersedes(given, stored))
    is_added = is_news | ~is_logged(given, log)
    is_replacement = is_news & is_old_pair
    is_latest = log.is_latest.copy()
    is_latest[positions[is_replacement]] = False

    # A row with no time keeps the place of its pair. A new pair, order or kind comes after all.
    keeps_place = (
        is_old_pair
        & (given.column("orders") == 0)
        & (given.column("kinds") == stored.column("kinds"))
    )
    default_times = np.where(keeps_place, stored.times, np.fmax.reduce(log.times))
    sequence = np.where(is_replacement & keeps_place, positions, len(log) + np.arange(len(given)))
    keeps_order = given.sequence is not None or np.isnan(given.times).any() or not len(given)
    given = dataclasses.replace(
        given,
        times=np.where(np.isnan(given.times), default_times, given.times),
        sequence=sequence if keeps_order else None,
        is_latest=is_news,
    )
    log = dataclasses.replace(log, sequence=np.arange(len(log)), is_latest=is_latest)
    merged = log.followed_by(given.take(is_added))

    # The model has read a pair's text unless the pair is new, or is rated for the first time.
    is_first_rating = np.isnan(stored.ratings) & ~np.isnan(given.ratings)
    is_unread = is_news & (~is_old_pair | is_first_rating) & (given.text_hashes != 0)
    return changes.Update(
        history=History.of(splits.in_order(merged), history.is_ordered),
        before=history.latest,
        news=given.take(is_news),
        new_reviews=given.take(is_unread),
        catalogue=catalogue,
        old_features=old_features,
        new_features=new_features,
    )
