"""How reviews become a split for an experiment: the filters, then the test and validation rows."""

import dataclasses
import datetime

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.data import repeats, splits
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.numerics.arrays import Array

SPLITS = ("last", "random", "future")


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """What a method may see, and the test rows, which it may not."""

    data: Holdout
    test: Events


def hold_out(events: Events, held: Array) -> Holdout:
    """The rows marked `held` are the validation rows, and are never trained on."""
    return _holdout(events.take(~held), events.take(held))


def _holdout(train: Events, validation: Events) -> Holdout:
    """No table refits, and its held-out rows have IDs and ratings alone."""
    return Holdout.apart(train.compact(), validation.ratings_alone())


def core(reviews: Events, least: int, *, single_pass: bool = False) -> Array:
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
        split: The test is each user's "last" row, as in the paper; a "random" tenth; or the
            "future", which is the newest tenth.
    """

    since: str | None = None
    core: int = 1
    single_pass: bool = False
    keep_repeats: bool = False
    split: str = "last"

    def __post_init__(self) -> None:
        errors.at_least(1, core=self.core)
        errors.one_of(SPLITS, split=self.split)
        self._first_second()

    def _first_second(self) -> float:
        try:
            day = datetime.date.fromisoformat(self.since or "1970-01-01")
        except ValueError:
            raise errors.InputError(
                f"since must be a date such as 2013-01-01, got {errors.quote(self.since)}."
            ) from None
        return (day - datetime.date(1970, 1, 1)).total_seconds()

    def filtered(self, reviews: Events, account: Account, **given: Events | None) -> Events:
        """The rows that pass the filters, in order, less any twin of the `given` held-out rows."""
        if self.since:
            recent = reviews.times >= self._first_second()
            reviews = account.keep(reviews, recent, f"before {self.since} or with no time")
        if not self.keep_repeats:
            reviews = account.keep(reviews, repeats.latest_of_pairs(reviews), "repeated pairs")
            reviews = account.keep(reviews, repeats.one_of_copies(reviews), "copies of a review")
            for name, held in given.items():
                if held is not None:
                    is_twin = repeats.have_twins(reviews, held)
                    reviews = account.keep(reviews, ~is_twin, f"in the {name}")
        if self.core > 1:
            kept = core(reviews, self.core, single_pass=self.single_pass)
            reviews = account.keep(reviews, kept, f"outside the {self.core}-core")
        reviews = splits.in_order(reviews.compact())
        account.users, account.items = len(reviews.users), len(reviews.items)
        return reviews

    def held(self, reviews: Events, parts: int = 10) -> Array:
        """Marks each user's last row, or one row in `parts`, as `split` says."""
        if self.split == "last":
            return splits.last_rows(reviews)
        if self.split == "random":
            return splits.one_in(parts, reviews.pair_hashes())
        if np.isnan(reviews.times).any():
            raise errors.InputError("The split future needs a time on every row.")
        return reviews.times > np.quantile(reviews.times, 1 - 1 / parts)

    def apart(self, validation: Events, test: Events) -> Events:
        """The user's validation rows, less any twin of a test row."""
        is_twin = repeats.have_twins(validation, test) & (not self.keep_repeats)
        if is_twin.any():
            logging.warning("Left out %d validation rows that the test repeats.", is_twin.sum())
        return splits.in_order(validation.take(~is_twin))

    def apply(
        self,
        reviews: Events,
        test: Events | None = None,
        validation: Events | None = None,
    ) -> tuple[Split, Account]:
        """Filters and splits the rated rows. `test` and `validation` stand if given."""
        account = Account(rows_read=len(reviews))
        if np.isnan(reviews.ratings).any():
            reviews = account.keep(reviews, ~np.isnan(reviews.ratings), "no rating")
        test, validation = (rows if rows is None else rows.rated() for rows in (test, validation))
        reviews = self.filtered(reviews, account, test=test, validation=validation)
        if test is None:
            held = self.held(reviews)
            test, reviews = reviews.take(held), reviews.take(~held)
        if validation is not None:
            validation = self.apart(validation, test)
            data = _holdout(reviews, validation)
        else:
            is_last = self.split == "last"
            held = splits.one_in(10, reviews.pair_hashes()) if is_last else self.held(reviews, 9)
            data = hold_out(reviews, held)
        require_rows(test, data.validation)
        if self.keep_repeats:
            account.twin_share = float(repeats.have_twins(test, reviews).mean())
        return Split(data, splits.in_order(test).ratings_alone()), account


def require_rows(*parts: Events) -> None:
    """Refuses an empty test or validation set."""
    if not all(map(len, parts)):
        raise errors.InputError(
            "The split leaves no test or no validation row: it needs users with at least "
            "two ratings each, and for the future, rows at several times."
        )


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

    def keep(self, reviews: Events, rows: Array, step: str) -> Events:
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
