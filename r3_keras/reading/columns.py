"""Chooses the column for each role."""

import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras import errors
from r3_keras.reading import cells as cells_module
from r3_keras.reading import options

_TELLING = ("user", "item", "rating")

# For each role, groups of names. An earlier group wins; two names of one group are ambiguous.
_NAMES = {
    "user": (
        "user userid reviewerid customerid uid memberid visitorid buyerid",
        "reviewer customer username",
        "reviewername customername profilename nickname reviewauthor reviewauthorid reviewedby",
        "authorid",  # These two may be a book's.
        "author authorname",
    ),
    "item": (
        "parentasin",  # Amazon 2023: `asin` is one size or colour of the item.
        "item itemid asin productid businessid movieid bookid iid isbn sku gameid recipeid",
        "product movie business book",
    ),
    "rating": (
        # Beside one of these, a plain `rating` is the item's mean.
        "userrating reviewrating reviewerrating customerrating myrating userscore userstars",
        "rating overall stars starrating",
        "score reviewscore ratings reviewstars bookrating ratingvalue",
    ),
    "time": (
        "unixreviewtime",  # Amazon 2014 and 2018 also spell the day out, as `reviewTime`.
        "time timestamp datetime unixtime",
        "date reviewdate reviewtime createdat",
    ),
    "text": ("text reviewtext reviewbody", "review body comment comments content reviewcontent"),
    # An export often has several of these, which say the same. So each is a group of its own.
    "order": (
        *("orderid", "order", "invoiceno", "invoiceid", "invoice", "basketid", "basket"),
        *("transactionid", "ordernumber", "orderno", "receiptid"),
    ),
    "session": ("sessionid", "session", "usersession", "visitid"),
    "quantity": ("quantity", "qty", "lineitemquantity", "qtyordered"),
    "kind": (
        *("eventtype", "event", "eventname", "kind", "actiontype", "action", "behaviortype"),
        *("interactiontype", "orderstatus", "financialstatus"),
    ),
}
# Further parts of a review. The last two names count only beside another part.
_TEXT_PARTS = (
    "reviewtitle reviewheadline reviewsummary headline pros cons positivereview negativereview"
)
_TEXT_PARTS += " advantages disadvantages liked disliked summary title"
_HAS_A_TITLE = re.compile("book|isbn|movie|game|recipe")
_LOOKS = {
    "rating": "rat(e|ing)|star|score|grade|mark|vote|point|note",
    "time": "time|date|created|posted|year",
    "text": "text|comment|summary|feedback",
}


def plain(name: str) -> str:
    """A name without its case, its punctuation, RecBole's type or MongoDB's wrappers."""
    name = re.sub(r":(token|float)(_seq)?$|\.\$\w+", "", name[:200])
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _named(asked: str, names: Sequence[str]) -> list[int]:
    exact = [at for at, name in enumerate(names) if name == asked]
    return exact or [at for at, name in enumerate(names) if plain(name) == plain(asked) != ""]


def _asked(role: str, names: Sequence[str], reading: options.Reading) -> list[str]:
    """The columns that the user named for a role; or else the usual ones, if they are here."""
    if given := reading.options.named(role):
        return given
    usual = reading.usual.columns.get(role, [])
    if usual == ["none"]:
        return usual
    given_away = {plain(name) for other in reading.roles for name in reading.options.named(other)}
    present = [name for name in usual if _named(name, names) and plain(name) not in given_away]
    return present if present[:1] == usual[:1] else []


def _candidates(role: str, names: Sequence[str], reading: options.Reading) -> list[int]:
    asked, is_catalogue = _asked(role, names, reading), "fields" in reading.roles
    if asked and ((found := _named(asked[0], names)) or not is_catalogue):
        return found
    claimed = {plain(name) for other in reading.roles for name in _asked(other, names, reading)}
    groups = [set(group.split()) - claimed for group in (*_NAMES[role], "id" * is_catalogue)]
    # A nested key, such as review/score or data.rating, also answers to its last part.
    spellings = [
        [plain(n) for n in names],
        [plain(re.split(r"[./](?!\$)", n[:200])[-1]) for n in names],
    ]
    for spelled, group in itertools.product(spellings, groups):
        if found := [at for at, name in enumerate(spelled) if name in group]:
            return found
    return []


def likeness(names: Sequence[str], reading: options.Reading) -> int:
    """How many of the telling roles these names fill. 2 or more marks a header."""
    filled = sum(
        bool(_candidates(role, names, reading)) for role in _TELLING if role in reading.roles
    )
    return filled * (2 if len(set(_TELLING) & set(reading.roles)) == 1 and len(names) > 1 else 1)


def _text_columns(
    names: Sequence[str], chosen: dict[str, int], reading: options.Reading
) -> list[int]:
    """The further parts of the text, beside any that is chosen."""
    if asked := _asked("text", names, reading):
        return [at for name in asked[1:] for at in _named(name, names)[:1]]
    parts = _TEXT_PARTS.split()
    if "text" not in chosen and not set(map(plain, names)) & set(parts[:-2]):
        return []
    parts = parts[:-2] if _HAS_A_TITLE.search(plain(names[chosen["item"]])) else parts
    return [
        at for at, name in enumerate(names) if plain(name) in parts and at not in chosen.values()
    ]


