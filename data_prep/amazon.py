"""The TFDS builder of the Amazon 2018 reviews, split by the paper's protocol.

    import data_prep.amazon
    tfds.load("amazon_reviews_2018/video_games")

Experiments call `prepare`, which stops at the columnar cache. TFRecords are slow to write, so they
are made from that cache only when `tfds.load` asks.
"""

import dataclasses
import pathlib
from collections.abc import Iterator
from concurrent import futures
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from absl import logging
from isal import igzip

from data_prep import catalogue, store
from r3_keras import errors
from r3_keras.data import datasets, protocols
from r3_keras.reading import reader
from r3_keras.storage import cache_keys, download, files

PAPER_PROTOCOL = protocols.Protocol(since="2013-01-01", core=5)


def _check_download(path: pathlib.Path) -> None:
    """Reads the gzip to its end, which checks its CRC."""
    with igzip.open(path) as file:
        if not file.read(1).startswith(b"{"):
            raise errors.InputError("it does not hold JSON lines")
        while file.read(1 << 24):
            pass


def _code() -> str:
    return cache_keys.for_code(reader.__name__, protocols.__name__, store.__name__)


def _key(file: catalogue.Download, protocol: protocols.Protocol, *more: str) -> str:
    """The paper's split goes unnamed, as it does in the folders that users already have."""
    named = cache_keys.describe(protocol)
    if protocol.split == PAPER_PROTOCOL.split:
        del named["split"]
    return cache_keys.for_values(file, named, *more)[:10]


def read(file: catalogue.Download) -> datasets.Reviews:
    """Every row of a category, which is downloaded unless that is done."""
    download.fetch(file.url, file.path, check=_check_download)
    reviews = reader.read(file.path, text_column="reviewText")  # The paper reads no summary.
    if file.published_rows not in (None, len(reviews)):
        logging.warning(
            "Read %d rows, where the publisher lists %d.", len(reviews), file.published_rows
        )
    return reviews


def prepare(
    file: catalogue.Download, protocol: protocols.Protocol = PAPER_PROTOCOL
) -> pathlib.Path:
    """Downloads and splits a category unless that is done, and returns the `store` folder."""
    versions = files.cache() / "prepared" / f"{file.category}-{_key(file, protocol)}"
    with files.locked(versions):
        done = sorted(versions.glob("[!.]*"), key=lambda path: path.stat().st_mtime_ns)
        if done and not file.path.exists():  # The large file may be deleted once it is prepared.
            return done[-1]
        download.fetch(file.url, file.path, check=_check_download)
        status = file.path.stat()
        folder = versions / cache_keys.for_values(status.st_size, status.st_mtime_ns, _code())[:10]
        if not folder.exists():
            logging.info("Preparing %s", file.path)
            with futures.ThreadPoolExecutor(1) as pool:
                sha256 = pool.submit(files.digest, file.path)
                split, account = protocol.apply(read(file))
            facts = {
                "file": file.path.name,
                "sha256": sha256.result(),
                "protocol": dataclasses.asdict(protocol),
            }
            store.save(folder, split, account, facts)
    return folder


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS's bucket has nothing on this builder, so it is not asked."""


class AmazonReviews2018(tfds.core.GeneratorBasedBuilder):
    """Amazon 2018 reviews as train, validation and test. Held-out rows have no text or time."""

    name = "amazon_reviews_2018"
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=name) for name in catalogue.CATEGORIES]

    def __init__(
        self,
        *,
        config: Any = "video_games",
        source: str = "5-core",
        base_url: str | None = None,
        protocol: protocols.Protocol = PAPER_PROTOCOL,
        **kwargs: Any,
    ) -> None:
        category = getattr(config, "name", config)
        self._file, self._protocol = catalogue.Download(category, source, base_url), protocol
        # Named after the protocol and the code, so that TFDS never serves another's records.
        key = _key(self._file, protocol, _code())
        super().__init__(
            config=tfds.core.BuilderConfig(name=f"{self._file.category}_{key}"), **kwargs
        )
        own = {"config": category, "source": source, "base_url": base_url, "protocol": protocol}
        self._original_state = kwargs | own  # What TFDS pickles, and calls the constructor with.

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "user": tfds.features.Text(),
            "item": tfds.features.Text(),
            "text": tfds.features.Text(),
        }
        return _LocalInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(
                features | {"rating": np.float32, "time": np.int64}
            ),
            homepage="https://nijianmo.github.io/amazon/index.html",
            disable_shuffling=True,
        )

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:
        """Writes the TFRecords, without asking TFDS's own bucket for a copy."""
        config = dataclasses.replace(
            download_config or tfds.download.DownloadConfig(), try_download_gcs=False
        )
        super().download_and_prepare(download_config=config, **kwargs)

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        split = store.load(prepare(self._file, self._protocol))
        parts = {"train": split.data.train, "validation": split.data.validation, "test": split.test}
        return {name: self._generate_examples(rows) for name, rows in parts.items()}

    def _generate_examples(self, rows: datasets.Ratings) -> Iterator[tuple[int, dict[str, Any]]]:
        times, texts = getattr(rows, "times", np.zeros(len(rows))), getattr(rows, "texts", None)
        users, items = rows.users.strings(), rows.items.strings()
        batches = (
            ((at, text.to_pylist()) for at, text in texts.batches())
            if texts
            else [(np.arange(len(rows)), [""] * len(rows))]
        )
        for positions, strings in batches:
            for at, text in zip(positions.tolist(), strings, strict=True):
                pair = {"user": users[rows.user_rows[at]], "item": items[rows.item_rows[at]]}
                yield (
                    at,
                    pair
                    | {
                        "rating": rows.ratings[at],
                        "time": int(np.nan_to_num(times[at])),
                        "text": text,
                    },
                )
