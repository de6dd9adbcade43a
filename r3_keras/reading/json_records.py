"""JSON Lines and JSON arrays, parsed by DuckDB a block at a time."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterable, Iterator

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras import errors
from r3_keras.data.events import SIDES
from r3_keras.numerics import arrays, parallel
from r3_keras.numerics.arrays import Array
from r3_keras.reading import columns, entries, hints, options, streams
from r3_keras.reading.cells import OBJECT

MAX_DEPTH = 100
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_EACH = "\x01*"  # In a path, it stands for each entry of a list.
_NAN = "('NaN', 'nan', 'Infinity', '-Infinity')"
Path = tuple[str, ...]  # Keys, from the record inwards.
Records = tuple[pa.Array, Array]  # JSON texts, and their numbers in the file.


def _check_depth(text: bytes, reading: options.Reading, where: str, depth: int = 0) -> int:
    """Refuses deep nesting, and returns the depth at the end of `text`."""
    codes = np.frombuffer(_STRING.sub(b"", text), np.uint8) | 0x20  # [ becomes {, and ] }.
    brackets = codes[(codes == ord("{")) | (codes == ord("}"))]
    depths = depth + np.cumsum(np.where(brackets == ord("{"), 1, -1))
    if depths.max(initial=0) > MAX_DEPTH:
        raise reading.error(f"{where} nests deeper than the limit of {MAX_DEPTH}; flatten it.")
    return int(depths[-1]) if len(depths) else depth


def _line_ends_and_openers(block: bytes) -> tuple[Array, Array]:
    codes = np.frombuffer(block, np.uint8)
    found = [np.empty(0, np.int64)]
    for part in arrays.slices(len(codes), 1 << 18):  # Pieces that stay in the processor's cache.
        piece = codes[part]
        found.append(part.start + ((piece == ord("\n")) | (piece | 0x20 == ord("{"))).nonzero()[0])
    places = np.concatenate(found)
    is_end = codes[places] == ord("\n")
    return places[is_end] + 1, places[~is_end]


def _lines(text: Iterable[bytes], reading: options.Reading) -> Iterator[Records]:
    first = 1
    for block in text:
        ends, openers = _line_ends_and_openers(block)
        offsets = np.concatenate([[0], ends[ends < len(block)], [len(block)]], dtype=np.int32)
        lengths = np.diff(offsets)
        if lengths.max(initial=0) > streams.MAX_LINE_BYTES:
            raise streams.too_long(reading, f"line {first + lengths.argmax()}")
        for at in np.flatnonzero(np.diff(np.searchsorted(openers, offsets)) > MAX_DEPTH):
            _check_depth(block[offsets[at] : offsets[at + 1]], reading, f"line {first + at}")
        lines = pa.StringArray.from_buffers(len(lengths), *map(pa.py_buffer, (offsets, block)))
        numbers = np.arange(first, first + len(lines))
        first += len(lines)
        blank = pc.ascii_is_space(lines).to_numpy(zero_copy_only=False)
        yield (lines.filter(~blank), numbers[~blank]) if blank.any() else (lines, numbers)


def _elements(text: Iterable[bytes], reading: options.Reading) -> Iterator[Records]:
    with streams.on_disk(text) as path, duckdb.connect() as connection:
        query = "FROM read_json_objects(?, format='array', maximum_object_size=?)"
        first = 1
        try:
            result = connection.sql(query, params=[path, streams.MAX_LINE_BYTES])
            for batch in result.to_arrow_reader(16_384):
                records = batch.column(0).cast(pa.string())
                openers = pc.count_substring_regex(records, r"[\[{]").to_numpy()
                for at in np.flatnonzero(openers > MAX_DEPTH):
                    _check_depth(records[at].as_py().encode(), reading, f"record {first + at}")
                yield records, np.arange(first, first + len(records))
                first += len(records)
        except (duckdb.InvalidInputException, OSError) as error:
            reason = str(error).splitlines()[0].replace(f' in file "{path}"', "")
            raise reading.error(f"not a valid JSON array ({reason}); save it again.") from error


@functools.cache
def _database(_process: int) -> duckdb.DuckDBPyConnection:
    """Blocks are already parsed side by side, and DuckDB's own threads would only contend."""
    return duckdb.connect(config={"threads": 1})


def _select(records: pa.Array, query: str) -> pa.Table:
    with _database(os.getpid()).cursor() as connection:
        connection.register("records", pa.table({"record": records}))
        return connection.sql(query).to_arrow_table()


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _paths(value: object, path: Path) -> set[Path]:
    """The paths to the plain values in some JSON."""
    if isinstance(value, dict):
        return {found for key, member in value.items() for found in _paths(member, (*path, key))}
    return {path}


def _pointer(path: Path) -> str:
    return _literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))


def _cell(role: str, value: str, source: str, path: Path) -> str:
    """SQL for a role's cell, given SQL for the text that `source` has at `path`."""
    kind = f"json_type({source}, {_pointer(path)})"
    if role in SIDES:  # The number 42.0 is the ID 42; the string "42.0" is not.
        is_odd = (
            f"ends_with({value}, '.0') OR chr(ascii({value})) IN ('{{', '[') OR {value} IN {_NAN}"
        )
        number = f"CASE WHEN {value} NOT IN {_NAN} THEN left({value}, -2) END"
    elif role.startswith(("text", "field")) or role in options.SHOP_ROLES:
        is_odd, number = f"{value} IN {_NAN}", "NULL"
    else:
        return value
    return (
        f"CASE WHEN {is_odd} THEN CASE {kind} WHEN 'VARCHAR' THEN {value} WHEN 'DOUBLE' THEN "
        f"{number} ELSE chr({ord(OBJECT)}) || {value} END ELSE {value} END"
    )


