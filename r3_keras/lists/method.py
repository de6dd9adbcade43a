"""The list model's settings, and the choices that they leave to held-out rows."""

import dataclasses
import functools
from collections.abc import Iterator

from r3_keras import errors
from r3_keras.data import datasets
from r3_keras.evaluation import selection
from r3_keras.model import model


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lists:
    """The settings of the list model. None needs tuning.

    Attributes:
        width: The width of an item's vector.
        learning_rate: Adam's.
        epochs: The most epochs.
        patience: Epochs with no better validation NDCG before stopping. By default 3 on
            small data, where an epoch is few steps, falling to 1 on large.
        distribute: Spreads Adam over all local GPUs, or over the hosts of `TF_CONFIG`.
    """

    width: int = 64
    learning_rate: float = 0.01
    epochs: int = 15
    patience: int | None = None
    distribute: bool = False

    def __post_init__(self) -> None:
        errors.at_least(1, width=self.width, epochs=self.epochs, patience=self.patience)
        errors.positive(learning_rate=self.learning_rate)

    def trials(self, job: datasets.Job) -> Iterator[selection.Trial[model.Model]]:
        """A fit with all the content, then one without the text, then one without the fields."""
        from r3_keras.lists import fitting  # Keras takes its memory only once the stars are done.

        fit = fitting.Fit(self, job)
        best = fit.trial(fit.offered)
        for name in (name for name, is_offered in vars(fit.offered).items() if is_offered):
            if len(fit.validation):
                without = fit.trial(dataclasses.replace(best.uses, **{name: False}))
                best = without if without.loss <= best.loss else best
        yield selection.Trial(best.loss, functools.partial(fit.refit, best))
