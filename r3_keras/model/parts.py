"""The parts of a model. Each applies an update or a removal to itself."""

import dataclasses

from r3_keras.data import changes
from r3_keras.data.catalogue import Catalogue
from r3_keras.data.history import History
from r3_keras.data.keywords import Keywords
from r3_keras.lists.part import ListsPart
from r3_keras.paper.parts import Attention, Topics
from r3_keras.paper.variants.predictor import NetworkPredictor
from r3_keras.ratings.part import RatingsPart
from r3_keras.storage.folder import InCatalogueFile, InHistoryFile, InListsFile, InTextFile


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Parts:
    """All that a model has learned. Any part may be absent, and its type names its archive.

    Attributes:
        ratings: What predicts ratings, where it folds into tables.
        unfolded: What predicts them where it does not.
        lists: What makes lists.
        history: The log.
        catalogue: The items' fields.
        keywords: The words that set each item's reviews apart.
        attention: The paper's review head.
        topics: The topic head's topics.
    """

    ratings: RatingsPart | None = None
    unfolded: NetworkPredictor | None = None
    lists: InListsFile[ListsPart] = InListsFile()
    history: InHistoryFile[History] = InHistoryFile()
    catalogue: InCatalogueFile[Catalogue] = InCatalogueFile()
    keywords: InTextFile[Keywords] = InTextFile()
    attention: InTextFile[Attention] = InTextFile()
    topics: InTextFile[Topics] = InTextFile()

    def updated(self, update: changes.Update) -> Parts:
        """With new rows and catalogue items folded in. What was learned of words stays."""
        assert self.unfolded is None
        return dataclasses.replace(
            self,
            ratings=self.ratings and self.ratings.updated(update),
            lists=self.lists.map(lambda lists: lists.updated(update)),
            history=InHistoryFile(update.history),
            catalogue=InCatalogueFile(update.catalogue),
        )

    def without(self, removal: changes.Removal) -> Parts:
        """Without some users and items. Every part is named here, so that none is passed over."""
        return Parts(
            ratings=self.ratings and self.ratings.without(removal),
            unfolded=self.unfolded and self.unfolded.without(removal),
            lists=self.lists.map(lambda lists: lists.without(removal)),
            history=InHistoryFile(removal.after),
            catalogue=self.catalogue.map(lambda catalogue: catalogue.for_items(removal.items)),
            keywords=self.keywords.map(lambda keywords: keywords.without(removal)),
            attention=self.attention.map(lambda attention: attention.without(removal)),
            topics=self.topics,
        )
