"""What the list model stores beyond its serving tables, so that items and rows can be folded in."""

import dataclasses

import numpy as np

from r3_keras.data import content as content_module
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class State:
    """The item embedding's parts.

    Attributes:
        is_ordered: Whether a file's order is its sequence.
        lengths: [items] each vector's, before it was given length 1.
        term_vectors: [terms, width], where fields shaped the vectors.
        vector_map: [the user's own width, width], likewise.
        term_worth: [terms] from `neighbours.worth`, where there are fields.
        pull: [items, width] sums of what each young item's reviews say, where text shaped them.
    """

    is_ordered: bool
    lengths: Array
    term_vectors: Array | None = None
    vector_map: Array | None = None
    term_worth: Array | None = None
    pull: Array | None = None

    def of_fields(self, content: content_module.Content, width: int) -> Array:
        """[items, width] what their fields add to their vectors."""
        total = np.zeros((len(content.vectors), width), np.float32)
        for inputs, weights in (
            (content.terms, self.term_vectors),
            (content.vectors, self.vector_map),
        ):
            if weights is not None:
                total += inputs @ weights
        return total


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TextModel:
    """A review adds its TF-IDF × `words`, less `centre`, to a sum that is then given `length`."""

    vocabulary: str
    idf: Array
    words: Array
    centre: Array
    length: float
