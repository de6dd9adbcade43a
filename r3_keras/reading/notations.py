"""Other ways of writing records, turned into JSON Lines: SNAP's, Python's, and whole documents."""

import ast
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from r3_keras.reading import columns, options

_KEY_LINE = re.compile(r"([\w/]+): ?(.*)")
_SPACE = re.compile(r"\s*")


def as_json_lines(
    first: bytes, text: Iterable[bytes], reading: options.Reading
) -> Iterator[bytes] | None:
    """Blocks of JSON Lines, if the text, which starts with `first`, is in one of these forms."""
    head = first[:4096].lstrip()
    if re.match(rb"\w+/\w+: .*\n\w+/\w+: ", head):
        records = _from_blocks(_lines(text))
    elif re.match(rb"\{\s*u?'", head):
        records = map(_from_python, _lines(text))
    elif head.startswith(b"{") and _is_a_document(first.lstrip().partition(b"\n")[0], reading):
        records = _from_documents(b"".join(text).decode(), reading)
    else:
        return None
    return iter(
        lambda: "".join(f"{line}\n" for line in itertools.islice(records, 20_000)).encode(), b""
    )


def _lines(text: Iterable[bytes]) -> Iterator[str]:
    return (line for block in text for line in block.decode().removesuffix("\n").split("\n"))


def _from_blocks(lines: Iterable[str]) -> Iterator[str]:
    """A "key: value" on each line, and an empty line after each record."""
    for is_filled, block in itertools.groupby(lines, lambda line: bool(line.strip())):
        record: dict[str, str] = {}
        for line in block if is_filled else ():
            if (pair := _KEY_LINE.fullmatch(line)) and "/" in pair[1]:
                record[pair[1]] = pair[2]
            elif record:  # A value that runs on.
                record[next(reversed(record))] += "\n" + line
        if is_filled:
            yield json.dumps(record)


def _from_python(line: str) -> str:
    try:
        return json.dumps(ast.literal_eval(line.strip()), default=str)
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return line  # It is then reported as broken, with its number.


def _is_a_document(line: bytes, reading: options.Reading) -> bool:
    """Whether the first line of a JSON file is anything but one record."""
    try:
        value = json.loads(line)
    except ValueError, RecursionError:
        return len(line) > 1 << 22 or line.rstrip().endswith((b"{", b"[", b","))
    return _records_in(value, reading) != [value]


def _is_a_persons(value: dict, entry: dict, reading: options.Reading) -> bool:
    """Whether a value is one event or order, with a list of items that `entry` starts."""
    owners = ("user", "order", "session")
    return any(columns.candidates(role, list(value), reading) for role in owners) and not (
        columns.candidates("user", list(entry), reading)
    )


def _records_in(value: Any, reading: options.Reading) -> list[Any]:
    """The records of a document, which may be one itself."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    members = list(value.values())
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [dict(zip(value["columns"], row, strict=False)) for row in value["data"]]
    has_roles = columns.likeness(list(value), reading) >= 2
    if has_roles and all(isinstance(m, list) and len(m) == len(members[0]) for m in members):
        return [dict(zip(value, row, strict=True)) for row in zip(*members, strict=True)]
    if has_roles and all(isinstance(m, dict) and m.keys() == members[0].keys() for m in members):
        return [{name: column[row] for name, column in value.items()} for row in members[0]]
    if has_roles:
        return [value]
    if all(isinstance(m, dict) and columns.likeness(list(m), reading) >= 2 for m in members):
        return members
    inside = [_records_in(member, reading) for member in members if isinstance(member, dict | list)]
    lists = [
        found
        for found in inside
        if found and isinstance(found[0], dict) and columns.likeness(list(found[0]), reading)
        if not any(found[0] is member for member in members)
    ]
    if "user" in reading.roles and lists and _is_a_persons(value, lists[0][0], reading):
        return [value]
    shared = {name: member for name, member in value.items() if columns.likeness([name], reading)}
    return [
        shared | record if isinstance(record, dict) else record
        for found in lists
        for record in found
    ] or [value]


def _from_documents(text: str, reading: options.Reading) -> Iterator[str]:
    decoder, end = json.JSONDecoder(), 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = decoder.raw_decode(text, start)
            yield from map(json.dumps, _records_in(value, reading))
        except (json.JSONDecodeError, RecursionError) as error:
            raise reading.error(f"not valid JSON ({error}); save it again.") from error
