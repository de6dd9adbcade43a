"""The settings of the paper's model, and its fit by Adam."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from absl import logging

from r3_keras import errors
from r3_keras.data import datasets, facts, splits
from r3_keras.evaluation import selection
from r3_keras.model import model
from r3_keras.ratings import priors
from r3_keras.storage import cache_keys, checkpoints

if TYPE_CHECKING:  # Keras is loaded only for a fit.
    from r3_keras.paper import network as network_module


@dataclasses.dataclass(frozen=True, kw_only=True)
class Paper:
    """The settings of the paper's model.

    Attributes:
        rank: The number of factors, the paper's K.
        regularizers: Heads, such as `ReviewHead`.
        l2: Eq. 5's λ times the number of training rows, so that it suits any size of data.
        learning_rate: Adam's.
        batch_size: Rows in a step. By default a 128th of the rows, from 256 to 16,384.
        epochs: The most epochs.
        patience: Epochs with no better validation RMSE before stopping.
        distribute: Spreads Adam over all local GPUs, or over the hosts of `TF_CONFIG`.
    """

    rank: int = 8
    regularizers: tuple[Any, ...] = ()
    l2: float = 30.0
    learning_rate: float = 0.003
    batch_size: int | None = None
    epochs: int = 60
    patience: int = 4
    distribute: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "regularizers", tuple(self.regularizers))
        errors.at_least(1, rank=self.rank, batch_size=self.batch_size)
        errors.at_least(1, epochs=self.epochs, patience=self.patience)
        errors.at_least(0.0, l2=self.l2)
        errors.positive(learning_rate=self.learning_rate)
        if not all(hasattr(part, "head") for part in self.heads):
            raise errors.InputError("Each regularizer needs a `features` or a `head` method.")

    @property
    def heads(self) -> tuple[Any, ...]:
        """The regularisers that add a head."""
        return self.regularizers

    @property
    def summary(self) -> str:
        """The settings that validation chooses."""
        return f"l2 = {self.l2:g}"

    def batch_size_for(self, rows: int) -> int:
        """Unspecified in the paper. Adam updates whole tables, so large ones want large batches."""
        return self.batch_size or min(max(rows // 128, 256), 16_384)

    def network(self, train: datasets.Reviews) -> network_module.Network:
        """The untrained Keras models for these rows."""
        from r3_keras.paper import network

        return network.Network(train, rank=self.rank, l2=self.l2, regularizers=self.heads)

    def fit(self, data: datasets.TrainingData, *, seed: int) -> model.Model:
        """Fits on `data.train`. `data.validation` only picks the stopping point."""
        with checkpoints.until_done():
            return self.train(data.train, data.validation, data.train.scale, seed)[0]

    def trials(self, job: datasets.Job) -> Iterator[selection.Trial[model.Model]]:
        """One fit, which finds the number of epochs for the refit."""
        first, figures = None, facts.Validation()
        if job.held.any():
            logging.info("Validating with %s.", self.summary)
            data = splits.hold_out(job.rows, job.held)
            first = self.train(data.train, data.validation, job.scale, job.seed)[0]
            figures = first.facts.validation
            first = first if job.is_kept_out else None

        def refit() -> model.Model:
            if first is not None:
                return first
            logging.info("Refitting on all rows with %s.", self.summary)
            settings = dataclasses.replace(self, epochs=figures.best_epoch or self.epochs)
            fitted = settings.train(job.rows, None, job.scale, job.seed)[0]
            return fitted.with_facts(validation=figures)

        yield selection.Trial(figures.rmse or 0, refit)

    def train(
        self,
        rows: datasets.Reviews,
        validation: datasets.Ratings | None,
        scale: tuple[float, float],
        seed: int,
        callbacks: Sequence[Any] = (),
    ) -> tuple[model.Model, network_module.Network]:
        """The served model, and the network folded into it. With no validation, all epochs run."""
        from r3_keras.network import devices, loop, steps

        with steps.building(seed, distribute=self.distribute):
            network = self.network(rows)
        held = validation.fingerprint if validation else None
        size = self.batch_size_for(len(rows))
        key = cache_keys.for_fit(self, rows.fingerprint, held, seed, scale)
        outcome = loop.fit(
            steps.Trainer(network.objective, self.learning_rate, distribute=self.distribute),
            functools.partial(network.batches, size),
            loop.rating_review(
                lambda: network.fold(scale), validation, scale, network.describe, network.tasks
            ),
            epochs=self.epochs,
            patience=self.patience,
            seed=seed,
            length=-(-len(rows) // size),
            callbacks=callbacks,
            checkpoint=checkpoints.Checkpoint(key, writes=devices.is_chief(self.distribute)),
        )
        about = facts.Facts(
            settings=cache_keys.describe(self),
            seed=seed,
            custom_priors=priors.custom(self.regularizers),
            device=devices.name(),
            validation=facts.Validation(
                rows=len(validation or ()),
                rmse=outcome.loss,
                best_epoch=outcome.best_epoch,
                epochs=outcome.epochs,
            ),
            notes={name: note for head in network.heads for name, note in head.notes.items()},
        )
        text = {name: array for head in network.heads for name, array in head.stored().items()}
        fitted = model.Model.of(rows, network.fold(scale), about, text=text)
        return fitted.with_facts(uses_text=bool(text)), network
