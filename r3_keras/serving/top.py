"""The best items for each user: exact, in blocks, and skipping what provably cannot win."""

import numpy as np

from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

_CHUNK = 1024


class Ranker:
    """Ranks candidate items by the dot product of `FactorModel.vectors`.

    Items are scanned by falling offset. A chunk is skipped for a user when its largest offset plus
    the product of the largest factor lengths cannot beat what that user already has.
    """

    def __init__(self, items: Array, candidates: Array) -> None:
        self._rows = candidates[np.argsort(-items[candidates, 1], kind="stable")]
        self._places = np.full(len(items), -1)
        self._places[self._rows] = np.arange(len(self._rows))
        self._items = items[self._rows]
        self._lengths = np.linalg.norm(self._items[:, 2:], axis=1)

    def best(
        self, users: Array, rated: tuple[Array, Array], count: int
    ) -> tuple[Array, Array, Array]:
        """The top items of a block of users.

        Args:
            users: [users, width] vectors.
            rated: The (position in the block, item row) pairs to leave out.
            count: The most items for each user.

        Returns:
            Positions in the block, item rows and dot products, by user and then best first.
        """
        seen_places = self._places[rated[1]]
        order = np.argsort(seen_places)
        seen_users, seen_places = rated[0][order], seen_places[order]
        lengths = np.linalg.norm(users[:, 2:], axis=1) * 1.001  # Room for rounding.
        floor = np.full(len(users), -np.inf, np.float32)
        found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
        for number, part in enumerate(arrays.slices(len(self._rows), max(_CHUNK, 2 * count))):
            reach = users[:, 0] + self._items[part.start, 1] + lengths * self._lengths[part].max()
            active = np.flatnonzero(reach + 1e-5 * np.abs(reach) >= floor)
            if len(active):
                scores = users[active] @ self._items[part].T
                low, high = np.searchsorted(seen_places, [part.start, part.stop])
                at = np.minimum(np.searchsorted(active, seen_users[low:high]), len(active) - 1)
                hit = active[at] == seen_users[low:high]
                scores[at[hit], seen_places[low:high][hit] - part.start] = -np.inf
                bar = floor[active]
                if number == 0 and scores.shape[1] > count:
                    bar = np.nextafter(np.partition(scores, -count, axis=1)[:, -count], -np.inf)
                better = np.flatnonzero(scores > bar[:, None])
                who, what = np.divmod(better, scores.shape[1])
                found.append((active[who], what + part.start, scores.ravel()[better]))
            if (
                number & (number + 1) == 0
            ):  # Floors rise ever more slowly, so merge ever less often.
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
    if depth < 3:
        return np.argpartition(scores, -count, axis=1)[:, -count:]
    groups = size // depth
    maxima = scores[:, : groups * depth].reshape(rows, depth, groups).max(axis=1)
    members = largest(maxima, count)[:, :, None] + groups * np.arange(depth)
    rest = np.tile(np.arange(groups * depth, size), (rows, 1))
    columns = np.hstack([members.reshape(rows, -1), rest])
    return np.take_along_axis(columns, largest(np.take_along_axis(scores, columns, 1), count), 1)
