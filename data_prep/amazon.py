"""The TFDS builder of the Amazon 2018 reviews, split by the paper's protocol.

    import data_prep.amazon
    tfds.load("amazon_reviews_2018/video_games")

Experiments stop at the columnar cache of `prepared`. TFRecords are slow to write, so they are made
from that cache only when `tfds.load` asks.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from data_prep import categories, prepared, protocols, store
from r3_keras.data.events import Events


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS's bucket has nothing on this builder, so it is not asked."""


class AmazonReviews2018(tfds.core.GeneratorBasedBuilder):
    """Amazon 2018 reviews as train, validation and test. Held-out rows have no text or time."""

    name = "amazon_reviews_2018"
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=name) for name in categories.CATEGORIES]

    def __init__(
        self,
        *,
        config: Any = "video_games",
        source: str = "5-core",
        base_url: str | None = None,
        protocol: protocols.Protocol = prepared.PAPER_PROTOCOL,
        **kwargs: Any,
    ) -> None:
        category = getattr(config, "name", config)
        self._file, self._protocol = categories.Download(category, source, base_url), protocol
        # Named after the protocol and the code, so that TFDS never serves another's records.
        key = prepared.key(self._file, protocol, prepared.code())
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
        split = store.load(prepared.prepare(self._file, self._protocol))
        parts = {"train": split.data.train, "validation": split.data.validation, "test": split.test}
        return {name: self._generate_examples(rows) for name, rows in parts.items()}

    def _generate_examples(self, rows: Events) -> Iterator[tuple[int, dict[str, Any]]]:
        times, texts = rows.times, rows.texts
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
