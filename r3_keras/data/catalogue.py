"""The items' own fields, such as titles, categories and prices, in NumPy alone."""

import collections
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from r3_keras import errors
from r3_keras.data import amounts, ids, names
from r3_keras.numerics.arrays import Array

SEPARATOR = "|"
_CONDITION = re.compile(r"(.+?)(!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_LIST, _PATH = re.compile("[,;]"), re.compile(r">|(?<=[^\W\d]{2})/(?=[^\W\d]{2})")
# A text field with no title's name stands in for one up to this many characters, on average.
_TITLE_LENGTH = 100
_COMPARISONS = {
    "=": np.equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
}


def _folded(value: str) -> str:
    return unicodedata.normalize("NFKC", value).strip().casefold()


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
        """An item has each value of a list, and each step of a path such as "Clothing > Hats"."""
        found: dict[str, list[int]] = {}
        is_title = names.is_title(self.name)
        for row, cell in enumerate(self.strings()):
            values = {cell, *cell.split(SEPARATOR)}
            for pattern in () if is_title else (_LIST, _PATH):
                if pattern.search(cell):
                    values |= {piece for value in values for piece in pattern.split(value)}
            for value in set(map(_folded, values)):
                found.setdefault(value, []).append(row)
        return found

    @functools.cached_property
    def groups(self) -> Array:
        """[items, most] a number from 1 for each of an item's values, commonest first; then 0."""
        own = [set(map(_folded, cell.split(SEPARATOR))) - {""} for cell in self.strings()]
        counts = collections.Counter(value for values in own for value in values)
        numbers = {value: at for at, (value, _) in enumerate(counts.most_common(), 1)}
        groups = np.zeros((len(own), max([1, *map(len, own)])), np.int32)
        for row, values in zip(groups, own, strict=True):
            row[: len(values)] = sorted(map(numbers.__getitem__, values))
        return groups

    @functools.cached_property
    def _amounts(self) -> Array | None:
        """The values as numbers, if they are. A field can filter whatever training makes of it."""
        if self.kind in ("number", "vector"):
            return self.numbers if self.kind == "number" else None
        values = amounts.of(self.strings(), self.name)
        if not (amounts.are_numbers(values, self.name) or np.isnan(values).all()):
            return None
        return np.where(np.isinf(values), np.nan, values)

    def compare(self, sign: str, value: str) -> Array:
        """Marks the items whose value, or one of whose values, is so."""
        found = np.zeros(len(self._strings), bool)
        if sign == "=" and (self.kind != "number" or not value):
            found[self._rows_by_value.get(_folded(value), [])] = True
            if found.any() or self.kind != "unused":
                return found
        number = amounts.TRUTHS.get(value.lower(), amounts.plain_number(value))
        if self._amounts is not None and np.isfinite(number):
            return _COMPARISONS[sign](self._amounts, number)
        if sign == "=" and self.kind != "number":
            return found
        if self._amounts is None:
            raise errors.InputError(f"{sign} compares numbers; for {self.name} use = or !=.")
        raise errors.InputError(f"{self.name} holds numbers, and {errors.quote(value)} is none.")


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
        on_sale: Marks the only items that may be listed, once a catalogue was given as complete.
    """

    items: ids.IdIndex
    fields: tuple[Field, ...] = ()
    id_column: str | None = None
    encoding: Encoding | None = None
    on_sale: Array | None = None

    def field(self, name: str) -> Field:
        """The field of this name, in any case and with any punctuation."""
        if not self.fields:
            raise errors.InputError("This model has no catalogue; train or update it with --items.")
        by_name = {names.plain(field.name): field for field in self.fields}
        by_name |= {field.name: field for field in self.fields}
        if (found := by_name.get(name) or by_name.get(names.plain(str(name)))) is None:
            listed = ", ".join(errors.quote(field.name, 30) for field in self.fields)
            raise errors.InputError(f"No field is called {errors.quote(name)}; there are {listed}.")
        return found

    def titles(self, rows: Array | slice = slice(None)) -> list[str]:
        """What to call these items: the title, or a short text field, or else their IDs."""
        texts = [field for field in self.fields if field.kind == "text"]
        named = [field for field in texts if re.search("(?i)title|name$", field.name)]
        named.sort(key=lambda field: len(field.name))
        named += [field for field in texts if len(field.cells) < _TITLE_LENGTH * len(self.items)]
        titles = named[0].strings(rows) if named else None
        own = self.items.strings(rows)
        return [title or name for title, name in zip(titles or own, own, strict=True)]

    def matches(self, condition: str) -> Array:
        """Marks the items that meet a condition such as "genres=Comedy|Horror" or "price<20"."""
        if not (isinstance(condition, str) and (parts := _CONDITION.fullmatch(condition))):
            raise errors.InputError(
                f"where must be FIELD=VALUE, or have !=, < or >; got {errors.quote(condition)}."
            )
        name, sign, value = (part.strip() for part in parts.groups())
        field = self.field(name)
        if sign not in ("=", "!="):
            return field.compare(sign, value)
        choices = [choice.strip() for choice in value.split(SEPARATOR)]
        has_any = np.logical_or.reduce([field.compare("=", choice) for choice in choices])
        return has_any if sign == "=" else ~has_any

    def for_items(self, items: ids.IdIndex) -> Catalogue:
        """The same fields in the order of `items`, and empty for one that is not here."""
        rows = self.items.rows(items.keys)
        fields = tuple(field.blank(len(items)).overwritten(field, rows) for field in self.fields)
        on_sale = None if self.on_sale is None else np.append(self.on_sale, False)[rows]
        return dataclasses.replace(self, items=items, fields=fields, on_sale=on_sale)

    def complete(self) -> Catalogue:
        """As the list of all that is on sale."""
        return dataclasses.replace(self, on_sale=np.ones(len(self.items), bool))

    def updated(self, newer: Catalogue) -> Catalogue:
        """The same items, with the values and the further fields that `newer` has for them.

        Those that it has are on sale; and if it is complete, those alone.
        """
        rows, fields = newer.items.rows(self.items.keys), {f.name: f for f in self.fields}
        for field in newer.fields:
            old = fields.get(field.name) or field.blank(len(self.items))
            fields[field.name] = old.overwritten(field, rows)
        id_column = newer.id_column or self.id_column
        on_sale = self.on_sale
        if newer.on_sale is not None:
            on_sale = rows != ids.UNKNOWN
        elif on_sale is not None:
            on_sale = on_sale | (rows != ids.UNKNOWN)
        return dataclasses.replace(
            self, fields=tuple(fields.values()), id_column=id_column, on_sale=on_sale
        )
