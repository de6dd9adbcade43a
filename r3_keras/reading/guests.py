"""Names such as "Anonymous", which stand for many people."""

import collections
import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from absl import logging

from r3_keras import errors
from r3_keras.data import columnar, ids
from r3_keras.data.events import Events
from r3_keras.numerics import arrays
from r3_keras.reading import cells

_NAMES = (
    r"(?i)^[\[(<]?(an? )?(anonymous|anon|anonym|anonyme|an[oó]nimo|guest|unknown|deleted|"
    r"((anonymous|guest|deleted|verified|amazon|kindle|google|unknown)[ _])?"
    r"(customer|user|buyer|shopper|reviewer))[\])>.]?$"
)


def told_apart(reviews: Events) -> Events:
    """Makes each such order, or else row, a user of its own, with a name made from its content."""
    names = columnar.id_strings(reviews.users)
    # A lone "user" or "customer" may well be one account's name.
    is_shared = cells.mask(pc.match_substring_regex(names, _NAMES)) & ~cells.mask(
        pc.is_in(
            pc.utf8_lower(names), pa.array(["user", "customer", "buyer", "shopper", "reviewer"])
        )
    )
    if not is_shared.any():
        return reviews
    rows = np.flatnonzero(is_shared[reviews.user_rows])
    guests, seen = reviews.take(rows), collections.Counter[str]()
    ratings = np.nan_to_num(guests.ratings, nan=np.inf)
    hashes = arrays.hash_rows(guests.pair_hashes(), guests.sort_times, ratings, guests.text_hashes)
    orders, own = guests.column("orders").tolist(), []
    shared_names = guests.users.strings(guests.user_rows)
    for name, code, order in zip(shared_names, hashes.tolist(), orders, strict=True):
        seen[name := f"{name} #{order or code:016x}"] += 1
        own.append(name if order else f"{name}-{seen[name]}")
    logging.warning(
        "%d row(s) are by %s, which is many people; each is kept as a one-off user.",
        *(len(rows), " or ".join(map(errors.quote, names.filter(is_shared)[:5]))),
    )
    users, user_rows = (
        reviews.users.union(ids.IdIndex.of(sorted(set(own)))),
        reviews.user_rows.copy(),
    )
    user_rows[rows] = users.rows(own)
    return dataclasses.replace(reviews, users=users, user_rows=user_rows).compact()
