"""The baskets that the list model holds out, and the requests that they answer.

The newest baskets are the future, which a shop asks about. Some users' last baskets are spread
over the past, so that there is more than one run of trends to learn from. Each basket is asked for
in the ways that a shop asks: as the user arrives, ahead of their visit, for a stranger, after a
short session, and with a part of it in the cart.
"""

import dataclasses

import numpy as np

from r3_keras.data import baskets, ids, repeats
from r3_keras.data.events import Events
from r3_keras.data.requests import ItemLists, Requests
from r3_keras.lists import popularity, recent
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# What is held out. More of either would steady the choices, and leave the first fit less to learn.
_NEWEST_SHARE, _PAST_USERS, _ENOUGH_BASKETS = 0.04, 8000, 4000
# A user with one basket would lose all their rows, so only one such user in this many gives theirs.
_ONE_IN = 10
# The most requests of each kind. They bound the time that the re-ranker's training takes.
_ON_ARRIVAL, _AHEAD, _STRANGERS, _SESSIONS, _CARTS = 3000, 5000, 500, 500, 3000
# A request ahead comes up to this share of the rows before its basket. Each basket gets a few
# draws of that time, and those that fall before the user's previous basket are dropped.
_MAX_LEAD, _DRAWS = 0.04, 4
_MAX_SESSION, _MAX_CART = 3, 5
# A request reads all of its user's rows. So that a crawler's account cannot fill the requests, and
# the memory, a user's rows times the baskets that are asked for come to at most this.
_MAX_ROWS_READ = 500_000


def newest_rows(events: Events) -> Array:
    """Marks the newest few hundredths of the rows, each counting as its user's do."""
    if not events.has_times:
        return np.zeros(len(events), bool)
    weights = popularity.user_weights(events)[events.user_rows] * ~np.isnan(events.times)
    ticks = events.ticks[1]
    total = np.cumsum(np.bincount(ticks, weights))
    return ticks > np.searchsorted(total, (1 - _NEWEST_SHARE) * total[-1])


