"""Filters and hold-outs. None depends on the order of the rows in the file."""

import dataclasses
import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras import errors
from r3_keras.data import datasets, repeats
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

_ENOUGH_TO_VALIDATE = 2000


def order_of(reviews: datasets.Reviews) -> Array:
    """Sorts by user, then time. Ties fall by any `sequence`, or else by a hash of the IDs."""
    ties = reviews.pair_hashes() if reviews.sequence is None else reviews.sequence
    keys = (reviews.user_rows, reviews.sort_times, ties)
    return repeats.order_by(*keys, np.nan_to_num(reviews.ratings), reviews.text_hashes)


def as_sequence(reviews: datasets.Reviews) -> datasets.Reviews:
    """Takes the rows' order as each user's sequence, which their times must not contradict."""
    order = np.argsort(reviews.user_rows, kind="stable")
    backwards = (np.diff(reviews.times[order]) < 0) & (np.diff(reviews.user_rows[order]) == 0)
    if backwards.any():
        user = reviews.users.strings(reviews.user_rows[order[1:][backwards][:1]])[0]
        raise errors.InputError(
            f"The times of the user {errors.quote(user)} run backwards, against --ordered; drop "
            "that, or the times (--time-column none)."
        )
    return dataclasses.replace(reviews, sequence=np.arange(len(reviews)))


def in_order(reviews: datasets.Reviews) -> datasets.Reviews:
    """The rows by `order_of`."""
    return reviews.take(order_of(reviews))


def for_training(reviews: datasets.Reviews) -> datasets.Reviews:
    """Keeps the latest rating of each pair, in the order that methods expect."""
    return in_order(reviews.take(repeats.latest_of_pairs(reviews)))


def last_ratings(reviews: datasets.Reviews) -> Array:
    """Marks the last row of each user who has an earlier one. Rows must be `in_order`."""
    return arrays.ends_of_runs(reviews.user_rows) & (reviews.counts("user") > 1)[reviews.user_rows]


