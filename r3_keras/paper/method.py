"""The settings of the paper's model, and its fit by Adam."""

import contextlib
import dataclasses
import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from absl import logging

from r3_keras import errors
from r3_keras.data import facts
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.prior_features import Prior
from r3_keras.paper import parts
from r3_keras.storage import cache_keys, checkpoints

if TYPE_CHECKING:  # Keras is loaded only for a fit.
    from r3_keras.network import heads, keras
    from r3_keras.paper import network as network_module


# A head takes most of a fit's time, and seldom changes which L2 is good, as it does the learning
# rate. So all candidates are tried without heads, and only this many go on to a whole fit.
_FINALISTS = 2


@runtime_checkable
class HeadRegularizer(Protocol):
    """A regulariser that adds a second task to the network."""

    def head(self, towers: dict[str, keras.Model], train: Events) -> heads.Head | None:
        """Builds on the towers; None if the rows give it nothing to learn from."""


@dataclasses.dataclass(frozen=True, eq=False)
class FittedNetwork(facts.FittedRatings):
    """A trained network, folded into `predictor`, with what a model keeps of its heads."""

    network: network_module.Network
    attention: parts.Attention | None
    topics: parts.Topics | None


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
    regularizers: tuple[HeadRegularizer | Prior, ...] = ()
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
        if not all(isinstance(part, HeadRegularizer | Prior) for part in self.regularizers):
            raise errors.InputError("Each regularizer needs a `features` or a `head` method.")

    @property
    def heads(self) -> list[HeadRegularizer]:
        """The regularisers that add a head."""
        return [part for part in self.regularizers if not isinstance(part, Prior)]

    def without_heads(self) -> Paper:
        """The same settings for the ratings alone, which are far quicker to fit."""
        priors = tuple(part for part in self.regularizers if isinstance(part, Prior))
        return dataclasses.replace(self, regularizers=priors)

    @property
    def summary(self) -> str:
        """The settings that validation chooses."""
        return f"l2 = {self.l2:g}"

    def batch_size_for(self, rows: int) -> int:
        """Unspecified in the paper. Adam updates whole tables, so large ones want large batches."""
        return self.batch_size or min(max(rows // 128, 256), 16_384)

    def network(self, train: Events) -> network_module.Network:
        """The untrained Keras models for these rows."""
        from r3_keras.paper import network

        builders = [part.head for part in self.heads]
        return network.Network(train, rank=self.rank, l2=self.l2, head_builders=builders)

    def fit(
        self, data: Holdout, *, seed: int, callbacks: Sequence[keras.callbacks.Callback] = ()
    ) -> FittedNetwork:
        """A `Search` with nothing to choose but the stopping point."""
        return Search((self,)).fit(data, seed=seed, callbacks=callbacks)


@dataclasses.dataclass(frozen=True)
class Search:
    """Settings among which the validation rows choose."""

    candidates: tuple[Paper, ...]

    def fit(
        self, data: Holdout, *, seed: int, callbacks: Sequence[keras.callbacks.Callback] = ()
    ) -> FittedNetwork:
        """Stops each candidate early, and trains the best for as many epochs on the final rows."""
        with checkpoints.until_done():
            if not len(data.validation):
                return _run(self.candidates[0], data, seed, callbacks)
            if not data.refits:
                return self._best(data, seed, callbacks)[1]
            settings, first = self._best(data.without_refit(), seed, callbacks)
            figures = first.facts.validation
            logging.info("Refitting on all rows with %s.", settings.summary)
            settings = dataclasses.replace(settings, epochs=figures.best_epoch or settings.epochs)
            none = data.validation.take(data.validation.user_rows[:0])
            refit = _run(settings, Holdout(data.final, none, data.final, data.scale), seed, ())
        return dataclasses.replace(
            refit, facts=dataclasses.replace(refit.facts, validation=figures)
        )

    def _best(
        self, data: Holdout, seed: int, callbacks: Sequence[keras.callbacks.Callback]
    ) -> tuple[Paper, FittedNetwork]:
        """The first of the finalists with the lowest validation RMSE."""
        candidates = self.candidates
        if len(candidates) > _FINALISTS and candidates[0].heads and data.train.texts:
            with _preparing(candidates[0].heads, data.train):
                heats = _fits(candidates, data, seed, callbacks, Paper.without_heads)
                figures = {settings: _rmse(fitted) for settings, fitted in heats}
            candidates = tuple(sorted(figures, key=figures.__getitem__)[:_FINALISTS])
        return min(_fits(candidates, data, seed, callbacks), key=lambda pair: _rmse(pair[1]))


def _rmse(fitted: FittedNetwork) -> float:
    return fitted.facts.validation.rmse or 0


@contextlib.contextmanager
def _preparing(parts: Sequence[HeadRegularizer], train: Events) -> Iterator[None]:
    """Meanwhile, on another core, runs the `prepare` of each head that has one."""

    def prepare() -> None:
        with contextlib.suppress(errors.R3Error, OSError):  # Building the head will say it again.
            for part in parts:
                getattr(part, "prepare", lambda _: None)(train)

    thread = threading.Thread(target=prepare, daemon=True)  # So that Ctrl-C does not wait for it.
    thread.start()
    yield
    thread.join()


def _fits(
    candidates: Sequence[Paper],
    data: Holdout,
    seed: int,
    callbacks: Sequence[keras.callbacks.Callback],
    changed: Callable[[Paper], Paper] = lambda settings: settings,
) -> Iterator[tuple[Paper, FittedNetwork]]:
    """Each candidate with the fit of its `changed` settings. One that diverges is left out."""
    failures = []
    for settings in candidates:
        own = changed(settings)
        logging.info(
            "Validating with %s%s.", settings.summary, ", with no head" * (own != settings)
        )
        try:
            yield settings, _run(own, data, seed, callbacks)
        except errors.TrainingError as error:
            failures.append(error)
    if len(failures) == len(candidates):
        raise failures[-1]
    for failure in failures:
        logging.warning("Settings left out: %s", failure)


def _run(
    settings: Paper, data: Holdout, seed: int, callbacks: Sequence[keras.callbacks.Callback]
) -> FittedNetwork:
    """Trains one network on `data.train`. With no validation rows, every epoch runs."""
    from r3_keras.network import devices, loop, steps

    with steps.building(seed, distribute=settings.distribute):
        network = settings.network(data.train)
    batch_size = settings.batch_size_for(len(data.train))
    key = cache_keys.for_checkpoint(settings, data.fingerprint, seed)
    trainer = steps.Trainer(
        network.objective,
        settings.learning_rate,
        distribute=settings.distribute,
        xla=len(data.train) >= steps.MIN_ROWS_FOR_XLA,
    )
    outcome = loop.fit(
        trainer,
        functools.partial(network.batches, batch_size),
        loop.judge_by_rmse(lambda: network.fold(data.scale), data, network.describe, network.tasks),
        epochs=settings.epochs,
        patience=settings.patience,
        seed=seed,
        length=math.ceil(len(data.train) / batch_size),
        callbacks=callbacks,
        checkpoint=checkpoints.Checkpoint(key, writes=devices.is_chief(settings.distribute)),
    )
    kept = [head.stored() for head in network.heads]
    attention = next((part for part in kept if isinstance(part, parts.Attention)), None)
    topics = next((part for part in kept if isinstance(part, parts.Topics)), None)
    about = facts.Facts(
        settings=cache_keys.describe(settings),
        seed=seed,
        device=devices.name(),
        uses_text=bool(attention or topics),
        validation=facts.RatingFigures(
            rows=len(data.validation),
            rmse=outcome.loss,
            best_epoch=outcome.best_epoch,
            epochs=outcome.epochs,
        ),
        notes={name: note for head in network.heads for name, note in head.notes.items()},
    )
    return FittedNetwork(network.fold(data.scale), about, network, attention, topics)
