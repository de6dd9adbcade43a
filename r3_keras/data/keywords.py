"""Each item's most telling words."""

import dataclasses
import functools

from r3_keras.data import changes
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True, eq=False)
class Keywords:
    """[items, most] `words`, as lines of `vocabulary`, by falling `weights`; 0 for none."""

    vocabulary: str
    words: Array
    weights: Array

    @functools.cached_property
    def _lines(self) -> list[str]:
        return self.vocabulary.split("\n")

    def without(self, removal: changes.Removal) -> Keywords:
        """The keywords of the items that are left."""
        words, weights = removal.cut("item", self.words), removal.cut("item", self.weights)
        return Keywords(self.vocabulary, words, weights)

    def of_item(self, row: int) -> dict[str, float]:
        """An item's words and their weights. One that came after training has none."""
        if not 0 <= row < len(self.words):
            return {}
        pairs = zip(self.words[row].tolist(), self.weights[row].tolist(), strict=True)
        return {self._lines[word]: weight for word, weight in pairs if weight}
