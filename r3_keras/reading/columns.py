"""Chooses the column for each role."""

import re
import unicodedata
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from r3_keras import errors
from r3_keras.reading import options

REQUIRED = ("user", "item", "rating")

# For each role, groups of names. An earlier group wins; two names of one group are ambiguous.
_NAMES = {
    "user": (
        "user userid reviewerid customerid uid memberid authorid",
        "reviewer customer username author",
    ),
    "item": (
        "parentasin",  # Amazon 2023: `asin` is one size or colour of the item.
        "item itemid asin productid businessid movieid bookid iid isbn sku gameid recipeid",
        "product movie business book",
    ),
    "rating": ("rating overall stars starrating reviewrating", "score reviewscore ratings"),
    "time": (
        "unixreviewtime",  # Amazon 2014 and 2018 also spell the day out, as `reviewTime`.
        "time timestamp datetime unixtime",
        "date reviewdate reviewtime createdat",
    ),
    "text": ("text reviewtext reviewbody", "review body comment comments content reviewcontent"),
}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _candidates(role: str, names: Sequence[str], settings: options.Options) -> list[int]:
    asked = getattr(settings, f"{role}_column")
    if asked in names:
        return [at for at, name in enumerate(names) if name == asked]
    claimed = {_plain(getattr(settings, f"{r}_column") or "") for r in options.ROLES if r != role}
    for group in [_plain(asked)] if asked else _NAMES[role]:
        wanted = set(group.split()) - claimed
        if found := [at for at, name in enumerate(names) if _plain(name) in wanted]:
            return found
    return []


def likeness(names: Sequence[str], reading: options.Reading) -> int:
    """How many of the required roles these names fill."""
    roles = (role for role in REQUIRED if role in reading.roles)
    return sum(bool(_candidates(role, names, reading.options)) for role in roles)


def choose(names: Sequence[str], reading: options.Reading) -> dict[str, int]:
    """The position of each role's column. The choice is noted in `reading`."""
    chosen = {}
    listed = ", ".join(errors.quote(name, 30) for name in names[:30] if name)
    for role in reading.roles:
        asked = getattr(reading.options, f"{role}_column")
        if asked == "none" and role not in REQUIRED:
            continue
        found = _candidates(role, names, reading.options)
        if len(found) == 1:
            chosen[role] = found[0]
        elif found:
            rivals = " and ".join(errors.quote(names[at]) for at in found)
            raise reading.error(
                f"{rivals} could each be the {role} column; choose with --{role}-column, or "
                f"rename one. The columns are {listed}."
            )
        elif role in REQUIRED or (asked and role not in reading.optional):
            named = f" {errors.quote(asked)}" if asked else ""
            headless = "" if likeness(names, reading) else " With no header, pass --columns."
            raise reading.error(
                f"no {role} column{named} among {listed}; name it with --{role}-column.{headless}"
            )
    reading.columns = {role: names[at] for role, at in chosen.items()}
    return chosen


def header_of(rows: Sequence[Sequence[str]], reading: options.Reading) -> tuple[int, list[str]]:
    """How many of a table's first rows come before its data, and the names of its columns."""
    filled = [row for row in rows if any(row)]
    if not filled:
        raise reading.error("the file is empty; give one that holds ratings.")
    best = max(range(len(rows)), key=lambda at: likeness(rows[at], reading))
    has_header = likeness(rows[best], reading) >= 2
    if reading.options.columns:
        return (best + 1 if has_header else 0), [name.strip() for name in reading.options.columns]
    first = filled[0]
    if has_header or not any(re.fullmatch(r"-?[\d.,]+", cell) for cell in first):
        best = best if likeness(rows[best], reading) else rows.index(max(filled, key=len))
        return best + 1, list(rows[best])
    raise reading.error(
        f"no header names the columns; the first row is {errors.quote(','.join(first), 120)}. "
        "Name them in the file's order, such as --columns user,item,rating,time."
    )


def note_unused(names: Sequence[str], sample: Sequence[pa.Array], reading: options.Reading) -> None:
    """Notes columns that look like the text or the time, where no such column was chosen."""
    for name, cells in zip(names, sample, strict=False):
        if name in reading.columns.values() or not len(cells):
            continue
        is_string = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
        spaces = pc.mean(pc.count_substring(cells, " ")).as_py() if is_string else 0
        dated = pa.types.is_temporal(cells.type) or (
            is_string
            and pc.all(pc.match_substring_regex(cells, r"^(\d+[-/.]\d+[-/.]\d|1\d{9}|$)")).as_py()
            and pc.any(pc.not_equal(cells, "")).as_py()
        )
        looks = {
            "time": dated or re.search(r"time|date|created|posted", _plain(name)),
            "text": (spaces or 0) >= 4 or re.search(r"text|comment|summary|feedback", _plain(name)),
        }
        for role, likely in looks.items():
            unset = not getattr(reading.options, f"{role}_column")
            if likely and unset and role in reading.roles and role not in reading.columns:
                reading.unused.setdefault(name, role)
