"""The protocols of the table of lists. Each cuts rows into some to train on, and questions."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from data_prep import protocols
from r3_keras import errors
from r3_keras.data import baskets, ids, repeats, splits
from r3_keras.data.events import SIDES, Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.requests import ItemLists, Requests
from r3_keras.data.times import DAY, NOW
from r3_keras.evaluation import list_metrics
from r3_keras.numerics import arrays

OF_REVIEWS, OF_ORDERS = protocols.SPLITS, ("order", "new", "cart")
SPLITS = (*OF_REVIEWS, *OF_ORDERS, "click")
_MAX_CART = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """Rows to train on, and what their lists are judged by.

    Attributes:
        data: The rows. Its validation part is empty.
        asked: Who asks, and the items that are relevant to each.
        requests: What each asks, in the indexes of the training rows.
    """

    data: Holdout
    asked: list_metrics.Questions
    requests: Requests

    @classmethod
    def of(cls, train: Events, held: Events, *, include_rated: bool = False) -> Stage:
        """Each user of `held` asks once, with no time."""
        protocols.require_rows(train, held)
        data = Holdout.apart(train.compact(), held.take(np.empty(0, int)).ratings_alone())
        asked = list_metrics.Questions.of(held).asked_now()
        requests = asked.requests(data.train.users)
        only = None if include_rated else "new"
        return cls(
            data, asked, dataclasses.replace(requests, include_rated=include_rated, only=only)
        )

    @classmethod
    def of_visitors(cls, train: Events, answers: Events, field: str, given: ItemLists) -> Stage:
        """Each row of `answers` is found from its `given` rows of `train`'s items, with no user."""
        names = ids.IdIndex.of([f"{number:09}" for number in range(len(answers))])
        each = dataclasses.replace(answers, users=names, user_rows=np.arange(len(answers)))
        stage = cls.of(train, each, include_rated=True)
        given = given.take(names.rows(stage.asked.relevant.users.keys))
        item_rows = stage.data.train.items.rows(train.items.keys)[given.item_rows]
        requests = Requests(
            user_rows=np.full(len(stage.requests), ids.UNKNOWN),
            times=np.full(len(stage.requests), NOW),
            include_rated=True,
        )
        lists: dict = {field: ItemLists(given.owners[item_rows >= 0], item_rows[item_rows >= 0])}
        return dataclasses.replace(stage, requests=dataclasses.replace(requests, **lists))

    @property
    def items(self) -> ids.IdIndex:
        """The training rows' items, and then any other relevant ones."""
        return self.data.train.items.union(self.asked.relevant.items)

    @property
    def key(self) -> tuple[object, ...]:
        """All that the lists depend on, besides the rows and the method."""
        requests, given = self.requests, self.requests.sessions + self.requests.carts
        digest = arrays.digest(requests.user_rows, given.owners, given.item_rows)
        how = requests.include_rated, len(requests.carts), self.data.train.sequence is None
        return self.asked.relevant.fingerprint, digest, *how


def of_reviews(
    rows: Events, test: Events | None, validation: Events | None, protocol: protocols.Protocol
) -> tuple[Stage, Stage]:
    """The stages for tuning and for the test, with one row for each pair."""

    def cut(rows: Events, parts: int) -> tuple[Events, Events]:
        held = protocol.held(rows, parts)
        kept, rest = rows.take(~held), rows.take(held)
        if protocol.split == "future":
            rest = _known_to(kept, rest, SIDES)
            rest = rest.take(np.unique(rest.user_rows, return_index=True)[1])
        return kept, rest

    rows = protocol.filtered(rows, protocols.Account(len(rows)), test=test, validation=validation)
    rows, test = cut(rows, 10) if test is None else (rows, test)
    if validation is None:
        return Stage.of(*cut(rows, 9)), Stage.of(rows, test)
    tuning = Stage.of(rows, validation := protocol.apart(validation, test))
    rows = rows.compact()
    rows = splits.in_order(rows.followed_by(splits.usable_validation(rows, validation)))
    return tuning, Stage.of(rows, test)


def _known_to(train: Events, later: Events, sides: Sequence[str]) -> Events:
    is_known = [(train.counts(side) > 0)[later.side(side)[0]] for side in sides]
    return later.take(np.logical_and.reduce(is_known))


def of_orders(rows: Events, split: str) -> tuple[Stage, Stage]:
    """The same for a log with repeats, cut at the start of the day of its 90th percentile."""
    if np.isnan(rows.times).any():
        raise errors.InputError(f"The split {split} needs a time on every row.")

    def cut(log: Events) -> tuple[Events, Stage]:
        is_later = log.times >= np.quantile(log.times, 0.9) // DAY * DAY
        earlier, later = log.take(~is_later), log.take(is_later)
        train = baskets.wanted(earlier, is_ordered=False)
        later = _known_to(train, baskets.wanted(later, is_ordered=False), ["item"])
        return earlier, _carts(train, later) if split == "cart" else _next_day(train, later, split)

    earlier, test = cut(splits.as_log(rows))
    return cut(earlier)[1], test


def _next_day(train: Events, later: Events, split: str) -> Stage:
    """Each known user's first day of purchases; under "new", less what they have had."""
    later = _known_to(train, later, ["user"])
    days = repeats.days(later)
    later = later.take(days == days[later.spans[0][later.user_rows]])
    if split == "new":
        later = later.take(~repeats.is_among(later.pair_keys(), train.pair_keys()))
    return Stage.of(train, later, include_rated=split == "order")


def _carts(train: Events, later: Events) -> Stage:
    """One item of each basket, by a hash, is found from a few of the others."""
    later = later.take(baskets.bounds(later)[1] > 1)
    hashes = arrays.hash_rows(later.pair_hashes(), later.times)
    later = later.take(np.lexsort([hashes, later.column("baskets")]))
    places = np.arange(len(later)) - baskets.bounds(later)[0]
    is_in_cart = (places > 0) & (places <= _MAX_CART)
    carts = ItemLists(arrays.places_among(places == 0)[is_in_cart], later.item_rows[is_in_cart])
    return Stage.of_visitors(train, later.take(places == 0), "carts", carts)


def of_clicks(rows: Events, test: Events | None) -> tuple[Stage, Stage]:
    """The same for sessions. Unless a `test` is given, it is the tenth of them that start last."""

    def cut(log: Events) -> tuple[Events, Events]:
        starts = np.full(len(log.users), np.inf)
        np.minimum.at(
            starts, log.user_rows, log.sort_times if log.sequence is None else log.sequence
        )
        is_later = starts[log.user_rows] > np.quantile(starts[np.isfinite(starts)], 0.9)
        return log.take(~is_later), log.take(is_later)

    def stage(earlier: Events, later: Events) -> Stage:
        train = baskets.wanted(earlier, is_ordered=True)
        later = baskets.wanted(splits.as_log(later), is_ordered=True)
        later = later.reindex(later.users, train.items)
        later = _known_to(train, later.take(later.item_rows >= 0), ["item"])
        places = arrays.places_in_runs(later.counts("user"))
        clicks = np.flatnonzero(places)
        seen = arrays.ranges(clicks - places[clicks], places[clicks])
        sessions = ItemLists(
            np.repeat(np.arange(len(clicks)), places[clicks]), later.item_rows[seen]
        )
        return Stage.of_visitors(train, later.take(clicks), "sessions", sessions)

    log = splits.as_log(rows)
    log, test = cut(log) if test is None else (log, test)
    return stage(*cut(log)), stage(log, test)
