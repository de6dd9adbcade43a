"""Word vectors for a vocabulary: Google News, trained on the spot, or from a file."""

import contextlib
import dataclasses
import gzip
import logging as standard_logging
import os
import pathlib
import zlib
from types import ModuleType

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.numerics.arrays import Array
from r3_keras.storage import cache_keys, download, files
from r3_keras.text import tokens as tokens_module

WIDTH = 300
LENGTH = 4.0
SAMPLE_TOKENS = 3_000_000
GOOGLE_NEWS_URL = (
    "https://github.com/RaRe-Technologies/gensim-data/releases/download/"
    "word2vec-google-news-300/word2vec-google-news-300.gz"
)
GOOGLE_NEWS_MD5 = "a5e5354d40acb95f9ec66d5977d140ef"
GOOGLE_NEWS_START = b"3000000 300\n"

standard_logging.getLogger("gensim").setLevel(standard_logging.ERROR)


@dataclasses.dataclass(frozen=True, eq=False)
class WordVectors:
    """[vocabulary, width] vectors, zero for padding and for unknown words, and their origin."""

    table: Array
    name: str


def _gensim() -> ModuleType:
    try:
        import gensim
    except ModuleNotFoundError:
        raise errors.InputError(
            "Word vectors need gensim; run `python -m r3_keras.text.install_gensim`."
        ) from None
    return gensim


def check_source(source: str) -> None:
    """Refuses a source that does not exist, before any long work starts."""
    if source not in ("train", "google-news") and not pathlib.Path(source).is_file():
        raise errors.InputError(
            f"vectors must be google-news, train or a word2vec file; got {errors.quote(source)}."
        )


def load(source: str, tokens: tokens_module.Tokens) -> WordVectors:
    """The vectors of `tokens.vocabulary` from "google-news", "train" or a word2vec file."""
    if source == "train":
        table, name = _train(tokens), "word2vec trained on the training text"
    elif source == "google-news":
        table, name = _google_news(tokens.vocabulary), "Google News word2vec"
    else:
        path = pathlib.Path(source)
        table, name = _cut(path, tokens.vocabulary), f"{path.name} ({files.digest(path)[:12]})"
    covered = np.abs(table).sum(axis=1) > 0
    coverage = covered[tokens.ids[:: len(tokens.ids) // 1_000_000 + 1]].mean()
    logging.info("Word vectors: %s, covering %.1f%% of the tokens.", name, 100 * coverage)
    if not covered.any():
        if source != "train":
            raise errors.InputError(f"{source} has none of the reviews' words; use other vectors.")
        return WordVectors(table, name)
    # Unspecified in the paper: one common factor gives the vectors a set mean length, so that a
    # learning rate suits vectors of any origin.
    return WordVectors(table * (LENGTH / np.linalg.norm(table[covered], axis=1).mean()), name)


def save(path: pathlib.Path, vocabulary: list[str], table: Array) -> None:
    """Writes the vectors that are not zero as a word2vec binary file."""
    rows = np.flatnonzero(table.any(axis=1))
    vectors = _gensim().models.KeyedVectors(table.shape[1])
    vectors.add_vectors([vocabulary[row] for row in rows], table[rows])
    vectors.save_word2vec_format(str(path), binary=True)


def _train(tokens: tokens_module.Tokens) -> Array:
    order = np.random.default_rng(0).permutation(len(tokens.lengths))
    sample = order[: np.searchsorted(np.cumsum(tokens.lengths[order]), SAMPLE_TOKENS) + 1]
    ids, lengths = tokens.gather(sample)
    words = np.array(tokens.vocabulary, object)
    sentences = [
        words[review[review != tokens_module.UNKNOWN]].tolist()
        for review in np.split(ids, np.cumsum(lengths)[:-1])
    ]
    table = np.zeros((len(words), WIDTH), np.float32)
    if any(sentences):
        epochs = min(max(1_500_000 // len(ids), 5), 30)  # A small corpus needs more passes.
        # One worker and a fixed seed: gensim is not repeatable with more.
        trained = (
            _gensim()
            .models.Word2Vec(
                sentences, vector_size=WIDTH, min_count=1, workers=1, seed=0, epochs=epochs
            )
            .wv
        )
        rows = [row for row, word in enumerate(words) if word in trained]
        table[rows] = trained[words[rows].tolist()]
        # After brief training all vectors share one direction, which carries no meaning.
        table[rows] -= table[rows].mean(axis=0)
    return table


def _check_google_news(path: pathlib.Path) -> None:
    """Takes gensim's copy by its md5, and Google's own by its first line and its gzip CRC."""
    if (found := files.digest(path, "md5")) == GOOGLE_NEWS_MD5:
        return
    with contextlib.suppress(OSError, EOFError, zlib.error), gzip.open(path) as file:
        if file.readline(100) == GOOGLE_NEWS_START and file.seek(0, os.SEEK_END):
            return
    raise errors.InputError(
        f"{path.name} has md5 {found}, not {GOOGLE_NEWS_MD5}, and is not Google's own file "
        f"either; delete it from {path.parent} and fetch it again."
    )


def _google_news(vocabulary: list[str]) -> Array:
    folder = files.cache() / "vectors"
    cut = folder / f"google-news-{cache_keys.for_values(vocabulary)}.npy"
    if not cut.exists():
        whole = folder / "GoogleNews-vectors-negative300.bin.gz"
        whole = whole if whole.exists() else folder / "word2vec-google-news-300.gz"
        url = os.environ.get("R3_GOOGLE_NEWS_URL", GOOGLE_NEWS_URL)
        download.fetch(url, whole, check=_check_google_news)
        _check_google_news(whole)
        with files.atomic(cut) as partial:
            np.save(partial, _cut(whole, vocabulary))
    return np.load(cut)


def _cut(path: pathlib.Path, vocabulary: list[str]) -> Array:
    """Reads a word2vec text or binary file. A word missing in lower case is sought in capitals."""
    gensim = _gensim()
    try:
        with gensim.utils.open(str(path.resolve()), "rb") as file:
            width = int(file.readline(100).split()[1])
            fields = file.readline(100 * width).split()
        binary = len(fields) != width + 1 or not b"".join(fields[1:]).isascii()
        vectors = gensim.models.KeyedVectors.load_word2vec_format(
            str(path.resolve()), binary=binary, unicode_errors="replace"
        )
    except (ValueError, IndexError, EOFError, OSError) as error:
        raise errors.InputError(
            f"{path} is not a whole word2vec text or binary file ({errors.quote(error)}); its "
            "first line must give the number of words and their width."
        ) from error
    table = np.zeros((len(vocabulary), width), np.float32)
    for row, word in enumerate(vocabulary):
        spellings = [s for s in (word, word.capitalize(), word.upper()) if s in vectors]
        if spellings and row >= len(tokens_module.RESERVED):
            table[row] = vectors[spellings[0]]
    return table