def _last_baskets(events: Events) -> Array:
    """Marks each user's last basket, or where users are few, up to a tenth of their baskets."""
    numbers, (starts, counts) = events.column("baskets"), events.spans
    newest = numbers[(starts + counts - 1)[events.user_rows]]
    of_user = newest - numbers[starts[events.user_rows]] + 1
    taken = np.maximum(np.minimum(of_user // 10, _ENOUGH_BASKETS // np.count_nonzero(counts)), 1)
    is_last = newest - numbers < taken
    # The copies of a review stay together.
    keys = repeats.review_keys(events)
    is_last |= repeats.is_among(keys, keys[is_last & (keys != events.pair_hashes())])
    return np.isin(numbers, numbers[is_last])


def held_rows(events: Events) -> Array:
    """Marks the `newest_rows`, and the last baskets of some users. Baskets stay whole."""
    is_last, hashes = _last_baskets(events), events.users.hashes()
    if events.has_times:
        is_last &= ~np.isnan(events.times)
    keeps_rows = np.bincount(events.user_rows, ~is_last, len(events.users)) > 0
    can_give = keeps_rows | (hashes % _ONE_IN == 0)
    users = np.flatnonzero(can_give & (np.bincount(events.user_rows, is_last, len(hashes)) > 0))
    is_chosen = np.zeros(len(events.users), bool)
    is_chosen[users[np.argsort(hashes[users])[:_PAST_USERS]]] = True
    held = newest_rows(events) | (is_last & is_chosen[events.user_rows])
    return held if not held.all() else ~held


def merged(train: Events, held: Events) -> tuple[Events, Array]:
    """Both as one log, with the baskets numbered anew; and marks for the held-out rows."""
    log = dataclasses.replace(train, texts=None).followed_by(held)
    order = repeats.order_by(log.user_rows, log.sort_times)
    log, is_held = log.take(order), order >= len(train)
    keys = 2 * np.append(train.column("baskets"), held.column("baskets"))[order] + is_held
    numbers = np.cumsum(np.diff(keys, prepend=keys[:1]) != 0, dtype=np.int32)
    return dataclasses.replace(log, baskets=numbers), is_held


@dataclasses.dataclass(frozen=True, eq=False)
class Questions:
    """Requests in order of time, with their answers.

    Attributes:
        requests: What is asked.
        relevant: The items of the basket that followed each.
        strengths: Those rows' strengths.
        user_rows: [requests] whose basket that was, even where the request does not say.
        is_on_arrival: [requests] marks those that a user makes as they arrive.
    """

    requests: Requests
    relevant: ItemLists
    strengths: Array
    user_rows: Array
    is_on_arrival: Array


@dataclasses.dataclass(frozen=True)
class _Asked:
    """One kind of request. Each array has a value for each, as has a number for all."""

    firsts: Array  # The position of the basket's first row.
    times: Array
    knows_user: Array | bool = True
    looks_ahead: Array | bool = False
    session_lengths: Array | int = 0
    cart_sizes: Array | int = 0


def _asked_for(log: Events, firsts: Array) -> Array:
    """Of these baskets, by their rising first rows: each user's latest, and at least one."""
    user_rows = log.user_rows[firsts]
    later = np.searchsorted(user_rows, user_rows, "right") - 1 - np.arange(len(firsts))
    return firsts[later < np.maximum(_MAX_ROWS_READ // log.spans[1][user_rows], 1)]


def _kinds_of_request(log: Events, is_held: Array, window: recent.Window) -> list[_Asked]:
    """Those on arrival come first."""
    rng, (starts, sizes) = np.random.default_rng(0), baskets.bounds(log)
    times, firsts = window.times_of(log), _asked_for(log, np.unique(starts[is_held]))
    earlier_rows = np.arange(len(log)) - log.spans[0][log.user_rows]
    previous_times = np.where(earlier_rows > 0, np.roll(times, 1), -np.inf)

    def some(count: int, *columns: Array) -> list[Array]:
        chosen = rng.permutation(len(columns[0]))[:count]
        return [column[chosen] for column in columns]

    (arriving,) = some(_ON_ARRIVAL if window.clock else _ON_ARRIVAL + _AHEAD, firsts)
    kinds = [_Asked(arriving, times[arriving])]
    visits, visit_times, is_ahead = firsts, times[firsts], np.zeros(len(firsts), bool)
    is_session = earlier_rows[firsts] > 0
    if window.clock:
        rising, drawn = np.sort(times[np.isfinite(times)]), np.repeat(firsts, _DRAWS)
        leads = 1 + (rng.random(len(drawn)) * _MAX_LEAD * len(rising)).astype(int)
        asked_at = rising[np.maximum(np.searchsorted(rising, times[drawn]) - leads, 0)]
        is_next = previous_times[drawn] <= asked_at
        has_rows = is_next & (earlier_rows[drawn] > 0)
        coming, early_times = some(_AHEAD, drawn[has_rows], asked_at[has_rows])
        kinds.append(_Asked(coming, early_times, looks_ahead=True))
        visits = np.append(firsts, drawn[is_next])
        visit_times = np.append(visit_times, asked_at[is_next])
        is_ahead = np.arange(len(visits)) >= len(firsts)
        gaps = times[firsts] - np.where(
            np.isfinite(previous_times[firsts]), previous_times[firsts], np.nan
        )
        is_session &= recent.ages_of(gaps) <= window.clock.min_age
    strangers, stranger_times, is_ahead = some(_STRANGERS, visits, visit_times, is_ahead)
    kinds.append(_Asked(strangers, stranger_times, knows_user=False, looks_ahead=is_ahead))

    (browsing,) = some(_SESSIONS, firsts[is_session])
    lengths = rng.integers(1, np.minimum(earlier_rows[browsing], _MAX_SESSION) + 1)
    kinds.append(_Asked(browsing, times[browsing], knows_user=False, session_lengths=lengths))

    # Half of the carts are a visitor's, so a basket can be asked for twice.
    large = firsts[sizes[firsts] > 1]
    carts, knows_user = some(_CARTS, np.tile(large, 2), np.repeat([True, False], len(large)))
    cart_sizes = rng.integers(1, np.minimum(sizes[carts] - 1, _MAX_CART) + 1)
    return [*kinds, _Asked(carts, times[carts], knows_user=knows_user, cart_sizes=cart_sizes)]


def questions(log: Events, is_held: Array, window: recent.Window) -> Questions:
    """Every kind of request for the held-out baskets of a `merged` log."""
    kinds = _kinds_of_request(log, is_held, window)
    order = np.argsort(np.concatenate([kind.times for kind in kinds]), kind="stable")

    def joined(name: str) -> Array:
        values = [np.broadcast_to(getattr(kind, name), len(kind.firsts)) for kind in kinds]
        return np.concatenate(values)[order]

    firsts, knows_user = joined("firsts"), joined("knows_user")
    session_lengths, cart_sizes = joined("session_lengths"), joined("cart_sizes")
    each, user_rows = np.arange(len(firsts)), log.user_rows[firsts]
    sizes = baskets.bounds(log)[1][firsts]
    seen = arrays.ranges(firsts - session_lengths, session_lengths)
    # Each basket's rows are shuffled, and the first few go into the cart.
    owners, rows = np.repeat(each, sizes), arrays.ranges(firsts, sizes)
    rows = rows[np.argsort(owners + np.random.default_rng(0).random(len(rows)))]
    is_in_cart = arrays.places_in_runs(sizes) < cart_sizes[owners]
    requests = Requests(
        user_rows=np.where(knows_user, user_rows, ids.UNKNOWN),
        times=joined("times"),
        sessions=ItemLists(np.repeat(each, session_lengths), log.item_rows[seen]),
        carts=ItemLists(owners[is_in_cart], log.item_rows[rows[is_in_cart]]),
        history_lengths=np.where(knows_user, firsts - log.spans[0][user_rows], 0),
        looks_ahead=joined("looks_ahead"),
    )
    answers = rows[~is_in_cart]
    return Questions(
        requests=requests,
        relevant=ItemLists(owners[~is_in_cart], log.item_rows[answers]),
        strengths=log.column("strengths")[answers],
        user_rows=user_rows,
        is_on_arrival=order < len(kinds[0].firsts),
    )
