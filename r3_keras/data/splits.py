"""Orders and hold-outs. None depends on the order of the rows in the file."""

import dataclasses

import numpy as np

from r3_keras import errors
from r3_keras.data import repeats
from r3_keras.data.events import Events
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# With this many validation rows, more would cost training more than they steady its choices.
_ENOUGH_TO_VALIDATE = 2000
# Where fewer of the users have two reviews, their last ones do not stand for the data.
_MIN_SHARE_OF_USERS = 0.05


def order_of(events: Events) -> Array:
    """Sorts by user, then time. Ties fall by any `sequence`, or else by a hash of the IDs."""
    ties = events.pair_hashes() if events.sequence is None else events.sequence
    keys = (events.user_rows, events.sort_times, ties)
    optional = [c for c in (events.orders, events.kinds, events.quantities) if c is not None]
    return repeats.order_by(*keys, np.nan_to_num(events.ratings), events.text_hashes, *optional)


def in_order(events: Events) -> Events:
    """The rows by `order_of`."""
    return events.take(order_of(events))


def as_sequence(events: Events) -> Events:
    """Takes the rows' order as each user's sequence, which their times must not contradict."""
    order = np.argsort(events.user_rows, kind="stable")
    backwards = (np.diff(events.times[order]) < 0) & (np.diff(events.user_rows[order]) == 0)
    if backwards.any():
        user = events.users.strings(events.user_rows[order[1:][backwards][:1]])[0]
        raise errors.InputError(
            f"The times of the user {errors.quote(user)} run backwards, against --ordered; drop "
            "that, or the times (--time-column none)."
        )
    return dataclasses.replace(events, sequence=np.arange(len(events)))


def as_log(events: Events) -> Events:
    """Every row, `in_order`, with the latest of each pair marked."""
    return in_order(dataclasses.replace(events, is_latest=repeats.latest_of_pairs(events)))


def one_per_pair(events: Events) -> Events:
    """The latest row of each pair, `in_order`."""
    return as_log(events).latest()


def last_rows(events: Events) -> Array:
    """Marks the last row of each user who has an earlier one. Rows must be `in_order`."""
    return arrays.ends_of_runs(events.user_rows) & (events.counts("user") > 1)[events.user_rows]


def one_in(parts: int, keys: Array) -> Array:
    """Marks one row in `parts`: those whose keys hash lowest. Equal keys stay together."""
    hashes = arrays.mix(keys + np.uint64(1))
    count = max(len(keys) // parts, 1)
    return hashes < np.partition(hashes, count)[count] if len(keys) > 1 else np.zeros(1, bool)


def validation_rows(events: Events) -> Array:
    """Marks each user's last review with all its copies, where the user has another.

    Where users are few, each gives more, up to a fifth of their rows. Where few of the users have
    two reviews, a tenth of the reviews is marked instead. Rows must be `in_order`.
    """
    keys, counts = repeats.review_keys(events), events.counts("user")
    users = max(int(np.count_nonzero(counts)), 1)
    per_user = min(len(events) // 10, _ENOUGH_TO_VALIDATE) // users
    earlier = counts - np.maximum(np.minimum(counts // 5, per_user), 1)
    held = repeats.is_among(keys, keys[arrays.places_in_runs(counts) >= earlier[events.user_rows]])
    has_other = np.bincount(events.user_rows, ~held, len(events.users)) > 0
    if has_other.sum() < _MIN_SHARE_OF_USERS * users:
        return one_in(10, keys)
    return held & has_other[events.user_rows]


def usable_validation(train: Events, given: Events, *, allows_repeats: bool = False) -> Events:
    """The user's validation rows, `in_order` and with `train`'s indexes.

    A row with a new ID, or with a twin in `train`, is left out. One with no time is the newest.
    If it `allows_repeats`, a row that is later than all of its user's training rows is no twin.
    """
    is_usable = repeats.latest_of_pairs(given) & ~repeats.have_twins(given, train)
    if allows_repeats:
        last_times = np.full(len(train.users) + 1, np.nan)
        np.fmax.at(last_times, train.user_rows, train.times)
        is_usable |= given.times > last_times[train.users.rows(given.users.keys)][given.user_rows]
    given = given.take(is_usable).known_to(train)
    if not len(given):
        raise errors.InputError(
            "No validation row is a new pair of a user and an item that the training rows have."
        )
    after_training = np.fmax.reduce(train.times) + 1  # NaN if no training row has a time.
    times = np.where(np.isnan(given.times) | np.isnan(after_training), after_training, given.times)
    sequence = None if train.sequence is None else train.sequence.max() + 1 + np.arange(len(given))
    return as_log(dataclasses.replace(given, times=times, sequence=sequence, texts=None))
