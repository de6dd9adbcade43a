"""The score of a format 2 model's lists, as a re-ranker with no hidden layer.

That score was linear in some of today's signals. Its weights were the sum of eight rows, each times
one feature of the request, and those features are nearly linear in today's signals too.
"""

import dataclasses

import numpy as np

from r3_keras.lists import popularity, signals
from r3_keras.lists.reranker import Reranker
from r3_keras.numerics.arrays import Array

_SUMS = ("last_few", "all", "newest")
_TERMS = (
    *("network", "gated_popularity", *popularity.NAMES),
    *(f"{table}_{name}" for table in ("followers", "lookalikes") for name in _SUMS),
)


def as_reranker(blend: Array, *, has_clock: bool) -> Reranker:
    """From the stored [features, terms] weights."""
    rows = [signals.weights(**dict(zip(_TERMS, row, strict=True))) for row in blend]
    history, just_active, away, length, visitor, live, live_away, stale = rows
    # These two applied after the newest row, which is when a served model is asked.
    live, live_away = has_clock * (live + stale), has_clock * live_away
    added = {
        "has_history": history + live - 0.7 * length - visitor,
        "history_length": length / 3,  # The feature was this signal / 3 - 0.7.
        "time_away": away + live_away,
        "is_just_active": just_active,
    }
    cross = np.array([added.get(name, 0 * visitor) for name in signals.OF_REQUESTS], np.float32)
    return dataclasses.replace(Reranker.of_linear(visitor), cross=cross)
