"""The cache folder, and writes that are whole or absent."""

import contextlib
import hashlib
import os
import pathlib
import secrets
import shutil
from collections.abc import Iterator

from r3_keras import errors

Path = str | os.PathLike[str]
PARTIAL = ".partial-"


def cache() -> pathlib.Path:
    """The folder for downloads, prepared data and checkpoints: `R3_CACHE` or ~/.cache/r3."""
    return pathlib.Path(os.environ.get("R3_CACHE") or "~/.cache/r3").expanduser()


@contextlib.contextmanager
def atomic(target: Path) -> Iterator[pathlib.Path]:
    """Yields a hidden path beside `target`, for a file or folder that then takes its place.

    A file replaces a file; a folder replaces only an empty folder.
    """
    final = pathlib.Path(target).resolve()
    if final.exists() and not (final.is_file() or final.is_dir()):
        raise errors.InputError(f"{target} is a device or a pipe; name an ordinary file.")
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = final.with_name(f"{PARTIAL}{secrets.token_hex(6)}-{final.name}")
    try:
        yield partial
        for path in [partial, *partial.rglob("*")]:
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        partial.replace(final)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(folder: pathlib.Path) -> Iterator[None]:
    """Waits until no other process holds `folder`, and holds it. A killed process lets go."""
    import fcntl

    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def write_text(target: Path, text: str) -> None:
    """Writes UTF-8 text atomically."""
    with atomic(target) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def is_vacant(path: pathlib.Path) -> bool:
    """Whether a folder can be put at `path` with nothing lost."""
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def require_vacant(path: pathlib.Path) -> None:
    """Refuses a path that holds anything."""
    if not is_vacant(path):
        raise errors.InputError(f"{path} already exists; name a new or empty folder.")


def digest(path: Path, algorithm: str = "sha256") -> str:
    """The hexadecimal hash of a file's bytes."""
    with pathlib.Path(path).open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
