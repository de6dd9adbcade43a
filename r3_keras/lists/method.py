"""The list model's settings and its fit: train, blend on held-out rows, and go on with all rows."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.data import facts
from r3_keras.data.holdout import Holdout
from r3_keras.lists import blend, newcomers, validation
from r3_keras.lists.embedding import ReviewsPart
from r3_keras.lists.inputs import Inputs, Sources, summary_of_reviews
from r3_keras.lists.part import ListsPart
from r3_keras.lists.tables import LOOKALIKE_BOOSTS
from r3_keras.numerics import machine
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.storage import cache_keys, checkpoints, folder
from r3_keras.text import corpus, summaries

if TYPE_CHECKING:  # Keras takes its memory only once the ratings are done.
    from r3_keras.lists import network, training
    from r3_keras.network import keras


def patience_for(rows: int) -> int:
    """Epochs without a gain before stopping. On small data an epoch is a few noisy steps."""
    if rows < 20_000:
        return 3
    return 2 if rows < 500_000 else 1


def refit_epochs_for(best_epoch: int) -> int:
    """Epochs on the final rows. A network that was best early would overfit in a second one."""
    return 1 if best_epoch <= 3 else 2


@dataclasses.dataclass(frozen=True, eq=False)
class FittedLists:
    """The part that a model stores, the facts of its fit, and the Keras models."""

    part: ListsPart
    facts: facts.ListFacts
    network: network.Network


@dataclasses.dataclass(frozen=True, eq=False)
class _Trial:
    """A network that was stopped early.

    Attributes:
        sources: What entered its item vectors.
        snapshot: Its weights and Adam's state.
        best_epoch: Where it was stopped.
        requests: The validation requests, with its score's terms.
        blend: The blend that fits those best.
        loss: That blend's mean loss on them.
    """

    sources: Sources
    snapshot: Arrays
    best_epoch: int
    requests: blend.SampledRequests
    blend: Array
    loss: float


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

    def network(self, data: Holdout, *, seed: int) -> network.Network:
        """The untrained Keras models that `fit` would start from."""
        (data,) = corpus.share(data)
        inputs = Inputs.of(data, data.train, summary_of_reviews(data.train))
        return self._training(data, inputs, seed).network

    def fit(
        self,
        data: Holdout,
        *,
        seed: int,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        tries_sources: bool = True,
    ) -> FittedLists:
        """Makes its choices on the validation rows, then goes on with the final rows.

        Args:
            data: The rows, with one for each user-item pair.
            seed: The seed.
            callbacks: Keras's. They do not see the final rows' epochs.
            tries_sources: Whether to try also without the text, and without the fields.
        """
        logging.info(
            "Training the lists on %d rows, with %d held out.",
            len(data.train),
            len(data.validation),
        )
        (data,) = corpus.share(data)
        # The text is summed up first, so that its tokens are freed before the network is built.
        train_reviews, final_reviews = map(summary_of_reviews, (data.train, data.final))
        if text := corpus.of(data.final):
            text.release()
        del text
        with checkpoints.until_done():
            trainer, best = self._best_trial(data, train_reviews, seed, callbacks, tries_sources)
            return self._refit(trainer, best, data, final_reviews, seed)

    def _training(self, data: Holdout, inputs: Inputs, seed: int) -> training.Training:
        from r3_keras.lists import training

        return training.Training(
            data,
            inputs,
            width=self.width,
            learning_rate=self.learning_rate,
            distribute=self.distribute,
            seed=seed,
        )

    def _best_trial(
        self,
        data: Holdout,
        reviews: summaries.Summary | None,
        seed: int,
        callbacks: Sequence[keras.callbacks.Callback],
        tries_sources: bool,
    ) -> tuple[training.Training, _Trial]:
        """Trains with every source, then without the text, then without the fields."""
        inputs = Inputs.of(data, data.train, reviews)
        held_out = validation.Validation(data.validation.known_to(data.train), inputs)
        trainer = self._training(data, inputs, seed)
        start = trainer.adam.snapshot()

        def trial(sources: Sources) -> _Trial:
            machine.release_memory()
            trainer.adam.restore(start)
            best_epoch = trainer.until_no_gain(
                inputs,
                sources,
                held_out,
                epochs=self.epochs,
                patience=self.patience or patience_for(len(data.final)),
                key=cache_keys.for_checkpoint(self, data.fingerprint, seed, sources, "first"),
                callbacks=callbacks,
            )
            requests = held_out.sample(trainer.tables(inputs, sources))
            weights = requests.fit(blend.PROPOSAL)
            loss = float(requests.losses(weights).sum() / max(len(requests), 1))
            logging.info("Validation loss of the lists with %s: %.4f nats.", sources, loss)
            return _Trial(sources, trainer.adam.snapshot(), best_epoch, requests, weights, loss)

        best = trial(inputs.sources)
        if tries_sources and len(held_out):
            for name in (name for name, is_offered in vars(inputs.sources).items() if is_offered):
                without = trial(dataclasses.replace(best.sources, **{name: False}))
                best = min(without, best, key=lambda candidate: candidate.loss)
        return trainer, best

    def _refit(
        self,
        trainer: training.Training,
        best: _Trial,
        data: Holdout,
        reviews: summaries.Summary | None,
        seed: int,
    ) -> FittedLists:
        """Goes on from a trial with the final rows, the newest twice, at a falling rate."""
        choice, sources = blend.choose(best.requests, best.blend), best.sources
        logging.info("Training the lists on all %d rows.", len(data.final))
        trainer.adam.restore(best.snapshot)
        inputs = Inputs.of(data, data.final, reviews)
        trainer.anneal(
            inputs,
            sources,
            epochs=refit_epochs_for(best.best_epoch),
            repeated=np.flatnonzero(validation.newest_rows(data.final)),
            key=cache_keys.for_checkpoint(self, data.fingerprint, seed, sources, "refit"),
        )
        about = facts.ListFacts(
            settings=cache_keys.describe(self),
            device=trainer.device,
            uses_text=sources.text,
            uses_fields=sources.fields,
            is_personal=choice.is_personal,
            best_epoch=best.best_epoch,
            validation_rows=len(best.requests),
            validation_ndcg=choice.ndcg if len(best.requests) else None,
        )
        return FittedLists(_part(trainer, inputs, sources, choice, reviews), about, trainer.network)


def _part(
    trainer: training.Training,
    inputs: Inputs,
    sources: Sources,
    choice: blend.Choice,
    reviews: summaries.Summary | None,
) -> ListsPart:
    """What a model stores of the trained network."""
    weights = choice.blend.copy()
    if not sources.fields:  # Fields that do not foretell the next item still say what is similar.
        weights[:, LOOKALIKE_BOOSTS] = 0
    tables, embedding = trainer.tables(inputs, sources), trainer.embedding(inputs, sources)
    tables = dataclasses.replace(tables, blend=weights, lookalikes=inputs.lookalikes)
    if sources.fields and choice.is_personal:
        of_fields = embedding.of_fields(inputs.features, tables.vectors.shape[1])
        bonus = newcomers.bonus(tables, of_fields, inputs.events)
        tables = dataclasses.replace(tables, cold_bonus=bonus)
    if not (sources.text and reviews):
        return ListsPart(tables, embedding)
    profile_map, profiles = trainer.profile_map(), inputs.profiles[inputs.profiles.any(axis=1)]
    norm = float(np.linalg.norm(profiles @ profile_map, axis=1).mean())
    text = ReviewsPart(reviews.text_map(profile_map, np.float16), norm)
    return ListsPart(tables, embedding, folder.InTextFile(text))
