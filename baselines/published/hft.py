"""Runs the user's build of the published HFT program, unmodified, on exactly our split."""

import dataclasses
import io
import os
import pathlib

import numpy as np

from baselines.published import process
from r3_keras import errors
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.numerics import machine
from r3_keras.numerics.arrays import Array
from r3_keras.text import corpus

_RAND_MAX = 2**31 - 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class PublishedHft(process.Program):
    """The program's settings, which act on ratings mapped to 1 to 5.

    Attributes:
        program: The `train` executable.
        rank: Its K.
        text_weight: Its lambda.
        factor_l2: Its latentReg.
    """

    program: pathlib.Path
    rank: int = 8
    text_weight: float = 1.0
    factor_l2: float = 10.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "program", process.find_program(self.program, "HFT_PROGRAM"))
        errors.at_least(1, rank=self.rank)
        errors.at_least(0.0, text_weight=self.text_weight, factor_l2=self.factor_l2)

    def fit(self, data: Holdout, *, seed: int) -> process.ScoredPairs:
        """Runs the program once. Its own seed is fixed, so `seed` shuffles the training rows."""
        parts = process.number_rows(data, self.pairs)
        with process.workspace("The published HFT") as work:
            _write_input(work.folder, data.train, parts, seed)
            shim, source = (
                work.folder / "force_split.so",
                pathlib.Path(__file__).with_name("force_split.c"),
            )
            work.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", "-o", shim, source, "-ldl"])
            settings = (self.factor_l2, self.text_weight, self.rank)
            work.run(
                [self.program, "input", *settings, "model", "predictions"],
                env={"LD_PRELOAD": str(shim), "R3_SPLIT_DRAWS": "draws"},
            )
            stars = _read_predictions(work, parts)
        return process.ScoredPairs.of(parts, stars, data.train.scale, device=machine.processor())


def _write_input(folder: pathlib.Path, train: Events, parts: tuple[Events, ...], seed: int) -> None:
    """Held-out rows get no words, since the program counts its vocabulary over every line."""
    text = corpus.of(train)
    if text is None:
        raise errors.InputError("The published HFT needs review text; leave it out of the methods.")
    tokens, names = (
        text.tokens,
        np.array([f"w{n}" for n in range(len(text.tokens.vocabulary))], object),
    )
    with (folder / "input").open("w", encoding="ascii") as file:
        for part in parts:
            is_train = part is parts[0]
            for row in np.random.default_rng(seed).permutation(len(part)):
                ids = (
                    tokens.ids[tokens.starts[row] :][: tokens.lengths[row]]
                    if is_train
                    else tokens.ids[:0]
                )
                words = names[ids[ids > 1]]
                pair = f"{part.user_rows[row]} {part.item_rows[row]}"
                file.write(f"{pair} {part.ratings[row]:.6f} 0 {len(words)} {' '.join(words)}\n")
    lines = sum(map(len, parts))
    # The program sends a draw below this share to its test, and below twice it to validation.
    share = 0.1 if lines <= 2_400_000 else (1 - 2_000_000 / lines) / 2
    draws = np.array([_RAND_MAX, int(1.5 * share * _RAND_MAX), 0], np.intc)
    np.repeat(draws, [len(part) for part in parts]).tofile(folder / "draws")


def _read_predictions(work: process.Workspace, parts: tuple[Events, ...]) -> Array:
    """A prediction for each row of each part, after checking that the program kept to the parts."""
    path = work.folder / "predictions"
    if not path.is_file() or not path.stat().st_size:
        raise work.failure("ended without writing predictions")
    blocks = (path.read_text(errors="replace").split("\n\n") + ["", ""])[:3]
    stars = []
    for block, part in zip(blocks, parts, strict=True):
        try:
            table = np.loadtxt(io.StringIO(block), ndmin=2) if block.strip() else np.empty((0, 4))
            keys = table[:, 0].astype(np.int64) * len(part.items) + table[:, 1].astype(np.int64)
            predicted = table[:, 3]
        except (ValueError, IndexError) as error:
            raise work.failure(
                "wrote predictions in another format; see docs/baselines.md"
            ) from error
        order = np.argsort(keys)
        if not np.array_equal(keys[order], np.sort(part.pair_keys())):
            raise work.failure("did not keep to our split; it must be dynamically linked, on Linux")
        stars.append(predicted[order][np.searchsorted(keys[order], part.pair_keys())])
    return np.concatenate(stars)
