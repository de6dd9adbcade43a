"""Chooses the column for each role."""

import dataclasses
import re
from collections.abc import Callable, Sequence

import pyarrow as pa

from r3_keras import errors
from r3_keras.data.events import SIDES
from r3_keras.data.names import plain
from r3_keras.reading import cells, column_names, options

_TELLING = ("user", "item", "rating")
# Gives the first thousands of cells of the column at a position.
type Sample = Callable[[int], pa.Array]
SAMPLE_ROWS = 20_000

# Further parts of a review. The last two names count only beside another part.
_TEXT_PARTS = (
    "reviewtitle reviewheadline reviewsummary headline pros cons positivereview negativereview"
)
_TEXT_PARTS += " advantages disadvantages liked disliked summary title"
_HAS_A_TITLE = re.compile("book|isbn|movie|game|recipe")


def named(asked: str, names: Sequence[str]) -> list[int]:
    """The positions of the columns of this name."""
    exact = [at for at, name in enumerate(names) if name == asked]
    return exact or [at for at, name in enumerate(names) if plain(name) == plain(asked) != ""]


def asked_for(role: str, names: Sequence[str], reading: options.Reading) -> list[str]:
    """The columns that the user named for a role; or else the usual ones, if they are here."""
    if given := reading.options.named(role):
        return given
    usual = reading.usual.columns.get(role, [])
    if usual in ([], ["none"]):
        return usual
    given_away = {plain(name) for other in reading.roles for name in reading.options.named(other)}
    present = [name for name in usual if named(name, names) and plain(name) not in given_away]
    return present if present[:1] == usual[:1] else []


def candidates(role: str, names: Sequence[str], reading: options.Reading) -> list[list[int]]:
    """The positions of the columns that may have a role, in groups, the most preferred first."""
    asked = asked_for(role, names, reading)
    if asked and ((found := named(asked[0], names)) or not reading.is_catalogue):
        return [found] if found else []
    others = (r for r in reading.roles if r in reading.usual.columns or reading.options.named(r))
    taken = {plain(name) for other in others for name in asked_for(other, names, reading)}
    return column_names.ranked(role, names, taken=taken, is_catalogue=reading.is_catalogue)


def _usable(
    groups: list[list[int]], names: Sequence[str], sample: Sample, has_orders: bool
) -> list[list[int]]:
    """Of several ID columns, those that are not mostly empty and do not just number the lines."""
    rivals = groups[0] + [at for g in groups[1:] for at in g if not column_names.is_weak(names[at])]
    if len(rivals) < 2:
        return groups
    filled = {at: cells.filled(sample(at)) for at in rivals}
    most = max(map(len, filled.values()))
    usable = [at for at in rivals if 2 * len(filled[at]) >= most]
    if has_orders:  # Magento's `item_id` is the line's own.
        usable = [at for at in usable if len(filled[at].unique()) < len(filled[at])] or usable
    return [own for group in groups if (own := [at for at in group if at in usable])]


def likeness(names: Sequence[str], reading: options.Reading) -> int:
    """How many of the telling roles these names fill. 2 or more marks a header."""
    filled = sum(
        bool(candidates(role, names, reading)) for role in _TELLING if role in reading.roles
    )
    return filled * (2 if len(set(_TELLING) & set(reading.roles)) == 1 and len(names) > 1 else 1)


def _text_columns(
    names: Sequence[str], chosen: dict[str, int], reading: options.Reading
) -> list[int]:
    """The further parts of the text, beside any that is chosen."""
    if asked := asked_for("text", names, reading):
        return [at for name in asked[1:] for at in named(name, names)[:1]]
    parts = _TEXT_PARTS.split()
    if "text" not in chosen and not set(map(plain, names)) & set(parts[:-2]):
        return []
    parts = parts[:-2] if _HAS_A_TITLE.search(plain(names[chosen["item"]])) else parts
    return [
        at for at, name in enumerate(names) if plain(name) in parts and at not in chosen.values()
    ]


def _fields(names: Sequence[str]) -> dict[str, int]:
    """A catalogue's columns. Which of them holds the IDs is settled once all are read."""
    return {f"field{at}": at for at, name in enumerate(names) if name}


