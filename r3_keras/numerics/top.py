"""The best items for each user: exact, in blocks, and skipping what provably cannot win."""

import numpy as np

from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

_CHUNK = 1024


class Ranker:
    """Ranks candidate items by a dot product, in tiles that stay in the cache.

    The vectors begin with `offsets` columns that are large for likely items, by whose sum the
    items are scanned. A chunk is skipped for a user when those columns at their best, plus the
    product of the lengths of the rest, cannot beat what that user already has.
    """

    def __init__(self, items: Array, candidates: Array, offsets: int = 2) -> None:
        self._rows = candidates[np.argsort(-items[candidates, :offsets].sum(1), kind="stable")]
        self._places = np.full(len(items), -1)
        self._places[self._rows] = np.arange(len(self._rows))
        self._items, self._offsets = items[self._rows], offsets
        own, lengths = self._items[:, :offsets], np.linalg.norm(self._items[:, offsets:], axis=1)
        extremes = np.c_[own, -own, lengths * 1.001]  # Room for rounding.
        self._most = np.maximum.reduceat(extremes, np.arange(0, len(own), _CHUNK))

    def best(
        self, users: Array, changes: tuple[Array, Array, Array], count: int
    ) -> tuple[Array, Array, Array]:
        """The top items of a block of users.

        Args:
            users: [users, width] vectors.
            changes: (Position in the block, item row, amount) to add to some dot products. A
                pair has at most one finite amount, and -inf leaves the item out.
            count: The most items for each user.

        Returns:
            Positions in the block, item rows and scores, by user and then best first.
        """
        size = (2 * count // _CHUNK + 1) * _CHUNK
        parts = list(arrays.slices(len(self._rows), size))
        places = self._places[changes[1]]
        order = np.argsort(
            (places // size).astype(np.min_scalar_type(-len(parts) - 1)), kind="stable"
        )
        whose, places, amounts = changes[0][order], places[order], changes[2][order]
        bounds = np.searchsorted(places // size, np.arange(len(parts) + 1))
        own, lengths = users[:, : self._offsets], np.linalg.norm(users[:, self._offsets :], axis=1)
        most = np.maximum.reduceat(self._most, np.arange(0, len(self._most), size // _CHUNK))
        reaches = most @ np.c_[np.maximum(own, 0), np.maximum(-own, 0), lengths].T
        lifts, is_in = np.zeros_like(reaches), places >= 0
        np.maximum.at(lifts.ravel(), (places // size * len(users) + whose)[is_in], amounts[is_in])
        reaches += lifts + 1e-5 * np.abs(reaches)
        floor = np.full(len(users), -np.inf, np.float32)
        found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
        for number, part in enumerate(parts):
            is_active = reaches[number] >= floor
            if len(active := np.flatnonzero(is_active)):
                scores = users[active] @ self._items[part].T
                at = bounds[number] + np.flatnonzero(
                    is_active[whose[bounds[number] : bounds[number + 1]]]
                )
                cells = (
                    (np.cumsum(is_active) - 1)[whose[at]] * scores.shape[1]
                    + places[at]
                    - part.start
                )
                np.add.at(scores.ravel(), cells, amounts[at])
                bar = floor[active]
                if number == 0 and scores.shape[1] > count:
                    bar = np.nextafter(np.partition(scores, -count, axis=1)[:, -count], -np.inf)
                better = np.flatnonzero(scores > bar[:, None])
                who, what = np.divmod(better, scores.shape[1])
                found.append((active[who], what + part.start, scores.ravel()[better]))
            if number & (number + 1) == 0:  # Floors rise ever more slowly, so merge less often.
                found = [_merge(found, count, floor)]
        who, places, scores = _merge(found, count, floor)
        return who, self._rows[places], scores


def _merge(
    found: list[tuple[Array, Array, Array]], count: int, floor: Array
) -> tuple[Array, Array, Array]:
    """Keeps each user's best `count`, and raises `floor` to the last of them."""
    who, places, scores = (np.concatenate(column) for column in zip(*found, strict=True))
    # A float's bits, with the sign handled, sort as the float does: one key for user and score.
    bits = scores.view(np.int32).astype(np.int64)
    order = np.argsort((who << 33) - np.where(bits < 0, -(bits & 0x7FFFFFFF), bits), kind="stable")
    rank = arrays.ranges(np.zeros(len(floor), np.int64), np.bincount(who, minlength=len(floor)))
    last = order[rank == count - 1]
    floor[who[last]] = scores[last]
    kept = order[rank < count]
    return who[kept], places[kept], scores[kept]


def largest(scores: Array, count: int) -> Array:
    """[rows, at most `count`] columns of each row's largest scores, in no order.

    One pass finds the maxima of groups of columns. The winners lie in the best `count` groups.
    """
    rows, size = scores.shape
    if count >= size:
        return np.tile(np.arange(size), (rows, 1))
    depth = int((size / count) ** 0.5)
    if depth < 3 or rows * size < 4000:
        return np.argpartition(scores, -count, axis=1)[:, -count:]
    groups = size // depth
    maxima = scores[:, : groups * depth].reshape(rows, depth, groups).max(axis=1)
    members = largest(maxima, count)[:, :, None] + groups * np.arange(depth)
    each = np.arange(rows)[:, None]
    rest = np.arange(groups * depth, size) + 0 * each
    columns = np.concatenate([members.reshape(rows, -1), rest], axis=1)
    found = scores.ravel().take(columns + each * size)
    return columns[each, np.argpartition(found, -count, axis=1)[:, -count:]]
