"""The cache folder, locks, and writes that are whole or absent."""

import contextlib
import errno
import hashlib
import os
import pathlib
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator

from r3_keras import errors

Path = str | os.PathLike[str]
LOCK = ".r3.lock"
SCRATCH = re.compile(r"\.partial-[0-9a-f]{12}(-.*|\.lock)?")


def cache() -> pathlib.Path:
    """The folder for downloads, prepared data and checkpoints: `R3_CACHE` or ~/.cache/r3."""
    return pathlib.Path(os.environ.get("R3_CACHE") or "~/.cache/r3").expanduser()


@contextlib.contextmanager
def _holding(path: pathlib.Path, timeout: float = -1) -> Iterator[None]:
    import filelock

    try:
        held = filelock.FileLock(path.resolve(), is_singleton=True).acquire(timeout)
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise errors.R3Error(
            f"The file system of {path.parent} gives no locks ({error.strerror}); use a local "
            "folder there, or start its lock service."
        ) from error
    with held as lock:
        try:
            yield
        finally:
            if lock.lock_counter == 1:
                with contextlib.suppress(OSError):  # Windows removes it on release instead.
                    path.unlink()


def locked(folder: pathlib.Path) -> contextlib.AbstractContextManager[None]:
    """Waits until no other thread or process holds `folder`. A killed process lets go."""
    folder.mkdir(parents=True, exist_ok=True)
    return _holding(folder / LOCK)


def _clear_abandoned(parent: pathlib.Path) -> None:
    """Removes the scratch folders whose locks nobody holds."""
    import filelock

    for name in {p.name.removesuffix(".lock") for p in parent.glob(".partial-*")}:
        lock = parent.resolve() / f"{name}.lock"
        if SCRATCH.fullmatch(name) and not lock.is_symlink():
            with contextlib.suppress(OSError), filelock.FileLock(lock, timeout=0):
                shutil.rmtree(parent / name, ignore_errors=True)
                (parent / name).unlink(missing_ok=True)
                lock.unlink()


@contextlib.contextmanager
def scratch(parent: pathlib.Path | None = None) -> Iterator[pathlib.Path]:
    """A private, hidden folder for one job. After a kill, the next job there removes it."""
    parent = parent or pathlib.Path(tempfile.gettempdir())
    _clear_abandoned(parent)
    folder = parent / f".partial-{secrets.token_hex(6)}"
    with _holding(folder.with_name(f"{folder.name}.lock")):
        try:
            folder.mkdir(0o700)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def atomic(target: Path, like: pathlib.Path | None = None) -> Iterator[pathlib.Path]:
    """Yields a hidden path, for a file or folder that then takes the place of `target`.

    A file replaces a file; a folder replaces only an empty folder. It gets the permissions and the
    group of what it replaces, or of `like`.
    """
    final = pathlib.Path(target).resolve()
    if final.exists() and not (final.is_file() or final.is_dir()):
        raise errors.InputError(f"{target} is a device or a pipe; name an ordinary file.")
    final.parent.mkdir(parents=True, exist_ok=True)
    with scratch(final.parent) as folder:
        partial = folder / final.name
        yield partial
        for path in folder.rglob("*"):
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        if (earlier := like or final).exists():
            with contextlib.suppress(OSError, AttributeError):  # Not ours to give; or Windows.
                os.chown(partial, -1, earlier.stat().st_gid)
            shutil.copymode(earlier, partial)
        if partial.is_dir() and final.is_dir():
            final.rmdir()  # Windows does not rename over a folder.
        partial.replace(final)


def write_text(target: Path, text: str) -> None:
    """Writes UTF-8 text atomically."""
    with atomic(target) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def require_writable(target: Path) -> None:
    """Refuses a path that cannot be written, before any long work starts."""
    path = pathlib.Path(target).absolute()
    try:
        nearest = next(p for p in (path, *path.parents) if p.is_dir() or (p != path and p.exists()))
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise errors.InputError(
            f"{target} cannot be written ({error.strerror}); name another place."
        ) from error


def require_vacant(path: pathlib.Path) -> None:
    """Refuses a path that holds anything."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise errors.InputError(f"{path} already exists; name a new or empty folder.")
    require_writable(path)


def digest(path: Path, algorithm: str = "sha256") -> str:
    """The hexadecimal hash of a file's bytes."""
    with pathlib.Path(path).open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
