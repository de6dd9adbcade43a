"""A catalogue's column of cells to a field, with the way in which training will use it."""

import ast
import contextlib
import json
import re
from collections.abc import Sequence

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.data import amounts, ids, names
from r3_keras.data.catalogue import SEPARATOR, Field
from r3_keras.numerics.arrays import Array
from r3_keras.reading import cells

# Each item's plain values.
type Values = list[list[object]]

# These sum up what people went on to do, which would leak the held-out rows.
_OUTCOMES = re.compile(
    "(average|avg|mean|my)(rating|stars)|.*ratings?(number|count).*|ratings[1-5]|"
    "(num|number)(of)?(ratings|reviews)|.*reviews?count|(sales)?rank|also(buy|view)|related|"
    "boughttogether|similaritem|totalsales"
)
_CODE = re.compile("(id|code|isbn(1[03])?|ean|upc|sku|zip|handle)$")
_PLURAL = re.compile("tags?$|genres?$|s$")
_MANY_ITEMS = 20
_COMMA = re.compile(r"\s*[,;]\s*")
# Scripts without spaces have a word for every character or two.
_UNSPACED, _WORDS_A_CHARACTER = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"), 2 / 3


def _is_written_out(cell: object) -> bool:
    return isinstance(cell, str) and cell[:1] + cell[-1:] in ("[]", "{}")


def _parsed(cell: str) -> object:
    """A list or an object as JSON, Python or NumPy writes it; or else the cell."""
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return cell if (value := parse(cell)) == [...] else value
    if re.fullmatch(r"\[[-+\d.e\s]*\d[-+\d.e\s]*\]", cell):
        return [cells.number(word) for word in cell[1:-1].split()]
    return cell


def _flat(cell: object) -> list[object]:
    if isinstance(cell, str):
        return [cell.strip()] if cell.strip() else []
    if isinstance(cell, dict):
        return [f"{key}: {value}" for key, member in cell.items() for value in _flat(member)]
    if isinstance(cell, list | tuple | set):
        return [value for member in cell for value in _flat(member)]
    return [] if cell is None or cell != cell else [cell]


def _values(name: str, column: Sequence[object]) -> Values:
    """A cell may hold a list or an object, or be one written out. A title may just look so."""
    if any(map(_is_written_out, column)):
        share = np.mean([_is_written_out(cell) for cell in column if _flat(cell)])
        if not names.is_title(name) or (share == 1 and len(column) > 1):
            column = [_parsed(str(cell)) if _is_written_out(cell) else cell for cell in column]
    return list(map(_flat, column))


def _words(text: str) -> float:
    unspaced = 0 if text.isascii() else len(_UNSPACED.findall(text))
    return max(text.count(" ") + 1, unspaced * _WORDS_A_CHARACTER)


def _has_comma_lists(name: str, texts: Sequence[str], like: Field | None) -> bool:
    """Whether commas part short values that recur. In "Acme, Inc." the comma is the value's."""
    lists = [_COMMA.split(text) for text in set(texts) if text]
    longer = [own for own in lists if own[1:]]
    if not longer or (like and like.kind != "category") or names.is_title(name):
        return False
    if like and (b"|" in (known := like.cells.tobytes()) or b"," in known):
        return b"," not in known
    if np.mean([_words(member) for own in longer for member in own]) > 5:
        return False
    firsts = {own[0] for own in lists}
    moves = [bool(firsts.intersection(own[1:])) for own in longer]
    return bool(_PLURAL.search(names.plain(name)) or np.mean(moves) >= 0.3)


def _is_vector(name: str, values: Values) -> bool:
    """Lists of fractions are vectors, unless they are a few round ones, as sizes are."""
    lists = [own for own in values if own]
    if not any(isinstance(value, float) for own in lists[:100] if own[1:] for value in own):
        return False
    if not all(isinstance(value, int | float) for own in lists[:100] for value in own):
        return False
    if re.search("vec|emb", names.plain(name)):
        return True
    numbers = [np.array(own, float) for own in lists[:100]]
    are_steps = all((own > 0).all() and (own * 4 % 1 == 0).all() for own in numbers)
    is_even = len(set(map(len, lists))) == 1
    return "size" not in names.plain(name) and (
        not are_steps or (is_even and not all((np.diff(own) > 0).all() for own in numbers))
    )


