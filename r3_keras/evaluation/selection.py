"""Validate, choose, and refit on every row: the same three steps for every model."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Generic, Protocol, TypeVar

from absl import logging

from r3_keras import errors
from r3_keras.data import datasets
from r3_keras.storage import checkpoints

Fitted = TypeVar("Fitted", covariant=True)


@dataclasses.dataclass(frozen=True)
class Trial(Generic[Fitted]):
    """A fit without the held-out rows, its `loss` on them, and how to finish it on all rows."""

    loss: float
    refit: Callable[[], Fitted]


class Learner(Protocol[Fitted]):
    """Settings that can be tried."""

    def trials(self, job: datasets.Job) -> Iterable[Trial[Fitted]]:
        """One trial for each choice that the settings leave to the held-out rows."""


def choose_and_refit(learners: Iterable[Learner[Fitted]], job: datasets.Job) -> Fitted:
    """Refits the first trial with the lowest loss. Settings that diverge lose."""
    trials: list[Trial[Fitted]] = []
    failures = []
    with checkpoints.until_done():
        for learner in learners:
            try:
                trials += learner.trials(job)
            except errors.TrainingError as error:
                failures.append(error)
        if not trials:
            raise failures[-1]
        for failure in failures:
            logging.warning("Settings left out: %s", failure)
        best = min(trials, key=lambda trial: trial.loss)
        del trials  # The others may hold large tables.
        return best.refit()
