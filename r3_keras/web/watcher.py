"""Keeps the newest sound model of a folder at hand. The folder may be a link that is switched."""

import asyncio
import dataclasses
import datetime
import pathlib

from absl import logging

from r3_keras import errors
from r3_keras.model.model import Model
from r3_keras.storage import files, folder
from r3_keras.web import search

_POLL_SECONDS = 0.25


@dataclasses.dataclass(frozen=True)
class Loaded:
    """A model, the index of its names, and when it was loaded."""

    model: Model
    index: search.Index
    loaded_at: str


class Watcher:
    """A request reads `current` once, so no answer mixes two models.

    Attributes:
        current: The model being served.
        problem: Why what is now in the folder is not being served, or None.
    """

    def __init__(self, path: files.Path) -> None:
        self._path, self._seen = pathlib.Path(path), self._signs(pathlib.Path(path), whole=False)
        self.problem: str | None = None
        self.current = self._load(needs_history=False)

    @staticmethod
    def _signs(path: pathlib.Path, *, whole: bool) -> object:
        """What changes with a save; or, while a folder is unsound, with any of its files."""
        try:
            statuses = [(p.name, p.stat()) for p in sorted(path.glob("*.npz"))] if whole else []
        except OSError:
            statuses = []
        return folder.stamp(path), [(name, s.st_size, s.st_mtime_ns) for name, s in statuses]

    def _load(self, *, needs_history: bool) -> Loaded:
        stored = folder.load(self._path)
        for archive in stored.archives.values():
            len(archive)  # Checks its hash.
        model = Model.from_stored(stored)
        if needs_history:
            model.parts.history.require("Serving")
        if model.lists and model.history:  # So that no request pays for being the first.
            model.recommend([""], 1)
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        return Loaded(model, search.Index(model), now)

    def refresh(self) -> None:
        """Loads the folder if it has changed. If that fails, the old model goes on serving."""
        if (signs := self._signs(self._path, whole=bool(self.problem))) == self._seen:
            return
        try:
            self.current = self._load(needs_history=bool(self.current.model.history))
            self.problem, self._seen = None, (signs[0], [])  # type: ignore[index]
            logging.info("Now serving the model %s.", self.current.model.name)
        except Exception as error:  # Whatever a damaged folder does, the service must live.
            problem = str(error) if isinstance(error, errors.R3Error | OSError) else repr(error)
            if problem != self.problem:
                logging.warning("Still serving the model %s: %s", self.current.model.name, problem)
            self.problem, self._seen = problem, signs

    async def watch(self) -> None:
        """Refreshes for ever, on another thread."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(self.refresh)
