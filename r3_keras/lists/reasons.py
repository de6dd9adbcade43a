"""What put an item on one request's list. Each finding is checked against the log."""

import dataclasses

import numpy as np

from r3_keras.data import kinds
from r3_keras.data.events import Events
from r3_keras.data.requests import Requests
from r3_keras.data.times import DAY
from r3_keras.lists import recent
from r3_keras.lists.candidates import Candidates
from r3_keras.lists.evidence import Evidence
from r3_keras.lists.recommender import Recommender
from r3_keras.numerics.arrays import Array

# A smaller fall in the score, which is in log odds, is too slight to give as a reason.
_MIN_FALL = 0.15
# Where several items say the same, none is missed much. If the score falls this far without them
# all, those that are missed most are the reason.
_MIN_JOINT_FALL = 2.0
# A fall below this is no fall at all.
_ROUNDING = 1e-3
# A sentence with more items is hard to read.
_MAX_CAUSES = 2
# "Often", "popular" and "about every" are said of no fewer customers, or days, than this.
_OFTEN = 3
# A popular item is among this share of those that anyone had in the period.
_POPULAR_SHARE = 0.1


@dataclasses.dataclass(frozen=True)
class Cause:
    """A recent item that lifts the listed one.

    Attributes:
        item_row: The recent item.
        fall: How far the score falls without it.
        is_in_cart: Whether it is in the request's cart.
    """

    item_row: int
    fall: float
    is_in_cart: bool


def causes(recommender: Recommender, request: Requests, item_row: int) -> list[Cause]:
    """The recent items of one request that raise this item's score most, by leaving each out."""
    tables, log, request = recommender.tables, recommender.log, recommender.on_clock(request)
    slots = tables.window.slots
    # One slot more, since leaving an item out lets an older one in.
    whole = dataclasses.replace(tables.window, slots=slots + 1).of_requests(log.wanted, request)
    count = min(int(whole.lengths[0]), slots)
    # A history without each item, then without them all, and last the true one.
    left_out = (*range(count), slots, slots)
    kept = np.array([np.delete(np.arange(slots + 1), slot) for slot in left_out])
    length = whole.lengths[0]
    histories = recent.RecentItems(
        items=whole.items[0][kept],
        weights=whole.weights[0][kept],
        ages=whole.ages[0][kept],
        places=recent.places_of(whole.places[0][kept]),
        lengths=np.array([*[length - 1] * count, 0, length]),
        times=np.repeat(whole.times, len(kept)),
    )
    histories.weights[-2], histories.ages[-2] = 0, recent.EMPTY
    evidence = Evidence(tables, log, request.take(np.zeros(len(kept), int)), histories)
    # A score means something only beside its rivals', so their mean is taken off.
    rivals = np.append(Evidence(tables, log, request).candidates().item_rows, item_row)
    candidates = Candidates(np.tile(rivals, (len(kept), 1)), len(tables.vectors))
    scores = evidence.scores(candidates)
    leads = scores[candidates.item_rows == item_row] - scores.mean(axis=1)
    # An item that the user had several times lifts by all of them.
    others, places = np.unique(whole.items[0, :count], return_inverse=True)
    falls = np.bincount(places, leads[-1] - leads[:-2], len(others))
    least = _MIN_FALL if leads[-1] - leads[-2] < _MIN_JOINT_FALL else _ROUNDING
    chosen = [at for at in np.argsort(-falls) if falls[at] >= least and others[at] != item_row]
    return [
        Cause(
            item_row=int(others[at]),
            fall=float(falls[at]),
            is_in_cart=others[at] in request.carts.item_rows,
        )
        for at in chosen[:_MAX_CAUSES]
    ]


def are_often_together(recommender: Recommender, first: int, second: int) -> bool:
    """Whether several customers bought the two items in one basket."""
    events = recommender.log.wanted

    def purchases(item_row: int) -> Array:
        rows = np.flatnonzero(events.item_rows == item_row)
        return rows[is_purchase(events.take(rows))]

    numbers, of_first = events.column("baskets"), purchases(first)
    is_shared = np.isin(numbers[of_first], numbers[purchases(second)])
    return len(np.unique(events.user_rows[of_first[is_shared]])) >= _OFTEN


def is_purchase(events: Events) -> Array:
    """Marks the rows that are known to be purchases. A plain log could as well be of clicks."""
    if events.kinds is None:
        return np.full(len(events), events.orders is not None)
    return events.kinds == kinds.PURCHASE


def own_rows(recommender: Recommender, request: Requests, item_row: int) -> Events:
    """The user's rows of one item before their request, oldest first."""
    events = recommender.log.wanted
    (start,), (length,) = recommender.on_clock(request).spans(events)
    return events.take(start + np.flatnonzero(events.item_rows[start : start + length] == item_row))


def usual_days_between(rows: Events) -> int | None:
    """The median number of days between these rows; None where they are too few for a habit."""
    days = np.unique(rows.times[~np.isnan(rows.times)] // DAY)
    return round(np.median(np.diff(days))) if len(days) >= _OFTEN else None


def is_popular(recommender: Recommender, request: Requests, item_row: int, *, lately: bool) -> bool:
    """Whether it is among the items with most users: in the week before the request, or ever."""
    events = recommender.week_before(request) if lately else recommender.log.wanted
    counts = events.counts("item") if lately else recommender.log.rows_per_item
    if (counts > counts[item_row]).sum() >= _POPULAR_SHARE * (counts > 0).sum():
        return False
    return len(np.unique(events.user_rows[events.item_rows == item_row])) >= _OFTEN
