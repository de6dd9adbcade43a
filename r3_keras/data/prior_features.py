"""What a prior is, and several priors' features side by side."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from r3_keras.data.events import SIDES, Events
from r3_keras.numerics.arrays import Array, Arrays


@runtime_checkable
class Prior(Protocol):
    """A regulariser that describes IDs. The model learns how far to trust the description."""

    def features(self, reviews: Events, visible: Array) -> Arrays:
        """[IDs, features] for "user", "item" or both, from the rows marked `visible` alone."""


def of_prior(prior: Prior, train: Events) -> Arrays:
    """A prior's features. Held-out rows are never among the training rows, so all are visible."""
    return prior.features(train, np.ones(len(train), bool))


@dataclasses.dataclass(frozen=True, eq=False)
class PriorFeatures:
    """The features of every prior.

    Attributes:
        values: For each side, [IDs, features].
        groups: For each side, the columns of each prior, which may be none.
    """

    values: Arrays
    groups: dict[str, list[slice]]

    @classmethod
    def joined(cls, each_prior: Sequence[Arrays], train: Events) -> PriorFeatures:
        """From what `of_prior` gave for each."""
        values, groups = {}, {}
        for side in SIDES:
            none = np.zeros((train.side(side)[1], 0), np.float32)
            blocks = [features.get(side, none) for features in each_prior]
            values[side] = np.concatenate([none, *blocks], axis=1, dtype=np.float32)
            bounds = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
            groups[side] = [slice(*pair) for pair in itertools.pairwise(bounds)]
        return cls(values, groups)
