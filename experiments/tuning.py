"""Chooses settings on validation data."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from absl import logging

from r3_keras import errors

Grid = Mapping[str, Sequence[Any]]


def trials(grid: Grid) -> int:
    """About how many fits `search` makes."""
    return 1 + sum(len(values) - 1 for values in grid.values())


def first[Settings](start: Settings, grid: Grid) -> Settings:
    """The settings with the first of each one's values."""
    return dataclasses.replace(start, **{name: values[0] for name, values in grid.items()})  # type: ignore[type-var]


class _Scores[Settings]:
    """The validation loss of any settings, each fitted once. A fit that diverges loses."""

    def __init__(self, score: Callable[[Settings], float]) -> None:
        self._score, self._failure = score, errors.TrainingError()
        self._found: dict[str, tuple[float, Settings]] = {}

    def __call__(self, settings: Settings) -> float:
        if (key := repr(settings)) not in self._found:  # A value may be a list.
            try:
                self._found[key] = self._score(settings), settings
            except errors.TrainingError as error:
                logging.warning("Settings left out: %s", error)
                self._found[key], self._failure = (math.inf, settings), error
        return self._found[key][0]

    def ranked(self) -> list[Settings]:
        """Those that did not diverge, best first."""
        found = sorted(self._found.values(), key=lambda pair: pair[0])
        if found[0][0] == math.inf:
            raise self._failure
        return [settings for loss, settings in found if loss < math.inf]


def ranked[Settings](
    start: Settings, grid: Grid, score: Callable[[Settings], float]
) -> list[Settings]:
    """Tries each setting's values in turn, with the others at their best so far.

    Args:
        start: A frozen dataclass of settings.
        grid: The values of each field to try; the first is where the search starts.
        score: Fits the settings and returns their validation loss.

    Returns:
        The settings that were tried, best first.
    """
    scores = _Scores(score)
    scores(leader := first(start, grid))
    for name, values in grid.items():
        leader = min((dataclasses.replace(leader, **{name: v}) for v in values), key=scores)  # type: ignore[type-var]
    return scores.ranked()


def search[Settings](start: Settings, grid: Grid, score: Callable[[Settings], float]) -> Settings:
    """The best of `ranked`."""
    return ranked(start, grid, score)[0]


def best[Settings](candidates: Sequence[Settings], score: Callable[[Settings], float]) -> Settings:
    """The best of these."""
    scores = _Scores(score)
    for settings in candidates:
        scores(settings)
    return scores.ranked()[0]
