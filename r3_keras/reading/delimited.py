"""CSV and its relatives, through DuckDB's reader."""

import itertools
import mmap
import pathlib
import re
from collections.abc import Iterable, Iterator

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras import errors
from r3_keras.reading import cells, columns, hints, options, streams

HEAD_ROWS = 50
_MAX_COLUMNS = 500
_END = "r3-end-of-file"
_OPEN_QUOTE = "has a quote that is not closed; close it, and double any quote inside a quoted cell."
_SEPARATORS = (",", ";", "\t", "|", "::", " ")


def _whole_lines(text: Iterable[bytes], reading: options.Reading) -> Iterator[bytes]:
    """Refuses an overlong line at once, before the rest of the file is copied."""
    for block in text:
        start = 0
        while start + streams.MAX_LINE_BYTES < len(block):
            start = block.rfind(b"\n", start, start + streams.MAX_LINE_BYTES + 1) + 1
            if not start:
                raise streams.too_long(reading, "a line")
        yield block


def _single_spaces(text: Iterable[bytes]) -> Iterator[bytes]:
    """Undoes the padding of columns that are lined up with spaces."""
    return (
        re.sub(rb"(?m)^ | $", b"", re.sub(rb" +", b" ", block)) if b"  " in block else block
        for block in text
    )


class _File:
    """A UTF-8 file, its separator and its way of quoting."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, path: str) -> None:
        self.connection, self._path = connection, pathlib.Path(path)
        self._source = "'{}', max_line_size={}".format(
            path.replace("'", "''"), streams.MAX_LINE_BYTES + 1
        )
        self.separator, self.quote = _SEPARATORS[0], '"'
        self.has_backslashes = False

    def find_table(self, reading: options.Reading) -> list[list[str]]:
        """Takes the separator under which a row names the columns, and returns the `head`.

        DuckDB's own guess goes by row shapes, and commas in titles and reviews often mislead it.
        """
        heads = {}
        for self.separator in _SEPARATORS:
            head = heads[self.separator] = self.head()
            rows = head
            if self.separator == " ":  # Any line of prose may have "product" or "book" in it.
                rows = [row for row in head if not re.search(r"[,;|\t]", "".join(row))]
            if any(columns.likeness(row, reading) >= 2 for row in rows):
                return head
        widths = {s: np.median([*map(len, head), 0]) for s, head in heads.items()}
        widths[" "] = min(widths[" "], 1.25)  # Any review has spaces.
        self.separator = max(widths, key=widths.__getitem__)
        return heads[self.separator]

    def scan(self, width: int, settings: str) -> str:
        """SQL for every row as `width` strings, c0 onwards. A short row is padded with nulls."""
        names = ", ".join(f"c{at}: 'VARCHAR'" for at in range(width))
        escape = (
            "escape='\\', strict_mode=false" if self.has_backslashes else f"escape='{self.quote}'"
        )
        return (
            f"read_csv({self._source}, auto_detect=false, header=false, columns={{{names}}}, "
            f"delim='{self.separator}', quote='{self.quote}', {escape}, "
            f"new_line='\\n', null_padding=true, parallel=false, buffer_size=20000000, {settings})"
        )

    def head(self) -> list[list[str]]:
        """The first rows, without their trailing empty cells."""
        with self._path.open("rb") as file:
            lines = itertools.islice(file, HEAD_ROWS)
            separators = max((line.count(self.separator.encode()) for line in lines), default=0)
        # Each column costs time. There is room to spare, since a quoted row may span lines.
        rows = self.scan(min(3 * separators + 20, _MAX_COLUMNS), "ignore_errors=true")
        query = f"FROM {rows} LIMIT {HEAD_ROWS}"
        return [trimmed(row) for row in self.connection.execute(query).fetchall()]

    def sample(self, at: int) -> pa.Array:
        """The first thousands of cells of one column."""
        rows = self.scan(at + 1, "ignore_errors=true, strict_mode=false")
        query = f"SELECT c{at} FROM {rows} LIMIT {columns.SAMPLE_ROWS} OFFSET 1"
        return self.connection.sql(query).to_arrow_table()[0].combine_chunks()

    def drop_quoting_if_unused(self, width: int) -> None:
        """Reads quotes as plain characters where every line is a whole row without them.

        Amazon's TSV files quote nothing, and a review there may open a quote and never close it.
        """
        self.quote = ""
        rows = self.scan(width + 1, "strict_mode=false, nullstr=chr(1)")
        ragged = f"c{width - 1} IS NULL OR c{width} IS NOT NULL"
        if self.connection.execute(f"SELECT 1 FROM {rows} WHERE {ragged} LIMIT 1").fetchall():
            self.quote = '"'

    def find_escape(self) -> None:
        """Reads \\" as a quote if the file has one in mid-cell, where doubling could not have."""
        with (
            self._path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
        ):
            if text.find(b'\\"') >= 0 and re.search(
                rb'[^\\]\\"[^",;|\t\n]|[^\\]\\""[,;|\t]"[^"]', text
            ):
                self.has_backslashes = not re.search(rb'[^\\",;|\t\n]""[^",;|\t\n]', text)

    def mark_end(self) -> None:
        """Adds a last row. DuckDB lets an open quote run to the end, which then swallows it."""
        with self._path.open("ab") as file:
            file.write(f"\n{_END}\n".encode())

    def unquoted(self, text: pa.Array) -> pa.Array:
        """The cells, less the quotes that `drop_quoting_if_unused` left around them."""
        if self.quote:
            return text
        inner = pc.replace_substring(pc.utf8_slice_codeunits(text, 1, -1), '""', '"')
        return pc.if_else(pc.match_substring_regex(text, r'^"([^"]|"")*"$'), inner, text)


