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


def search[Settings](start: Settings, grid: Grid, score: Callable[[Settings], float]) -> Settings:
    """Tries each setting's values in turn, with the others at their best so far.

    Args:
        start: A frozen dataclass of settings.
        grid: The values of each field to try; the first is where the search starts.
        score: Fits the settings and returns their validation loss. A fit that diverges loses.
    """
    scores: dict[str, float] = {}
    failure = None

    def scored(settings: Any) -> float:
        nonlocal failure
        if (key := repr(settings)) not in scores:  # A value may be a list.
            try:
                scores[key] = score(settings)
            except errors.TrainingError as error:
                logging.warning("Settings left out: %s", error)
                scores[key], failure = math.inf, error
        return scores[key]

    best: Any = first(start, grid)
    for name, values in grid.items():
        best = min((dataclasses.replace(best, **{name: value}) for value in values), key=scored)
    if scored(best) == math.inf and failure:
        raise failure
    return best
