"""A catalogue file to fields, each with the way in which training will use it."""

import ast
import contextlib
import json
import re

import numpy as np
import pyarrow as pa

from r3_keras import errors
from r3_keras.data import catalogue, ids
from r3_keras.data.schema import Schema
from r3_keras.numerics.arrays import Array
from r3_keras.reading import cells, columns, options, reader, sources

# These sum up what people went on to do, which would leak the held-out rows.
_OUTCOMES = re.compile(
    "(average|avg|mean)(rating|stars)|rating(number|count)|(num|number)(of)?(ratings|reviews)|"
    "reviewcount|(sales)?rank|also(buy|view)|related|boughttogether|similaritem"
)
_AMOUNT = re.compile(r"(?:[A-Z]{0,3} ?[$€£¥₹]|[A-Z]{3})? ?(-?[\d.,]+) ?(?:[$€£¥₹]|[A-Z]{3})?")


def _values(cell: object) -> list[object]:
    """A cell's plain values. It may hold a list or an object, or be one written out."""
    if isinstance(cell, str):
        cell = cell.removeprefix(cells.OBJECT).strip()
        for parse in (json.loads, ast.literal_eval) if cell[:1] + cell[-1:] in ("[]", "{}") else ():
            with contextlib.suppress(
                ValueError, SyntaxError, TypeError, RecursionError, MemoryError
            ):
                return _values(parse(cell))
        if re.fullmatch(r"\[[-+\d.e\s]+\]", cell):  # As NumPy prints an array.
            return [cells.number(word) for word in cell[1:-1].split()]
        return [cell] if cell else []
    if isinstance(cell, dict):
        return [f"{key}: {value}" for key, member in cell.items() for value in _values(member)]
    if isinstance(cell, list | tuple | set):
        return [value for member in cell for value in _values(member)]
    return [] if cell is None or cell != cell else [cell]


def _amount(cell: str) -> float:
    """A number, which may be a price such as $1,299.00 or 1.299,00 €. Infinite if it is neither."""
    if not (found := _AMOUNT.fullmatch(cell[:50])):
        return cells.number(cell)
    digits = found[1]
    if re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", digits):
        return float(digits.replace(",", ""))
    return cells.number(digits.replace(".", "") if re.fullmatch(r".*\..*,\d+", digits) else digits)


def _kind(name: str, values: list[list[object]], texts: list[str], numbers: Array) -> str:
    filled, name = [text for text in texts if text], columns.plain(name)
    widths = {len(own) for own in values if own}
    if not filled or _OUTCOMES.fullmatch(name) or name.startswith("unnamed"):
        return "unused"
    if (
        len(widths) == 1
        and min(widths) > 1
        and any(isinstance(v, float) for v in next(filter(None, values)))
    ):
        return "vector"
    is_code = re.search("(id|code|isbn|ean|upc|sku|zip)$", name)
    readable = np.isfinite(numbers).sum() / max((~np.isnan(numbers)).sum(), 1)
    if not is_code and readable >= (0.5 if "price" in name else 0.95):
        return "number"
    if np.mean([bool(re.search("https?://", text[:30])) for text in filled]) > 0.5:
        return "unused"
    members = [member for text in filled for member in text.split(catalogue.SEPARATOR)]
    words, distinct = np.mean([m.count(" ") + 1 for m in members]), len(set(members)) / len(members)
    if re.fullmatch("(product|item|movie|book)?(title|name)|description", name) or words > 6:
        return "text"
    return (
        "text"
        if words >= 2.5 and distinct > 0.5
        else "category"
        if distinct < 1 or not is_code
        else "unused"
    )


def _field(name: str, cells_: list[object], like: catalogue.Field | None) -> catalogue.Field:
    values = list(map(_values, cells_))
    is_long = any(len(own) > 4 and isinstance(own[0], float) for own in values)
    texts = [
        catalogue.SEPARATOR.join(map(ids.canonical, own[:4] if is_long else own)) for own in values
    ]
    numbers = cells.numbers(pa.array([text[:100] for text in texts], pa.string()), _amount)
    kind = like.kind if like else _kind(name, values, texts, numbers)
    if kind != "vector":
        known = np.where(np.isinf(numbers), np.nan, numbers) if kind == "number" else None
        if kind != "number" and is_long:
            raise errors.InputError(
                f"The vectors in {errors.quote(name)} differ in length; correct them."
            )
        return catalogue.Field.of(name, kind, texts, known)
    width = like.numbers.shape[1] if like and like.numbers is not None else max(map(len, values))
    try:
        vectors = np.array([own or [np.nan] * width for own in values], np.float32).reshape(
            -1, width
        )
        if len(vectors) == len(values) and not np.isinf(vectors).any():
            return catalogue.Field.of(name, kind, [""] * len(values), vectors)
    except ValueError:
        pass
    raise errors.InputError(
        f"Each vector in {errors.quote(name)} must hold {width} finite numbers."
    )


def read(
    source: sources.Source,
    settings: options.Options,
    like: catalogue.Catalogue | None = None,
    usual: Schema | None = None,
) -> catalogue.Catalogue:
    """One row an item, the last if there are several, sorted by ID.

    Args:
        source: Any file or table that the reader takes.
        settings: The reviews' settings, of which the item column, the encoding and skipping apply.
        like: A model's catalogue, whose fields keep their kinds.
        usual: That model's schema, of which the encoding applies.
    """
    shared = ("item_column", "encoding", "skip_bad_rows")
    settings = options.Options(**{name: getattr(settings, name) for name in shared})
    items: list[str] = []
    table: dict[str, list[object]] = {}
    id_column = like.id_column if like else None
    usual = Schema(
        columns={"item": [id_column] if id_column else []},
        encoding=usual.encoding if usual else None,
    )
    first = options.Reading("", settings, ("item", "fields"), usual=usual)
    for part, reading in sources.parts(source, first):
        for values in reader.unless_empty(reader.checked(part, reading)):
            for role in (role for role in values if role.startswith("field")):
                column = table.setdefault(
                    re.sub(r":(token|float)(_seq)?$", "", reading.columns[role]), []
                )
                column[len(items) :] = []
                column += [None] * (len(items) - len(column)) + values[role].to_pylist()
            items += values["item"].to_pylist()
        id_column = reading.columns.get("item", id_column)
        reader.announce(reading)
    places = dict(sorted({item: at for at, item in enumerate(items)}.items()))
    known = {field.name: field for field in like.fields} if like else {}
    fields = (
        _field(
            name,
            [column[at] if at < len(column) else None for at in places.values()],
            known.get(name),
        )
        for name, column in table.items()
    )
    return catalogue.Catalogue(ids.IdIndex.of(places), tuple(fields), id_column)


def require_join(given: catalogue.Catalogue, items: ids.IdIndex) -> int:
    """How many of `items` the catalogue has. None is an error."""
    if not (joined := int((given.items.rows(items.keys) >= 0).sum())):
        ours, theirs = (
            ", ".join(map(errors.quote, i.strings(slice(3)))) for i in (given.items, items)
        )
        raise errors.InputError(
            f"No ID of the catalogue ({ours or 'it is empty'}) is among the rows' ({theirs}); "
            "check that both files name items alike."
        )
    return joined
