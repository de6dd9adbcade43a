"""Fits the re-ranker to held-out requests, by a softmax over each one's candidates."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from r3_keras.lists import reranker, signals
from r3_keras.lists.reranker import Choice, Reranker
from r3_keras.lists.validation import Examples, K
from r3_keras.network import keras, layers, ops, steps
from r3_keras.numerics.arrays import Array, Arrays, Tensor

# Over the number of requests, so that it counts for less as there are more of them.
_L2 = 1.0
# The cross weights are many, and each is multiplied by this, so that they move more slowly.
_CROSS_GAIN = 0.3
# A hit counts for less in a larger basket, by about the power by which it does in NDCG.
_BASKET_DISCOUNT = 0.6
_LEARNING_RATE, _BATCH_SIZE = 0.02, 64
# It sees each request about this many times, within these numbers of steps.
_EPOCHS, _MIN_STEPS, _MAX_STEPS = 8, 100, 1000
# The fits that only judge it take fewer.
_TRIAL_STEPS = 150
# It must beat plain popularity by this many standard errors.
_EVIDENCE = 2.0


class _Layer(keras.layers.Layer):
    """[1]: the mean of -log p(relevant item), on standardised signals."""

    def __init__(self, start: Array, **kwargs: object) -> None:
        super().__init__(**kwargs)
        pairs, requests = len(signals.OF_PAIRS), len(signals.OF_REQUESTS)
        normal = keras.initializers.RandomNormal
        self._start = start.astype(np.float32)
        self.change = self.add_weight((pairs,), "zeros", name="change")
        self.cross = self.add_weight((requests, pairs), "zeros", name="cross")
        self.pair_kernel = self.add_weight((pairs, reranker.UNITS), normal(stddev=0.15))
        self.request_kernel = self.add_weight((requests, reranker.UNITS), normal(stddev=0.15))
        self.bias = self.add_weight((reranker.UNITS,), "zeros")
        self.output_kernel = self.add_weight((reranker.UNITS,), normal(stddev=0.03))

    def reranker(self) -> Reranker:
        """Its weights, as tensors."""
        return dataclasses.replace(
            Reranker.of_linear(self.change + self._start),
            cross=_CROSS_GAIN * ops.convert_to_tensor(self.cross),
            pair_kernel=ops.convert_to_tensor(self.pair_kernel),
            request_kernel=ops.convert_to_tensor(self.request_kernel),
            bias=ops.convert_to_tensor(self.bias),
            output=ops.convert_to_tensor(self.output_kernel),
        )

    def call(self, batch: dict[str, Tensor]) -> Tensor:
        scores = self.reranker().scores(batch["of_pairs"], batch["of_requests"], ops)
        log_chances = ops.log_softmax(ops.where(batch["is_valid"], scores, -1e4), axis=1)
        loss = -ops.mean(ops.sum(batch["targets"] * log_chances, axis=1), keepdims=True)
        squares = sum(ops.sum(ops.square(weight)) for weight in self.trainable_weights)
        return loss + ops.mean(batch["l2"]) * squares

    def compute_output_shape(self, *_: object, **__: object) -> tuple:
        return (1,)


@dataclasses.dataclass(frozen=True, eq=False)
class _Scaling:
    """Each signal's range, mean, and 1 over its standard deviation; 0 for a constant one."""

    range: Array
    mean: Array
    gain: Array

    @classmethod
    def of(cls, values: Array, is_valid: Array) -> _Scaling:
        """Of the marked rows of [rows, signals] values, which are too many to copy."""
        low = values.min(axis=0, where=is_valid[:, None], initial=np.inf)
        high = values.max(axis=0, where=is_valid[:, None], initial=-np.inf)
        rows = np.flatnonzero(is_valid)
        sample = values[rows[:: len(rows) // 100_000 + 1]].astype(np.float64)
        # A rare signal has a tiny deviation, which would make its few values huge.
        spread = np.maximum(sample.std(axis=0), (high - low) / 16)
        gain = np.where(high > low, 1 / np.maximum(spread, 1e-6), 0)
        return cls(
            *(v.astype(np.float32) for v in (np.stack([low, high]), sample.mean(axis=0), gain))
        )

    def apply(self, values: Array) -> Array:
        return (values - self.mean) * self.gain


class _Fitter:
    """One compiled network, which fits any subset of the examples."""

    def __init__(self, examples: Examples, seed: int) -> None:
        self._examples, self._seed = examples, seed
        self._pairs = _Scaling.of(
            examples.of_pairs.reshape(-1, len(signals.OF_PAIRS)), examples.is_valid.ravel()
        )
        self._requests = _Scaling.of(examples.of_requests, np.ones(len(examples.of_requests), bool))
        width, gain = examples.is_valid.shape[1], self._pairs.gain
        shapes = {
            "of_pairs": ("float32", (width, len(signals.OF_PAIRS))),
            "of_requests": ("float32", (len(signals.OF_REQUESTS),)),
            "is_valid": ("bool", (width,)),
            "targets": ("float32", (width,)),
            "l2": ("float32", ()),
        }
        with steps.building(seed):
            batch = {
                name: keras.Input(shape, batch_size=_BATCH_SIZE, dtype=dtype, name=name)
                for name, (dtype, shape) in shapes.items()
            }
            self._layer = _Layer(np.where(gain > 0, reranker.START / np.maximum(gain, 1e-9), 0))
            loss = self._layer(batch)
            self._adam = steps.Trainer(layers.objective(batch, loss, loss), _LEARNING_RATE)
        self._untrained = self._adam.snapshot()

    def fit(self, is_used: Array, max_steps: int = _MAX_STEPS) -> Reranker:
        """Trains from the start on the marked examples, at a falling rate."""
        examples = self._examples
        rows = np.flatnonzero(is_used & examples.relevance.any(axis=1))
        if not len(rows):
            return Reranker.of_linear(reranker.START)
        count = int(np.clip(_EPOCHS * len(rows) // _BATCH_SIZE, _MIN_STEPS, max_steps))

        def batches(share: steps.Share) -> Iterator[Arrays]:
            rng, passes = share.rng(), count * _BATCH_SIZE // len(rows) + 1
            order = np.concatenate([rng.permutation(rows) for _ in range(passes)])
            for drawn in order[: count * _BATCH_SIZE].reshape(count, -1):
                counts = np.clip(examples.relevant_counts[drawn, None], 1, K, dtype=np.float32)
                yield {
                    "of_pairs": self._pairs.apply(examples.of_pairs[drawn]),
                    "of_requests": self._requests.apply(examples.of_requests[drawn]),
                    "is_valid": examples.is_valid[drawn],
                    "targets": examples.relevance[drawn] / counts**_BASKET_DISCOUNT,
                    "l2": np.full(_BATCH_SIZE, _L2 / len(rows), np.float32),
                }

        self._adam.restore(self._untrained)
        for number, step in enumerate(self._adam.each_step(batches, self._seed, 0)):
            self._adam.optimizer.learning_rate.assign(_LEARNING_RATE * (1 - number / count))
            step()
        return self._folded()

    def _folded(self) -> Reranker:
        """The weights, for signals in their own units."""
        trained = {name: layers.value(w) for name, w in vars(self._layer.reranker()).items()}
        pairs, requests = self._pairs, self._requests
        pair_kernel = pairs.gain[:, None] * trained["pair_kernel"]
        request_kernel = requests.gain[:, None] * trained["request_kernel"]
        cross = requests.gain[:, None] * trained["cross"] * pairs.gain
        return Reranker(
            linear=pairs.gain * trained["linear"] - requests.mean @ cross,
            cross=cross,
            pair_kernel=pair_kernel,
            request_kernel=request_kernel,
            bias=trained["bias"] - pairs.mean @ pair_kernel - requests.mean @ request_kernel,
            output=trained["output"],
            pair_range=pairs.range,
            request_range=requests.range,
        )


def choose(examples: Examples, seed: int, *, lists_again: bool) -> Choice:
    """The fitted re-ranker, or plain counts where the requests cannot show it to beat popularity.

    The requests of each half of the users are scored by one that was fitted to the other half.
    """
    popular = examples.ndcg(Reranker.of_linear(reranker.POPULARITY))
    chosen = Reranker.of_linear(reranker.HABIT if lists_again else reranker.POPULARITY)
    ndcg, is_personal = examples.ndcg(chosen), False
    if examples.relevance.any():
        fitter, is_first_half = _Fitter(examples, seed), examples.user_rows % 2 == 0
        by_first = examples.ndcg(fitter.fit(is_first_half, _TRIAL_STEPS))
        by_second = examples.ndcg(fitter.fit(~is_first_half, _TRIAL_STEPS))
        crossed = np.where(is_first_half, by_second, by_first)
        gains = np.bincount(examples.user_rows, crossed - popular)
        if is_personal := bool(gains.sum() > _EVIDENCE * np.sqrt(np.square(gains).sum())):
            chosen, ndcg = fitter.fit(np.ones(len(ndcg), bool)), crossed
    return Choice(
        reranker=chosen,
        requests=int(examples.is_reported.sum()),
        ndcg=examples.reported(ndcg),
        is_personal=is_personal,
        lists_again=lists_again,
    )
