"""Text to token IDs, in compact arrays.

Text is cut at ASCII spaces and punctuation in bulk. The finer rules (entities, case, accents,
other scripts) then run on the distinct pieces alone, of which there are few.
"""

import dataclasses
import html
import string

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras.data import texts
from r3_keras.numerics import arrays, machine, parallel
from r3_keras.numerics.arrays import Array

PADDING, UNKNOWN = 0, 1
RESERVED = ("<padding>", "<unknown>")
MAX_WORDS = 50_000
SPARE = 16  # Padding after the last token, so that blocks of this size can be read whole.
TAG = r"</?[a-zA-Z][a-zA-Z0-9]*(\s+[a-zA-Z-]+=[^<>]*)?\s*/?>"

_KEPT = (string.ascii_letters + string.digits + "'&#;").encode()
_SPACED = bytes(code if code in _KEPT or code > 127 else 32 for code in range(256))
# Scripts written without spaces, and emoji, give a token for each character.
_SINGLES = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{So}])"
# Normalising sorts each run of combining marks in quadratic time. No script needs 30 in a row.
_MANY_MARKS = r"([\pM\x{FF9E}\x{FF9F}]{30})[\pM\x{FF9E}\x{FF9F}]+"
_BREAKS = r"[^\pL\pM\pN\p{So}']+|[\x{FE0E}\x{FE0F}]"


@dataclasses.dataclass(frozen=True, eq=False)
class Tokens:
    """Every review's tokens. Review `n` is `ids[starts[n] : starts[n] + lengths[n]]`.

    Attributes:
        vocabulary: The word of each ID: `RESERVED`, then words by falling count.
        ids: Token IDs as uint16. A word outside the vocabulary is `UNKNOWN`.
        starts: Where each review begins.
        lengths: The number of words in each review, unknown ones included.
    """

    vocabulary: list[str]
    ids: Array
    starts: Array
    lengths: Array

    def gather(self, rows: Array | slice, limit: int | None = None) -> tuple[Array, Array]:
        """The tokens of these reviews end to end, each cut at `limit`, and their lengths."""
        lengths = self.lengths[rows] if limit is None else np.minimum(self.lengths[rows], limit)
        return self.ids.take(arrays.ranges(self.starts[rows], lengths)), lengths

    def take(self, rows: Array) -> Tokens:
        """A selection of the reviews. No token is copied."""
        return dataclasses.replace(self, starts=self.starts[rows], lengths=self.lengths[rows])


def _words_of(pieces: pa.Array) -> pa.ListArray:
    """The words in each piece: usually one."""
    escaped = pc.match_substring(pieces, "&")
    unescaped = [html.unescape(piece) for piece in pieces.filter(escaped).to_pylist()]
    pieces = pc.replace_with_mask(pieces, escaped, pa.array(unescaped, pa.string()))
    odd = pc.invert(pc.ascii_is_alnum(pieces))
    text = pc.replace_substring_regex(pieces.filter(odd), _MANY_MARKS, r"\1")
    text = pc.utf8_lower(pc.utf8_normalize(text, "NFKC"))
    text = pc.replace_substring_regex(pc.replace_substring(text, "’", "'"), _BREAKS, " ")
    text = pc.replace_substring_regex(text, _SINGLES, r" \1 ")
    text = pc.replace_substring_regex(text, r"(^| )'+|'+( |$)", " ")
    return pc.ascii_split_whitespace(pc.replace_with_mask(pc.ascii_lower(pieces), odd, text))


def split(text: pa.Array) -> tuple[pa.Array, Array, Array]:
    """The distinct words of a batch, its tokens as positions among them, and each text's length."""
    text = pc.replace_substring_regex(text, TAG, " ")
    _, offsets, data = text.buffers()
    spaced = pa.py_buffer(data.to_pybytes().translate(_SPACED))
    cut = pc.ascii_split_whitespace(pa.StringArray.from_buffers(len(text), offsets, spaced))
    pieces = cut.values.dictionary_encode()
    lists = _words_of(pieces.dictionary)
    is_word = pc.binary_length(lists.values).to_numpy() > 0
    words = lists.values.filter(is_word).dictionary_encode()
    bounds = np.append(0, np.cumsum(is_word)).astype(np.int32)[lists.offsets.to_numpy()]
    narrow = words.indices.cast(pa.uint16() if len(words.dictionary) < 2**16 else pa.int32())
    expanded = pa.ListArray.from_arrays(bounds, narrow).take(pieces.indices)
    lengths = np.diff(expanded.offsets.to_numpy()[cut.offsets.to_numpy()])
    return words.dictionary, expanded.values.to_numpy(), lengths


def _vocabulary(words: list[pa.Array], counts: list[Array]) -> list[str]:
    table = pa.table({"word": pa.chunked_array(words), "count": pa.chunked_array(counts)})
    totals = table.group_by("word").aggregate([("count", "sum")])
    totals = totals.filter(pc.greater(totals["count_sum"], 1))
    ranked = totals.sort_by([("count_sum", "descending"), ("word", "ascending")])
    return [*RESERVED, *ranked["word"][:MAX_WORDS].to_pylist()]


def tokenize(
    reviews: texts.Texts, vocabulary: list[str] | None = None, *, counted: Array | None = None
) -> Tokens:
    """Tokenises reviews.

    The default vocabulary is the commonest words that occur twice, in the reviews marked `counted`
    or else in all.
    """

    def work(task: tuple[Array, pa.Array]) -> tuple[Array, pa.Array, Array, Array, Array]:
        positions, (words, local, lengths) = task[0], split(task[1])
        counts = np.bincount(local, minlength=len(words))
        if counted is not None:  # The others are few, so it is quicker to take them off.
            others = ~counted[positions]
            uncounted = local[arrays.ranges(arrays.starts_of(lengths)[others], lengths[others])]
            counts -= np.bincount(uncounted, minlength=len(words))
        return positions, words, counts, local, lengths

    parts = list(parallel.imap(work, reviews.batches()))
    if vocabulary is None:
        vocabulary = _vocabulary([part[1] for part in parts], [part[2] for part in parts])
    listed = pa.array(vocabulary, pa.string())
    places = pc.index_in(pa.chunked_array([part[1] for part in parts], pa.string()), listed)
    places = places.fill_null(UNKNOWN).to_numpy().astype(np.uint16)
    ids = np.zeros(sum(len(part[3]) for part in parts) + SPARE, np.uint16)
    starts, lengths = np.zeros(len(reviews.rows), np.int64), np.zeros(len(reviews.rows), np.int32)
    end = 0
    while parts:  # Each part is freed as it is copied.
        positions, words, _, local, counts = parts.pop(0)
        np.take(places, local, out=ids[end : end + len(local)], mode="clip")
        starts[positions], lengths[positions] = end + arrays.starts_of(counts), counts
        places, end = places[len(words) :], end + len(local)
    machine.release_memory()
    return Tokens(vocabulary, ids, starts, lengths)
