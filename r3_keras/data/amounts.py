"""A column of numbers as shops write them: $1,299.00, 1.299 €, 1 299,00 zł or 1,299円."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from r3_keras.data import names
from r3_keras.numerics.arrays import Array

# What programs write for "no value".
NULLS = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")
TRUTHS = {"true": 1.0, "false": 0.0}
_AMOUNT = re.compile(r"([^\d,-]{0,4}?) ?(-?\d[\d.,' ]*?|-?\.\d+)(?:[.,]-)? ?(\D{0,4})")
_CURRENCY = re.compile(r"[A-Z]{0,3} ?[$¢-¥₠-⃀円元원฿]?")
# The mark may part either the thousands or three decimals.
_UNCLEAR = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:([.,' ])\d{2,3}(?=\1))*([.,' ])\d{3}(?:([.,])\d+)?")


def _parts(cell: str, is_price: bool) -> tuple[str, str] | None:
    """The currency and the digits. In a column of prices, any short word passes for a currency."""
    if len(cell) > 50 or not (found := _AMOUNT.fullmatch(unicodedata.normalize("NFKC", cell))):
        return None
    currency = (found[1] + found[3]).strip()
    is_known = _CURRENCY.fullmatch(currency) and not re.fullmatch("[A-Z]{1,2}", currency)
    return (currency, found[2]) if is_known or (is_price and "%" not in currency) else None


def _decimal_mark(digits: str) -> str | None:
    """The decimal mark of digits that are not `_UNCLEAR`, if they have one."""
    if grouped := _GROUPED.fullmatch(digits):
        return grouped[3]
    return next((mark for mark in ".," if mark in digits), None)


def plain_number(text: str) -> float:
    """A number as programs write it; infinite for any other text."""
    try:
        return float(text) if "_" not in text else np.inf
    except ValueError:
        return np.inf


def _read(cells: Iterable[str], name: str) -> tuple[dict[str, float], str | None]:
    """Each distinct cell's value, and a cell whose dot was taken to part thousands unproven."""
    is_price = names.is_price(name)
    parts = {cell: _parts(cell.replace("−", "-"), is_price) for cell in dict.fromkeys(cells)}
    marks: dict[str, set[str | None]] = {}  # Those that each currency's clear amounts have.
    for currency, digits in filter(None, parts.values()):
        own = marks.setdefault(currency, set())
        own.add(None if _UNCLEAR.fullmatch(digits) else _decimal_mark(digits))
    values, guess = {}, None
    for cell, part in parts.items():
        if part is None:
            word = cell.lower()
            values[cell] = np.nan if word in NULLS else TRUTHS.get(word, plain_number(word[:50]))
            continue
        currency, digits = part
        if unclear := _UNCLEAR.fullmatch(digits):
            is_open = unclear[1] == "." and not marks[currency] & {".", ","}
            is_money = bool(currency) or is_price  # Hardly any money has three decimals.
            is_decimal = unclear[1] in marks[currency] or (is_open and not is_money)
            digits = digits if is_decimal else digits.replace(unclear[1], "")
            guess = guess or (cell if is_open and is_money else None)
        elif grouped := _GROUPED.fullmatch(digits):
            digits = digits.replace(grouped[2], "")
        values[cell] = plain_number(digits.replace(",", "."))
    return values, guess


def of(cells: Sequence[str], name: str) -> Array:
    """The cells of the column `name`: NaN where one is empty, infinite where it is no number.

    Whether 1.299 has decimals is settled by the column's other amounts in the same currency.
    """
    return np.array(list(map(_read(cells, name)[0].__getitem__, cells)), float)


def guessed(cells: Sequence[str], name: str) -> str | None:
    """A price such as 1.299 that `of` reads as thousands, with no other amount to go by."""
    return _read(cells, name)[1]


def are_numbers(values: Array, name: str) -> bool:
    """Whether a column that `of` read holds numbers. Prices are often "Free" or "see below"."""
    share = np.isfinite(values).sum() / max((~np.isnan(values)).sum(), 1)
    return bool(share >= (0.5 if names.is_price(name) else 0.95))
