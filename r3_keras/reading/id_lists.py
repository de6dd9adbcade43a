"""A list of users or of items: one ID a line, or one column of any table."""

import pathlib

import pyarrow as pa

from r3_keras.reading import account, cells, columns, options, rows, sources, streams


def read(path: str, side: str) -> pa.Array:
    """The distinct IDs, in the order in which they first appear."""
    found = [pa.array([], pa.string())]
    for part, reading in sources.parts(path, options.Reading("", options.Options(), (side,))):
        if (lines := _plain_lines(part, reading)) is None:
            found += [values[side] for values in rows.checked(part, reading)]
            account.announce([reading])
        else:
            found.append(cells.strings(pa.array(lines, pa.string())))
    if side == "user" and not sum(map(len, found)):
        raise reading.error("no user is listed; give one ID a line.")
    return pa.concat_arrays(found).unique()


def _plain_lines(path: pathlib.Path, reading: options.Reading) -> list[str] | None:
    """The lines of a file that is no table: it is text, and its first line names no column."""
    with streams.opened(path, reading) as file:
        if file.peek(4)[:4] in sources.BINARY_STARTS:
            return None
        lines = b"".join(streams.blocks(file, reading)).decode().split("\n")
    lines = [line for line in lines if line.strip()]
    if lines and (lines[0].lstrip().startswith(("{", "[{")) or lines[0].strip() == "["):
        return None
    names = lines[0].translate(str.maketrans(";\t|", ",,,")).split(",") if lines else []
    if columns.likeness(names, reading):
        return (
            None
            if len(names) > 1
            else [line.strip().removeprefix('"').removesuffix('"') for line in lines[1:]]
        )
    return lines
