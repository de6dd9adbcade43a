"""The model folder: `model.json`, and one NumPy archive for each part. Nothing is pickled.

A part's file is named after its content, and `model.json` is replaced last, in one step. So a
save that is killed at any moment leaves the earlier model whole.
"""

import io
import json
import mmap
import pathlib
import re
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from r3_keras import errors, files
from r3_keras.arrays import Arrays

FORMAT, VERSION = "r3-model", 1
MANIFEST = "model.json"
PARTS = ("serving", "history", "text")
_PART_FILE = re.compile(rf"({'|'.join(PARTS)})-[0-9a-f]{{12}}\.npz")

Part = Callable[[], Arrays]


def _manifest(folder: pathlib.Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise errors.InputError(f"{folder} is not a model folder: it has no {MANIFEST}.")
    try:
        manifest = json.loads(path.read_bytes())
        version = int(manifest["format_version"]) if manifest["format"] == FORMAT else 0
        if version == VERSION and isinstance(manifest["info"], dict):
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
    """Refuses a place to save that holds anything but a model which this release can replace."""
    path = pathlib.Path(folder)
    if not files.is_vacant(path):
        try:
            _manifest(path)
        except errors.InputError as error:
            raise errors.InputError(
                f"Not overwriting {path}; name a new folder. ({error})"
            ) from None
    existing = next(parent for parent in path.resolve().parents if parent.exists())
    if not existing.is_dir():
        raise errors.InputError(f"{existing} is a file, so {path} cannot be made; name another.")


def save(folder: files.Path, info: dict[str, Any], parts: Mapping[str, Arrays]) -> None:
    """Writes a model to a new or empty folder, or over another model."""
    path = pathlib.Path(folder)
    check_target(path)
    if files.is_vacant(path):
        with files.atomic(path) as partial:
            partial.mkdir()
            _write(partial, info, parts)
        return
    with files.locked(path):
        try:
            _write(path, info, parts)
        finally:
            current = _manifest(path)["parts"].values()
            for file in path.iterdir():
                stale = _PART_FILE.fullmatch(file.name) and file.name not in current
                if stale or file.name.startswith(files.PARTIAL):
                    file.unlink(missing_ok=True)


def _write(folder: pathlib.Path, info: dict[str, Any], parts: Mapping[str, Arrays]) -> None:
    names = {}
    for part, content in parts.items():
        written = folder / f"{files.PARTIAL}{part}.npz"
        with files.atomic(written) as partial:
            np.savez(partial, allow_pickle=False, **content)
        names[part] = f"{part}-{files.digest(written)[:12]}.npz"
        written.replace(folder / names[part])
    manifest = {"format": FORMAT, "format_version": VERSION, "parts": names, "info": info}
    files.write_text(folder / MANIFEST, json.dumps(manifest, indent=2) + "\n")


def _open(path: pathlib.Path) -> Part:
    """Maps the file now and parses it on demand, so that a later save cannot take it away."""
    with path.open("rb") as file:
        content = (
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""
        )

    def read() -> Arrays:
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as stored:
                return dict(stored)
        except (
            zipfile.BadZipFile,
            ValueError,
            EOFError,
            OSError,
            TypeError,
            NotImplementedError,
        ) as error:
            raise errors.InputError(f"{path} is damaged; copy the folder again.") from error

    return read


def load(folder: files.Path) -> tuple[dict[str, Any], dict[str, Part]]:
    """A model's information, with its format version, and a reader for each part present."""
    path = pathlib.Path(folder)
    manifest = _manifest(path)
    found = {part: path / name for part, name in manifest["parts"].items()}
    if not found["serving"].is_file():
        raise errors.InputError(f"{found['serving']} is missing; copy the folder again.")
    parts = {part: _open(file) for part, file in found.items() if file.is_file()}
    return {"format_version": manifest["format_version"], **manifest["info"]}, parts
