"""Finds rows that say the same thing twice, which would leak across a split."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras.data import times
from r3_keras.data.events import Events
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array


def order_by(*keys: Array) -> Array:
    """The positions that sort by the first key, then the second, and so on, then by position."""
    if len(keys[0]) < 200_000:
        return np.lexsort(keys[::-1])
    columns = {f"key{number}": key for number, key in enumerate(keys)}
    table = pa.table({**columns, "position": np.arange(len(keys[0]))})
    # Several times faster than `lexsort` at this size. The shared database would keep the memory.
    with duckdb.connect() as connection:
        ordered = connection.from_arrow(table).order(", ".join(table.column_names))
        return ordered.select("position").fetchnumpy()["position"]


def is_among(keys: Array, among: Array) -> Array:
    """`np.isin`, several times faster."""
    return pc.is_in(keys, pa.array(among)).to_numpy(zero_copy_only=False)


def days(events: Events) -> Array:
    """Each row's day in UTC. Rows with no time share one."""
    return np.nan_to_num(events.times // times.DAY, nan=-(2.0**40)).astype(np.int64)


def review_keys(events: Events) -> Array:
    """Equal for copies of one review: the same user, day, rating and non-empty text."""
    if events.review_keys is not None:
        return events.review_keys
    users = events.users.hashes()[events.user_rows]
    keys = arrays.hash_rows(users, days(events), events.ratings + 0.0, events.text_hashes)
    return np.where(events.text_hashes != 0, keys, events.pair_hashes())


def _keep_one(keys: Array, *preferences: Array) -> Array:
    """Marks, among the rows of each key, the one that sorts last by `preferences`."""
    rising = np.sort(keys)
    shared = np.flatnonzero(is_among(keys, rising[~arrays.ends_of_runs(rising)]))
    shared = shared[order_by(keys[shared], *(values[shared] for values in preferences))]
    keep = np.ones(len(keys), bool)
    keep[shared] = arrays.ends_of_runs(keys[shared])
    return keep


def latest_of_pairs(events: Events) -> Array:
    """Marks the latest rating, or else row, of each pair. With no times, the last in the file."""
    ties = events.sequence
    if ties is None:  # At one time, a hash of the rows decides, so that their order does not.
        hashes = arrays.hash_rows(events.text_hashes, events.ratings)
        ties = np.where(np.isnan(events.times), np.uint64(0), hashes)
    # A purchase or a click never takes the place of a rating.
    is_rated = ~np.isnan(events.ratings)
    return _keep_one(events.pair_keys(), is_rated, events.sort_times, ties)


def one_of_copies(events: Events) -> Array:
    """Marks one row of each review that is filed under several items, and every other row."""
    return _keep_one(review_keys(events), events.pair_hashes())


def have_twins(rows: Events, among: Events) -> Array:
    """Marks the rows whose pair, or whose review, is also in `among`."""
    same_pair = is_among(rows.pair_hashes(), among.pair_hashes())
    return same_pair | is_among(review_keys(rows), review_keys(among))
