"""The one input of every fit, in the product and in the tables, and what a fit must be."""

import dataclasses
from typing import TYPE_CHECKING, Protocol

from r3_keras.data import ids
from r3_keras.data.events import Events
from r3_keras.numerics.arrays import Array

if TYPE_CHECKING:  # It loads SciPy.
    from r3_keras.data.item_features import ItemFeatures

# A map of a few hundred features that is fitted to this many rows has next to no noise.
_MANY_ROWS = 1_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Holdout:
    """Rows to train on, and other rows to judge by. All are sorted by user and time.

    Attributes:
        train: What a fit sees while it makes its choices.
        validation: What makes those choices. It has no text.
        final: What the finished model is fitted to: both parts with their text, or `train` itself.
        scale: The lowest and highest valid rating.
        item_features: The catalogue as numbers, if there is one.
    """

    train: Events
    validation: Events
    final: Events
    scale: tuple[float, float]
    item_features: ItemFeatures | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "validation", dataclasses.replace(self.validation, texts=None))

    @classmethod
    def apart(cls, train: Events, validation: Events) -> Holdout:
        """The validation rows stay out of the finished model."""
        return cls(train, validation, train, train.scale)

    @classmethod
    def within(cls, events: Events, held: Array) -> Holdout:
        """The rows marked `held` make the choices, and are then trained on too."""
        return cls(events.take(~held), events.take(held), events, events.scale)

    @property
    def refits(self) -> bool:
        """Whether the finished model has more rows than `train`."""
        return len(self.final) > len(self.train)

    @property
    def may_overfit_sources(self) -> bool:
        """Whether useless text or fields could do harm, so that a fit without them is worth it."""
        return len(self.train) < _MANY_ROWS

    def without_refit(self) -> Holdout:
        """The same two parts, with no unused ID in the training rows' indexes."""
        train = self.train.compact()
        return dataclasses.replace(self, train=train, final=train)

    @property
    def fingerprint(self) -> str:
        """A hash of all that a fit can depend on."""
        parts = [self.train.fingerprint, self.validation.fingerprint]
        if self.refits:
            parts.append(self.final.fingerprint)
        if self.item_features is not None:
            parts.append(self.item_features.fingerprint)
        return f"{'-'.join(parts)} {self.scale} ordered={self.train.sequence is not None}"


class Predictor(Protocol):
    """A fitted model of the ratings."""

    def predict(self, user_ids: ids.Ids, item_ids: ids.Ids, /) -> Array:
        """One finite rating for each pair, in order."""


class Method(Protocol):
    """Frozen settings that can be fitted."""

    def fit(self, data: Holdout, *, seed: int) -> Predictor:
        """Returns a new model; the method itself does not change."""