def choose(names: Sequence[str], reading: options.Reading) -> dict[str, int]:
    """The position of each role's column. The choice is noted in `reading`.

    Further text columns get the roles text2, text3 and so on, and a catalogue's field0, field1….
    """
    chosen: dict[str, int] = {}
    missing = {}
    listed = ", ".join(errors.quote(name, 30) for name in names[:30] if name)
    if len(texts := reading.options.named("text")) == 1 and not _named(texts[0], names):
        reading.options = dataclasses.replace(reading.options, text_column=texts[0].split(","))
    for role in (role for role in reading.roles if role in _NAMES):
        asked, is_required = _asked(role, names, reading), role in ("user", "item")
        if asked == ["none"] and not is_required:
            continue
        found = _candidates(role, names, reading)
        if len(found) > 1:
            rivals = " and ".join(errors.quote(names[at]) for at in found)
            raise reading.error(
                f"{rivals} could each be the {role} column; choose with --{role}-column, or "
                f"rename one. The columns are {listed}."
            )
        chosen |= {role: found[0]} if found else {}
        absent = [
            name for name in asked if not _named(name, names) and role not in reading.optional
        ]
        if (is_required and not found) or (absent and not is_required):
            missing[role] = f"no {role} column" + "".join(f" {errors.quote(n)}" for n in absent)
    if {"order", "session"} & chosen.keys() and not reading.options.named("user"):
        missing.pop("user", None)  # Then everyone is a one-off visitor.
    if missing:
        flags = " and ".join(f"--{role}-column" for role in missing)
        headless = "" if likeness(names, reading) else " With no header, pass --columns."
        raise reading.error(
            f"{' and '.join(missing.values())} among {listed}; pass {flags}.{headless}",
            options.NoTable,
        )
    if "text" in reading.roles:
        for at in _text_columns(names, chosen, reading):
            count = sum(role.startswith("text") for role in chosen)
            chosen[f"text{count + 1}" if count else "text"] = at
    if "fields" in reading.roles:
        chosen |= {
            f"field{at}": at for at, name in enumerate(names) if name and at != chosen["item"]
        }
    reading.columns = {role: names[at] for role, at in chosen.items()}
    return chosen


def given_header(first_row: Sequence[str], width: int, reading: options.Reading) -> list[str]:
    """The user's names for the columns; or the usual ones, for a table as wide that has none."""
    if reading.options.columns:
        return [name.strip() for name in reading.options.columns]
    usual = reading.usual.header or []
    return usual if len(usual) == width and not likeness(first_row, reading) else []


def header_of(rows: Sequence[Sequence[str]], reading: options.Reading) -> tuple[int, list[str]]:
    """How many of a table's first rows come before its data, and the names of its columns."""
    filled = [row for row in rows if any(row)]
    if not filled:
        raise reading.error("the file is empty; give one that holds rows.", options.NoRows)
    best = max(range(len(rows)), key=lambda at: likeness(rows[at], reading))
    has_header = likeness(rows[best], reading) >= 2
    first = filled[0]
    header = given_header(first, max(map(len, filled)), reading)
    if header and (reading.options.columns or not has_header):
        return (best + 1 if has_header else 0), header
    if has_header or not any(re.fullmatch(r"-?[\d.,]+", cell[:200]) for cell in first):
        best = best if likeness(rows[best], reading) else rows.index(max(filled, key=len))
        return best + 1, list(rows[best])
    raise reading.error(
        f"no header names the columns; the first row is {errors.quote(','.join(first), 120)}. "
        "Name them in the file's order, such as --columns user,item,rating,time.",
        options.NoTable,
    )


def _has_few_numbers(cells: pa.Array) -> bool:
    """Whether the cells are small numbers with few distinct values, as on a scale."""
    values = cells_module.numbers(cells) if not pa.types.is_nested(cells.type) else np.empty(0)
    values = values[~np.isnan(values)]
    steps = len(np.unique(values))
    return (
        1 < steps <= 21
        and bool((np.abs(values) <= 10).all())
        and (steps < len(values) or steps < 6)
    )


def note_unused(names: Sequence[str], sample: Sequence[pa.Array], reading: options.Reading) -> None:
    """Notes columns that look like the rating, text or time, where no such column was chosen."""
    for name, cells in zip(names, sample, strict=False):
        if name in reading.columns.values() or not name or not len(cells):
            continue
        is_string = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
        spaces = pc.mean(pc.count_substring(cells, " ")).as_py() if is_string else 0
        dated = pa.types.is_temporal(cells.type) or (
            is_string
            and pc.all(pc.match_substring_regex(cells, r"^(\d+[-/.]\d+[-/.]\d|1\d{9}|$)")).as_py()
            and pc.any(pc.not_equal(cells, "")).as_py()
        )
        looks = {"rating": _has_few_numbers(cells), "time": dated, "text": (spaces or 0) >= 4}
        looks = {role: seen or re.search(_LOOKS[role], plain(name)) for role, seen in looks.items()}
        for role, likely in looks.items():
            unset = not _asked(role, names, reading)
            if likely and unset and role in reading.roles and role not in reading.columns:
                reading.unused.setdefault(name, role)
