"""What a model keeps of a network's heads, once its rating head is folded into tables."""

import dataclasses

from r3_keras.data import changes
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Attention:
    """The trained review head, for showing which words an item attends to.

    Attributes:
        vocabulary: A word on each line.
        max_words: Longer reviews are cut.
        item_vectors: [items, rank] of those that training knew.
        projected: [words, 3 × rank] each word through the filters.
        bias: This and the three below are the weights of `attention.ReviewScore`.
    """

    vocabulary: str
    max_words: int
    item_vectors: Array
    projected: Array
    bias: Array
    query: Array
    key: Array
    value: Array

    def without(self, removal: changes.Removal) -> Attention:
        """Without the removed items' vectors."""
        return dataclasses.replace(self, item_vectors=removal.cut("item", self.item_vectors))


@dataclasses.dataclass(frozen=True)
class Topics:
    """The topic head's topics: one on each line, as its words with spaces between."""

    lines: str

    def words(self) -> list[list[str]]:
        """Each topic's words."""
        return [line.split() for line in self.lines.split("\n")]
