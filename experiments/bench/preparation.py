"""Reading, splitting and tokenising."""

import collections
import dataclasses
import functools
import pathlib
import re
import tempfile
from unittest import mock

import numpy as np

from experiments.bench import inputs, timing
from r3_keras.evaluation import reports
from r3_keras.reading import reader
from r3_keras.text import tokens

_ELECTRONICS_FILE_ROWS = 6_739_590


def _make_data(path: pathlib.Path, runs: int = 1) -> tuple[float, float]:
    """The last of some runs, in a cache that holds only the download."""
    with (
        tempfile.TemporaryDirectory(dir=path.parent) as scratch,
        mock.patch.dict("os.environ", R3_CACHE=scratch),
    ):
        placed = pathlib.Path(scratch, "amazon", "Electronics_5.json.gz")
        placed.parent.mkdir()
        placed.symlink_to(path)
        command = ("-m", "experiments", "data", "--category=electronics")
        return [timing.python(*command) for _ in range(runs)][-1]


def data(request: timing.Request) -> reports.Table:
    """`make data` and `r3 inspect` on a gzipped 2018-format file, beside chunked pandas."""
    rows = []
    for size in request.sizes:
        share = 1.0 if size == "large" else 0.02
        recipe = dataclasses.replace(
            inputs.sized("electronics", share), rows=round(_ELECTRONICS_FILE_ROWS * share)
        )
        path = inputs.as_amazon_json(recipe)
        ours = timing.median(functools.partial(_make_data, path))
        again, inspected = _make_data(path, runs=2), timing.r3("inspect", path)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            theirs = timing.python("-m", "experiments.bench.pandas_reference", path, scratch)
        times = (timing.show(*run) for run in (ours, theirs))
        rows.append(
            [
                f"{recipe.rows:,}",
                *times,
                f"{theirs[0] / ours[0]:.1f}×",
                timing.show(again[0]),
                timing.show(*inspected),
            ]
        )
    header = [
        "Generated rows",
        "make data",
        "Chunked pandas",
        "Ratio",
        "make data, cached",
        "r3 inspect",
    ]
    title = "From a gzipped file to cached splits, start to exit"
    return reports.Table(title, header, rows, ["make data is the median of three runs."])


def _python_tokens(texts: list[str]) -> np.ndarray:
    """The plain way, which handles neither tags, entities nor other scripts."""
    pattern = re.compile(r"[\w']+")
    vocabulary: dict[str, int] = collections.defaultdict(lambda: len(vocabulary))
    return np.array(
        [vocabulary[word] for text in texts for word in pattern.findall(text.lower())], np.int32
    )


def tokenising(request: timing.Request) -> reports.Table:
    """Text to token IDs, beside a Python regex and dict loop."""
    shares = {"small": 0.005, "large": 0.1}
    sources = {
        f"generated, {size}": inputs.as_parquet(inputs.sized("electronics", shares[size]))
        for size in request.sizes
    }
    rows = []
    for name, path in (
        sources | ({request.name: pathlib.Path(request.data)} if request.data else {})
    ).items():
        if texts := reader.read(path).texts:
            ours = timing.seconds(functools.partial(tokens.tokenize, texts), 3)
            theirs = timing.seconds(functools.partial(_python_tokens, texts.strings()), 2)
            count = tokens.tokenize(texts).lengths.sum()
            rows.append(
                [
                    name,
                    f"{count:,}",
                    timing.show(ours),
                    timing.show(theirs),
                    f"{theirs / ours:.1f}×",
                ]
            )
    return reports.Table(
        "Text to token IDs", ["Text", "Tokens", "Ours", "Regex and dict", "Ratio"], rows
    )
