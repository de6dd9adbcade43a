"""Turns any supported file, or a DataFrame, into batches of raw cells."""

import itertools
import os
import pathlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from r3_keras import errors
from r3_keras.data import ids
from r3_keras.numerics import arrays
from r3_keras.reading import columns, delimited, json_records, options, streams

# A path, a list of paths, a pandas DataFrame or an Arrow table.
Source = Any
_BATCH_ROWS = 65_536
_PARQUET = b"PAR1"
BINARY_STARTS = (_PARQUET, b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Then .xlsx and .xls.


def parts(source: Source) -> list[tuple[str, Any]]:
    """The name and path of each file in `source`, with folders opened; or the one table."""
    if isinstance(source, list | tuple):
        if not source:
            raise errors.InputError("No file was given.")
        return [part for member in source for part in parts(member)]
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "columns"):
            raise errors.InputError(f"Give a path or a DataFrame, got {type(source).__name__}.")
        return [("the table", source)]
    path = pathlib.Path(source)
    if not path.exists():
        raise errors.InputError(f"{path}: no such file; check the path.")
    if not path.is_dir():
        return [(str(path), path)]
    # Markers such as _SUCCESS, hidden files and an open workbook's lock file are not parts.
    members = [p for p in sorted(path.iterdir()) if not p.name.startswith((".", "_", "~$"))]
    if not members:
        raise errors.InputError(f"{path}: the folder is empty; give one that holds review files.")
    return parts(members)


def batches(part: Any, reading: options.Reading) -> Iterator[options.Batch]:
    """Yields the cells of one of `parts`."""
    if not isinstance(part, pathlib.Path):
        yield from _table(part, reading)
        return
    with part.open("rb") as file:
        start = file.peek(4)[:4]
        if start == _PARQUET:
            yield from _parquet(part, reading)
        elif start in BINARY_STARTS:
            yield from _workbook(file, reading)
        else:
            yield from _text(streams.blocks(file, reading), reading)


def _text(blocks: Iterator[bytes], reading: options.Reading) -> Iterator[options.Batch]:
    first = next(blocks, b"")
    opening = b"".join(first[:4096].split())[:2]
    if not opening:
        raise reading.error("the file is empty; give one that holds ratings.")
    text = itertools.chain([first], blocks)
    named_json = reading.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    if named_json or opening.startswith(b"{") or opening in (b"[{", b"[]", b"[["):
        return json_records.batches(text, reading, is_array=opening.startswith(b"["))
    return delimited.batches(text, reading)


def _typed(
    names: Sequence[str],
    sample: Sequence[pa.Array],
    read: Callable[[list[int]], Iterable[Sequence[pa.Array]]],
    reading: options.Reading,
) -> Iterator[options.Batch]:
    chosen = columns.choose(names, reading)
    columns.note_unused(names, sample, reading)
    start = 1
    for cells in read(list(chosen.values())):
        numbers = np.arange(start, start + len(cells[0]))
        start += len(numbers)
        yield options.Batch(dict(zip(chosen, cells, strict=True)), numbers)


def _parquet(path: pathlib.Path, reading: options.Reading) -> Iterator[options.Batch]:
    from pyarrow import parquet

    def read(positions: list[int]) -> Iterator[list[pa.Array]]:
        wanted = [names[at] for at in positions]
        for batch in file.iter_batches(_BATCH_ROWS, columns=wanted):
            yield [batch[name] for name in wanted]

    try:
        file = parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
        names = file.schema_arrow.names
        sample = next(file.iter_batches(delimited.HEAD_ROWS), None)
        yield from _typed(names, sample.columns if sample else [], read, reading)
    except (pa.ArrowInvalid, OSError) as error:
        reason = str(error).splitlines()[0]
        raise reading.error(f"damaged Parquet ({reason}); fetch or save it again.") from error


def _as_text(values: Iterable[Any]) -> pa.Array:
    """Cells of mixed types as strings."""
    return pa.array([None if v is None else ids.canonical(v) for v in values], pa.string())


def _table(table: Any, reading: options.Reading) -> Iterator[options.Batch]:
    def column(at: int, rows: slice) -> pa.Array:
        if isinstance(table, pa.Table):
            return table.column(at)[rows].combine_chunks()
        series = table.iloc[rows, at]
        try:
            cells = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            return _as_text(series.astype(object).where(series.notna(), None))
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells

    def read(positions: list[int]) -> Iterator[list[pa.Array]]:
        for rows in arrays.slices(len(table), _BATCH_ROWS):
            yield [column(at, rows) for at in positions]

    given = table.column_names if isinstance(table, pa.Table) else table.columns
    names = [str(name) for name in reading.options.columns or given][: len(given)]
    sample = [column(at, slice(delimited.HEAD_ROWS)) for at in range(len(names))]
    return _typed(names, sample, read, reading)


def _workbook(file: Any, reading: options.Reading) -> Iterator[options.Batch]:
    import python_calamine

    try:
        book = python_calamine.load_workbook(file)
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except python_calamine.CalamineError as error:
        raise reading.error(f"not a readable workbook ({error}); save it as .xlsx.") from error
    heads = {
        name: [delimited.trimmed(row) for row in rows[: delimited.HEAD_ROWS]]
        for name, rows in sheets.items()
    }
    likeness = {
        name: max((columns.likeness(row, reading) for row in head), default=-1)
        for name, head in heads.items()
    }
    best = [name for name in sheets if likeness[name] == max(likeness.values())]
    if len(best) > 1 and likeness[best[0]] >= 2:
        listed = " and ".join(map(errors.quote, best))
        raise reading.error(f"the sheets {listed} each hold ratings; save each as its own file.")
    skip, _, chosen = delimited.choose_from_head(heads[best[0]], reading)
    rows = sheets[best[0]]
    filled = [at for at in range(skip, len(rows)) if delimited.trimmed(rows[at])]
    rows = [rows[at] for at in filled]
    cells = {
        role: _as_text(row[at] if at < len(row) else None for row in rows)
        for role, at in chosen.items()
    }
    yield options.Batch(cells, np.array(filled) + 1)
