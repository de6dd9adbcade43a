"""The list model's settings and its fit: train, fit the re-ranker, and go on with all rows."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.data import facts
from r3_keras.data.holdout import Holdout
from r3_keras.lists import held_out, reranker, validation
from r3_keras.lists.embedding import ReviewsPart
from r3_keras.lists.inputs import Inputs, Sources, summary_of_reviews
from r3_keras.lists.part import ListsPart
from r3_keras.lists.tables import ListTables
from r3_keras.numerics import machine
from r3_keras.numerics.arrays import Arrays
from r3_keras.storage import cache_keys, checkpoints, folder
from r3_keras.text import corpus, summaries

if TYPE_CHECKING:  # Keras takes seconds to load, and a fit of the ratings alone needs none.
    from r3_keras.lists import network, training
    from r3_keras.network import keras


# With fewer rows, an epoch is a few noisy steps.
_FEW_ROWS = 20_000
# A trial without the text or the fields is dropped if its first epoch's NDCG is under this share of
# the one with them. A source that gives such a lead is no noise.
_CLOSE_ENOUGH = 0.97


def patience_for(rows: int) -> int:
    """Epochs without a gain before stopping."""
    if rows < _FEW_ROWS:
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
        loss: Its mean loss on the validation requests, where there is another trial to beat.
        first_ndcg: Its NDCG on them after one epoch.
    """

    sources: Sources
    snapshot: Arrays
    best_epoch: int
    loss: float
    first_ndcg: float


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
            data: The rows, from `baskets.wanted`.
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
            inputs = Inputs.of(data, data.train, train_reviews)
            requests = validation.Validation(data.validation.known_to(data.train), inputs)
            trainer = self._training(data, inputs, seed)
            best = self._best_trial(trainer, inputs, requests, data, seed, callbacks, tries_sources)
            trainer.adam.restore(best.snapshot)
            choice = _choose_reranker(trainer.tables(inputs, best.sources), requests, seed)
            del inputs, requests
            return self._refit(trainer, best, choice, data, final_reviews, seed)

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
        trainer: training.Training,
        inputs: Inputs,
        requests: validation.Validation,
        data: Holdout,
        seed: int,
        callbacks: Sequence[keras.callbacks.Callback],
        tries_sources: bool,
    ) -> _Trial:
        """Trains with every source, then without the text, then without the fields."""
        start = trainer.adam.snapshot()
        offered = [name for name, is_offered in vars(inputs.sources).items() if is_offered]
        doubted = offered if tries_sources and data.may_overfit_sources and len(requests) else []

        def trial(sources: Sources, ndcg_to_beat: float = 0.0) -> _Trial:
            machine.release_memory()
            trainer.adam.restore(start)
            outcome = trainer.until_no_gain(
                inputs,
                sources,
                requests,
                epochs=self.epochs,
                patience=self.patience or patience_for(len(data.final)),
                ndcg_to_beat=ndcg_to_beat,
                key=cache_keys.for_checkpoint(self, data.fingerprint, seed, sources, "first"),
                callbacks=callbacks,
            )
            loss = np.nan
            if doubted:
                loss = requests.network_loss(trainer.tables(inputs, sources))
                logging.info("Validation loss of the lists with %s: %.4f nats.", sources, loss)
            snapshot = trainer.adam.snapshot()
            return _Trial(sources, snapshot, outcome.best_epoch, loss, -outcome.first_loss)

        best = trial(inputs.sources)
        for name in doubted:
            bar = _CLOSE_ENOUGH * best.first_ndcg if len(data.final) >= _FEW_ROWS else 0.0
            without = trial(dataclasses.replace(best.sources, **{name: False}), bar)
            best = min(without, best, key=lambda candidate: candidate.loss)
        return best

    def _refit(
        self,
        trainer: training.Training,
        best: _Trial,
        choice: reranker.Choice,
        data: Holdout,
        reviews: summaries.Summary | None,
        seed: int,
    ) -> FittedLists:
        """Goes on from a trial with the final rows, the newest twice, at a falling rate."""
        sources = best.sources
        logging.info("Training the lists on all %d rows.", len(data.final))
        inputs = Inputs.of(data, data.final, reviews)
        trainer.anneal(
            inputs,
            sources,
            epochs=refit_epochs_for(best.best_epoch),
            repeated=np.flatnonzero(held_out.newest_rows(data.final)),
            key=cache_keys.for_checkpoint(self, data.fingerprint, seed, sources, "refit"),
        )
        about = facts.ListFacts(
            settings=cache_keys.describe(self),
            device=trainer.device,
            uses_text=sources.text,
            uses_fields=sources.fields,
            is_personal=choice.is_personal,
            lists_again=choice.lists_again,
            best_epoch=best.best_epoch,
            validation_rows=choice.requests,
            validation_ndcg=choice.ndcg if choice.requests else None,
        )
        return FittedLists(_part(trainer, inputs, sources, choice, reviews), about, trainer.network)


def _choose_reranker(
    tables: ListTables, requests: validation.Validation, seed: int
) -> reranker.Choice:
    from r3_keras.lists import reranker_training

    if not len(requests):
        return reranker.Choice(reranker=reranker.Reranker.of_linear(reranker.POPULARITY))
    logging.info("Training the re-ranker on %d held-out requests.", len(requests))
    machine.release_memory()
    examples = requests.examples(tables)
    return reranker_training.choose(examples, seed, lists_again=requests.lists_again)


def _part(
    trainer: training.Training,
    inputs: Inputs,
    sources: Sources,
    choice: reranker.Choice,
    reviews: summaries.Summary | None,
) -> ListsPart:
    """What a model stores of the trained network."""
    tables, embedding = trainer.tables(inputs, sources), trainer.embedding(inputs, sources)
    tables = dataclasses.replace(
        tables,
        query=tables.query if choice.is_personal else tables.query.for_popularity(),
        reranker=choice.reranker,
        lists_again=choice.lists_again,
    )
    if not (sources.text and reviews):
        return ListsPart(tables, embedding)
    profile_map, profiles = trainer.profile_map(), inputs.profiles[inputs.profiles.any(axis=1)]
    norm = float(np.linalg.norm(profiles @ profile_map, axis=1).mean())
    text = ReviewsPart(reviews.text_map(profile_map, np.float16), norm)
    return ListsPart(tables, embedding, folder.InTextFile(text))
