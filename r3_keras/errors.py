"""Errors that the commands show as one line, and the checks on settings that raise them."""

import dataclasses
import math
import numbers
from collections.abc import Collection, Mapping


class R3Error(Exception):
    """A failure that the user can act on."""


class InputError(R3Error, ValueError):
    """A bad file, value or setting. The message names it and gives the remedy."""


class TrainingError(R3Error, RuntimeError):
    """A fit that gave no usable model."""


def quote(value: object, limit: int = 60) -> str:
    """Shows a user's value on one short line, with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "…")


def at_least(low: float, **settings: float | None) -> None:
    """Refuses a setting below `low`, or a fraction where `low` is an integer. None passes."""
    kind, noun = (numbers.Integral, "whole") if isinstance(low, int) else (numbers.Real, "finite")
    for name, value in settings.items():
        if value is not None and not (isinstance(value, kind) and low <= value < math.inf):
            raise InputError(f"{name} must be a {noun} number of {low:g} or more, got {value!r}.")


def positive(**settings: float) -> None:
    """Refuses a setting that is not a finite number above 0."""
    for name, value in settings.items():
        if not (isinstance(value, numbers.Real) and 0 < value < math.inf):
            raise InputError(f"{name} must be a finite number above 0, got {value!r}.")


def one_of(choices: Collection[object], **settings: object) -> None:
    """Refuses a setting that is not among `choices`."""
    for name, value in settings.items():
        if value not in choices:
            listed = ", ".join(str(choice) for choice in choices if choice is not None)
            raise InputError(f"{name} must be one of {listed}; got {quote(value)}.")


def made[Settings](kind: type[Settings], name: str, settings: Mapping[str, object]) -> Settings:
    """A dataclass of settings. A name that it lacks is refused, with those that it has."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    for setting in settings:
        if setting not in names:
            raise InputError(
                f"{name} does not use the setting {setting}; drop it. "
                f"Its settings are {', '.join(names)}."
            )
    return kind(**settings)