def _kind(name: str, texts: list[str], numbers: Array) -> str:
    filled, word = [text for text in texts if text], names.plain(name)
    if not filled or _OUTCOMES.fullmatch(word) or word.startswith("unnamed"):
        return "unused"
    if len(texts) >= _MANY_ITEMS and len(set(texts)) == 1:
        return "unused"  # A shop's export has dozens of these, which would drown the title.
    is_code = _CODE.search(word)
    if not is_code and amounts.are_numbers(numbers, name):
        return "number"
    if np.mean([bool(re.search("https?://", text[:30])) for text in filled]) > 0.5:
        return "unused"
    members = [member for text in filled for member in text.split(SEPARATOR)]
    words, distinct = np.mean(list(map(_words, members))), len(set(members)) / len(members)
    if re.search("categor(y|ies)$", word):
        return "category"
    if names.is_title(name) or re.search("description|^body(html)?$", word) or words > 6:
        return "text"
    if (words >= 2.5 and distinct > 0.5) or (words >= 1.3 and distinct > 0.9 and not is_code):
        return "text"
    return "category" if distinct < 1 or not is_code else "unused"


def _vector_field(name: str, values: Values, like: Field | None) -> Field:
    if not like and len({len(own) for own in values if own}) > 1:
        raise errors.InputError(
            f"The vectors in {errors.quote(name)} differ in length; correct them."
        )
    width = like.numbers.shape[1] if like and like.numbers is not None else max(map(len, values))
    with contextlib.suppress(ValueError):
        vectors = np.array([own or [np.nan] * width for own in values], np.float32)
        vectors = vectors.reshape(-1, width)
        if len(vectors) == len(values) and not np.isinf(vectors).any():
            return Field.of(name, "vector", [""] * len(values), vectors)
    raise errors.InputError(
        f"Each vector in {errors.quote(name)} must hold {width} finite numbers."
    )


def of(header: str, column: Sequence[object], like: Field | None) -> Field:
    """The field of one column. A model's field that it continues, `like`, keeps name and kind."""
    name = like.name if like else names.without_type(header)
    if header.endswith("_seq") and not names.is_title(name):  # RecBole parts a list by spaces.
        column = [_split(cell, header) for cell in column]
    values = _values(name, column)
    if like.kind == "vector" if like else _is_vector(name, values):
        return _vector_field(name, values, like)
    texts = [SEPARATOR.join(map(ids.canonical, own)) for own in values]
    if all(cell is None or isinstance(cell, int | float) for cell in column):
        numbers = np.array(column, float)
    else:
        numbers = amounts.of(texts, name)
    is_number = like.kind == "number" if like else amounts.are_numbers(numbers, name)
    if not is_number and _has_comma_lists(name, texts, like):
        texts = [_COMMA.sub(SEPARATOR, text).strip(SEPARATOR) for text in texts]
    if (kind := like.kind if like else _kind(name, texts, numbers)) != "number":
        return Field.of(name, kind, texts)
    if names.is_price(name) and (guess := amounts.guessed(list(map(str, column)), name)):
        logging.warning(
            "The dot of %s in %s is taken to part thousands; if it does not, write two decimals.",
            *(errors.quote(guess), errors.quote(name)),
        )
    return Field.of(name, kind, texts, np.where(np.isinf(numbers), np.nan, numbers))


def _split(cell: object, header: str) -> object:
    if not isinstance(cell, str) or "," in cell:
        return cell
    words = cell.split()
    if header.endswith("float_seq"):
        return list(map(cells.number, words))
    return cell if "description" in header else words
