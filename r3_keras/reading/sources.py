"""Turns any supported file, or a DataFrame, into batches of raw cells."""

import contextlib
import io
import itertools
import os
import pathlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from absl import logging

from r3_keras import errors
from r3_keras.data import ids
from r3_keras.numerics import arrays, parallel, progress
from r3_keras.reading import (
    archives,
    columns,
    delimited,
    entries,
    hints,
    json_records,
    notations,
    options,
    streams,
)
from r3_keras.reading import cells as cells_module

# A pandas DataFrame or an Arrow table.
Table = Any
# A path, a list of paths, or a `Table`.
Source = Any
# One file or one table.
type Part = pathlib.Path | Table
_BATCH_ROWS = 65_536
_PARQUET = b"PAR1"
BINARY_STARTS = (_PARQUET, b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Then .xlsx and .xls.


def parts(source: Source, like: options.Reading) -> Iterator[tuple[Part, options.Reading]]:
    """Each file in `source`, with folders and archives opened, or the one table; and a reading."""
    if isinstance(source, list | tuple):
        if not source:
            raise options.NoRows("No file was given.")
        for member in source:
            yield from parts(member, like)
    elif not isinstance(source, str | os.PathLike):
        if not hasattr(source, "columns"):
            raise errors.InputError(f"Give a path or a DataFrame, got {type(source).__name__}.")
        yield source, like.of("the table")
    elif not (path := pathlib.Path(source)).exists():
        raise errors.InputError(f"{path}: no such file; check the path.")
    elif path.is_dir():
        if not (members := archives.members(path.iterdir(), path)):
            raise options.NoRows(f"{path}: the folder is empty; give one that holds review files.")
        yield from parts(members, like)
    else:
        with archives.unpacked(path, like.of(str(path))) as inside:
            yield from _tables_among(inside, like)


def _tables_among(
    members: dict[str, pathlib.Path], like: options.Reading
) -> Iterator[tuple[pathlib.Path, options.Reading]]:
    """The files of an archive that have most of the telling columns. Others are named."""
    ranks = dict.fromkeys(members, 0)
    for name, path in members.items() if len(members) > 1 else ():
        with contextlib.suppress(options.NoTable):
            next(batches(path, probe := like.of(name)), None)
            ranks[name] = columns.likeness(list(probe.columns.values()), probe)
    for name, path in members.items():
        if ranks[name] == max(ranks.values()):
            yield path, like.of(name)
        else:
            logging.warning("%s: passed over, since it lacks columns that others have.", name)


def batches(part: Part, reading: options.Reading) -> Iterator[options.Batch]:
    """Yields the cells of one of `parts`."""
    if not isinstance(part, pathlib.Path):
        yield from _table(part, reading)
        return
    with part.open("rb") as raw, streams.decompressed(raw, reading) as file:

        def counted[Step](steps: Iterator[Step]) -> Iterator[Step]:
            return progress.of_steps(steps, "reading", part.stat().st_size, lambda _: raw.tell())

        start = file.peek(4)[:4]
        if start == _PARQUET:
            yield from counted(_parquet(file, reading))
        elif start in BINARY_STARTS:
            yield from _workbook(file, reading)
        else:
            yield from _text(counted(streams.blocks(file, reading)), reading)


def _text(blocks: Iterator[bytes], reading: options.Reading) -> Iterator[options.Batch]:
    first = next(blocks, b"")
    opening = b"".join(first[:4096].split())[:2]
    if not opening or opening == b"[]":
        raise reading.error("the file is empty; give one that holds rows.", options.NoRows)
    text = itertools.chain([first], blocks)
    if lines := notations.as_json_lines(first, text, reading):
        return json_records.batches(lines, reading, is_array=False)
    named_json = re.search(r"\.(json|jsonl|ndjson)(\.\w+)?$", reading.name.lower())
    if named_json or opening.startswith(b"{") or opening in (b"[{", b"[["):
        return json_records.batches(text, reading, is_array=opening.startswith(b"["))
    return delimited.batches(first, text, reading)


def _leaves(name: str, cells: pa.Array, reading: options.Reading) -> dict[str, pa.Array]:
    """A column, or under dotted names the members of its objects, or of its lists of items."""
    if reading.is_catalogue:
        return {name: cells}
    if pa.types.is_struct(cells.type):
        inner = zip(cells.type, cells.flatten(), strict=True)
        found = (_leaves(f"{name}.{field.name}", own, reading) for field, own in inner)
        return {leaf: own for leaves in found for leaf, own in leaves.items()}
    if entries.is_list(cells):
        members = _leaves(name, cells.flatten(), reading)
        if name not in members and entries.names_an_item(list(members), reading):
            return {leaf: entries.regrouped(own, cells) for leaf, own in members.items()}
    return {name: cells}


def _typed(
    names: Sequence[str],
    sample: Sequence[pa.Array],
    read: Callable[[list[int]], Iterable[Sequence[pa.Array]]],
    reading: options.Reading,
) -> Iterator[options.Batch]:
    leaves = [
        (at, leaf, cells)
        for at, name in enumerate(names)
        for leaf, cells in _leaves(name, sample[at], reading).items()
    ]
    owners, leaf_names, samples = zip(*leaves, strict=True) if leaves else ((), (), ())
    if not len(samples[0] if samples else ()):
        raise reading.error("no row is in it; give one that holds rows.", options.NoRows)

    def first_cells(at: int) -> pa.Array:
        cells = next(iter(read([owners[at]])))[0]
        found = _leaves(names[owners[at]], cells, reading).get(leaf_names[at], pa.nulls(0))
        return found.flatten() if entries.is_list(found) else found

    chosen = columns.choose(leaf_names, first_cells, reading)
    hints.note_unused(leaf_names, samples, reading)
    start, wanted = 1, sorted({owners[at] for at in chosen.values()})
    for cells in read(wanted):
        numbers = np.arange(start, start + len(cells[0]))
        start += len(numbers)
        found = {
            at: _leaves(names[at], own, reading) for at, own in zip(wanted, cells, strict=True)
        }
        absent = pa.nulls(len(numbers))
        by_role = {
            role: found[owners[at]].get(leaf_names[at], absent) for role, at in chosen.items()
        }
        yield entries.as_rows(options.Batch(by_role, numbers), reading)


def _parquet(source: io.BufferedReader, reading: options.Reading) -> Iterator[options.Batch]:
    from pyarrow import parquet

    def read(positions: list[int]) -> Iterator[list[pa.Array]]:
        wanted = [names[at] for at in positions]
        for batch in parallel.prefetch(file.iter_batches(_BATCH_ROWS, columns=wanted)):
            yield [batch[name] for name in wanted]

    try:
        file = parquet.ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)
        names = file.schema_arrow.names
        sample = next(file.iter_batches(delimited.HEAD_ROWS), None)
        yield from _typed(names if sample else [], sample.columns if sample else [], read, reading)
    except (pa.ArrowInvalid, OSError) as error:
        reason = str(error).splitlines()[0]
        raise reading.error(f"damaged Parquet ({reason}); fetch or save it again.") from error


