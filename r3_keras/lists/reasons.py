"""Which of a user's recent items put an item on their list, found by leaving out each in turn."""

import dataclasses

import numpy as np

from r3_keras.data.requests import Requests
from r3_keras.lists.recent import RecentItems
from r3_keras.lists.recommender import Recommender

# A smaller fall in the score, which is in log odds, is too slight to give as a reason.
_MIN_FALL = 0.15
# A sentence with more items is hard to read.
_MAX_CAUSES = 2


@dataclasses.dataclass(frozen=True)
class Cause:
    """A recent item, how far the score falls without it, and whether the user liked it."""

    item_row: int
    fall: float
    liked: bool


def causes(recommender: Recommender, request: Requests, item_row: int) -> list[Cause]:
    """The recent items of one request that raise this item's score most."""
    slots = recommender.tables.window.slots
    # One slot more, since leaving an item out lets an older one in.
    wider = dataclasses.replace(recommender.tables.window, slots=slots + 1)
    whole = wider.of_requests(recommender.history.latest, recommender.on_clock(request))
    count = min(int(whole.lengths[0]), slots)
    # A history without each item, and last the true one.
    kept = np.array([np.delete(np.arange(slots + 1), slot) for slot in (*range(count), slots)])
    histories = RecentItems(
        items=whole.items[0][kept],
        weights=whole.weights[0][kept],
        ages=whole.ages[0][kept],
        lengths=np.append(np.repeat(whole.lengths - 1, count), whole.lengths),
        times=np.repeat(whole.times, count + 1),
    )
    scores = recommender.scores(histories)[:, item_row]
    falls = scores[-1] - scores[:-1]
    found = [
        Cause(int(whole.items[0, slot]), float(falls[slot]), bool(whole.weights[0, slot] == 1))
        for slot in np.argsort(-falls)
        if falls[slot] >= _MIN_FALL and whole.items[0, slot] != item_row
    ]
    return found[:_MAX_CAUSES]
