"""What a user's own rows say of their coming back for each item that they have had."""

import dataclasses

import numpy as np

from r3_keras.data.events import Events
from r3_keras.data.requests import ItemLists, Requests
from r3_keras.data.times import DAY
from r3_keras.lists.recent import Window
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays

# In a faded frequency, each basket counts this much of the next: about the last 2, 5 and 20 matter.
_FADES = {"frequency_fast": 0.5, "frequency_medium": 0.8, "frequency_slow": 0.95}
PAIR_SIGNALS = (
    "is_own",
    "times_had",  # The logarithm of the number of baskets with the item.
    "share_of_baskets",
    *_FADES,
    "baskets_since",  # The logarithm of the number of baskets since its last.
    "days_since",  # The same for days.
    "overdue",  # The logarithm of those days over the usual days between; 0 if had once.
    "strength",  # That of its last row: 1 for a purchase, and less for a view or a low rating.
)
REQUEST_SIGNALS = (
    "baskets",  # The logarithm of the user's number of baskets.
    "basket_size",  # The logarithm of their mean size.
    "user_repeat_rate",  # The share of the user's rows that were repeats.
)


@dataclasses.dataclass(frozen=True, eq=False)
class OwnItems:
    """Each request's distinct own items, with a value of each signal for each pair or request."""

    pairs: ItemLists
    pair_signals: Arrays
    request_signals: Arrays

    @classmethod
    def of(cls, events: Events, requests: Requests, window: Window) -> OwnItems:
        """From each user's wanted rows before their request, and from their session."""
        rows, baskets_back, seconds_back, strengths = _rows_of(events, requests, window)
        # The sort is stable, and a user's rows run oldest first, so each pair's do too.
        keys = rows.keys(len(events.items))
        order = np.argsort(keys, kind="stable")
        ends = np.flatnonzero(arrays.ends_of_runs(keys[order]))
        counts = np.diff(ends, prepend=-1)
        first, last = order[ends - counts + 1], order[ends]
        pairs = ItemLists(rows.owners[last], rows.item_rows[last])

        def summed(values: Array) -> Array:
            return np.bincount(np.repeat(np.arange(len(ends)), counts), values[order], len(ends))

        baskets = np.zeros(len(requests))
        np.maximum.at(baskets, pairs.owners, baskets_back[first] + 1.0)
        days = np.nan_to_num(seconds_back[last] / DAY)
        usual_days = np.nan_to_num(seconds_back[first] / DAY - days) / np.maximum(counts - 1, 1)
        powers = np.arange(baskets_back.max(initial=0) + 1)
        pair_signals = {
            "is_own": np.ones(len(ends)),
            "times_had": np.log(counts),
            "share_of_baskets": counts / (baskets[pairs.owners] + 1),
            **{
                name: np.sqrt((1 - fade) * summed((fade**powers)[baskets_back] * strengths))
                for name, fade in _FADES.items()
            },
            "baskets_since": np.log1p(baskets_back[last]),
            "days_since": np.log1p(days),
            "overdue": np.where(counts > 1, np.log((days + 1) / (np.abs(usual_days) + 1)), 0),
            "strength": strengths[last],
        }
        lengths, distinct = rows.counts(len(requests)), pairs.counts(len(requests))
        request_signals = {
            "baskets": np.log1p(baskets),
            "basket_size": np.log1p(lengths / np.maximum(baskets, 1)),
            "user_repeat_rate": (lengths - distinct) / np.maximum(lengths, 1),
        }
        return cls(pairs, pair_signals, request_signals)

    def most_frequent(self, count: int, is_listable: Array) -> Array:
        """[requests, at most `count`] of the marked pairs' items, best first, with -1 for none."""
        chosen = np.flatnonzero(is_listable)
        owners = self.pairs.owners[chosen]
        # A frequency is below 1, so one key sorts by request and then by falling frequency.
        chosen = chosen[np.argsort(2 * owners - self.pair_signals["frequency_slow"][chosen])]
        requests = len(self.request_signals["baskets"])
        return arrays.padded(owners, self.pairs.item_rows[chosen], requests, count)


def _rows_of(
    events: Events, requests: Requests, window: Window
) -> tuple[ItemLists, Array, Array, Array]:
    """The rows; and for each, the baskets and the seconds since it, and its strength."""
    (starts, lengths), sessions = requests.spans(events), requests.sessions
    owners, positions = np.repeat(np.arange(len(requests)), lengths), arrays.ranges(starts, lengths)
    numbers, seen = events.column("baskets"), sessions.counts(len(requests))
    newest = numbers.take(starts + lengths - 1, mode="clip") + seen
    seconds_back = np.maximum(window.seconds(requests.times)[owners] - events.times[positions], 0)
    strengths = window.weights(events.ratings[positions]) * events.column("strengths")[positions]
    return (
        ItemLists(owners, events.item_rows[positions]) + sessions,
        np.append(
            newest[owners] - numbers[positions],
            seen[sessions.owners] - 1 - arrays.places_in_runs(seen),
        ),
        np.append(seconds_back, np.zeros(len(sessions))),
        np.append(strengths, np.ones(len(sessions))),
    )
