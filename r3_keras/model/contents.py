"""What a model holds, and how that becomes a folder and comes back."""

import dataclasses
import functools
from typing import Self

from r3_keras import errors
from r3_keras.data import factors, ids
from r3_keras.data.catalogue import Catalogue
from r3_keras.data.facts import Facts, Json
from r3_keras.data.history import History
from r3_keras.data.schema import Schema
from r3_keras.lists.tables import ListTables
from r3_keras.model import migrations
from r3_keras.model.parts import Parts
from r3_keras.storage import files, folder, serialiser


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Contents:
    """A trained model's IDs, parts and facts. A stored part is parsed when it is first wanted.

    Attributes:
        users: The users that it knows.
        items: The items that it knows.
        schema: How its export was read.
        facts: Its settings, data and validation figures.
        parts: What it has learned.
        name: A hash of its folder's content, once it has been saved or loaded.
    """

    users: ids.IdIndex
    items: ids.IdIndex
    schema: Schema
    facts: Facts
    parts: Parts
    name: str | None = dataclasses.field(default=None, init=False)  # So a changed copy has none.

    def save(self, path: files.Path) -> None:
        """Writes the model folder. An earlier model there is replaced in one step."""
        indexes = {"users": self.users, "items": self.items}
        archives = serialiser.to_files(self.parts, folder.SERVING, shared=indexes)
        serving = archives.setdefault(folder.SERVING, {})
        serving |= {name: index.to_array() for name, index in indexes.items()}
        info = dataclasses.replace(self.facts, format_version=None).to_json()
        schema = dataclasses.asdict(self.schema)
        name = folder.save(path, folder.Stored(folder.VERSION, info, schema, archives))
        object.__setattr__(self, "name", name)

    @classmethod
    def from_stored(cls, stored: folder.Stored) -> Self:
        """Undoes `save`, for a folder of any format so far."""
        try:
            current = migrations.to_current(stored)
            serving = current.archives[folder.SERVING]
            indexes = {name: ids.IdIndex.from_array(serving[name]) for name in ("users", "items")}
            model = cls(
                **indexes,
                schema=Schema(**current.schema),
                facts=Facts.from_json(current.info | {"format_version": stored.version}),
                parts=serialiser.from_files(Parts, current.archives, folder.SERVING, indexes),
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise errors.InputError(f"The model is damaged ({error}); copy it again.") from error
        object.__setattr__(model, "name", stored.name)
        return model

    @property
    def info(self) -> Json:
        """`facts` as JSON values."""
        return self.facts.to_json()

    @property
    def ratings(self) -> factors.RatingPredictor | None:
        """What predicts ratings, unless the model was trained for lists alone."""
        return self.parts.ratings.tables if self.parts.ratings else self.parts.unfolded

    @property
    def lists(self) -> ListTables | None:
        """What scores items for lists, unless the model was trained for ratings alone."""
        part = self.parts.lists.get()
        return part.tables if part else None

    @property
    def history(self) -> History | None:
        """The log, unless this copy of the model has left it behind."""
        return self.parts.history.get()

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        """The items' fields, in the order of `items`. There may be none."""
        return self.parts.catalogue.get() or Catalogue(self.items)

    @property
    def topics(self) -> list[list[str]]:
        """Each topic's words, where the model was trained with a `TopicHead`."""
        topics = self.parts.topics.get()
        return topics.words() if topics else []

    def rating_predictor(self, purpose: str) -> factors.RatingPredictor:
        """`ratings`, which `purpose` needs."""
        if self.ratings is None:
            had_none = self.facts.data is not None and self.facts.data.mean_rating is None
            cause = "its rows had no ratings" if had_none else "it was trained with --task lists"
            raise errors.InputError(
                f"{purpose} needs a model of the ratings, and this has none: {cause}. Use "
                "recommend, or train again with ratings."
            )
        return self.ratings

    def folded(self, purpose: str) -> factors.FactorModel:
        """The factor tables, which `purpose` needs."""
        if not isinstance(tables := self.rating_predictor(purpose), factors.FactorModel):
            raise errors.InputError(
                f"{purpose} needs a scorer that folds into tables; train with dot or outer."
            )
        return tables
