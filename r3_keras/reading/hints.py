"""Finds columns that were not chosen, though they very likely hold the rating, time or text."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras.data.names import is_price, plain
from r3_keras.reading import cells, column_names, columns, options

_RATING = re.compile("rating|stars|score|grade|vote|eventvalue")
_NO_RATING = re.compile("count|quantity|qty|total|amount|position|rank|day|month|hour|year|number")
_NO_TEXT = re.compile("description|name|title|address|street|agent|note|categor")
_DATE = r"^(\d+[-/.]\d+[-/.]\d|1\d{9}$|1\d{12}$|.*\b\d\d?,? .*\b(19|20)\d\d\b)"


def _is_rating(name: str, values: pa.Array, is_shop: bool) -> bool:
    """Small numbers under a rating's name; or, outside a shop's log, steps of a usual scale."""
    numbers = cells.numbers(values)
    if not np.isfinite(numbers).all() or _NO_RATING.search(plain(name)) or is_price(name):
        return False
    if _RATING.search(plain(name)):
        return bool(np.abs(numbers).max() <= 100)
    is_on_scale = np.isin(numbers, np.arange(1, 10.5, 0.5)).all() and len(np.unique(numbers)) > 2
    return bool(is_on_scale) and not is_shop and not column_names.is_code(name)


def _role_of(name: str, values: pa.Array, is_shop: bool) -> str | None:
    if _is_rating(name, values, is_shop):
        return "rating"
    is_code = column_names.is_code(name) or "phone" in plain(name)
    if not is_code and pc.all(pc.match_substring_regex(values, _DATE)).as_py():
        return "time"
    is_prose = pc.mean(pc.count_substring(values, " ")).as_py() >= 4
    return "text" if is_prose and not is_shop and not _NO_TEXT.search(plain(name)) else None


def note_unused(names: Sequence[str], head: Sequence[pa.Array], reading: options.Reading) -> None:
    """Notes the first such column for each role that is wanted and has none."""
    is_shop = bool(reading.columns.keys() & set(options.SHOP_ROLES))
    open_roles = {
        role
        for role in ("rating", "time", "text")
        if role in reading.roles and role not in reading.columns
        if not columns.asked_for(role, names, reading)
    }
    for name, own in zip(names, head, strict=False):
        if open_roles and name and name not in reading.columns.values():
            role = _role_of(name, values, is_shop) if len(values := cells.filled(own)) else None
            if role in open_roles:
                reading.unused[name] = role
                open_roles.remove(role)
