"""Finds rows that say the same thing twice, which would leak across a split."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras.data import datasets
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array


def order_by(*keys: Array) -> Array:
    """The positions that sort by the first key, then the second, and so on, then by position."""
    if len(keys[0]) < 200_000:
        return np.lexsort(keys[::-1])
    columns = {f"key{number}": key for number, key in enumerate(keys)}
    table = pa.table({**columns, "position": np.arange(len(keys[0]))})
    with duckdb.cursor() as connection:  # Several times faster than `lexsort` at this size.
        ordered = connection.from_arrow(table).order(", ".join(table.column_names))
        return ordered.select("position").fetchnumpy()["position"]


def is_among(keys: Array, among: Array) -> Array:
    """`np.isin`, several times faster."""
    return pc.is_in(keys, pa.array(among)).to_numpy(zero_copy_only=False)


def days(reviews: datasets.Reviews) -> Array:
    """Each row's day in UTC. Rows with no time share one."""
    return np.nan_to_num(reviews.times // datasets.DAY, nan=-(2.0**40)).astype(np.int64)


def review_keys(reviews: datasets.Reviews) -> Array:
    """Equal for copies of one review: the same user, day, rating and non-empty text."""
    if reviews.original_keys is not None:
        return reviews.original_keys
    keys = reviews.users.hashes()[reviews.user_rows]
    for part in (days(reviews), reviews.ratings + 0.0, reviews.text_hashes):
        keys = arrays.mix(keys + part.view(np.uint64))
    return np.where(reviews.text_hashes != 0, keys, reviews.pair_hashes())


def _keep_one(keys: Array, *preferences: Array) -> Array:
    """Marks, among the rows of each key, the one that sorts last by `preferences`."""
    rising = np.sort(keys)
    shared = np.flatnonzero(is_among(keys, rising[~arrays.ends_of_runs(rising)]))
    shared = shared[order_by(keys[shared], *(values[shared] for values in preferences))]
    keep = np.ones(len(keys), bool)
    keep[shared] = arrays.ends_of_runs(keys[shared])
    return keep


def latest_of_pairs(reviews: datasets.Reviews) -> Array:
    """Marks the latest rating, or else row, of each pair. With no times, the last in the file."""
    timed = ~np.isnan(reviews.times)
    # At one time, the content decides, so that the order of the rows does not.
    content = arrays.mix(reviews.text_hashes + reviews.ratings.view(np.uint64)) * timed
    if reviews.sequence is not None:
        content = reviews.sequence
    # A purchase or a click never takes the place of a rating.
    is_rated = ~np.isnan(reviews.ratings)
    return _keep_one(reviews.pair_keys(), is_rated, reviews.sort_times, content)


def one_of_copies(reviews: datasets.Reviews) -> Array:
    """Marks one row of each review that is filed under several items, and every other row."""
    return _keep_one(review_keys(reviews), reviews.pair_hashes())


def have_twins(rows: datasets.Reviews, among: datasets.Reviews) -> Array:
    """Marks the rows whose pair, or whose review, is also in `among`."""
    same_pair = is_among(rows.pair_hashes(), among.pair_hashes())
    return same_pair | is_among(review_keys(rows), review_keys(among))
