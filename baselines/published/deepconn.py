"""Runs the user's copy of the published DeepCoNN, unmodified, on exactly our split."""

import dataclasses
import json
import pathlib
import pickle

import numpy as np

from baselines.published import process
from r3_keras import errors
from r3_keras.data.events import SIDES, Events
from r3_keras.data.holdout import Holdout
from r3_keras.numerics import machine
from r3_keras.text import corpus, word_vectors

_BATCH = 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class PublishedDeepConn(process.Program):
    """The published code's settings.

    Attributes:
        folder: The copy, with `model/train.py` and `pro_data/data_pro.py`.
        python: A Python 2.7 that has TensorFlow 0.12.
        vectors: What its word vectors start from: "train", "google-news" or a word2vec file.
        learning_rate: Adam's.
        epochs: The most epochs; the code stops at 40 in any case.
        patience: Epochs with no better validation RMSE before stopping.
        filters: Filters in each tower.
    """

    folder: pathlib.Path
    python: pathlib.Path
    vectors: str = "train"
    learning_rate: float = 0.002
    epochs: int = 40
    patience: int = 3
    filters: int = 100

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", pathlib.Path(self.folder).absolute())
        for script in ("model/train.py", "pro_data/data_pro.py"):
            if not (self.folder / script).is_file():
                raise errors.InputError(f"DEEPCONN_DIR names {self.folder}, which has no {script}.")
        object.__setattr__(self, "python", process.find_program(self.python, "DEEPCONN_PYTHON"))
        errors.at_least(1, epochs=self.epochs, patience=self.patience, filters=self.filters)
        errors.positive(learning_rate=self.learning_rate)
        word_vectors.check_source(self.vectors)

    def fit(self, data: Holdout, *, seed: int) -> process.ScoredPairs:
        """Runs the code's second and third stages. Its first, a random split, is replaced."""
        text = corpus.of(data.train)
        if text is None or len(data.train) < _BATCH:
            raise errors.InputError(
                f"The published DeepCoNN needs review text and {_BATCH} training rows; leave it "
                "out of the methods."
            )
        train, *held_out = process.number_rows(data, self.pairs)
        vectors = text.word_vectors(self.vectors)
        settings = {name: getattr(self, name) for name in ("learning_rate", "epochs", "patience")}
        settings |= {"seed": seed, "validation_rows": len(data.validation)}
        with process.workspace("The published DeepCoNN") as work:
            music = work.folder / "data" / "music"
            music.mkdir(parents=True)
            (work.folder / "run").mkdir()
            _write_ratings(music / "music_train.csv", [train])
            _write_ratings(music / "music_valid.csv", held_out)
            _write_reviews(music, data.train)
            word_vectors.save(
                work.folder / "data" / "google.bin", text.tokens.vocabulary, vectors.table
            )
            launcher = pathlib.Path(__file__).with_name("launch_deepconn.py2")
            flags = [f"--embedding_dim={vectors.table.shape[1]}", f"--num_filters={self.filters}"]
            # -B keeps the user's copy free of bytecode.
            work.run([self.python, "-B", self.folder / "pro_data/data_pro.py"], inside="run")
            script = self.folder / "model/train.py"
            work.run(
                [self.python, "-B", launcher, script, json.dumps(settings), *flags], inside="run"
            )
            try:
                stars = np.loadtxt(work.folder / "predictions", ndmin=1)
            except (OSError, ValueError) as error:
                raise work.failure("ended without writing predictions") from error
            if stars.shape != (sum(map(len, held_out)),):
                raise work.failure("did not keep to our split")
        info = {"device": machine.processor(), "word_vectors": vectors.name}
        return process.ScoredPairs.of(held_out, stars, data.train.scale, **info)


def _write_ratings(path: pathlib.Path, parts: list[Events]) -> None:
    table = np.concatenate([np.c_[part.user_rows, part.item_rows, part.ratings] for part in parts])
    np.savetxt(path, table, fmt="%d,%d,%.6f")


def _write_reviews(folder: pathlib.Path, train: Events) -> None:
    """Each ID's training reviews, in the pickles that the code reads."""
    assert train.texts is not None
    texts = train.texts.strings()
    for side in SIDES:
        rows, size = train.side(side)
        reviews: dict[int, list[str]] = {row: [] for row in range(size)}
        for row, text in zip(rows.tolist(), texts, strict=True):
            reviews[row].append(text)
        (folder / f"{side}_review").write_bytes(pickle.dumps(reviews, protocol=2))
