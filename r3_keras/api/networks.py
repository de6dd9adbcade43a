"""The Keras networks themselves: built for some data, or fitted once under Keras's callbacks."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from r3_keras import errors
from r3_keras.api import training
from r3_keras.api.dataset import Dataset
from r3_keras.api.plan import Plan
from r3_keras.data import repeats
from r3_keras.lists import network as list_network
from r3_keras.lists.method import Lists
from r3_keras.model.model import Model
from r3_keras.network import keras, steps
from r3_keras.paper import network as paper_network
from r3_keras.paper.method import Paper, Search
from r3_keras.reading import sources
from r3_keras.text import corpus, keywords

Network = paper_network.Network | list_network.Network


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """One fit.

    Attributes:
        model: What serves, as `train` would return it.
        network: The Keras models, with their trained weights.
        history: Keras's `History` of the epochs.
    """

    model: Model
    network: Network
    history: keras.callbacks.History


def _read(
    reviews: sources.Source, settings: Paper | Lists, *, ordered: bool = False, **given: Any
) -> Dataset:
    if isinstance(settings, Lists):
        return Dataset.read(Plan(None, settings, ordered), reviews, **given)
    if isinstance(settings, Paper):
        return Dataset.read(Plan(Search((settings,)), None, ordered), reviews, **given)
    raise errors.InputError(
        "Give the settings of a network, such as R3.paper() or Lists(). R3+ has none: it is "
        "solved exactly, unless solves=None."
    )


def build(
    reviews: sources.Source, settings: Paper | Lists, *, seed: int = 0, **given: Any
) -> Network:
    """The untrained network that `fit` would train, given the same arguments.

    It has an `objective`, the shared `item_embedding`, and the `item_ids` of that layer's rows.
    """
    errors.at_least(0, seed=seed)
    dataset = _read(reviews, settings, **given)
    if isinstance(settings, Lists):
        return settings.network(dataset.for_lists(), seed=seed)
    with steps.building(seed, distribute=settings.distribute):
        return settings.network(dataset.for_ratings().without_refit().train)


def fit(
    reviews: sources.Source,
    settings: Paper | Lists,
    *,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    seed: int = 0,
    **given: Any,
) -> Fitted:
    """Fits one network with early stopping, and keeps it. Nothing is tuned.

    Args:
        reviews: As for `train`.
        settings: Such as `R3.paper()` or `Lists()`.
        callbacks: Keras's, such as `TensorBoard` and `CSVLogger`.
        seed: The seed.
        **given: `train`'s `validation`, `items` and `ordered`, and the reader's `Options`.
    """
    errors.at_least(0, seed=seed)
    dataset, history = _read(reviews, settings, **given), keras.callbacks.History()
    callbacks = [*callbacks, history]
    if isinstance(settings, Lists):
        (data,) = corpus.share(dataset.for_lists())
        words = keywords.of(data.final)
        lists = settings.fit(data, seed=seed, callbacks=callbacks, tries_sources=False)
        model = training.assemble(dataset, None, lists, words, seed=seed)
        return Fitted(model, lists.network, history)

    data = dataset.for_ratings().without_refit()
    ratings = settings.fit(data, seed=seed, callbacks=callbacks)
    is_trained_on = repeats.is_among(dataset.log.pair_hashes(), data.train.pair_hashes())
    trained_on = Dataset.of(dataset.log.take(is_trained_on).compact(), dataset.schema, None)
    model = training.assemble(trained_on, ratings, None, None, seed=seed)
    return Fitted(model, ratings.network, history)
