"""What each part of R3+ is worth, and when text helps, on real reviews.

These hold out each user's last rating of the training file, so they never read a test file.
"""

import dataclasses
import pathlib
import tempfile
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import r3_keras
from data_prep import protocols
from experiments import own
from experiments.bench import timing
from r3_keras.api.presets import R3
from r3_keras.data import splits, texts
from r3_keras.data.events import SIDES, Events
from r3_keras.data.holdout import Holdout
from r3_keras.evaluation import metrics, reports
from r3_keras.network import heads, keras
from r3_keras.numerics.arrays import Array
from r3_keras.paper.variants import topics
from r3_keras.ratings import priors, sampler
from r3_keras.reading import reader
from r3_keras.text import corpus, review_vectors

SEEDS = 2


@dataclasses.dataclass(frozen=True)
class ReviewReconstruction:
    """A head that predicts a review's vector from its user's and its item's."""

    def head(self, towers: dict[str, keras.Model], train: Events) -> heads.Head | None:
        """Its prediction is the size of the miss, and its target is 0."""
        if (text := corpus.of(train)) is None:
            return None
        vectors = review_vectors.Encoder.fit(text.tokens, 32).encode(text.tokens)
        inputs = {side: keras.Input((), dtype="int32", name=side) for side in SIDES}
        pair = keras.ops.concatenate([towers[side](row) for side, row in inputs.items()], axis=1)
        inputs["review"] = keras.Input(vectors.shape[1:], name="review")
        miss = keras.layers.Dense(vectors.shape[1])(pair) - inputs["review"]
        return heads.Head(
            name="reconstruction",
            model=keras.Model(inputs, keras.ops.sqrt(keras.ops.mean(miss * miss, axis=1) + 1e-9)),
            rows=np.flatnonzero(text.has_text),
            targets=np.zeros(len(train), np.float32),
            inputs=lambda rows: {
                "user": train.user_rows[rows],
                "item": train.item_rows[rows],
                "review": vectors[rows],
            },
        )


def _held_out(request: timing.Request) -> Holdout:
    reviews = splits.one_per_pair(reader.read(request.file("data")))
    return protocols.hold_out(reviews, splits.validation_rows(reviews))


def _residuals(settings: Any, train: Events, held: Events, seeds: int = SEEDS) -> Array:
    """Adam's stopping point comes from a further hold-out, as in `r3 train`."""
    fits = (
        r3_keras.train(train, preset=settings, seed=seed, task="ratings") for seed in range(seeds)
    )
    return np.stack([metrics.residuals(fit, held, train.scale) for fit in fits])


def parts(request: timing.Request) -> reports.Table:
    """R3+ with one part changed at a time."""
    data, plus = _held_out(request), R3.plus
    co_rating, text = plus().regularizers
    plain = (co_rating,)
    variants: dict[str, dict[str, Any]] = {
        "R3+": {},
        "no co-rating prior": {"regularizers": (text,)},
        "no habits (recency, use of the scale)": {"habits": False},
        "no link": {"link": False},
        "one noise level for all users": {"solves": sampler.Solves(user_noise=None)},
        "the last sweep, not the average": {"solves": sampler.Solves(average=False)},
        "rank 16": {"rank": 16},
        "Adam alone, fixed L2": {"solves": None},
        "Adam alone, outer product": {"scorer": "outer"},
        "Adam alone, MLP": {"scorer": "mlp"},
    }
    if data.train.texts:
        variants |= {
            "no text prior": {"regularizers": plain},
            "text prior on users only": {
                "regularizers": (*plain, priors.TextPrior(sides=("user",)))
            },
            "text prior on items only": {
                "regularizers": (*plain, priors.TextPrior(sides=("item",)))
            },
            "Adam alone, no text": {"solves": None, "regularizers": plain},
            "Adam alone, reconstruction head": {"regularizers": (*plain, ReviewReconstruction())},
            "Adam alone, topic head": {"regularizers": (*plain, topics.TopicHead())},
        }
        if request.encoder:
            encoded = priors.TextPrior(encoder=own.imported(request.encoder))
            variants["your encoder for TF-IDF"] = {"regularizers": (*plain, encoded)}
            variants["your encoder and TF-IDF"] = {"regularizers": (*plain, text, encoded)}
    runs = {
        name: _residuals(plus(**changes), data.train, data.validation)
        for name, changes in variants.items()
    }
    users = data.validation.user_rows
    rows = [
        [
            name,
            metrics.over_seeds(run),
            str(metrics.paired_interval(run, runs["R3+"], users)) if variants[name] else "",
        ]
        for name, run in runs.items()
    ]
    return reports.Table(
        f"Parts of R3+ on {request.name}'s last training ratings, {SEEDS} seeds",
        ["Change", "RMSE", "Minus R3+ [95%]"],
        rows,
    )


