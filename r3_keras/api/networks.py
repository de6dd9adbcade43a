"""The Keras networks themselves: built for some data, or fitted once under Keras's callbacks."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from r3_keras import errors
from r3_keras.api import training
from r3_keras.data import datasets, splits
from r3_keras.lists import fitting
from r3_keras.lists import method as ranking
from r3_keras.model import model as model_module
from r3_keras.network import keras, steps
from r3_keras.numerics.arrays import Arrays
from r3_keras.paper import method as paper
from r3_keras.reading import sources


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """One fit.

    Attributes:
        model: What serves, as `train` would return it.
        network: The Keras models, with their trained weights.
        history: Keras's `History` of the epochs.
    """

    model: model_module.Model
    network: Any
    history: keras.callbacks.History


def _job(
    reviews: sources.Source,
    settings: Any,
    *,
    ordered: bool = False,
    seed: int = 0,
    **given: Any,
) -> tuple[datasets.Job, Arrays]:
    if isinstance(settings, ranking.Lists):
        plan = training.Plan([], settings, ordered)
    elif isinstance(settings, paper.Paper):
        plan = training.Plan([settings], None, ordered)
    else:
        raise errors.InputError(
            "Give the settings of a network, such as R3.paper() or Lists(). R3+ has none: it is "
            "solved exactly, unless solves=None."
        )
    rows, fields, more = plan.read(reviews, **given)
    return plan.job(rows, fields, seed=seed, **more)


def build(reviews: sources.Source, settings: Any, **given: Any) -> Any:
    """The untrained network that `fit` would train, given the same arguments.

    It has an `objective`, the shared `item_embedding`, and the `item_ids` of that layer's rows.
    """
    job, _ = _job(reviews, settings, **given)
    if isinstance(settings, ranking.Lists):
        return fitting.Fit(settings, job).network
    with steps.building(job.seed, distribute=settings.distribute):
        return settings.network(splits.hold_out(job.rows, job.held).train)


def fit(
    reviews: sources.Source, settings: Any, *, callbacks: Sequence[Any] = (), **given: Any
) -> Fitted:
    """Fits one network with early stopping, and keeps it. Nothing is tuned.

    Args:
        reviews: As for `train`.
        settings: Such as `R3.paper()` or `Lists()`.
        callbacks: Keras's, such as `TensorBoard` and `CSVLogger`.
        **given: `train`'s `validation`, `items`, `ordered` and `seed`, and the reader's `Options`.
    """
    job, catalogue = _job(reviews, settings, **given)
    history = keras.callbacks.History()
    callbacks = [*callbacks, history]
    if isinstance(settings, ranking.Lists):
        lists = fitting.Fit(settings, job, callbacks)
        model = training.joined([lists.refit(lists.trial(lists.offered))], job, catalogue)
        return Fitted(model, lists.network, history)
    data = splits.hold_out(job.rows, job.held)
    model, network = settings.train(data.train, data.validation, job.scale, job.seed, callbacks)
    return Fitted(model, network, history)
