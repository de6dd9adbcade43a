"""An Amazon 2018 category, downloaded, split and cached."""

import dataclasses
import pathlib
from concurrent import futures

from absl import logging
from isal import igzip

from data_prep import categories, code_keys, protocols, store
from r3_keras import errors
from r3_keras.data.events import Events
from r3_keras.reading import options, reader
from r3_keras.storage import cache_keys, download, files

PAPER_PROTOCOL = protocols.Protocol(since="2013-01-01", core=5)


def _check_download(path: pathlib.Path) -> None:
    """Reads the gzip to its end, which checks its CRC."""
    with igzip.open(path) as file:
        if not file.read(1).startswith(b"{"):
            raise errors.InputError("it does not hold JSON lines")
        while file.read(1 << 24):
            pass


def code() -> str:
    """Names the code that reads and splits."""
    return code_keys.for_code(reader.__name__, protocols.__name__, store.__name__)


def key(file: categories.Download, protocol: protocols.Protocol, *more: str) -> str:
    """Names a split. The paper's goes unnamed, as in the folders that users already have."""
    named = cache_keys.describe(protocol)
    if protocol.split == PAPER_PROTOCOL.split:
        del named["split"]
    return cache_keys.for_values(file, named, *more)[:10]


def read(file: categories.Download, text_file: pathlib.Path | None = None) -> Events:
    """Every row of a category, which is downloaded unless that is done."""
    download.fetch(file.url, file.path, check=_check_download)
    settings = options.Options(text_column="reviewText")  # The paper reads no summary.
    reviews = reader.read_with_account(file.path, settings, text_file=text_file)[0]
    if file.published_rows not in (None, len(reviews)):
        logging.warning(
            "Read %d rows, where the publisher lists %d.", len(reviews), file.published_rows
        )
    return reviews


def prepare(
    file: categories.Download, protocol: protocols.Protocol = PAPER_PROTOCOL
) -> pathlib.Path:
    """Downloads and splits a category unless that is done, and returns the `store` folder."""
    versions = files.cache() / "prepared" / f"{file.category}-{key(file, protocol)}"
    with files.locked(versions):
        done = sorted(versions.glob("[!.]*"), key=lambda path: path.stat().st_mtime_ns)
        if done and not file.path.exists():  # The large file may be deleted once it is prepared.
            return done[-1]
        download.fetch(file.url, file.path, check=_check_download)
        status = file.path.stat()
        folder = versions / cache_keys.for_values(status.st_size, status.st_mtime_ns, code())[:10]
        if not folder.exists():
            logging.info("Preparing %s", file.path)
            with futures.ThreadPoolExecutor(1) as pool, files.scratch(versions) as scratch:
                reviews = read(file, scratch / "text")
                sha256 = pool.submit(files.digest, file.path)  # The split leaves a core free.
                split, account = protocol.apply(reviews)
                facts = {
                    "file": file.path.name,
                    "sha256": sha256.result(),
                    "protocol": dataclasses.asdict(protocol),
                }
                store.save(folder, split, account, facts)
    return folder
