"""DeepCoNN (Zheng, Noroozi and Yu, 2017): two text towers under a factorisation machine.

docs/baselines.md lists each departure from the published code.
"""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from baselines import documents
from r3_keras import errors
from r3_keras.data import factors
from r3_keras.data.events import SIDES, Events
from r3_keras.data.holdout import Holdout
from r3_keras.network import devices, keras, layers, loop, ops, packing, steps
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays, Tensor
from r3_keras.storage import cache_keys, checkpoints
from r3_keras.text import corpus, word_vectors
from r3_keras.text import tokens as tokens_module


def _largest_responses(tables: Sequence[Tensor], tokens: Tensor) -> Tensor:
    """[batch, filters], from what each word adds at each place of a window.

    On a CPU, XLA would write out gigabytes of responses before it takes their maximum. A running
    maximum is over twenty times as fast there.
    """
    windows = tokens.shape[1] - layers.WINDOW + 1
    at_once = 1 if devices.on_cpu() else windows

    def largest_from(first: Tensor) -> Tensor:
        places = first + ops.arange(at_once)
        words = (ops.take(tokens, places + at, axis=1) for at in range(layers.WINDOW))
        return ops.max(sum(map(layers.lookup, tables, words, strict=True)), axis=1)

    return ops.fori_loop(
        at_once,
        windows,
        lambda first, best: ops.maximum(best, largest_from(first)),
        largest_from(0),
    )


