"""Generated reviews, with long-tailed users, items, words and lengths. None of it is real."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from r3_keras.data import times
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# Words that tell of the rating, the item's quality and the user's leniency: (low, high).
_CUES = (
    ("awful poor disappointing useless", "great excellent wonderful perfect"),
    ("flimsy cracked leaky noisy", "sturdy precise durable polished"),
    ("frankly nitpick standards demanding", "happily thanks grateful cheers"),
)
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def _long_tail(rng: np.random.Generator, size: int, count: int, head: float) -> Array:
    """Draws below `size` with probability about (value + head)^-1.2, much as real words fall."""
    top = (size / head + 1) ** -0.2
    values = head * ((1 - (1 - top) * rng.random(count, np.float32)) ** -5 - 1)
    return np.minimum(values.astype(np.int32), size - 1)


def _word(number: int) -> str:
    rest, last = divmod(number, len(_SYLLABLES))
    return (_word(rest - 1) if rest else "") + _SYLLABLES[last]


def names(prefix: str, size: int, digits: int) -> pa.Array:
    """Distinct IDs that look like Amazon's."""
    codes = arrays.mix(np.arange(1, size + 1, dtype=np.uint64)) % np.uint64(16 ** (digits - 5))
    return pa.array([f"{prefix}{c:0{digits - 5}X}{n:05X}" for n, c in enumerate(codes.tolist())])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sample:
    """A recipe for generated reviews on a scale of 1 to 5.

    Attributes:
        rows: The number of reviews. A few repeat a pair, as in real files.
        users: The number of users.
        items: The number of items.
        words: The size of the vocabulary.
        mean_length: The mean number of words in a review; 0 for no text.
        length_spread: The standard deviation of the logarithm of that number.
        signal: The share of words that tell of the rating, item or user. At 0, text is noise.
        seed: The seed.
    """

    rows: int = 6_000
    users: int = 700
    items: int = 400
    words: int = 1_500
    mean_length: int = 25
    length_spread: float = 0.7
    signal: float = 0.3
    seed: int = 0

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yields the columns user, item, rating, time and text."""
        rng = np.random.default_rng(self.seed)
        user_names, item_names = names("A", self.users, 13), names("B", self.items, 9)
        leniency, quality = rng.normal(size=self.users), rng.normal(size=self.items)
        tastes, traits = rng.normal(size=(self.users, 2)), rng.normal(size=(self.items, 2))
        cues = [word for pair in _CUES for words in pair for word in words.split()]
        vocabulary = pa.array(cues + [_word(number) for number in range(self.words)])
        for part in arrays.slices(self.rows, 50_000):
            count = part.stop - part.start
            users = _long_tail(rng, self.users, count, self.users / 10)
            # Every user gets a few ratings, as in a filtered file.
            users = np.where(rng.random(count) < 0.6, rng.integers(0, self.users, count), users)
            items = _long_tail(rng, self.items, count, self.items / 40)
            score = 0.5 * (leniency[users] + quality[items]) + 0.8 * rng.normal(size=count)
            score += 0.25 * (tastes[users] * traits[items]).sum(axis=1)
            columns = {
                "user": user_names.take(users),
                "item": item_names.take(items),
                "rating": np.clip(np.round(3.7 + score), 1, 5),
                "time": rng.integers(15_500, 17_800, count) * times.DAY,
            }
            if self.mean_length:
                facts = np.stack([score, quality[items], leniency[users]], axis=1)
                columns["text"] = self._text(rng, facts, vocabulary, len(cues))
            yield pa.record_batch(columns)

    def _text(self, rng: np.random.Generator, facts: Array, words: pa.Array, cues: int) -> pa.Array:
        location = np.log(self.mean_length) - self.length_spread**2 / 2
        lengths = np.round(rng.lognormal(location, self.length_spread, len(facts))).astype(np.int32)
        tokens = cues + _long_tail(rng, self.words, int(lengths.sum()), 3.0)
        telling = np.flatnonzero(rng.random(len(tokens), np.float32) < self.signal)
        kind = rng.integers(0, len(_CUES), len(telling))
        fact = facts[np.repeat(np.arange(len(facts)), lengths)[telling], kind]
        is_high = fact + rng.normal(size=len(telling)) > 0
        tokens[telling] = (2 * kind + is_high) * 4 + rng.integers(0, 4, len(telling))
        offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, words.take(tokens)), " ")

    def table(self) -> pa.Table:
        """All the rows at once."""
        return pa.Table.from_batches(self.batches())
