"""A user's own method, named as module:Class, in the form that the tables take."""

import dataclasses
import importlib
import inspect
import pathlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from baselines import ranker
from experiments import contest
from r3_keras import errors
from r3_keras.data import ids
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.requests import Requests
from r3_keras.numerics.arrays import Array


def imported(name: str) -> Any:
    """What "module:name" stands for, from the working folder or an installed module."""
    module, _, member = name.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), member)):
        raise errors.InputError(f"Write {errors.quote(name)} as module:Name, such as mine:Three.")
    if (here := str(pathlib.Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise errors.InputError(
            f"{name} needs the module {error.name}, which is neither in {here} nor installed."
        ) from None
    if not hasattr(found, member):
        raise errors.InputError(f"{found.__file__} defines no {member}.")
    return getattr(found, member)


@dataclasses.dataclass(frozen=True)
class Own:
    """The user's class. A subclass is made with a field for each setting in its grid."""

    implementation: Any

    def fit(self, data: Holdout, *, seed: int) -> Fitted:
        """Fits a new instance on a copy, which it may change without harm to other methods."""
        instance = self.implementation(**dict(list(vars(self).items())[1:]))
        train, validation = (p.take(np.arange(len(p))) for p in (data.train, data.validation))
        seeded = {"seed": seed} if _takes_seed(self.implementation) else {}
        fitted = instance.fit(Holdout.apart(train, validation), **seeded)
        fitted = instance if fitted is None else fitted
        if not (hasattr(fitted, "predict") or hasattr(fitted, "recommend")):
            raise errors.InputError(f"{self.implementation.__name__} needs a method predict.")
        return Fitted(data.train, fitted)


class Fitted(ranker.Ranker):
    """Passes string IDs to the user's `predict`, or for lists to their `recommend` if any."""

    def __init__(self, train: Events, own: Any) -> None:
        super().__init__(train)
        self._own, self._user_ids = own, np.array([*train.users.strings(), ""], object)

    def predict(self, user_ids: Array, item_ids: Array) -> Any:
        """The user's own answer."""
        if not hasattr(self._own, "predict"):
            raise errors.InputError(f"{type(self._own).__name__} needs a method predict.")
        return self._own.predict(user_ids, item_ids)

    def scores(self, requests: Requests, k: int) -> Array:
        """The scores of every pair, or else the order of `recommend`."""
        user_rows = requests.user_rows
        users, size = self._user_ids[user_rows], len(self.items)
        if not hasattr(self._own, "recommend"):
            items = np.array(self.items.strings(), object)
            scores = np.asarray(self.predict(np.repeat(users, size), np.tile(items, len(users))))
            if scores.shape != (len(users) * size,) or np.isnan(scores).any():
                raise errors.InputError("predict must give one number for each pair.")
            return scores.reshape(len(users), size)
        # It is asked for more than k, so that it need not leave out what a user has had.
        found = list(self._own.recommend(users, k + int(self.train.spans[1][user_rows].max())))
        if len(found) != len(users):
            raise errors.InputError("recommend must give one list of item IDs for each user.")
        scores = np.full((len(users), size), -np.inf)
        for row, listed in zip(scores, found, strict=True):
            if ((item_rows := self.items.rows(listed)) == ids.UNKNOWN).all() and len(listed):
                raise errors.InputError(f"recommend gave no known item: {errors.quote(listed)}.")
            known = item_rows[item_rows != ids.UNKNOWN][::-1]
            row[known] = np.arange(len(known))
        return scores


def _takes_seed(implementation: Any) -> bool:
    return "seed" in inspect.signature(implementation.fit).parameters


def column(name: str) -> contest.Column:
    """The class's column, with the `grid` that it declares."""
    found = imported(name)
    if not (inspect.isclass(found) and hasattr(found, "fit")):
        raise errors.InputError(f"{name} must be a class with a method fit.")
    grid = getattr(found, "grid", {})
    try:
        if not isinstance(grid, Mapping) or any(isinstance(v, str) for v in grid.values()):
            raise TypeError("it is no dict of lists")
        grid = {setting: tuple(values) for setting, values in grid.items()}
        first = {setting: values[0] for setting, values in grid.items()}
        inspect.signature(found).bind(**first)
    except (TypeError, IndexError) as error:
        raise errors.InputError(
            f"The grid of {name} must map the arguments of its class to lists of values ({error})."
        ) from None
    kind = dataclasses.make_dataclass(
        found.__name__, list(grid), bases=(Own,), frozen=True, namespace={"__module__": __name__}
    )
    method, seeded = kind(found, **first), _takes_seed(found)
    return contest.Column(name, found.__name__, method, (1, 1), grid, seeded=seeded)
