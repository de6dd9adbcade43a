"""What both wrappers share: a fresh folder, a kept log, the rating scale and the scored pairs."""

import contextlib
import dataclasses
import os
import pathlib
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from r3_keras import errors
from r3_keras.data import factors, ids
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.numerics.arrays import Array
from r3_keras.storage import files

# Both programs were written for Amazon's stars.
STARS = (1.0, 5.0)
# User IDs and item IDs, with no ratings.
Pairs = tuple[ids.Ids, ids.Ids]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Program:
    """The settings of a program that saves no model, and so must be given its `pairs` to score."""

    pairs: Pairs = dataclasses.field(default=((), ()), compare=False, repr=False)


class ProgramError(errors.R3Error):
    """An outside program gave no usable result."""


@dataclasses.dataclass(frozen=True)
class Workspace:
    """A scratch folder for one run, and the log of what ran there."""

    name: str
    folder: pathlib.Path

    def failure(self, problem: str) -> ProgramError:
        """An error that points to a lasting copy of the log."""
        kept = files.cache() / "logs" / f"{self.name.split()[-1]}-{self.folder.name[-12:]}.log"
        with files.atomic(kept) as partial:
            shutil.copy(self.folder / "log", partial)
        return ProgramError(f"{self.name} {problem}. Its log is {kept}.")

    def run(
        self, command: Sequence[object], *, inside: str = ".", env: Mapping[str, str] | None = None
    ) -> None:
        """Runs a command to its end, and raises unless it succeeds."""
        with (self.folder / "log").open("ab") as log:
            try:
                status = subprocess.run(
                    [str(part) for part in command],
                    cwd=self.folder / inside,
                    env={**os.environ, **(env or {})},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                ).returncode
            except OSError as error:
                raise self.failure(f"could not start {command[0]} ({error.strerror})") from error
        if status:
            how = (
                f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            )
            raise self.failure(f"failed: {pathlib.Path(str(command[0])).name} {how}")


@contextlib.contextmanager
def workspace(name: str) -> Iterator[Workspace]:
    """A fresh folder, removed afterwards."""
    with files.scratch() as folder:
        (folder / "log").touch()
        yield Workspace(name, folder)


def find_program(name: object, setting: str) -> pathlib.Path:
    """The absolute path of an executable."""
    found = shutil.which(str(name)) or shutil.which(f"./{name}")
    if found is None:
        raise errors.InputError(
            f"{setting} names {errors.quote(name, 200)}, which is not a program."
        )
    return pathlib.Path(found).absolute()


def rescale(values: Array, old: tuple[float, float], new: tuple[float, float]) -> Array:
    """Maps one rating scale linearly onto another."""
    return new[0] + (values - old[0]) * (new[1] - new[0]) / (old[1] - old[0] or 1.0)


def number_rows(data: Holdout, pairs: Pairs) -> tuple[Events, ...]:
    """Training, validation and the other pairs on shared indexes, with ratings in stars.

    Training IDs keep their rows. The pairs get a placeholder rating.
    """
    users, user_rows = np.unique(ids.IdIndex.of(pairs[0]).keys, return_inverse=True)
    items, item_rows = np.unique(ids.IdIndex.of(pairs[1]).keys, return_inverse=True)
    placeholder = np.full(len(user_rows), data.train.scale[0])
    parts = (
        data.train,
        data.validation,
        Events.of_ratings(
            ids.IdIndex(users), ids.IdIndex(items), user_rows, item_rows, placeholder
        ),
    )
    indexes = [
        getattr(parts[0], s).union(getattr(parts[1], s)).union(getattr(parts[2], s))
        for s in ("users", "items")
    ]
    return tuple(
        dataclasses.replace(
            part.reindex(*indexes),
            ratings=rescale(part.ratings, data.train.scale, STARS).clip(*STARS),
        )
        for part in parts
    )


@dataclasses.dataclass(frozen=True, eq=False)
class ScoredPairs(factors.RatingPredictor):
    """An outside program's predictions. Neither saves a model, so only these pairs can be asked."""

    keys: Array
    stars: Array
    info: dict[str, str]

    @classmethod
    def of(
        cls,
        parts: Sequence[Events],
        stars: Array,
        scale: tuple[float, float],
        **info: str,
    ) -> ScoredPairs:
        """From a prediction in stars for each row of each part."""
        if not np.isfinite(stars).all():
            raise errors.TrainingError("Training diverged: the program predicted a non-number.")
        keys, first = np.unique(np.concatenate([p.pair_keys() for p in parts]), return_index=True)
        return cls(parts[0].users, parts[0].items, scale, keys, stars[first], info)

    def predict_rows(self, user_rows: Array, item_rows: Array) -> Array:
        """The stored predictions, on the data's own scale."""
        keys = user_rows.astype(np.int64) * len(self.items) + item_rows
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        if ((self.keys[at] != keys) | (item_rows < 0)).any():
            raise errors.InputError("The program scored only the `pairs` given before it ran.")
        return rescale(self.stars[at], STARS, self.scale).clip(*self.scale)
