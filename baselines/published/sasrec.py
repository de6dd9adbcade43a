"""SASRec (Kang and McAuley, 2018), as RecTools has it, in a Python of the user's choice."""

import dataclasses
import json
import pathlib

import numpy as np

from baselines import ranker
from baselines.published import process
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.requests import Requests
from r3_keras.numerics.arrays import Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sasrec:
    """64 wide, with two blocks of one head, 20 items of history and the full softmax.

    Attributes:
        python: A Python that has `rectools[torch]`.
        learning_rate: Adam's.
        dropout: The share dropped.
        epochs: The most epochs.
        patience: Epochs with no better NDCG on a sample of users' last rows before stopping; more
            on small data.
        seconds: The most seconds of training.
    """

    python: pathlib.Path
    learning_rate: float = 0.003
    dropout: float = 0.4
    epochs: int = 200
    patience: int = 10
    seconds: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "python", process.find_program(self.python, "SASREC_PYTHON"))

    def fit(self, data: Holdout, *, seed: int) -> StoredLists:
        """Runs `launch_sasrec.py`."""
        train, script = data.train, pathlib.Path(__file__).with_name("launch_sasrec.py")
        with process.workspace("RecTools' SASRec") as run:
            np.save(run.folder / "rows.npy", np.c_[train.user_rows, train.item_rows])
            settings = json.dumps(vars(self) | {"seed": seed}, default=str)
            (run.folder / "settings.json").write_text(settings)
            run.run([self.python, "-P", script])
            if not (facts := run.folder / "facts.json").exists():
                raise run.failure("wrote no lists")
            return StoredLists(
                train, np.load(run.folder / "lists.npy"), json.loads(facts.read_bytes())
            )


class StoredLists(ranker.Ranker):
    """The program's lists. `best` has its best epoch, and the seconds of training up to it."""

    def __init__(self, train: Events, grid: Array, best: dict[str, float]) -> None:
        super().__init__(train)
        self._grid, self.best = grid, best

    def scores(self, requests: Requests, k: int) -> Array:
        """Falling with the rank, and 0 for the items that are not listed."""
        scores = np.zeros((len(requests), len(self.items) + 1))
        np.put_along_axis(
            scores, self._grid[requests.user_rows], np.arange(self._grid.shape[1], 0, -1), 1
        )
        return scores[:, :-1]
