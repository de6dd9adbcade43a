"""The items' own fields, such as titles, categories and prices, in NumPy alone."""

import dataclasses
import functools
import re
from collections.abc import Sequence

import numpy as np

from r3_keras import errors
from r3_keras.data import ids
from r3_keras.numerics.arrays import Array

SEPARATOR = "|"
_CONDITION = re.compile(r"(.+?)(!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_COMPARISONS = {
    "=": np.equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
}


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

    def blank(self, items: int) -> Field:
        """A field of the same name and kind, with no value for any of these many items."""
        numbers = self.numbers
        if numbers is not None:
            numbers = np.full((items, *numbers.shape[1:]), np.nan, numbers.dtype)
        return Field(self.name, self.kind, np.zeros(items, np.uint8), numbers)

    def overwritten(self, source: Field, rows: Array) -> Field:
        """With each item's value from its row of `source`, unless that is `ids.UNKNOWN`."""
        is_given = rows != ids.UNKNOWN
        cells, numbers = self._strings.copy(), self.numbers
        cells[is_given] = source._strings[rows[is_given]]
        if numbers is not None and source.numbers is not None:
            numbers = numbers.copy()
            numbers[is_given] = source.numbers[rows[is_given]]
        return Field.of(self.name, self.kind, cells.tolist(), numbers)

    @functools.cached_property
    def _rows_by_value(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for row, cell in enumerate(self.strings()):
            for value in {cell, *cell.split(SEPARATOR)}:
                found.setdefault(value.strip().casefold(), []).append(row)
        return found

    def compare(self, sign: str, value: str) -> Array:
        """Marks the items whose value, or one of whose values, is so."""
        if self.kind == "number" and self.numbers is not None and value:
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
class Encoding:
    """What training learned of a catalogue, so that later items become features in the same way.

    Attributes:
        vocabulary: A term on each line.
        idf: [terms].
        edges: [fields with terms, edges] of the ranges of each number.
        centre: The mean of the user's own vectors.
    """

    vocabulary: str
    idf: Array
    edges: Array
    centre: Array


@dataclasses.dataclass(frozen=True, eq=False)
class Catalogue:
    """Some items, and a value of each field for each.

    Attributes:
        items: The items.
        fields: The columns, but for the IDs.
        id_column: The name of the column that held the IDs.
        encoding: How the fields become features, if a model was trained with them.
    """

    items: ids.IdIndex
    fields: tuple[Field, ...] = ()
    id_column: str | None = None
    encoding: Encoding | None = None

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
        if sign == "!=":
            return ~self.field(name).compare("=", value)
        return self.field(name).compare(sign, value)

    def for_items(self, items: ids.IdIndex) -> Catalogue:
        """The same fields in the order of `items`, and empty for one that is not here."""
        rows = self.items.rows(items.keys)
        fields = tuple(field.blank(len(items)).overwritten(field, rows) for field in self.fields)
        return dataclasses.replace(self, items=items, fields=fields)

    def updated(self, newer: Catalogue) -> Catalogue:
        """The same items, with the values and the further fields that `newer` has for them."""
        rows, fields = newer.items.rows(self.items.keys), {f.name: f for f in self.fields}
        for field in newer.fields:
            old = fields.get(field.name) or field.blank(len(self.items))
            fields[field.name] = old.overwritten(field, rows)
        id_column = newer.id_column or self.id_column
        return dataclasses.replace(self, fields=tuple(fields.values()), id_column=id_column)