def _tenth(keys: Array) -> Array:
    """Marks the tenth of the rows whose keys hash lowest. Equal keys stay together."""
    hashes = arrays.mix(keys + np.uint64(1))
    count = max(len(keys) // 10, 1)
    return hashes < np.partition(hashes, count)[count] if len(keys) > 1 else np.zeros(1, bool)


def validation_rows(reviews: datasets.Reviews) -> Array:
    """Marks each user's last review with all its copies, where the user has another.

    Where users are few, each gives more, up to a fifth of their rows. Where under a twentieth of
    the users have two reviews, a tenth of the reviews is marked instead. Rows must be `in_order`.
    """
    keys, counts = repeats.review_keys(reviews), reviews.counts("user")
    each = min(len(reviews) // 10, _ENOUGH_TO_VALIDATE) // max(int(np.count_nonzero(counts)), 1)
    earlier = counts - np.maximum(np.minimum(counts // 5, each), 1)
    last = keys[arrays.places_in_runs(counts) >= earlier[reviews.user_rows]]
    held = pc.is_in(keys, pa.array(last)).to_numpy(zero_copy_only=False)  # Faster than `np.isin`.
    has_other = np.bincount(reviews.user_rows, ~held, len(reviews.users)) > 0
    enough = has_other.sum() >= 0.05 * np.count_nonzero(counts)
    return held & has_other[reviews.user_rows] if enough else _tenth(keys)


def hold_out(reviews: datasets.Reviews, held: Array) -> datasets.TrainingData:
    """Makes the marked rows the validation set."""
    return datasets.TrainingData(reviews.take(~held).compact(), reviews.held_out(held))


def core(reviews: datasets.Ratings, least: int, *, single_pass: bool = False) -> Array:
    """The positions of the rows whose user and item both have at least `least` ratings."""
    kept = np.arange(len(reviews))
    users, items = reviews.user_rows, reviews.item_rows
    while True:
        enough = (np.bincount(users) >= least)[users] & (np.bincount(items) >= least)[items]
        kept, users, items = kept[enough], users[enough], items[enough]
        if single_pass or enough.all():
            return kept


@dataclasses.dataclass(frozen=True, kw_only=True)
class Protocol:
    """How reviews become a split (the paper's section 4). The defaults filter nothing.

    Attributes:
        since: The first day kept, as YYYY-MM-DD in UTC.
        core: The least number of ratings of every user and item.
        single_pass: Applies `core` once. Unspecified in the paper: we repeat it until it holds.
        keep_repeats: Keeps repeated pairs and copies of a review, as the paper did. They leak.
    """

    since: str | None = None
    core: int = 1
    single_pass: bool = False
    keep_repeats: bool = False

    def __post_init__(self) -> None:
        errors.at_least(1, core=self.core)
        self._first_second()

    def _first_second(self) -> float:
        try:
            day = datetime.date.fromisoformat(self.since or "1970-01-01")
        except ValueError:
            raise errors.InputError(
                f"since must be a date such as 2013-01-01, got {errors.quote(self.since)}."
            ) from None
        return (day - datetime.date(1970, 1, 1)).total_seconds()

    def apply(
        self, reviews: datasets.Reviews, test: datasets.Reviews | None = None
    ) -> "tuple[datasets.Split, Account]":
        """Filters and splits. The test is `test` if given, or else each user's last rating."""
        account = Account(rows_read=len(reviews))
        if np.isnan(reviews.ratings).any():
            reviews = account.keep(reviews, ~np.isnan(reviews.ratings), "no rating")
        test = test if test is None else test.rated()
        if self.since:
            recent = reviews.times >= self._first_second()
            reviews = account.keep(reviews, recent, f"before {self.since} or with no time")
        if not self.keep_repeats:
            reviews = account.keep(reviews, repeats.latest_of_pairs(reviews), "repeated pairs")
            reviews = account.keep(reviews, repeats.one_of_copies(reviews), "copies of a review")
            if test is not None:
                reviews = account.keep(reviews, ~repeats.have_twins(reviews, test), "in the test")
        if self.core > 1:
            kept = core(reviews, self.core, single_pass=self.single_pass)
            reviews = account.keep(reviews, kept, f"outside the {self.core}-core")
        reviews = in_order(reviews.compact())
        account.users, account.items = len(reviews.users), len(reviews.items)
        if test is None:
            last = last_ratings(reviews)
            test, reviews = reviews.take(last), reviews.take(~last)
        data = hold_out(reviews, _tenth(reviews.pair_hashes()))
        if not len(test) or not len(data.validation):
            raise errors.InputError(
                "The split leaves no test or no validation row: it needs users with at least "
                "two ratings each."
            )
        if self.keep_repeats:
            account.twin_share = float(repeats.have_twins(test, reviews).mean())
        return datasets.Split(data, in_order(test).held_out(np.arange(len(test)))), account


@dataclasses.dataclass
class Account:
    """What each step of a protocol removed, and what is left."""

    rows_read: int
    removed: dict[str, int] = dataclasses.field(default_factory=dict)
    users: int = 0
    items: int = 0
    twin_share: float | None = None

    @property
    def ratings(self) -> int:
        """The rows left after every step."""
        return self.rows_read - sum(self.removed.values())

    def keep(self, reviews: datasets.Reviews, rows: Array, step: str) -> datasets.Reviews:
        """Takes `rows`, and counts the others against `step`."""
        kept = reviews.take(rows)
        self.removed[step] = len(reviews) - len(kept)
        if not len(kept):
            steps = "; ".join(f"{name}: {count:,}" for name, count in self.removed.items())
            raise errors.InputError(
                f'No row is left after the step "{step}". Of {self.rows_read:,} rows, removed '
                f"were {steps}. Relax that step."
            )
        return kept
