"""Serves a scorer that cannot fold, through Keras."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from r3_keras import errors
from r3_keras.data import datasets, factors, ids
from r3_keras.network import keras, layers
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.paper.variants import scorers  # noqa: F401  (It registers its classes.)
from r3_keras.storage import files


@dataclasses.dataclass(frozen=True, eq=False)
class NetworkPredictor(factors.RatingPredictor):
    """Each ID's vector, and the Keras model that scores two. The last row is the unknown ID's."""

    user_vectors: Array
    item_vectors: Array
    scoring: keras.Model
    moments: tuple[float, float]

    @classmethod
    def of(
        cls,
        train: datasets.Ratings,
        vectors: list[Array],
        scoring: keras.Model,
        scale: tuple[float, float],
    ) -> NetworkPredictor:
        """Gives unknown IDs the mean vector."""
        users, items = (np.vstack([table, table.mean(axis=0)]) for table in vectors)
        return cls(train.users, train.items, scale, users, items, scoring, train.moments)

    def predict_rows(self, user_rows: Array, item_rows: Array) -> Array:
        """Ratings for rows of the indexes, with `ids.UNKNOWN` for an unknown ID."""
        vectors = (self.user_vectors, self.item_vectors)
        return layers.predict_ratings(
            self.scoring, vectors, (user_rows, item_rows), self.moments, self.scale
        )

    def to_arrays(self) -> Arrays:
        """The model as plain arrays, with the `.keras` archive as bytes."""
        with files.scratch() as scratch:
            path = scratch / "scoring.keras"
            self.scoring.save(path)
            archive = np.fromfile(path, np.uint8)
        own = {"user_vectors": self.user_vectors, "item_vectors": self.item_vectors}
        return super().to_arrays() | own | {"keras": archive, "moments": np.array(self.moments)}

    @classmethod
    def from_arrays(
        cls, users: ids.IdIndex, items: ids.IdIndex, stored: Mapping[str, Array]
    ) -> NetworkPredictor:
        """Undoes `to_arrays`."""
        with files.scratch() as scratch:
            path = scratch / "scoring.keras"
            stored["keras"].tofile(path)
            try:
                scoring = keras.saving.load_model(path, safe_mode=True)
            except TypeError as error:
                raise errors.InputError(
                    "The model has a custom scorer. Import the module that defines it, with "
                    "keras.saving.register_keras_serializable, before loading."
                ) from error
        vectors = stored["user_vectors"], stored["item_vectors"]
        return cls(
            users, items, tuple(stored["scale"]), *vectors, scoring, tuple(stored["moments"])
        )
