"""A catalogue as numbers."""

import dataclasses

import numpy as np
from scipy import sparse

from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array


def unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scales each row to length 1, in place."""
    lengths = np.sqrt(matrix.power(2).sum(axis=1))
    matrix.data /= np.repeat(np.maximum(lengths, 1e-9), np.diff(matrix.indptr)).astype(np.float32)
    return matrix


@dataclasses.dataclass(frozen=True, eq=False)
class ItemFeatures:
    """A catalogue as the models read it.

    Attributes:
        terms: [items, terms] of words, categories and ranges, in rows of length 1.
        vectors: [items, width] of the user's own vectors, centred and of length 1 or 0.
        is_category: [terms] marks those of a category field.
    """

    terms: sparse.csr_array
    vectors: Array
    is_category: Array

    @classmethod
    def none(cls, items: int) -> ItemFeatures:
        """For items that have no catalogue."""
        terms = sparse.csr_array((items, 0), dtype=np.float32)
        return cls(terms, np.zeros((items, 0), np.float32), np.zeros(0, bool))

    def __bool__(self) -> bool:
        return bool(self.terms.shape[1] or self.vectors.shape[1])

    def take(self, rows: Array) -> ItemFeatures:
        """Some of the items."""
        return ItemFeatures(self.terms[rows], self.vectors[rows], self.is_category)

    @property
    def has_any(self) -> Array:
        """Marks the items of which something is said."""
        return (np.diff(self.terms.indptr) > 0) | self.vectors.any(axis=1)

    def joined(self) -> sparse.csr_array:
        """[items, terms + width]."""
        return sparse.hstack([self.terms, sparse.csr_array(self.vectors)], format="csr")

    def differs(self, other: ItemFeatures) -> Array:
        """Marks the items of which `other` says something else."""
        has_other_terms = abs(self.terms - other.terms).sum(axis=1) > 0
        return has_other_terms | (self.vectors != other.vectors).any(axis=1)

    @property
    def fingerprint(self) -> str:
        """A hash of every value."""
        return arrays.digest(self.terms.indptr, self.terms.indices, self.terms.data, self.vectors)
