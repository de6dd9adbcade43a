"""Fetches a large file once, and keeps it only if it is sound."""

import contextlib
import pathlib
import sys
import tempfile
from collections.abc import Callable

from absl import logging

from r3_keras import errors, files


def fetch(url: str, target: pathlib.Path, *, check: Callable[[pathlib.Path], None]) -> None:
    """Downloads `url` to `target` with the TFDS download manager, unless a file is there.

    Args:
        url: The address.
        target: Where the file is kept, and where a user may place it by hand.
        check: Raises if the downloaded file is not the one wanted.
    """
    if target.exists():
        return
    import tensorflow_datasets as tfds

    with (
        files.locked(target.parent),
        tempfile.TemporaryDirectory(dir=target.parent, prefix=files.PARTIAL) as scratch,
    ):
        if target.exists():  # Another run held the lock, and fetched it.
            return
        logging.info("Downloading %s", url)
        if not sys.stderr.isatty():
            tfds.disable_progress_bar()
        logger = logging.get_absl_logger()
        level = logger.level
        logger.setLevel("ERROR")  # The manager logs its scratch paths and each retry.
        try:
            with contextlib.redirect_stdout(sys.stderr):
                path = tfds.download.DownloadManager(download_dir=scratch).download(url)
            check(pathlib.Path(path))
        except Exception as error:  # The manager passes on whatever its transport raises.
            reason = " ".join(str(error).split())[:200].rstrip(".")
            raise errors.InputError(
                f"Could not download {url} ({reason}). Fetch it yourself and place it in "
                f"{target.parent} as {target.name}."
            ) from error
        finally:
            logger.setLevel(level)
        pathlib.Path(path).replace(target)
