"""Zip, tar and 7z archives, as the files in them."""

import contextlib
import pathlib
import tarfile
import zipfile
from collections.abc import Iterable, Iterator

from r3_keras.reading import options, streams
from r3_keras.storage import files


def members(paths: Iterable[pathlib.Path], root: pathlib.Path) -> list[pathlib.Path]:
    """The paths in order, less markers such as _SUCCESS, hidden files and workbooks' locks."""
    hidden = (".", "_", "~$")
    return [
        p for p in sorted(paths) if not any(n.startswith(hidden) for n in p.relative_to(root).parts)
    ]


def _kind(path: pathlib.Path, reading: options.Reading) -> str | None:
    with streams.opened(path, reading) as file:
        start = file.read(262)
    if start.startswith(b"Rar!"):
        raise reading.error("RAR archives are not read; unpack it first.")
    if start.startswith(b"PK") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            is_workbook = any(n.startswith(("xl/", "mimetype")) for n in archive.namelist())
        return None if is_workbook else "zip"
    return "tar" if start[257:] == b"ustar" else "7z" if start.startswith(b"7z\xbc\xaf") else None


def _unpack(kind: str, path: pathlib.Path, folder: pathlib.Path, reading: options.Reading) -> None:
    if kind == "tar":
        with (
            streams.opened(path, reading) as file,
            tarfile.open(fileobj=file, mode="r|") as archive,
        ):
            archive.extractall(folder, filter="data")
            file.read()  # To the end, where a compressed file has its checksum.
    elif kind == "zip":
        with zipfile.ZipFile(path) as zipped:
            zipped.extractall(folder)
    else:
        import py7zr

        py7zr.unpack_7zarchive(path, folder)


@contextlib.contextmanager
def unpacked(path: pathlib.Path, reading: options.Reading) -> Iterator[dict[str, pathlib.Path]]:
    """An archive's files by name, for as long as the block lasts; or any other file itself."""
    if not path.is_file() or (kind := _kind(path, reading)) is None:  # A pipe reads only once.
        yield {reading.name: path}
        return
    with files.scratch() as folder:
        try:
            _unpack(kind, path, folder, reading)
        except Exception as error:  # Each format, and each codec inside it, fails in its own way.
            raise reading.error(f"the archive cannot be unpacked ({error}).") from error
        found = members(
            (p for p in folder.rglob("*") if p.is_file() and not p.is_symlink()), folder
        )
        if not found:
            raise reading.error("the archive is empty; give one that holds rows.", options.NoRows)
        yield {f"{reading.name}/{p.relative_to(folder).as_posix()}": p for p in found}
