"""The model folder: `model.json`, and a few NumPy archives. Nothing is pickled.

An archive is named after its content, and `model.json` is replaced last, in one step. So a
save that is killed at any moment leaves the earlier model whole.
"""

import contextlib
import dataclasses
import functools
import hashlib
import io
import json
import pathlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from r3_keras import errors
from r3_keras.numerics.arrays import Array
from r3_keras.storage import files, serialiser

FORMAT, VERSION = "r3-model", 3
MANIFEST = "model.json"
_ARCHIVE_FILE = re.compile(r"(serving|lists|catalogue|history|text)-[0-9a-f]{12}\.npz")

# The archive that every use of a model reads. The others are named by the classes below.
SERVING = "serving"


class InListsFile[Value](serialiser.Lazy[Value]):
    """Stored in the archive that lists need."""

    file = "lists"


class InCatalogueFile[Value](serialiser.Lazy[Value]):
    """Stored in the archive that filters and titles need."""

    file = "catalogue"


class InHistoryFile[Value](serialiser.Lazy[Value]):
    """Stored with the log. A copy of the model may leave this archive behind."""

    file = "history"


class InTextFile[Value](serialiser.Lazy[Value]):
    """Stored with the vocabulary. A copy of the model may leave this archive behind."""

    file = "text"


@dataclasses.dataclass(frozen=True, eq=False)
class Stored:
    """What a folder holds.

    Attributes:
        version: The version of its format.
        info: The model's facts, as JSON values.
        schema: How its export was read, likewise.
        archives: The named arrays of each archive that is present.
        name: A hash of all that, once it has been saved.
    """

    version: int
    info: dict[str, Any]
    schema: dict[str, Any]
    archives: serialiser.Files
    name: str | None = None


def _file_name(archive: str, content: bytes | memoryview) -> str:
    return f"{archive}-{hashlib.sha256(content).hexdigest()[:12]}.npz"


class _Archive(Mapping[str, Array]):
    """An archive's bytes, read at once so that nothing can take them away, and parsed on demand."""

    def __init__(self, name: str, path: pathlib.Path) -> None:
        self._name, self._path, self._content = name, path, path.read_bytes()

    @functools.cached_property
    def _names(self) -> list[str]:
        if _file_name(self._name, self._content) != self._path.name:
            raise errors.InputError(
                f"{self._path} is damaged, or is another model's; copy the folder again."
            )
        return np.load(io.BytesIO(self._content)).files

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise KeyError(name)
        return np.load(io.BytesIO(self._content))[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _manifest(folder: pathlib.Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise errors.InputError(f"{folder} is not a model folder: it has no {MANIFEST}.")
    try:
        manifest = json.loads(path.read_bytes())
        version = manifest["format_version"] if manifest["format"] == FORMAT else 0
        if 1 <= version <= VERSION and isinstance(manifest["info"], dict):
            names = [manifest["parts"][SERVING], *manifest["parts"].values()]
            if all(map(_ARCHIVE_FILE.fullmatch, names)):
                return manifest
    except ValueError, LookupError, TypeError:
        version = 0
    if version > VERSION:
        raise errors.InputError(
            f"{folder} has format version {version}, and this release reads up to {VERSION}; "
            "upgrade R3."
        )
    raise errors.InputError(f"{path} is damaged, or is not an R3 model's; copy the folder again.")


def _name_of(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(_as_text(manifest).encode()).hexdigest()[:12]


def _as_text(manifest: dict[str, Any]) -> str:
    return json.dumps(manifest, indent=2) + "\n"


def info(folder: files.Path) -> dict[str, Any]:
    """The facts of the model in a folder; none if it has no model."""
    path = pathlib.Path(folder)
    return _manifest(path)["info"] if (path / MANIFEST).exists() else {}


def check_target(folder: files.Path) -> None:
    """Refuses a place to save that cannot be written, or holds anything but a model."""
    path = pathlib.Path(folder)
    files.require_writable(path)
    if path.exists() and not (path.is_dir() and all(map(_is_left_by_a_save, path.iterdir()))):
        try:
            _manifest(path)
        except errors.InputError as error:
            raise errors.InputError(
                f"Not overwriting {path}; name a new folder. ({error})"
            ) from None


def _is_left_by_a_save(path: pathlib.Path) -> bool:
    name = path.name
    return name == files.LOCK or bool(
        _ARCHIVE_FILE.fullmatch(name) or files.SCRATCH.fullmatch(name)
    )


@contextlib.contextmanager
def writing(folder: files.Path) -> Iterator[None]:
    """Keeps every other writer out of a model folder. If nothing is saved, no folder is left."""
    path = pathlib.Path(folder)
    check_target(path)
    is_new = not path.exists()
    try:
        with files.locked(path):
            yield
    finally:
        if is_new:
            with contextlib.suppress(OSError):
                path.rmdir()


def save(folder: files.Path, stored: Stored) -> str:
    """Writes a model to a new or empty folder, or over another model, and returns its name."""
    path, names = pathlib.Path(folder).resolve(), {}  # A link may be switched meanwhile.
    with writing(path):
        try:
            for name, named_arrays in stored.archives.items():
                archive = io.BytesIO()
                np.savez(archive, allow_pickle=False, **named_arrays)
                names[name] = _file_name(name, archive.getbuffer())
                earlier = next(path.glob(f"{name}-*.npz"), path / MANIFEST)
                with files.atomic(path / names[name], like=earlier) as partial:
                    partial.write_bytes(archive.getbuffer())
            manifest = {
                "format": FORMAT,
                "format_version": stored.version,
                "parts": names,
                "schema": stored.schema,
                "info": stored.info,
            }
            files.write_text(path / MANIFEST, _as_text(manifest))
        finally:
            current = _manifest(path)["parts"].values() if (path / MANIFEST).exists() else ()
            for file in path.iterdir():
                if _ARCHIVE_FILE.fullmatch(file.name) and file.name not in current:
                    file.unlink()
    return _name_of(manifest)


def stamp(folder: files.Path) -> tuple[int, int] | None:
    """A value that changes with every save."""
    try:
        status = pathlib.Path(folder, MANIFEST).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def load(folder: files.Path) -> Stored:
    """What a model folder holds, in the format in which it was saved."""
    path, before = pathlib.Path(folder), stamp(folder)
    manifest, archives = _manifest(path), {}
    for name, file_name in manifest["parts"].items():
        try:
            archives[name] = _Archive(name, path / file_name)
        except FileNotFoundError:
            if stamp(path) != before:  # A save took the archive away, so there is a newer model.
                return load(path)
            if name not in (InHistoryFile.file, InTextFile.file):
                raise errors.InputError(
                    f"{path / file_name} is missing; copy the folder again."
                ) from None
    schema = manifest.get("schema", {})
    return Stored(
        manifest["format_version"], manifest["info"], schema, archives, _name_of(manifest)
    )