def _entries(path: Path) -> str:
    return f"TRY(json_extract(record, {_pointer(path)})::JSON[])"


def _extract(records: pa.Array, paths: dict[str, Path]) -> pa.Table:
    """A column for each role, and `broken` for a record that is not JSON.

    A cell is a string, or a list of them if its path leads through a list.
    """
    cells = []
    for number, (role, path) in enumerate(paths.items(), 1):
        if _EACH in path:
            outer, inner = path[: path.index(_EACH)], path[path.index(_EACH) + 1 :]
            cell = _cell(role, f"(entry ->> {_pointer(inner)})", "entry", inner)
            cells.append(f"list_transform({_entries(outer)}, lambda entry: {cell}) AS {role}_")
        else:
            cells.append(f"{_cell(role, f'found[{number}]', 'record', path)} AS {role}_")
    found = f"TRY(json_extract_string(record, [{', '.join(map(_pointer, paths.values()))}]))"
    parsed = f"SELECT record, {found} AS found FROM records"
    return _select(records, f"SELECT {', '.join(cells)}, found IS NULL AS broken FROM ({parsed})")


def _keys_of(records: pa.Array, objects: str) -> list[str]:
    """The keys of some objects in any of the records."""
    query = f"SELECT DISTINCT unnest(TRY(json_keys(o))) FROM (SELECT {objects} AS o FROM records)"
    return _select(records, query)[0].to_pylist()


def _by_name(paths: Iterable[Path]) -> dict[str, Path]:
    return {".".join(key for key in path if key != _EACH): path for path in paths}


def _names_in(records: pa.Array, reading: options.Reading) -> dict[str, Path]:
    """The records' keys. One that holds objects in the first records gives dotted names.

    So does a list of items, in records that have no item of their own.
    """
    paths: set[Path] = set()
    for record in () if reading.is_catalogue else records[:200].to_pylist():
        with contextlib.suppress(ValueError):
            value = json.loads(record)
            paths |= (
                _paths({k: v for k, v in value.items() if v is not None}, ())
                if isinstance(value, dict)
                else set()
            )
    nested = {path[0] for path in paths if path[1:] and path[:1] not in paths}
    keys = [(key,) for key in sorted(_keys_of(records, "record")) if key not in nested]
    found = _by_name(keys + [path for path in paths if path[0] in nested])
    if not reading.is_catalogue and not entries.names_an_item(list(found), reading):
        for key in sorted(keys, key=lambda key: "item" not in key[0].lower()):
            members = _keys_of(records, f"unnest({_entries(key)})")
            inner = _by_name((*key, _EACH, member) for member in members)
            if entries.names_an_item(list(inner), reading):
                return found | inner
    return found


def _choose(records: pa.Array, paths: dict[str, Path], reading: options.Reading) -> None:
    places = list(paths.values())

    def sample(at: int) -> pa.Array:
        cells = _extract(records[: columns.SAMPLE_ROWS], {"user": places[at]})[0].combine_chunks()
        return cells.flatten() if entries.is_list(cells) else cells

    columns.choose(list(paths), sample, reading)
    cells = ", ".join(f"TRY(record ->> {_pointer(path)})" for path in places)
    head = _select(records[:50], f"SELECT {cells} FROM records")
    hints.note_unused(list(paths), [own.combine_chunks() for own in head.columns], reading)


def _with_columns(
    blocks: Iterable[Records], reading: options.Reading
) -> Iterator[tuple[Records, dict[str, Path]]]:
    """Adds each role's path. A review's roles are sought until found, as text may start late."""
    paths: dict[str, Path] = {}
    sought = set(reading.roles) - set(options.SHOP_ROLES)
    for records, numbers in blocks:
        if len(records) and not reading.columns.keys() >= sought:
            found = paths | dict(sorted(_names_in(records, reading).items()))
            if not found:
                raise reading.error(
                    f"{reading.unit} {numbers[0]}, {errors.quote(records[0])}, is not a JSON "
                    "object; give one object a line, or one array of objects.",
                    options.NoTable,
                )
            if found != paths:
                paths = found
                _choose(records, paths, reading)
                reading.usual = reading.with_its_ids()
        if len(records):
            yield (records, numbers), {role: paths[name] for role, name in reading.columns.items()}


def batches(
    text: Iterable[bytes], reading: options.Reading, *, is_array: bool
) -> Iterator[options.Batch]:
    """Yields the cells of a file of JSON objects."""
    reading.unit = "record" if is_array else "line"
    split = _elements if is_array else _lines
    blocks = _with_columns(split(parallel.prefetch(text), reading), reading)
    parsed = parallel.imap(
        lambda task: (*task, _extract(task[0][0], task[1])), parallel.prefetch(blocks)
    )
    for (records, numbers), names, table in parsed:
        broken = table["broken"].to_numpy()
        _reject_broken(records, broken, numbers, reading)
        table = table.filter(~broken) if broken.any() else table
        cells = {role: table[f"{role}_"].combine_chunks() for role in names}
        yield entries.as_rows(options.Batch(cells, numbers[~broken]), reading)


def _reject_broken(records: pa.Array, bad: Array, numbers: Array, reading: options.Reading) -> None:
    reading.reject(
        bad,
        numbers,
        "broken JSON",
        lambda at: f"{errors.quote(records[at].as_py().strip())} is not a whole JSON object.",
    )
