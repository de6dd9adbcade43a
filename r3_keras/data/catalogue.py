"""The items' own fields, such as titles, categories and prices, in NumPy alone."""

from __future__ import annotations

import dataclasses
import functools
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.data import fields as stored_fields
from r3_keras.data import ids
from r3_keras.numerics.arrays import Array, Arrays

SEPARATOR = "|"
_CONDITION = re.compile(r"(.+?)(!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_COMPARISONS: dict[str, Any] = {"=": operator.eq, "<": operator.lt, ">": operator.gt}
_COMPARISONS |= {"<=": operator.le, ">=": operator.ge}


@dataclasses.dataclass(frozen=True, eq=False)
class Field:
    """One column.

    Attributes:
        name: As in the file.
        kind: How training uses it: "text", "category", "number", "vector", or "unused".
        cells: Each item's value as UTF-8 with a NUL after it. Several are joined by `SEPARATOR`.
        numbers: [items] for a number, NaN where there is none; [items, width] for a vector.
    """

    name: str
    kind: str
    cells: Array
    numbers: Array | None = None

    @classmethod
    def of(cls, name: str, kind: str, cells: Sequence[str], numbers: Array | None = None) -> Field:
        """From each item's value as a string."""
        joined = "".join(cell.replace("\0", " ") + "\0" for cell in cells).encode(errors="replace")
        return cls(name, kind, np.frombuffer(joined, np.uint8), numbers)

    @functools.cached_property
    def _strings(self) -> Array:
        return np.array(self.cells.tobytes().decode().split("\0")[:-1], object)

    def strings(self, rows: Array | slice = slice(None)) -> list[str]:
        """These items' values."""
        return self._strings[rows].tolist()

    @functools.cached_property
    def _rows_by_value(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for row, cell in enumerate(self.strings()):
            for value in {cell, *cell.split(SEPARATOR)}:
                found.setdefault(value.strip().casefold(), []).append(row)
        return found

    def compare(self, sign: str, value: str) -> Array:
        """Marks the items whose value, or one of whose values, is so."""
        if self.kind == "number" and value:
            try:
                return _COMPARISONS[sign](self.numbers, float(value))
            except ValueError:
                raise errors.InputError(
                    f"{self.name} holds numbers, and {errors.quote(value)} is none."
                ) from None
        if sign != "=":
            raise errors.InputError(f"{sign} compares numbers; for {self.name} use = or !=.")
        found = np.zeros(len(self._strings), bool)
        found[self._rows_by_value.get(value.casefold(), [])] = True
        return found


@dataclasses.dataclass(frozen=True, eq=False)
class Catalogue:
    """Some items, and a value of each field for each."""

    items: ids.IdIndex
    fields: tuple[Field, ...] = ()

    def field(self, name: str) -> Field:
        """The field of this name, in any case."""
        if not self.fields:
            raise errors.InputError("This model has no catalogue; train or update it with --items.")
        by_name = {field.name.casefold(): field for field in self.fields}
        by_name |= {field.name: field for field in self.fields}
        if (found := by_name.get(name) or by_name.get(str(name).casefold())) is None:
            listed = ", ".join(errors.quote(field.name, 30) for field in self.fields)
            raise errors.InputError(f"No field is called {errors.quote(name)}; there are {listed}.")
        return found

    def titles(self, rows: Array | slice = slice(None)) -> list[str]:
        """What to call these items: the field named like a title, or else their IDs."""
        named = [
            f for f in self.fields if re.search("(?i)title|name$", f.name) and f.kind == "text"
        ]
        titles = min(named, key=lambda f: len(f.name)).strings(rows) if named else None
        own = self.items.strings(rows)
        return [title or name for title, name in zip(titles or own, own, strict=True)]

    def matches(self, condition: str) -> Array:
        """Marks the items that meet a condition such as "genres=Comedy" or "price<20"."""
        if not (isinstance(condition, str) and (parts := _CONDITION.fullmatch(condition))):
            raise errors.InputError(
                f"where must be FIELD=VALUE, or have !=, < or >; got {errors.quote(condition)}."
            )
        name, sign, value = (part.strip() for part in parts.groups())
        return self.field(name).compare(sign.removeprefix("!"), value) ^ (sign == "!=")

    def over(self, older: Catalogue, items: ids.IdIndex) -> Catalogue:
        """The fields for `items`: from this catalogue, or else from the older one, or empty."""
        sources = [(c.items.rows(items.keys), {f.name: f for f in c.fields}) for c in (older, self)]
        merged = []
        for like in (*older.fields, *(f for f in self.fields if f.name not in sources[0][1])):
            cells, numbers = np.full(len(items), "", object), None
            if like.numbers is not None:
                numbers = np.full((len(items), *like.numbers.shape[1:]), np.nan, like.numbers.dtype)
            for rows, own in sources:
                if (field := own.get(like.name)) is not None:
                    cells[rows >= 0] = field.strings(rows[rows >= 0])
                    if numbers is not None and field.numbers is not None:
                        numbers[rows >= 0] = field.numbers[rows[rows >= 0]]
            merged.append(Field.of(like.name, like.kind, cells.tolist(), numbers))
        return Catalogue(items, tuple(merged))

    def for_items(self, items: ids.IdIndex) -> Catalogue:
        """The same fields in the order of `items`, and empty for one that is not here."""
        return self.over(Catalogue(items), items)

    def to_arrays(self) -> Arrays:
        """The fields as plain arrays."""
        each = (stored_fields.flatten(f, f"field{at}.") for at, f in enumerate(self.fields))
        return {name: array for named in each for name, array in named.items()}

    @classmethod
    def from_arrays(cls, items: ids.IdIndex, stored: Mapping[str, Array]) -> Catalogue:
        """Undoes `to_arrays`."""
        count = sum(bool(re.fullmatch(r"field\d+\.kind", name)) for name in stored)
        return cls(
            items, tuple(stored_fields.restore(Field, stored, f"field{n}.") for n in range(count))
        )
