"""What a trained model keeps in order to read new reviews."""

import dataclasses

import numpy as np

from r3_keras.data.events import Events
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TextMap:
    """A review adds its TF-IDF × `words`, less `centre`, to a sum for its user or item.

    Attributes:
        vocabulary: A word on each line.
        idf: [words].
        words: [words, outputs].
        centre: [outputs] what an average review would add.
    """

    vocabulary: str
    idf: Array
    words: Array
    centre: Array

    def read(self, reviews: Events) -> tuple[Events, Array]:
        """The reviews that have any word, and [those, outputs] what each adds."""
        from r3_keras.text import review_vectors, tokens  # They load SciPy and Arrow.

        assert reviews.texts is not None
        words = tokens.tokenize(reviews.texts, self.vocabulary.split("\n"))
        has_words = words.lengths > 0
        tfidf = review_vectors.tfidf(words, has_words, self.idf)
        return reviews.take(has_words), tfidf @ self.words.astype(np.float32) - self.centre