class MaxOverWindows(keras.layers.Layer):
    """ReLU of each filter's largest response in a document, from `layers.Filters`' lookups.

    It takes the documents' [batch, length] tokens, or only the [batch, WINDOW, filters] words of
    the windows that win. No other window has a gradient.
    """

    def build(self, projected_shape: tuple, tokens_shape: tuple) -> None:
        start = keras.initializers.Constant(0.1)
        self.bias = self.add_weight((projected_shape[-1] // layers.WINDOW,), start, name="bias")

    def compute_output_shape(self, projected_shape: tuple, tokens_shape: tuple) -> tuple:
        return tokens_shape[0], projected_shape[-1] // layers.WINDOW

    def call(self, projected: Tensor, tokens: Tensor) -> Tensor:
        if len(tokens.shape) == 3:
            width = projected.shape[-1]
            cells = tokens * width + ops.reshape(ops.arange(width), (layers.WINDOW, -1))
            best = ops.sum(layers.lookup(ops.reshape(projected, (-1,)), cells), axis=1)
        else:
            best = _largest_responses(ops.split(projected, layers.WINDOW, 1), tokens)
        return ops.relu(best + self.bias)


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
    """DeepCoNN's settings. The structure's defaults are the published code's.

    Attributes:
        vectors: "train", "google-news" or a word2vec file. Each tower trains a copy.
        filters: Filters of width 3 in each tower.
        width: The width of a tower's output.
        rank: The factorisation machine's factors.
        dropout: The share of those factors dropped in training.
        vocabulary: How many of the commonest words have a vector of their own.
        max_words: A further bound on the documents' length.
        learning_rate: Adam's.
        batch_size: Rows in a step. By default a 16th of the rows, from 100 to 16,384.
        steps: Steps in a round. A round searches every document for its winning windows, and
            trains on those.
        rounds: The most rounds.
        patience: Rounds with no better validation RMSE before stopping.
    """

    vectors: str = "train"
    filters: int = 100
    width: int = 32
    rank: int = 8
    dropout: float = 0.5
    vocabulary: int = 20_000
    max_words: int | None = None
    learning_rate: float = 0.005
    batch_size: int | None = None
    steps: int = 16
    rounds: int = 100
    patience: int = 6

    def __post_init__(self) -> None:
        errors.at_least(1, filters=self.filters, width=self.width, rank=self.rank, steps=self.steps)
        errors.at_least(len(tokens_module.RESERVED), vocabulary=self.vocabulary)
        errors.at_least(1, batch_size=self.batch_size, rounds=self.rounds, patience=self.patience)
        errors.at_least(layers.WINDOW, max_words=self.max_words)
        errors.positive(learning_rate=self.learning_rate)
        if not 0 <= self.dropout < 1:
            raise errors.InputError(f"dropout must be from 0 up to 1, got {self.dropout}.")
        word_vectors.check_source(self.vectors)

    def fit(self, data: Holdout, *, seed: int) -> CachedTowers:
        """Trains with early stopping, and keeps the towers' output for every ID."""
        with steps.building(seed):
            network = Network(self, data.train)
        xla = len(data.train) >= steps.MIN_ROWS_FOR_XLA
        with checkpoints.until_done():
            loop.fit(
                steps.Trainer(network.objective, self.learning_rate, xla=xla),
                network.batches,
                loop.judge_by_rmse(network.cached, data),
                epochs=self.rounds,
                patience=self.patience,
                seed=seed,
                length=self.steps,
                least_gain=0.001,
                checkpoint=checkpoints.Checkpoint(
                    cache_keys.for_checkpoint(self, data.fingerprint, seed)
                ),
            )
        return network.cached()


class Tower:
    """One side's documents and layers."""

    def __init__(self, settings: DeepConn, texts: documents.Documents, table: Array) -> None:
        self.documents, self._distinct = texts, packing.DistinctWords(len(table))
        self._embedding = keras.layers.Embedding(*table.shape, "zeros", weights=[table])
        start = keras.initializers.TruncatedNormal(stddev=0.1 / word_vectors.LENGTH)
        self._filters, self._pool = layers.Filters(settings.filters, start), MaxOverWindows()
        # Long documents all draw much the same large responses, and the first steps on those would
        # silence every unit above. Standardising them is linear, so it folds into the next layer.
        self._norm = keras.layers.BatchNormalization(center=False, scale=False)
        self._dense = keras.layers.Dense(
            settings.width,
            kernel_initializer=keras.initializers.RandomNormal(stddev=0.01),
            bias_initializer=keras.initializers.Constant(0.1),
        )

    def __call__(self, words: Tensor, tokens: Tensor) -> Tensor:
        """[batch, width], from a batch's distinct words and its tokens among them."""
        return self._dense(self._norm(self._pool(self._filters(self._embedding(words)), tokens)))

    def inputs(self, tokens: Array) -> Arrays:
        """What the tower takes for these tokens."""
        return dict(zip(("words", "tokens"), self._distinct(tokens), strict=True))

    def search(self, counts: Array) -> tuple[Array, Array]:
        """Every document's winning windows, and its output. `counts` are its ID's rows."""
        projected = self._filters(self._embedding.embeddings)
        table = layers.value(projected)
        windows = self.documents.best_windows(table.reshape(len(table), layers.WINDOW, -1))
        parts = (windows[part].astype(np.int32) for part in arrays.slices(len(windows), 16_384))
        pooled = np.concatenate([layers.value(self._pool(projected, part)) for part in parts])
        shares = np.append(counts / counts.sum(), 0).astype(np.float32)
        mean = shares @ pooled
        self._norm.set_weights([mean, shares @ (pooled - mean) ** 2])
        return windows, layers.value(self._dense(self._norm(pooled)))


class Network:
    """DeepCoNN's Keras models.

    Attributes:
        towers: Each side's.
        top: From the two towers' outputs to standardised ratings.
        whole: From both sides' documents to standardised ratings.
        objective: From their winning windows to the loss.
    """

    def __init__(self, settings: DeepConn, train: Events) -> None:
        text = corpus.of(train)
        if text is None:
            raise errors.InputError("DeepCoNN needs review text; leave it out of the methods.")
        self._settings, self.train = settings, train
        self.word_vectors = text.word_vectors(settings.vectors)
        ids = np.where(
            text.tokens.ids < settings.vocabulary, text.tokens.ids, tokens_module.UNKNOWN
        )
        tokens = dataclasses.replace(text.tokens, ids=ids)
        self.towers = {
            side: Tower(
                settings,
                documents.Documents(train, tokens, side, settings.max_words),
                self.word_vectors.table[: settings.vocabulary],
            )
            for side in SIDES
        }
        self._windows: dict[str, Array] = {}
        pair = [keras.Input((settings.width,)) for _ in SIDES]
        machine = FactorisationMachine(settings.rank, settings.dropout)
        self.top = keras.Model(pair, machine(ops.relu(ops.concatenate(pair, axis=1))))
        lengths = [(tower.documents.length + layers.WINDOW,) for tower in self.towers.values()]
        self.whole = keras.Model(*self._graph(lengths))
        inputs, score = self._graph([(layers.WINDOW, settings.filters)] * 2)
        given = {name: keras.Input((), name=name) for name in ("target", "share")}
        error = layers.squared_error(score, **given)
        self.objective = layers.objective(inputs | given, error, error)

    def _graph(self, token_shapes: Sequence[tuple[int, ...]]) -> tuple[dict[str, Tensor], Tensor]:
        inputs: dict[str, Tensor] = {}
        outputs = []
        for (side, tower), shape in zip(self.towers.items(), token_shapes, strict=True):
            own = {
                name: keras.Input(like, dtype="int32", name=f"{side}.{name}")
                for name, like in {"words": (), "tokens": shape}.items()
            }
            outputs.append(tower(**own))
            inputs |= arrays.prefixed(side, own)
        return inputs, self.top(outputs)

    def _inputs(self, tokens: dict[str, Array]) -> Arrays:
        each = (arrays.prefixed(s, self.towers[s].inputs(own)) for s, own in tokens.items())
        return {name: array for batch in each for name, array in batch.items()}

    def texts(self, rows: dict[str, Array]) -> Arrays:
        """What `whole` takes for these rows of each side."""
        return self._inputs({s: self.towers[s].documents.padded(own) for s, own in rows.items()})

    def batches(self, share: steps.Share) -> Iterator[Arrays]:
        """One round, on the windows that the last round's validation found."""
        if not self._windows:
            self.cached()
        train, targets, rng = self.train, self.train.standardised(), share.rng()
        size = self._settings.batch_size or min(max(len(train) // 16, 100), 16_384)
        for _ in range(self._settings.steps):
            drawn, weight = share.of(rng.choice(len(train), min(size, len(train)), replace=False))
            windows = {side: self._windows[side][train.side(side)[0][drawn]] for side in SIDES}
            yield self._inputs(windows) | {"target": targets[drawn], "share": weight}

    def cached(self) -> CachedTowers:
        """Runs each tower once on every document."""
        tables = {}
        for side, tower in self.towers.items():
            self._windows[side], tables[side] = tower.search(self.train.counts(side))
        train = self.train
        return CachedTowers(
            train.users, train.items, train.scale, tables["user"], tables["item"], self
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
            network.top, vectors, (user_rows, item_rows), network.train.standardisation, self.scale
        )
