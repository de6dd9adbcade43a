"""R3's settings, and its two presets."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from r3_keras import errors
from r3_keras.data import datasets
from r3_keras.solvers import priors, sampler

if TYPE_CHECKING:
    from r3_keras.serving import model


@dataclasses.dataclass(frozen=True, kw_only=True)
class R3:
    """The settings of one Keras model. Start from `R3.plus()` or `R3.paper()`.

    Attributes:
        rank: The number of factors, the paper's K.
        scorer: "outer" (the paper's), "dot", "mlp" or a subclass of `Scorer`.
        regularizers: Priors such as `TextPrior`, and heads such as `ReviewHead`.
        offsets: Adds an explicit offset for each user and item.
        link: Passes the score through a learned rising function.
        habits: Adds each ID's recent drift and use of the scale to its offset. Needs `solves`.
        solves: Fits the towers by exact solves, which learn their own L2. Adam then trains the
            rest on each user's last rating. None trains everything by Adam.
        l2: Eq. 5's λ times the number of training rows, so that it suits any size of data.
        offset_l2: The same for the offsets.
        prior_l2: The same for the priors' maps.
        learning_rate: Adam's.
        batch_size: Rows in a step. By default a 128th of the rows, from 256 to 16,384.
        epochs: The most epochs.
        patience: Epochs with no better validation RMSE before stopping.
        distribute: Spreads Adam over all local GPUs, or over the hosts of `TF_CONFIG`.
    """

    rank: int = 8
    scorer: Any = "outer"
    regularizers: tuple[Any, ...] = ()
    offsets: bool = False
    link: bool = False
    habits: bool = False
    solves: sampler.Solves | None = None
    l2: float = 30.0
    offset_l2: float = 4.0
    prior_l2: float = 1000.0
    learning_rate: float = 0.003
    batch_size: int | None = None
    epochs: int = 60
    patience: int = 4
    distribute: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "regularizers", tuple(self.regularizers))
        errors.at_least(1, rank=self.rank, batch_size=self.batch_size)
        errors.at_least(1, epochs=self.epochs, patience=self.patience)
        errors.at_least(0.0, l2=self.l2, offset_l2=self.offset_l2, prior_l2=self.prior_l2)
        errors.positive(learning_rate=self.learning_rate)
        if not isinstance(self.scorer, type):
            errors.one_of(("outer", "dot", "mlp"), scorer=self.scorer)
        if not all(hasattr(part, "head") for part in self.head_regularizers):
            raise errors.InputError("Each regularizer needs a `features` or a `head` method.")
        if self.solves and (self.scorer != "dot" or not self.offsets or self.head_regularizers):
            raise errors.InputError(
                'solves need scorer="dot", offsets and no head among the regularizers; pass '
                "solves=None to train by Adam."
            )
        if self.habits and not self.solves:
            raise errors.InputError("habits need solves; pass habits=False.")

    @classmethod
    def paper(cls, *, vectors: str = "train", **changes: Any) -> R3:
        """Exactly the model of the paper's section 3."""
        from r3_keras.network import heads

        return cls(**{"regularizers": (heads.ReviewHead(vectors=vectors),), **changes})

    @classmethod
    def plus(cls, **changes: Any) -> R3:
        """R3+, the default. Given another scorer, or a head, it trains by Adam alone."""
        regularizers = (priors.ActivityPrior(), priors.CoRatingPrior(), priors.TextPrior())
        settings = {"rank": 16, "scorer": "dot", "regularizers": regularizers, **changes}
        has_head = not all(isinstance(part, priors.Prior) for part in settings["regularizers"])
        solvable = settings["scorer"] == "dot" and not has_head
        solves = settings.setdefault("solves", sampler.Solves() if solvable else None)
        return cls(**{"offsets": True, "link": True, "habits": solves is not None, **settings})

    @property
    def prior_regularizers(self) -> list[priors.Prior]:
        """The regularisers that describe IDs."""
        return [part for part in self.regularizers if isinstance(part, priors.Prior)]

    @property
    def head_regularizers(self) -> list[Any]:
        """The regularisers that add a head."""
        return [part for part in self.regularizers if not isinstance(part, priors.Prior)]

    def batch_size_for(self, rows: int) -> int:
        """Unspecified in the paper. Adam updates whole tables, so large ones want large batches."""
        return self.batch_size or min(max(rows // 128, 256), 16_384)

    def fit(self, data: datasets.TrainingData, *, seed: int) -> model.Model:
        """Fits on `data.train`. `data.validation` only picks Adam's stopping point."""
        from r3_keras import fitting

        return fitting.fit(self, data.train, data.validation, seed=seed).model