def choose(names: Sequence[str], sample: Sample, reading: options.Reading) -> dict[str, int]:
    """The position of each role's column. The choice is noted in `reading`.

    Further text columns get the roles text2, text3 and so on, and a catalogue's field0, field1….
    """
    chosen = _fields(names) if reading.is_catalogue else _roles(names, sample, reading)
    reading.columns = {role: names[at] for role, at in chosen.items()}
    return chosen


def listed(names: Sequence[str]) -> str:
    """The names, for a message."""
    return ", ".join(errors.quote(name, 30) for name in names[:30] if name)


def _roles(names: Sequence[str], sample: Sample, reading: options.Reading) -> dict[str, int]:
    chosen: dict[str, int] = {}
    missing = {}
    if len(texts := reading.options.named("text")) == 1 and not named(texts[0], names):
        reading.options = dataclasses.replace(reading.options, text_column=texts[0].split(","))
    for role in reading.roles:
        asked, is_required = asked_for(role, names, reading), role in SIDES
        if asked == ["none"] and not is_required:
            continue
        groups = candidates(role, names, reading)
        if groups and is_required:
            has_orders = role == "item" and bool(column_names.ranked("order", names))
            groups = _usable(groups, names, sample, has_orders)
        found = groups[0] if groups else []
        if len(found) > 1:
            rivals = " and ".join(errors.quote(names[at]) for at in found)
            raise reading.error(
                f"{rivals} could each be the {role} column; choose with --{role}-column, or "
                f"rename one. The columns are {listed(names)}."
            )
        chosen |= {role: found[0]} if found else {}
        absent = [name for name in asked if not named(name, names) and role not in reading.optional]
        if (is_required and not found) or (absent and not is_required):
            missing[role] = f"no {role} column" + "".join(f" {errors.quote(n)}" for n in absent)
    if {"order", "session"} & chosen.keys() and not reading.options.named("user"):
        missing.pop("user", None)  # Then everyone is a one-off visitor.
    if missing:
        flags = " and ".join(f"--{role}-column" for role in missing)
        headless = "" if likeness(names, reading) else " With no header, pass --columns."
        raise reading.error(
            f"{' and '.join(missing.values())} among {listed(names)}; pass {flags}.{headless}",
            options.NoTable,
        )
    if "text" in reading.roles:
        for at in _text_columns(names, chosen, reading):
            count = sum(role.startswith("text") for role in chosen)
            chosen[f"text{count + 1}" if count else "text"] = at
    return chosen


def given_header(first_row: Sequence[str], width: int, reading: options.Reading) -> list[str]:
    """The user's names for the columns; or the usual ones, for a table as wide that has none."""
    if reading.options.columns:
        given = [name.strip() for name in reading.options.columns]
        further = range(len(given), width) if reading.is_catalogue else ()
        return given + [f"column{at + 1}" for at in further]
    usual = reading.usual.header or []
    return usual if len(usual) == width and not likeness(first_row, reading) else []


def header_of(rows: Sequence[Sequence[str]], reading: options.Reading) -> tuple[int, list[str]]:
    """How many of a table's first rows come before its data, and the names of its columns."""
    filled = [row for row in rows if any(row)]
    if not filled:
        raise reading.error("the file is empty; give one that holds rows.", options.NoRows)
    # One word marks a catalogue's header, and an item's type may well be "Book" or "Product".
    last = rows.index(max(filled, key=len)) if reading.is_catalogue else len(rows) - 1
    best = max(range(last + 1), key=lambda at: likeness(rows[at], reading))
    has_header = likeness(rows[best], reading) >= 2
    first = filled[0]
    header = given_header(first, max(map(len, filled)), reading)
    if header and (reading.options.columns or not has_header):
        return (best + 1 if has_header else 0), header
    if has_header or not any(re.fullmatch(r"-?[\d.,]+", cell[:200]) for cell in first):
        best = best if likeness(rows[best], reading) else rows.index(max(filled, key=len))
        return best + 1, list(rows[best])
    raise no_header(first, reading)


def no_header(first_row: Sequence[str], reading: options.Reading) -> errors.InputError:
    """The refusal of a table whose columns have no names."""
    example = "item,title,genres" if reading.is_catalogue else "user,item,rating,time"
    return reading.error(
        f"no header names the columns; the first row is {errors.quote(','.join(first_row), 120)}. "
        f"Name them in the file's order, such as {reading.flag('columns')} {example}.",
        options.NoTable,
    )
