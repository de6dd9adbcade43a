"""The part of a model that predicts ratings from factor tables."""

import dataclasses

from r3_keras.data import changes, factors
from r3_keras.ratings.solver import Solver
from r3_keras.storage import folder
from r3_keras.text.text_map import TextMap


@dataclasses.dataclass(frozen=True, eq=False)
class RatingsPart:
    """R3+, or any network that folds into tables.

    Attributes:
        tables: All that a prediction needs.
        solver: What folding in needs. A model that Adam trained gets one at its first update.
        text: From a review to what it adds to its user's prior, and then to its item's.
    """

    tables: factors.FactorModel
    solver: folder.InHistoryFile[Solver] = folder.InHistoryFile()
    text: folder.InTextFile[TextMap] = folder.InTextFile()

    def updated(self, update: changes.Update) -> RatingsPart:
        """With the IDs that the update touches solved again. The others stay as they are."""
        from r3_keras.ratings import foldin  # It loads SciPy.

        solver = self.solver.get() or foldin.solver_for(self.tables, update.before.rated())
        reads_text = solver.uses_text and len(update.new_reviews.rated())
        text = self.text.require("update with text") if reads_text else None
        tables, solver = foldin.fold_in(self.tables, solver, text, update)
        return RatingsPart(tables, folder.InHistoryFile(solver), self.text)

    def without(self, removal: changes.Removal) -> RatingsPart:
        """Without the removed IDs, and with those that lose a rating solved again."""
        from r3_keras.ratings import foldin, takeout

        if removal.before is None:  # This copy has no log, and so no solver.
            return RatingsPart(self.tables.without(removal), self.solver, self.text)
        solver = self.solver.get() or foldin.solver_for(self.tables, removal.before.latest.rated())
        tables, solver = takeout.without(self.tables, solver, removal)
        return RatingsPart(tables, folder.InHistoryFile(solver), self.text)
