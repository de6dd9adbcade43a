"""Serves a scorer that cannot fold into tables. Keras is loaded only once such a model is."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from r3_keras import errors
from r3_keras.data import changes, factors
from r3_keras.data.events import Events, Standardisation
from r3_keras.numerics.arrays import Array
from r3_keras.storage import files

if TYPE_CHECKING:
    from r3_keras.network import keras


class Scoring:
    """The Keras model that scores two vectors. It is stored as the bytes of a `.keras` archive."""

    def __init__(self, model: keras.Model) -> None:
        self.model = model

    def to_array(self) -> Array:
        """The archive."""
        with files.scratch() as scratch:
            self.model.save(path := scratch / "scoring.keras")
            return np.fromfile(path, np.uint8)

    @classmethod
    def from_array(cls, stored: Array) -> Scoring:
        """Undoes `to_array`."""
        from r3_keras.network import keras
        from r3_keras.paper.variants import scorers  # noqa: F401  (It registers its classes.)

        with files.scratch() as scratch:
            stored.tofile(path := scratch / "scoring.keras")
            try:
                return cls(keras.saving.load_model(path, safe_mode=True))
            except TypeError as error:
                raise errors.InputError(
                    "The model has a custom scorer. Import the module that defines it, with "
                    "keras.saving.register_keras_serializable, before loading."
                ) from error


@dataclasses.dataclass(frozen=True, eq=False)
class NetworkPredictor(factors.RatingPredictor):
    """Each ID's vector, and what scores two of them. The last rows are the unknown ID's."""

    user_vectors: Array
    item_vectors: Array
    scoring: Scoring
    standardisation: Standardisation

    @classmethod
    def of(
        cls, train: Events, vectors: list[Array], scoring: keras.Model, scale: tuple[float, float]
    ) -> NetworkPredictor:
        """Gives unknown IDs the mean vector."""
        users, items = (np.vstack([table, table.mean(axis=0)]) for table in vectors)
        units = train.standardisation
        return cls(train.users, train.items, scale, users, items, Scoring(scoring), units)

    def predict_rows(self, user_rows: Array, item_rows: Array) -> Array:
        """Ratings for rows of the indexes, with `ids.UNKNOWN` for an unknown ID."""
        from r3_keras.network import layers

        vectors, rows = (self.user_vectors, self.item_vectors), (user_rows, item_rows)
        return layers.predict_ratings(
            self.scoring.model, vectors, rows, self.standardisation, self.scale
        )

    def without(self, removal: changes.Removal) -> NetworkPredictor:
        """The vectors of the IDs that are left."""
        return dataclasses.replace(
            self,
            users=removal.users,
            items=removal.items,
            user_vectors=removal.cut("user", self.user_vectors),
            item_vectors=removal.cut("item", self.item_vectors),
        )