def as_text(values: Iterable[object]) -> pa.Array:
    """Cells of mixed types as strings."""
    texts = (
        cells_module.OBJECT + str(v) if isinstance(v, dict | list) else ids.canonical(v)
        for v in values
    )
    return pa.array(list(texts), pa.string())


def _table(table: Table, reading: options.Reading) -> Iterator[options.Batch]:
    def column(at: int, rows: slice) -> pa.Array:
        if isinstance(table, pa.Table):
            return table.column(at)[rows].combine_chunks()
        series = table.iloc[rows, at]
        try:
            cells = pa.array(series, from_pandas=True)
        except pa.ArrowException, OverflowError:
            return as_text(series.astype(object).where(series.notna(), None))
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells

    def read(positions: list[int]) -> Iterator[list[pa.Array]]:
        for rows in arrays.slices(len(table), _BATCH_ROWS):
            yield [column(at, rows) for at in positions]

    own = list(map(str, table.column_names if isinstance(table, pa.Table) else table.columns))
    names = (columns.given_header(own, len(own), reading) or own)[: len(own)]
    sample = [column(at, slice(delimited.HEAD_ROWS)) for at in range(len(names))]
    return _typed(names, sample, read, reading)


def _workbook(file: io.BufferedReader, reading: options.Reading) -> Iterator[options.Batch]:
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
    rows = sheets[best[0]]

    def column(at: int) -> pa.Array:
        return as_text(row[at] if at < len(row) else None for row in rows)

    skip, _, chosen = delimited.choose_from_head(heads[best[0]], column, reading)
    filled = [at for at in range(skip, len(rows)) if delimited.trimmed(rows[at])]
    rows = [rows[at] for at in filled]
    yield options.Batch({role: column(at) for role, at in chosen.items()}, np.array(filled) + 1)
