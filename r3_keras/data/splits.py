"""Orders and hold-outs. None depends on the order of the rows in the file."""

import dataclasses
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data import datasets, repeats
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

_ENOUGH_TO_VALIDATE = 2000


def order_of(reviews: datasets.Reviews) -> Array:
    """Sorts by user, then time. Ties fall by any `sequence`, or else by a hash of the IDs."""
    ties = reviews.pair_hashes() if reviews.sequence is None else reviews.sequence
    keys = (reviews.user_rows, reviews.sort_times, ties)
    return repeats.order_by(*keys, np.nan_to_num(reviews.ratings), reviews.text_hashes)


def as_sequence(reviews: datasets.Reviews) -> datasets.Reviews:
    """Takes the rows' order as each user's sequence, which their times must not contradict."""
    order = np.argsort(reviews.user_rows, kind="stable")
    backwards = (np.diff(reviews.times[order]) < 0) & (np.diff(reviews.user_rows[order]) == 0)
    if backwards.any():
        user = reviews.users.strings(reviews.user_rows[order[1:][backwards][:1]])[0]
        raise errors.InputError(
            f"The times of the user {errors.quote(user)} run backwards, against --ordered; drop "
            "that, or the times (--time-column none)."
        )
    return dataclasses.replace(reviews, sequence=np.arange(len(reviews)))


def in_order(reviews: datasets.Reviews) -> datasets.Reviews:
    """The rows by `order_of`."""
    return reviews.take(order_of(reviews))


def for_training(reviews: datasets.Reviews) -> datasets.Reviews:
    """Keeps the latest rating of each pair, in the order that methods expect."""
    return in_order(reviews.take(repeats.latest_of_pairs(reviews)))


def last_ratings(reviews: datasets.Reviews) -> Array:
    """Marks the last row of each user who has an earlier one. Rows must be `in_order`."""
    return arrays.ends_of_runs(reviews.user_rows) & (reviews.counts("user") > 1)[reviews.user_rows]


def one_in(parts: int, keys: Array) -> Array:
    """Marks one row in `parts`: those whose keys hash lowest. Equal keys stay together."""
    hashes = arrays.mix(keys + np.uint64(1))
    count = max(len(keys) // parts, 1)
    return hashes < np.partition(hashes, count)[count] if len(keys) > 1 else np.zeros(1, bool)


def validation_rows(reviews: datasets.Reviews) -> Array:
    """Marks each user's last review with all its copies, where the user has another.

    Where users are few, each gives more, up to a fifth of their rows. Where under a twentieth of
    the users have two reviews, a tenth of the reviews is marked instead. Rows must be `in_order`.
    """
    keys, counts = repeats.review_keys(reviews), reviews.counts("user")
    each = min(len(reviews) // 10, _ENOUGH_TO_VALIDATE) // max(int(np.count_nonzero(counts)), 1)
    earlier = counts - np.maximum(np.minimum(counts // 5, each), 1)
    last = keys[arrays.places_in_runs(counts) >= earlier[reviews.user_rows]]
    held = repeats.is_among(keys, last)
    has_other = np.bincount(reviews.user_rows, ~held, len(reviews.users)) > 0
    enough = has_other.sum() >= 0.05 * np.count_nonzero(counts)
    return held & has_other[reviews.user_rows] if enough else one_in(10, keys)


def hold_out(reviews: datasets.Reviews, held: Array) -> datasets.TrainingData:
    """Makes the marked rows the validation set."""
    return datasets.TrainingData(reviews.take(~held).compact(), reviews.held_out(held))


def with_validation(
    rows: datasets.Reviews, given: datasets.Reviews
) -> tuple[datasets.Reviews, Array]:
    """`rows` with the `given` ones among them, and which those are. They bring no text or new ID.

    One with no time comes after all others, and one with a twin in `rows` is left out.
    """
    given = given.take(repeats.latest_of_pairs(given) & ~repeats.have_twins(given, rows))
    given = given.reindex(rows.users, rows.items)
    given = given.take((given.user_rows >= 0) & (given.item_rows >= 0))
    if not len(given):
        raise errors.InputError(
            "No validation row is a new pair of a user and an item that the training rows have."
        )
    last, none = np.fmax.reduce(rows.times) + 1, np.zeros(len(given), np.uint64)
    times = np.where(np.isnan(given.times) | np.isnan(last), last, given.times)
    added = {name: getattr(given, name) for name in ("user_rows", "item_rows", "ratings")}
    added |= {"times": times, "original_keys": given.pair_hashes()}
    if rows.sequence is not None:
        added["sequence"] = rows.sequence.max() + 1 + np.arange(len(given))
    both: dict[str, Any] = {
        name: np.append(own, values)
        for name, values in added.items()
        if (own := getattr(rows, name)) is not None
    }
    if texts := rows.texts:
        places = np.append(texts.rows, np.full(len(given), -1))
        both["texts"] = type(texts)(texts.store, places, np.append(texts.hashes, none))
    joined = dataclasses.replace(rows, **both)
    order = order_of(joined)
    return joined.take(order), order >= len(rows)
