"""DeepCoNN (Zheng, Noroozi and Yu, 2017): two text towers under a factorisation machine.

docs/baselines.md lists each departure from the published code.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from baselines import documents
from r3_keras import errors
from r3_keras.data import datasets
from r3_keras.network import devices, keras, layers, loop, ops
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.serving import factors
from r3_keras.storage import cache_keys, checkpoints
from r3_keras.text import corpus, word_vectors

Tensor = Any
SIDES = datasets.SIDES
_TOWER_BATCH = 256


class MaxOverWindows(keras.layers.Layer):
    """ReLU of each filter's largest response in a document, from `layers.Filters`' lookups."""

    def build(self, projected_shape: tuple, tokens_shape: tuple) -> None:
        start = keras.initializers.Constant(0.1)
        self.bias = self.add_weight((projected_shape[-1] // layers.WINDOW,), start, name="bias")

    def compute_output_shape(self, projected_shape: tuple, tokens_shape: tuple) -> tuple:
        return tokens_shape[0], projected_shape[-1] // layers.WINDOW

    def call(self, projected: Tensor, tokens: Tensor, training: bool = False) -> Tensor:
        filters, places = self.bias.shape[0], tokens.shape[1] - layers.WINDOW + 1
        tables = ops.split(ops.stop_gradient(projected), layers.WINDOW, axis=1)
        responses = sum(
            layers.lookup(t, tokens[:, at : at + places]) for at, t in enumerate(tables)
        )
        if not training:
            return ops.relu(ops.max(responses, axis=1) + self.bias)
        # Only the winning window has a gradient, so find it and look that one up again. Its place
        # rides in the low digits of the rounded response: one maximum is far faster than argmax.
        limit = 2**30 // places
        steps = ops.cast(ops.clip(responses * (limit / 32), -limit, limit), "int32")
        winners = ops.max(steps * places + ops.arange(places)[:, None], axis=1) % places
        total = self.bias
        for at in range(layers.WINDOW):
            words = ops.take_along_axis(tokens, winners + at, axis=1)
            cells = (words * layers.WINDOW + at) * filters + ops.arange(filters)
            total = total + layers.lookup(ops.reshape(projected, (-1,)), cells)
        return ops.relu(total)


class FactorisationMachine(keras.layers.Layer):
    """A constant, a linear term and pairwise terms, with dropout on each factor's share."""

    def __init__(self, rank: int, dropout: float) -> None:
        super().__init__()
        self._rank, self._dropout = rank, keras.layers.Dropout(dropout)

    def build(self, shape: tuple) -> None:
        self.linear, self.pairs = (
            self.add_weight((shape[-1], width), keras.initializers.RandomUniform(-0.1, 0.1))
            for width in (1, self._rank)
        )
        self.bias = self.add_weight((), "zeros")

    def call(self, z: Tensor, training: bool = False) -> Tensor:
        pairwise = (
            ops.square(ops.matmul(z, self.pairs)) - ops.matmul(z * z, self.pairs * self.pairs)
        ) / 2
        pairwise = self._dropout(pairwise, training=training)
        return ops.matmul(z, self.linear)[:, 0] + ops.sum(pairwise, axis=1) + self.bias


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeepConn:
    """DeepCoNN's settings. The defaults are the published code's.

    Attributes:
        vectors: "train", "google-news" or a word2vec file. Deviation: they stay frozen.
        filters: Filters of width 3 in each tower.
        width: The width of a tower's output.
        rank: The factorisation machine's factors.
        dropout: The share of those factors dropped in training.
        max_words: Deviation: a bound on the documents' length.
        learning_rate: Adam's.
        batch_size: Rows in a step.
        epochs: The most epochs.
        patience: Epochs with no better validation RMSE before stopping.
        steps: The most steps in an epoch, so that a large set is validated more often.
    """

    vectors: str = "train"
    filters: int = 100
    width: int = 32
    rank: int = 8
    dropout: float = 0.5
    max_words: int = 1500
    learning_rate: float = 0.002
    batch_size: int = 100
    epochs: int = 40
    patience: int = 3
    steps: int | None = None

    def __post_init__(self) -> None:
        errors.at_least(1, filters=self.filters, width=self.width, rank=self.rank, steps=self.steps)
        errors.at_least(1, batch_size=self.batch_size, epochs=self.epochs, patience=self.patience)
        errors.at_least(layers.WINDOW, max_words=self.max_words)
        errors.positive(learning_rate=self.learning_rate)
        if not 0 <= self.dropout < 1:
            raise errors.InputError(f"dropout must be from 0 up to 1, got {self.dropout}.")
        word_vectors.check_source(self.vectors)

    def fit(self, data: datasets.TrainingData, *, seed: int) -> CachedTowers:
        """Trains with early stopping, and keeps the towers' output for every ID."""
        with loop.building(seed):
            network = Network(self, data.train)
        with checkpoints.until_done():
            loop.fit(
                loop.Trainer(network.objective, self.learning_rate),
                network.batches,
                loop.rating_review(network.cached, data.validation, data.train.scale),
                epochs=self.epochs,
                patience=self.patience,
                seed=seed,
                checkpoint=checkpoints.Checkpoint(cache_keys.for_fit(self, data.fingerprint, seed)),
            )
        return network.cached()


