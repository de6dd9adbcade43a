"""Lists for users, and for items: which items may appear, and the best of those."""

from __future__ import annotations

import dataclasses
import importlib.util
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data import factors, ids, moments
from r3_keras.lists import lists, recent
from r3_keras.numerics import arrays, parallel, top
from r3_keras.numerics.arrays import Array

ORDERS = ("next", "rating")
# A predicted rating is a dislike below this share of the scale: it would round to 2 of 5 stars.
DISLIKED = 0.375
# What a score loses for the square of each further share: 6, or odds of 400, at 2 stars.
_PENALTY = 400.0
_CELLS_AT_ONCE = 1 << 24


@dataclasses.dataclass(frozen=True, kw_only=True)
class Filters:
    """Which items may appear.

    Attributes:
        candidates: The only items allowed. Unknown ones are left out.
        exclude: Items that are not allowed.
        min_ratings: The least number of rows of an item.
        where: Conditions on the catalogue's fields, such as "genres=Comedy" or "price<20".
    """

    candidates: ids.Ids | None = None
    exclude: ids.Ids | None = None
    min_ratings: int = 0
    where: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        errors.at_least(0, min_ratings=self.min_ratings)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request(Filters):
    """What `recommend` takes besides the users.

    Attributes:
        by: "next" orders by what the user will want next, and "rating" by predicted rating.
        at: The moment of the request, or one for each user; by default that of the newest row.
        after: For each user, a list of the items just seen, oldest first.
        include_rated: Allows the items in the user's history and session.
    """

    by: str | None = None
    at: Any = None
    after: Sequence[ids.Ids] | None = None
    include_rated: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        errors.one_of((None, *ORDERS), by=self.by)

    def moments(self, count: int, newest: float) -> Array:
        """Each user's moment. The newest row's own time means just after it."""
        given = np.full(1, np.nan) if self.at is None else moments.seconds(self.at)
        if len(given) not in (1, count):
            raise errors.InputError(f"Give one time, or one for each user; got {len(given)}.")
        if np.isnan(newest):
            return np.full(count, np.inf)
        is_now = np.isnan(given) | (given == newest)
        return np.resize(np.where(is_now, np.nextafter(newest, np.inf), given), count)

    def sessions(self, count: int, items: ids.IdIndex) -> tuple[Array, Array]:
        """(Position of the user, item row) of every known item in `after`."""
        after = () if self.after is None else self.after
        if self.after is not None and (
            len(after) != count or any(isinstance(s, str) or not np.iterable(s) for s in after)
        ):
            raise errors.InputError(
                f"after must hold one list of items for each of the {count} user(s)."
            )
        who = np.repeat(np.arange(len(after)), [len(session) for session in after])
        rows = items.rows([item for session in after for item in session]) if len(who) else who
        return who[rows >= 0], rows[rows >= 0]


@dataclasses.dataclass(frozen=True, eq=False)
class Block:
    """One entry for each listed item, by position of the user or item asked for, best first."""

    positions: Array
    ranks: Array
    item_rows: Array
    values: Array

    @classmethod
    def of(cls, part: slice, who: Array, item_rows: Array, values: Array) -> Block:
        """From entries in that order, with positions within `part`."""
        ranks = 1 + arrays.places_in_runs(np.bincount(who))
        return cls(who + part.start, ranks, item_rows, values)

    def end(self) -> int:
        """How many of those asked for have been answered, with this block."""
        return int(self.positions.max(initial=-1)) + 1


def blocks_of(count: int, items: int, k: int) -> Iterator[slice]:
    """Cuts requests into blocks whose scores fit in bounded memory."""
    return arrays.slices(count, max(min(_CELLS_AT_ONCE // max(items, 8 * k), 512), 1))


def in_parallel(work: Callable[[slice], Block], parts: Iterable[slice]) -> Iterator[Block]:
    """`map`, on every core where there are several blocks and BLAS can be held to one thread."""
    parts = list(parts)
    if len(parts) < 2 or not importlib.util.find_spec("threadpoolctl"):
        yield from map(work, parts)
        return
    for some in arrays.slices(len(parts), 8 * parallel.cores()):
        with parallel.single_threaded_blas():
            blocks = list(parallel.imap(work, parts[some]))
        yield from blocks


def best(
    scores: Array, k: int, penalty: Callable[[Array, Array], Array] | None = None
) -> tuple[Array, Array, Array]:
    """(Row, column, score) of each row's `k` best finite scores, less a `penalty` of 0 or more."""

    def shortlist(rows: Array, size: int) -> tuple[Array, Array]:
        own = scores if len(rows) == len(scores) else scores[rows]
        columns = np.sort(top.largest(own, size), axis=1)
        return columns, own[np.arange(len(own))[:, None], columns]

    return best_of(shortlist, scores.shape, k, penalty)


def best_of(
    shortlist: Callable[[Array, int], tuple[Array, Array]],
    shape: tuple[int, ...],
    k: int,
    penalty: Callable[[Array, Array], Array] | None,
) -> tuple[Array, Array, Array]:
    """The same, from what gives some rows' largest few scores and their columns.

    The penalty is computed for a short list alone, which grows until nothing outside it can win.
    """
    rows, k = np.arange(shape[0]), min(k, shape[1])
    size = k if penalty is None else 2 * k + 16
    chosen, final = np.empty((shape[0], k), np.int64), np.empty((shape[0], k))
    while len(rows):
        columns, plain = shortlist(rows, min(size, shape[1]))
        lowered = plain if penalty is None else plain - penalty(rows, columns)
        cells = np.arange(len(rows))[:, None], np.argsort(-lowered, axis=1, kind="stable")[:, :k]
        chosen[rows], final[rows] = columns[cells], lowered[cells]
        rows, size = rows[(final[rows, -1] < plain.min(axis=1)) & (size < shape[1])], 4 * size
    who, ranks = np.nonzero(np.isfinite(final))
    return who, chosen[who, ranks], final[who, ranks]


def dislike(stars: factors.RatingPredictor, user_rows: Array, item_rows: Array) -> Array:
    """[users, items] penalties for predictions below both `DISLIKED` and the user's usual."""
    item_rows = np.hstack([item_rows, np.full((len(user_rows), 1), ids.UNKNOWN)])
    predicted = stars.predict_rows(np.repeat(user_rows, item_rows.shape[1]), item_rows.ravel())
    predicted, (low, high) = predicted.reshape(item_rows.shape), stars.scale
    below = np.minimum(predicted[:, -1:], low + DISLIKED * (high - low)) - predicted[:, :-1]
    return _PENALTY * (np.maximum(below, 0) / ((high - low) or 1)) ** 2


def similarities(ranking: lists.ListModel, item_rows: Array) -> Array:
    """[asked, items]: the cosine of the vectors, plus a little for being had or described alike."""
    scores = ranking.vectors[item_rows] @ ranking.columns[: -lists.HALF_LIVES]
    ones = np.ones((len(item_rows), 1), np.float32)
    alone = recent.Recent(item_rows[:, None], ones, ones, ones[:, 0], ones[:, 0])
    for table in (ranking.followers, ranking.lookalikes):
        keys, boosts = table.boosts(alone, is_sequence=False)
        scores.reshape(-1)[keys] += boosts[:, 1] / 6
    # For an item with no vector, a score of 0 means that nothing is known.
    for row in np.flatnonzero(~ranking.vectors[item_rows].any(axis=1)):
        scores[row, scores[row] == 0] = -np.inf
    return scores
