"""How to read a file, and the account of how it was read."""

import collections
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from r3_keras import errors
from r3_keras.numerics.arrays import Array

ROLES = ("user", "item", "rating", "time", "text")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Settings of the reader. Most files need none.

    Attributes:
        user_column: The name of the user column, and so on for the four other roles. For the
            time and the text, "none" leaves the column out.
        columns: Names for the columns of a file with no header, in order.
        date_order: "day-first" or "month-first", for dates such as 01/02/2024.
        scale: The lowest and highest valid rating.
        skip_bad_rows: Skips and counts bad rows, which otherwise stop the run.
    """

    user_column: str | None = None
    item_column: str | None = None
    rating_column: str | None = None
    time_column: str | None = None
    text_column: str | None = None
    columns: Sequence[str] | None = None
    date_order: str | None = None
    scale: Sequence[float] | None = None
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        errors.one_of((None, "day-first", "month-first"), date_order=self.date_order)
        if isinstance(self.columns, str):
            object.__setattr__(self, "columns", self.columns.split(","))
        if self.scale is not None and not (
            len(self.scale) == 2 and -math.inf < self.scale[0] <= self.scale[1] < math.inf
        ):
            raise errors.InputError(f"scale must be a low and a high rating, got {self.scale}.")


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
        roles: The roles wanted.
        optional: Roles that may be absent even though a column was named for them.
        unit: What the file's rows are called in messages.
        columns: The name of the column chosen for each role.
        unused: Columns that look like text or times and were not chosen, with that role.
        skipped: How many rows were left out, by reason.
        first_unclear_date: The first date that reads differently day first and month first.
    """

    name: str
    options: Options
    roles: Sequence[str] = ROLES
    optional: Sequence[str] = ()
    unit: str = "row"
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    unused: dict[str, str] = dataclasses.field(default_factory=dict)
    skipped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    first_unclear_date: str = ""

    def error(self, message: str) -> errors.InputError:
        """An error about the file as a whole."""
        return errors.InputError(f"{self.name}: {message}")

    def skip(self, rows: Array, reason: str) -> None:
        """Counts the marked rows as left out."""
        if count := int(np.count_nonzero(rows)):
            self.skipped[reason] += count

    def reject(self, bad: Array, numbers: Array, reason: str, detail: Callable[[int], str]) -> None:
        """Stops at the first marked row, which `detail` describes, or counts them all."""
        if bad.any() and not self.options.skip_bad_rows:
            first = int(bad.argmax())
            raise errors.InputError(
                f"{self.name}, {self.unit} {numbers[first]}: {detail(first)} "
                "Correct it, or pass --skip-bad-rows."
            )
        self.skip(bad, reason)