def _presets(train: Events, held: Events) -> list[Array]:
    return [_residuals(preset(), train, held, 1) for preset in (R3.plus, R3.paper)]


def text_share(request: timing.Request) -> reports.Table:
    """RMSE as the share of rows with text falls."""
    data, rows = _held_out(request), []
    train, draws = data.train, np.random.default_rng(0).random(len(data.train))
    strings = pa.array(train.texts.strings() if train.texts else [""] * len(train))
    for share in (1.0, 0.5, 0.25, 0.1, 0.0):
        kept = texts.Texts.of([pa.compute.if_else(draws < share, strings, "")]) if share else None
        runs = _presets(dataclasses.replace(train, texts=kept), data.validation)
        rows.append([f"{share:.0%}", *map(metrics.over_seeds, runs)])
    return reports.Table(
        f"Text on fewer rows, on {request.name}'s last training ratings, 1 seed",
        ["Rows with text", "R3+", "R3"],
        rows,
    )


def sparsity(request: timing.Request) -> reports.Table:
    """What text is worth as the ratings are thinned."""
    data, rows = _held_out(request), []
    train, held, draws = (
        data.train,
        data.validation,
        np.random.default_rng(0).random(len(data.train)),
    )
    for share in (1.0, 0.3, 0.1, 0.03):
        thin = train.take(draws < share).compact()
        with_text, without = (
            _presets(thin, held),
            _presets(dataclasses.replace(thin, texts=None), held),
        )
        rows.append(
            [
                f"{share:.0%}",
                f"{len(thin) / len(train.users) / len(train.items):.3%}",
                f"{len(thin) / len(train.items):.0f}",
            ]
        )
        for real, none in zip(with_text, without, strict=True):
            rows[-1] += [
                metrics.over_seeds(real),
                str(metrics.paired_interval(real, none, held.user_rows)),
            ]
    header = [
        "Rows kept",
        "Sparsity",
        "Ratings an item",
        "R3+",
        "Minus no text [95%]",
        "R3",
        "Minus no text [95%]",
    ]
    return reports.Table(
        f"Thinned ratings, on {request.name}'s last training ratings, 1 seed", header, rows
    )


def _write(reviews: Events, path: pathlib.Path) -> pathlib.Path:
    columns = {
        "user": reviews.users.strings(reviews.user_rows),
        "item": reviews.items.strings(reviews.item_rows),
    }
    more = {"rating": reviews.ratings, "time": reviews.times} | (
        {"text": reviews.texts.strings()} if reviews.texts else {}
    )
    parquet.write_table(pa.table(columns | more), path)
    return path


def fold_in(request: timing.Request) -> reports.Table:
    """`r3 update` with a tenth of the users, then of the items, beside a full `r3 train`."""
    data, rows = _held_out(request), []
    train, held = data.train, data.validation.reindex(data.train.users, data.train.items)
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        retrain = timing.r3(
            "train", _write(train, folder / "all.parquet"), "--out", folder / "full"
        )[0]
        for side in SIDES:
            rows_of, size = train.side(side)
            withheld = np.append(np.random.default_rng(0).random(size) < 0.1, False)
            r3_keras.train(train.take(~withheld[rows_of]).compact()).save(folder / "before")
            news = _write(train.take(withheld[rows_of]), folder / "news.parquet")
            update = min(
                timing.r3("update", folder / "before", news, "--out", folder / "after")[0]
                for _ in range(3)
            )
            theirs = data.validation.take(withheld[held.side(side)[0]])
            before, after, full = (
                metrics.rmse(metrics.residuals(r3_keras.load(folder / n), theirs, train.scale))
                for n in ("before", "after", "full")
            )
            scores = [f"{before:.4f}", f"{after:.4f}", f"{full:.4f}", f"{after / full - 1:+.2%}"]
            rows.append(
                [
                    f"{side}s",
                    *scores,
                    timing.show(update),
                    f"1/{retrain / update:.0f} of {timing.show(retrain)}",
                ]
            )
    header = [
        "Withheld",
        "Unknown",
        "Folded in",
        "Retrained",
        "Gap",
        "r3 update",
        "Share of r3 train",
    ]
    return reports.Table(
        f"RMSE of the withheld IDs, on {request.name}'s last training ratings", header, rows
    )
