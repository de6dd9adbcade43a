"""The part of a model that makes lists."""

import dataclasses

from r3_keras.data import changes
from r3_keras.lists.embedding import Embedding, ReviewsPart
from r3_keras.lists.tables import ListTables
from r3_keras.storage import folder


@dataclasses.dataclass(frozen=True, eq=False)
class ListsPart:
    """The list model.

    Attributes:
        tables: All that a list needs, but for the history.
        embedding: What folding in needs.
        text: What it needs to read a new item's reviews.
    """

    tables: ListTables
    embedding: Embedding
    text: folder.InTextFile[ReviewsPart] = folder.InTextFile()

    def updated(self, update: changes.Update) -> ListsPart:
        """With the new rows counted, and a vector for each new or changed item."""
        from r3_keras.lists import foldin  # It loads SciPy.

        if self.embedding.uses_text and len(update.new_reviews):
            self.text.require("update with text")
        tables, embedding = foldin.fold_in(self.tables, self.embedding, self.text.get(), update)
        return ListsPart(tables, embedding, self.text)

    def without(self, removal: changes.Removal) -> ListsPart:
        """Without the removed items, and with the removed rows no longer counted."""
        from r3_keras.lists import foldin

        assert removal.after is not None
        tables = foldin.without(self.tables, removal.after.wanted, removal)
        return ListsPart(tables, self.embedding.without(removal), self.text)
