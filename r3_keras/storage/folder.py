"""The model folder: `model.json`, and one NumPy archive for each part. Nothing is pickled.

A part's file is named after its content, and `model.json` is replaced last, in one step. So a
save that is killed at any moment leaves the earlier model whole.
"""

import contextlib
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
from r3_keras.storage import files, migrations

FORMAT, VERSION = "r3-model", 2
MANIFEST = "model.json"
_PART_FILE = re.compile(r"(serving|lists|catalogue|history|text)-[0-9a-f]{12}\.npz")

Part = Mapping[str, Array]


def _file_name(part: str, content: bytes | memoryview) -> str:
    return f"{part}-{hashlib.sha256(content).hexdigest()[:12]}.npz"


class StoredPart(Mapping[str, Array]):
    """A part's bytes, read at once so that nothing can take them away, and parsed on demand."""

    def __init__(self, part: str, path: pathlib.Path) -> None:
        self._part, self._path, self._content = part, path, path.read_bytes()

    @functools.cached_property
    def _names(self) -> list[str]:
        if _file_name(self._part, self._content) != self._path.name:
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
            names = [manifest["parts"]["serving"], *manifest["parts"].values()]
            if all(map(_PART_FILE.fullmatch, names)):
                return manifest
    except (ValueError, LookupError, TypeError):
        version = 0
    if version > VERSION:
        raise errors.InputError(
            f"{folder} has format version {version}, and this release reads up to {VERSION}; "
            "upgrade R3."
        )
    raise errors.InputError(f"{path} is damaged, or is not an R3 model's; copy the folder again.")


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
    return name == files.LOCK or bool(_PART_FILE.fullmatch(name) or files.SCRATCH.fullmatch(name))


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


def save(folder: files.Path, info: dict[str, Any], parts: Mapping[str, Part]) -> None:
    """Writes a model to a new or empty folder, or over another model."""
    path, names = pathlib.Path(folder), {}
    with writing(path):
        try:
            for part, content in parts.items():
                archive = io.BytesIO()
                np.savez(archive, allow_pickle=False, **content)
                names[part] = _file_name(part, archive.getbuffer())
                with files.atomic(path / names[part]) as partial:
                    partial.write_bytes(archive.getbuffer())
            manifest = {"format": FORMAT, "format_version": VERSION, "parts": names, "info": info}
            files.write_text(path / MANIFEST, json.dumps(manifest, indent=2) + "\n")
        finally:
            current = _manifest(path)["parts"].values() if (path / MANIFEST).exists() else ()
            for file in path.iterdir():
                if _PART_FILE.fullmatch(file.name) and file.name not in current:
                    file.unlink()


def stamp(folder: files.Path) -> tuple[int, int] | None:
    """A value that changes with every save."""
    try:
        status = pathlib.Path(folder, MANIFEST).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def load(folder: files.Path) -> tuple[dict[str, Any], dict[str, Part]]:
    """A model's information, with its stored format version, and each part that is present."""
    path, before = pathlib.Path(folder), stamp(folder)
    manifest = _manifest(path)
    parts: dict[str, Part] = {}
    for part, name in manifest["parts"].items():
        try:
            parts[part] = StoredPart(part, path / name)
        except FileNotFoundError:
            if stamp(path) != before:  # A save took the part away, so there is a newer model.
                return load(path)
            if part not in ("history", "text"):  # Those two may be left behind.
                raise errors.InputError(
                    f"{path / name} is missing; copy the folder again."
                ) from None
    info = {"format_version": manifest["format_version"], **manifest["info"]}
    return migrations.to_current(info, parts)
