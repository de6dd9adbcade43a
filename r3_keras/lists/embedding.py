"""What a model keeps of its item embedding besides the vectors, so that items can be folded in."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from r3_keras.data import changes
from r3_keras.numerics.arrays import Array
from r3_keras.text.text_map import TextMap

if TYPE_CHECKING:  # It loads SciPy.
    from r3_keras.data.item_features import ItemFeatures


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Embedding:
    """An item's vector was the sum of a free vector, its reviews' part and its fields' part.

    Attributes:
        norms: [items] the length of each sum, before it was scaled to 1.
        uses_text: Whether reviews had a part in it.
        term_vectors: [terms, width], where the catalogue had a part in it.
        vector_map: [the user's own width, width], likewise.
        term_weights: [terms] from `item_knn.term_weights`, where there is a catalogue.
        text_sums: [items, width] what the reviews of each cold item have added up to so far.
    """

    norms: Array
    uses_text: bool
    term_vectors: Array | None = None
    vector_map: Array | None = None
    term_weights: Array | None = None
    text_sums: Array | None = None

    @property
    def uses_fields(self) -> bool:
        """Whether the catalogue had a part in it."""
        return self.term_vectors is not None or self.vector_map is not None

    def of_fields(self, features: ItemFeatures, width: int) -> Array:
        """[items, width] the fields' part of these items' vectors."""
        total = np.zeros((len(features.vectors), width), np.float32)
        if self.term_vectors is not None:
            total += features.terms @ self.term_vectors
        if self.vector_map is not None:
            total += features.vectors @ self.vector_map
        return total

    def without(self, removal: changes.Removal) -> Embedding:
        """The rows of the items that are left."""
        norms, text_sums = removal.cut("item", self.norms), removal.cut("item", self.text_sums)
        return dataclasses.replace(self, norms=norms, text_sums=text_sums)


@dataclasses.dataclass(frozen=True, eq=False)
class ReviewsPart:
    """The reviews' part of an item's vector: their sum under `text_map`, scaled to `norm`."""

    text_map: TextMap
    norm: float