def trimmed(row: Iterable[object]) -> list[str]:
    """A row's cells as bare text, without the empty ones at its end."""
    bare = ["" if cell is None else str(cell).strip() for cell in row]
    while bare and not bare[-1]:
        bare.pop()
    return bare


def choose_from_head(
    head: list[list[str]], sample: columns.Sample, reading: options.Reading
) -> tuple[int, int, dict]:
    """The number of rows before the data, the table's width, and the position of each role."""
    skip, names = columns.header_of(head, reading)
    chosen = columns.choose(names, sample, reading)
    body = [row + [""] * len(names) for row in head[skip:]]
    first = [pa.array([row[at] for row in body], pa.string()) for at in range(len(names))]
    hints.note_unused(names, first, reading)
    return skip, len(names), chosen


def batches(
    first: bytes, text: Iterable[bytes], reading: options.Reading
) -> Iterator[options.Batch]:
    """Yields the cells of a delimited file. Rows count from 1 at the top, blank lines aside."""
    if not re.search(rb"[,;|\t]|::", first[:8192]):
        text = _single_spaces(text)
    with streams.on_disk(_whole_lines(text, reading)) as path, duckdb.connect() as connection:
        try:
            yield from _batches(_File(connection, path), reading)
        except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
            raise reading.error(f"not readable as CSV: {str(error).splitlines()[0]}") from error


def _batches(file: _File, reading: options.Reading) -> Iterator[options.Batch]:
    file.find_escape()
    skip, width, chosen = choose_from_head(file.find_table(reading), file.sample, reading)
    if file.separator == "\t":
        has_backslashes, file.has_backslashes = file.has_backslashes, False
        file.drop_quoting_if_unused(width)
        file.has_backslashes = has_backslashes and bool(file.quote)
    file.mark_end()
    wanted = ", ".join(f"c{at} AS {role}_" for role, at in chosen.items())
    wanted += f", c0 = '{_END}' AS is_end"
    rows = file.scan(width + 1, "store_rejects=true")
    whole = ", ".join(f"c{at}" for at in range(width + 1))
    blank = f"CASE WHEN c0 > '!' THEN false ELSE trim(concat({whole})) = '' END AS blank"
    query = (
        f"SELECT {wanted}, {blank}, trim(c{width}) <> '' AS spills, c{width} AS spill FROM {rows}"
    )
    start, ended = 1, False
    for batch in file.connection.sql(query).to_arrow_reader(65_536):
        numbers = np.arange(start, start + len(batch))
        start += len(batch)
        spills = cells.mask(batch["spills"]) & (numbers > skip)
        is_end = cells.mask(batch["is_end"])
        ended = bool(is_end[-1])
        keep = ~spills & (numbers > skip) & ~cells.mask(batch["blank"]) & ~is_end
        either = keep | spills
        _reject_spills(
            batch["spill"].filter(either), spills[either], numbers[either], width, reading
        )
        batch = batch if keep.all() else batch.filter(keep)
        found = {role: file.unquoted(batch[f"{role}_"]) for role in chosen}
        yield options.Batch(found, numbers[keep])
    _check_rejects(file, width, reading)
    if not ended:
        raise reading.error(f"row {start - 1} {_OPEN_QUOTE}")


def _reject_spills(
    spill: pa.Array, bad: np.ndarray, numbers: np.ndarray, width: int, reading: options.Reading
) -> None:
    reading.reject(
        bad,
        numbers,
        "too many cells",
        lambda at: (
            f"{errors.quote(spill[at])} lies beyond the {width} columns; quote any cell "
            "that holds the separator."
        ),
    )


def _check_rejects(file: _File, width: int, reading: options.Reading) -> None:
    rejects = file.connection.execute(
        "SELECT line, bool_and(error_type = 'TOO MANY COLUMNS'), any_value(csv_line) "
        "FROM reject_errors GROUP BY line ORDER BY line"
    ).fetchall()
    for line, is_wide, content in rejects:
        if not is_wide:  # An open quote may swallow any number of rows, so it cannot be skipped.
            shown = errors.quote(re.sub(r"^\s+", "", content))
            raise reading.error(f"row {line}, {shown}, {_OPEN_QUOTE}")
    lines = np.array([line for line, _, _ in rejects])
    spill = pa.array([content.strip() for _, _, content in rejects], pa.string())
    _reject_spills(spill, np.ones(len(lines), bool), lines, width, reading)
