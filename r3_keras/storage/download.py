"""Fetches a large file once, resuming where it broke off, and keeps it only if it is sound."""

import io
import pathlib
import shutil
from collections.abc import Callable

from absl import logging

from r3_keras import errors
from r3_keras.numerics import progress
from r3_keras.storage import files

TIMEOUT_SECONDS = 30.0


def fetch(url: str, target: pathlib.Path, *, check: Callable[[pathlib.Path], None]) -> None:
    """Downloads `url` to `target`, unless a file is there.

    Args:
        url: The address.
        target: Where the file is kept, and where a user may place it by hand.
        check: Raises if the downloaded file is not the one wanted.
    """
    partial = target.with_name(f"{target.name}.part")
    if target.exists() and not partial.exists():
        return
    with files.locked(target.parent):
        if target.exists():  # Placed by hand, or fetched by the run that held the lock.
            partial.unlink(missing_ok=True)
            return
        logging.info("Downloading %s", url)
        is_whole = False
        try:
            _append_the_rest(url, partial)
            is_whole = True
            check(partial)
        except Exception as error:  # Each transport and each check has errors of its own.
            if is_whole or not _size(partial):
                partial.unlink(missing_ok=True)
            reason = " ".join(str(error).split())[:200].rstrip(".")
            remedy = "Run the same command to resume, or fetch" if partial.exists() else "Fetch"
            raise errors.InputError(
                f"Could not download {url} ({reason}). {remedy} it yourself and place it in "
                f"{target.parent} as {target.name}."
            ) from error
        partial.replace(target)


def _size(path: pathlib.Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _append_the_rest(url: str, partial: pathlib.Path, furthest: int = 0) -> None:
    from smart_open import http

    before = _size(partial)
    try:
        with http.open(url, "rb", timeout=TIMEOUT_SECONDS) as source, partial.open("ab") as file:
            try:
                source.seek(before)
            except io.UnsupportedOperation:  # This server sends only whole files.
                file.truncate(0)
            size = getattr(source, "content_length", -1)
            with progress.of_bytes(file, target=partial.stem, done=before, total=size) as counted:
                shutil.copyfileobj(source, counted, 1 << 16)
    except Exception:
        # Try again for as long as each try gets further, or must start from the top.
        if (size := _size(partial)) > furthest or before > size == 0:
            return _append_the_rest(url, partial, max(size, furthest))
        raise