class Network:
    """DeepCoNN's Keras models.

    Attributes:
        towers: For each side, from a batch of documents to [batch, width].
        top: From the two towers' outputs to standardised ratings.
        whole: From both batches of documents to standardised ratings.
    """

    def __init__(self, settings: DeepConn, train: datasets.Reviews) -> None:
        text = corpus.of(train)
        if text is None:
            raise errors.InputError("DeepCoNN needs review text; leave it out of the methods.")
        self._settings, self.train = settings, train
        self.word_vectors = text.word_vectors(settings.vectors)
        self.documents = {
            s: documents.Documents(train, text.tokens, s, settings.max_words) for s in SIDES
        }
        lookup = layers.frozen_table(self.word_vectors.table, "word_vectors")
        self.towers, outputs = {}, []
        inputs: dict[str, Tensor] = {}
        for side in SIDES:
            shapes = {"words": (), "tokens": (self.documents[side].length,)}
            own = {
                n: keras.Input(shape, dtype="int32", name=f"{side}.{n}")
                for n, shape in shapes.items()
            }
            filters = layers.Filters(
                settings.filters,
                keras.initializers.TruncatedNormal(stddev=0.1 / word_vectors.LENGTH),
            )
            pooled = MaxOverWindows()(filters(lookup(own["words"])), own["tokens"])
            dense = keras.layers.Dense(
                settings.width, bias_initializer=keras.initializers.Constant(0.1)
            )
            outputs.append(dense(pooled))
            own = arrays.prefixed(side, own)
            self.towers[side] = keras.Model(own, outputs[-1])
            inputs |= own
        pair = [keras.Input((settings.width,)) for _ in SIDES]
        machine = FactorisationMachine(settings.rank, settings.dropout)
        self.top = keras.Model(pair, machine(ops.relu(ops.concatenate(pair, axis=1))))
        score = self.top(outputs)
        self.whole = keras.Model(inputs, score)
        given = {name: keras.Input((), name=name) for name in ("target", "share")}
        error = layers.squared_error(score, **given)
        self.objective = layers.objective(inputs | given, error, error)

    def inputs(self, rows: dict[str, Array]) -> Arrays:
        """The documents of these rows of each side."""
        batches = (
            arrays.prefixed(side, self.documents[side].batch(own)) for side, own in rows.items()
        )
        return {name: array for batch in batches for name, array in batch.items()}

    def batches(self, share: loop.Share) -> Iterator[Arrays]:
        """One epoch."""
        train, targets = self.train, self.train.standardised()
        shuffled = share.batches(len(train), self._settings.batch_size, share.rng())
        for drawn, weight in itertools.islice(shuffled, self._settings.steps):
            rows = {side: train.side(side)[0][drawn] for side in SIDES}
            yield self.inputs(rows) | {"target": targets[drawn], "share": weight}

    @functools.cached_property
    def _compiled(self) -> dict[str, Any]:
        return {side: devices.compiled(self.towers[side]) for side in SIDES}

    def cached(self) -> CachedTowers:
        """Runs each tower once on every document."""
        tables = []
        for side in SIDES:
            size = len(self.documents[side]) + 1
            rows = np.resize(np.arange(size), (-(-size // _TOWER_BATCH), min(size, _TOWER_BATCH)))
            parts = [self._compiled[side](self.inputs({side: part})) for part in rows]
            tables.append(np.concatenate(parts)[:size])
        return CachedTowers(
            self.train.users, self.train.items, self.train.scale, tables[0], tables[1], self
        )


@dataclasses.dataclass(frozen=True, eq=False)
class CachedTowers(factors.RatingPredictor):
    """A trained DeepCoNN, served from its towers' outputs. The last rows are the unknown ID's."""

    user_outputs: Array
    item_outputs: Array
    network: Network

    @property
    def info(self) -> dict[str, str]:
        """What a result should say of this model."""
        return {"word_vectors": self.network.word_vectors.name, "device": devices.name()}

    def predict_rows(self, user_rows: Array, item_rows: Array) -> Array:
        """Ratings for rows of the indexes, with `ids.UNKNOWN` for an unknown ID."""
        network = self.network
        vectors = (self.user_outputs, self.item_outputs)
        return layers.predict_ratings(
            network.top, vectors, (user_rows, item_rows), network.train.moments, self.scale
        )
