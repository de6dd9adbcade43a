"""IDs that stand for nobody in particular, or for nothing: "Guest", `NA`, "(not set)"."""

import collections
import dataclasses
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from absl import logging

from r3_keras import errors
from r3_keras.data import columnar, ids, texts
from r3_keras.data.events import Events
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array
from r3_keras.reading import cells

# A lone "user" or "customer" may well be one account's name.
_GUESTS = (
    r"(?i)^[\[(<]?(an? )?(anonymous|anon|anonym|anonyme|an[oó]nimo|guest|unknown|deleted|"
    r"((anonymous|guest|deleted|verified|amazon|kindle|google|unknown)[ _])?"
    r"(customer|user|buyer|shopper|reviewer))[\])>.]?$"
)
_LONE = ("user", "customer", "buyer", "shopper", "reviewer")
# What shops write as the customer of a guest's order.
NO_CUSTOMER = ("0", "-1")
# A real user is this much busier than the next only by rare chance. It takes some IDs to tell.
_TIMES_THE_ROWS, _MIN_EVIDENCE = 3, 10


def among(names: pa.Array, counts: Array, numbers: Collection[str] = ()) -> Array:
    """Marks the distinct IDs that spell "nothing", and that the other IDs show to mean it.

    Such an ID has far more rows than any other, or is the one word among numbers. So a real user
    called NA stays. `numbers` are suspect as well, but for their rows alone.
    """
    is_word = cells.is_null_word(names)
    is_suspect = is_word | cells.mask(pc.is_in(names, pa.array(numbers, pa.string())))
    if not is_suspect.any():
        return is_suspect
    others = names.filter(~is_suspect)
    is_busy = counts > max(_TIMES_THE_ROWS * counts[~is_suspect].max(initial=0), _MIN_EVIDENCE)
    are_many = len(others) >= _MIN_EVIDENCE
    are_numbers = are_many and pc.all(pc.match_substring_regex(others, cells.WHOLE)).as_py()
    is_certain = cells.mask(pc.equal(names, "(not set)"))
    return is_certain | is_word & (is_busy | are_numbers) | is_suspect & is_busy & are_many


def of_side(events: Events, side: str, remembered: Collection[str] | None) -> Array:
    """Marks such users or items. A later file has its model's `remembered` ones too."""
    names = columnar.id_strings(events.users if side == "user" else events.items)
    # In one night's rows, a real user 0 may well be the busiest.
    numbers = NO_CUSTOMER if side == "user" and remembered is None else ()
    found = among(names, events.counts(side), numbers)
    return found | cells.mask(pc.is_in(names, pa.array(remembered or (), pa.string())))


def told_apart(reviews: Events, is_nobody: Array, sessions: pa.ChunkedArray) -> Events:
    """Makes each session, or else order, or else row, of a guest a user of its own.

    Guests are the users that `is_nobody` marks, and those with names such as "Anonymous".
    """
    names = columnar.id_strings(reviews.users)
    is_lone = cells.mask(pc.is_in(pc.utf8_lower(names), pa.array(_LONE)))
    is_shared = is_nobody | cells.mask(pc.match_substring_regex(names, _GUESTS)) & ~is_lone
    if not is_shared.any():
        return reviews
    rows = np.flatnonzero(is_shared[reviews.user_rows])
    guests, seen = reviews.take(rows), collections.Counter[str]()
    ratings = np.nan_to_num(guests.ratings, nan=np.inf)
    hashes = arrays.hash_rows(guests.pair_hashes(), guests.sort_times, ratings, guests.text_hashes)
    visits = texts.hashes_of(sessions.take(rows).combine_chunks())
    visits, own = np.where(visits, visits, guests.column("orders")).tolist(), []
    shared_names = guests.users.strings(guests.user_rows)
    for name, code, visit in zip(shared_names, hashes.tolist(), visits, strict=True):
        seen[name := f"{name} #{visit or code:016x}"] += 1
        own.append(name if visit else f"{name}-{seen[name]}")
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
