"""How to read a file, and the account of how it was read."""

import collections
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from r3_keras import errors
from r3_keras.data import kinds
from r3_keras.data.events import SIDES
from r3_keras.data.schema import Schema
from r3_keras.numerics.arrays import Array

REVIEW_ROLES = ("user", "item", "rating", "time", "text")
SHOP_ROLES = ("order", "session", "quantity", "kind")
ROLES = REVIEW_ROLES + SHOP_ROLES
NO_ID = "no user or item"  # A reason to skip a row.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Settings of the reader. Most files need none.

    Attributes:
        user_column: The name of the user column, and so on for the other roles. But for the user
            and the item, "none" leaves the column out. Several text columns are joined.
        kinds: How to use some kinds of event, as a dict or as "share=ignore,like=purchase".
        allow_future: Takes times later than tomorrow, which are otherwise bad rows.
        columns: Names for the columns of a file with no header, in order.
        date_order: "day-first" or "month-first", for dates such as 01/02/2024.
        scale: The lowest and highest valid rating.
        unrated: A rating that stands for "not rated", such as 0.
        encoding: That of a text file. By default it is detected.
        skip_bad_rows: Skips and counts bad rows, which otherwise stop the run.
        items_id_column: The catalogue's ID column. By default it is the one that joins.
        items_columns: Names for the first columns of a catalogue with no header.
        items_encoding: That of the catalogue.
    """

    user_column: str | None = None
    item_column: str | None = None
    rating_column: str | None = None
    time_column: str | None = None
    text_column: str | Sequence[str] | None = None
    order_column: str | None = None
    session_column: str | None = None
    quantity_column: str | None = None
    kind_column: str | None = None
    kinds: Mapping[str, str] | None = None
    allow_future: bool = False
    columns: Sequence[str] | None = None
    date_order: str | None = None
    scale: Sequence[float] | None = None
    unrated: float | None = None
    encoding: str | None = None
    skip_bad_rows: bool = False
    items_id_column: str | None = None
    items_columns: Sequence[str] | None = None
    items_encoding: str | None = None

    def __post_init__(self) -> None:
        errors.one_of((None, "day-first", "month-first"), date_order=self.date_order)
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise errors.InputError(
                f"encoding must be a name such as cp1250, got {errors.quote(self.encoding)}."
            ) from None
        if isinstance(self.kinds, str):
            pairs = (pair.rpartition("=") for pair in self.kinds.split(","))
            object.__setattr__(self, "kinds", {name.strip(): use.strip() for name, _, use in pairs})
        for use in (self.kinds or {}).values():
            errors.one_of(kinds.USES, **{"The use of a kind": use})
        if isinstance(self.columns, str):
            object.__setattr__(self, "columns", self.columns.split(","))
        if self.scale is not None and not (
            len(self.scale) == 2 and -math.inf < self.scale[0] <= self.scale[1] < math.inf
        ):
            raise errors.InputError(f"scale must be a low and a high rating, got {self.scale}.")

    def named(self, role: str) -> list[str]:
        """The columns that were named for a role."""
        given = getattr(self, f"{role}_column", None) or []
        return [given] if isinstance(given, str) else list(given)


def split_off(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The reader's settings, and the others."""
    names = {field.name for field in dataclasses.fields(Options)}
    ours = {name: value for name, value in settings.items() if name in names}
    return ours, {name: value for name, value in settings.items() if name not in names}


class NoTable(errors.InputError):
    """A file that does not have the columns wanted."""


class NoRows(NoTable):
    """A source that holds no row at all."""


@dataclasses.dataclass
class Batch:
    """Raw cells by role, and each row's number in its file."""

    cells: Mapping[str, pa.Array]
    numbers: Array


@dataclasses.dataclass
class Reading:
    """The reading of one file.

    Attributes:
        name: The file's name, for messages.
        options: The reader's settings.
        roles: The roles wanted. "fields" stands for every other column.
        optional: Roles that may be absent even though a column was named for them.
        usual: How earlier files of this kind were read. It settles what this one leaves open.
        unit: What the file's rows are called in messages.
        columns: The name of the column chosen for each role.
        unused: Columns that look like ratings, text or times and were not chosen, with that role.
        skipped: How many rows were left out, by reason.
        first_unclear_date: The first date that reads differently day first and month first.
        date_order: The one that was given, or that the dates settled.
        has_good_rows: Whether any row has been read so far.
        encoding: That of a text file, unless it is UTF-8.
        decoded: Some of the text that shows whether that encoding is right.
        kinds: The use of each kind of event that was found, and its number of rows.
        visitors: How many rows had an order or a session, but no user.
        out_of: The tops of the scale that ratings such as "8/10" gave.
    """

    name: str
    options: Options
    roles: Sequence[str] = ROLES
    optional: Sequence[str] = ()
    usual: Schema = dataclasses.field(default_factory=Schema)
    unit: str = "row"
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    unused: dict[str, str] = dataclasses.field(default_factory=dict)
    skipped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    first_unclear_date: str = ""
    date_order: str | None = None
    has_good_rows: bool = False
    encoding: str | None = None
    decoded: str = ""
    kinds: collections.Counter[tuple[str, str]] = dataclasses.field(
        default_factory=collections.Counter
    )
    visitors: int = 0
    out_of: set[float] = dataclasses.field(default_factory=set)

    @property
    def unrated(self) -> float | None:
        """The rating that stands for "not rated"."""
        return self.usual.unrated if self.options.unrated is None else self.options.unrated

    @property
    def is_catalogue(self) -> bool:
        """Whether the file describes items."""
        return "fields" in self.roles

    def flag(self, name: str) -> str:
        """The flag that gives this file the setting `name`."""
        return f"--items-{name}" if self.is_catalogue else f"--{name}"

    def with_its_ids(self) -> Schema:
        """`usual`, with this file's user and item columns, so that later rows keep to them."""
        own = {side: [self.columns[side]] for side in SIDES if side in self.columns}
        return dataclasses.replace(self.usual, columns=own | self.usual.columns)

    def of(self, name: str) -> Reading:
        """A fresh reading of another file, for the same roles."""
        return Reading(name, self.options, self.roles, self.optional, self.usual)

    def error(
        self, message: str, kind: type[errors.InputError] = errors.InputError
    ) -> errors.InputError:
        """An error about the file as a whole."""
        return kind(f"{self.name}: {message}")

    def skip(self, rows: Array, reason: str) -> None:
        """Counts the marked rows as left out."""
        if count := int(np.count_nonzero(rows)):
            self.skipped[reason] += count

    def reject(self, bad: Array, numbers: Array, reason: str, detail: Callable[[int], str]) -> None:
        """Stops at the first marked row, which `detail` describes, or counts them all."""
        if bad.any() and not self.options.skip_bad_rows:
            first = int(bad.argmax())
            is_lone = not bad.all() or self.has_good_rows
            raise errors.InputError(
                f"{self.name}, {self.unit} {numbers[first]}: {detail(first)} "
                + ("Correct it, or pass --skip-bad-rows." if is_lone else "Every row is like it.")
            )
        self.skip(bad, reason)
