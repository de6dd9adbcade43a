"""A request as the list model sees it: the user's latest items, and how long ago they were."""

from __future__ import annotations

import dataclasses

import numpy as np

from r3_keras.data import datasets
from r3_keras.data import history as history_module
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# A gap is counted in doublings of an hour, up to `LONGEST_GAP`. An empty slot has `NO_GAP`.
LONGEST_GAP, NO_GAP = 16, 17
_LEAST_PULL = 0.1


def present_of(rows: datasets.Reviews) -> float:
    """The time of the newest row, unless one account stands alone a month after all the others.

    That is a wrong date, which must not make everyone else look long gone.
    """
    times = rows.sort_times
    others = times[rows.user_rows != rows.user_rows[times.argmax()]].max(initial=-np.inf)
    is_alone = np.isfinite(others) and times.max() > others + 30 * datasets.DAY
    return float(others if is_alone else times.max())


def gaps_of(seconds: Array) -> Array:
    """Lengths of time as gaps. An unknown one is the longest."""
    return np.fmin(np.log2(1 + np.maximum(seconds, 0) / 3600), LONGEST_GAP).astype(np.int32)


@dataclasses.dataclass(frozen=True)
class Window:
    """How a history is read.

    Attributes:
        slots: How many of the latest items count.
        is_sequence: Whether their order means anything. If not, they are a set.
        newest: The time of the newest row, or NaN where the rows have no times to tell apart.
        liking: The lowest rating, and the one from which an item pulls in full.
        shortest_gap: The shortest that training saw often. A shorter one counts as that.
        present: From `present_of`. By default, gaps run up to it.
    """

    slots: int
    is_sequence: bool
    newest: float
    liking: tuple[float, float]
    shortest_gap: int = 0
    present: float = np.nan

    def pulls(self, ratings: Array) -> Array:
        """How hard items pull: a tenth at the lowest rating, and in full with none."""
        low, full = self.liking
        share = np.where(ratings < full, (ratings - low) / ((full - low) or 1), 1)
        return (_LEAST_PULL + (1 - _LEAST_PULL) * np.maximum(share, 0)).astype(np.float32)

    def read(
        self, history: history_module.History, places: Array, lengths: Array, moments: Array
    ) -> Recent:
        """The requests whose slots hold the history's rows `places`, as far as `lengths` go."""
        filled = np.arange(self.slots) < lengths[:, None]
        places = places * filled
        is_default = moments == np.nextafter(self.newest, np.inf)
        ends = np.where(is_default, np.fmin(self.present, moments), moments)
        gaps = np.maximum(gaps_of(ends[:, None] - history.times[places]), self.shortest_gap)
        gaps *= not np.isnan(self.newest)
        return Recent(
            items=history.item_rows[places],
            pulls=self.pulls(history.ratings[places]) * filled,
            gaps=np.where(filled, gaps, NO_GAP).astype(np.int32),
            lengths=lengths,
            moments=moments,
        )

    def of_users(self, history: history_module.History, user_rows: Array, moments: Array) -> Recent:
        """Each user's latest rows up to their moment. An unknown user has none."""
        starts, lengths = (values[user_rows] for values in history.spans)
        if (moments < self.newest).any():
            who, places = history.rows_of(user_rows)
            lengths = lengths - np.bincount(
                who[history.times[places] > moments[who]], None, len(starts)
            )
        places = (starts + lengths)[:, None] - 1 - np.arange(self.slots)
        return self.read(history, places, lengths, moments)


@dataclasses.dataclass(frozen=True, eq=False)
class Recent:
    """A block of requests. Slots run from the newest item back.

    Attributes:
        items: [requests, slots] item rows.
        pulls: [requests, slots] how hard each pulls; 0 for an empty slot.
        gaps: [requests, slots] how long ago each was.
        lengths: [requests] how many rows each user had by then.
        moments: [requests] Unix seconds; infinite where the rows have no times.
    """

    items: Array
    pulls: Array
    gaps: Array
    lengths: Array
    moments: Array

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, rows: Array | slice) -> Recent:
        """Some of the requests."""
        return Recent(*(values[rows] for values in vars(self).values()))

    def followed_by(self, counts: Array, item_rows: Array, gap: int) -> Recent:
        """With each request's `counts` items just seen, which lie end to end and oldest first."""
        slots = np.arange(self.items.shape[1]) - counts[:, None]
        is_old, old = slots >= 0, np.maximum(slots, 0)
        new = np.append(item_rows, 0)[np.maximum(arrays.starts_of(counts)[:, None] - 1 - slots, 0)]
        items, pulls, gaps = (
            np.where(is_old, np.take_along_axis(values, old, 1), fresh).astype(values.dtype)
            for values, fresh in ((self.items, new), (self.pulls, 1), (self.gaps, gap))
        )
        return Recent(items, pulls, gaps, self.lengths + counts, self.moments)
