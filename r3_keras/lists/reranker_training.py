"""Fits the re-ranker to held-out requests, by a softmax over each one's candidates."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from r3_keras.lists import reranker, signals
from r3_keras.lists.reranker import Choice, Reranker
from r3_keras.lists.validation import Examples, K
from r3_keras.network import keras, layers, ops, steps
from r3_keras.numerics.arrays import Array, Arrays, Tensor

# Over the number of requests, so that it counts for less as there are more of them. On the later
# rows of four real logs, 5 beat 1. It also steadies the fits to small logs.
_L2 = 5.0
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
# Enough candidates to give each signal's mean and deviation.
_SAMPLE = 100_000
# A signal that varies by less is constant. Scaling it up would drown the others in rounding.
_ROUNDING = 1e-4


@dataclasses.dataclass(frozen=True, eq=False)
class _Scaling:
    """Each signal's range, mean, and 1 over its standard deviation; 0 for a constant one."""

    range: Array
    mean: Array
    gain: Array

    @classmethod
    def of(cls, values: Array, is_valid: Array) -> _Scaling:
        """Of [signals, ...] values, where the other axes are marked."""
        figures = []
        for signal in values:  # They are too many to copy at once.
            valid = signal[is_valid]
            sample = valid[:: len(valid) // _SAMPLE + 1].astype(np.float64)
            figures.append((valid.min(), valid.max(), sample.mean(), sample.std()))
        low, high, mean, deviation = np.array(figures).T
        # A rare signal has a tiny deviation, which would make its few values huge.
        spread = np.maximum(deviation, (high - low) / 16)
        gain = np.where(high - low > _ROUNDING, 1 / np.maximum(spread, 1e-9), 0)
        return cls(*(v.astype(np.float32) for v in (np.stack([low, high]), mean, gain)))


class _Layer(keras.layers.Layer):
    """[1]: the mean of -log p(relevant item). Its weights are those of standardised signals.

    Attributes:
        varying: The signals of pairs that its batches hold. The others are constant in this log,
            as half are in one of reviews, and have no weight.
    """

    def __init__(self, examples: Examples, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self._pairs = _Scaling.of(examples.of_pairs, examples.is_valid)
        self._requests = _Scaling.of(examples.of_requests.T, np.ones(len(examples.is_valid), bool))
        self.varying = np.union1d(np.flatnonzero(self._pairs.gain), [0])  # Never none.
        pairs, requests = len(signals.OF_PAIRS), len(signals.OF_REQUESTS)
        normal = keras.initializers.RandomNormal
        self.change = self.add_weight((pairs,), "zeros", name="change")
        self.cross = self.add_weight((requests, pairs), "zeros", name="cross")
        self.pair_kernel = self.add_weight((pairs, reranker.UNITS), normal(stddev=0.15))
        self.request_kernel = self.add_weight((requests, reranker.UNITS), normal(stddev=0.15))
        self.bias = self.add_weight((reranker.UNITS,), "zeros")
        self.output_kernel = self.add_weight((reranker.UNITS,), normal(stddev=0.03))

    def reranker(self) -> Reranker:
        """Its weights as tensors, for signals in their own units."""
        pairs, requests = self._pairs, self._requests
        start = np.where(pairs.gain > 0, reranker.START, np.float32(0))
        cross = ops.multiply(self.cross, _CROSS_GAIN * np.outer(requests.gain, pairs.gain))
        pair_kernel = ops.multiply(self.pair_kernel, pairs.gain[:, None])
        request_kernel = ops.multiply(self.request_kernel, requests.gain[:, None])

        def at_mean(scaling: _Scaling, kernel: Tensor) -> Tensor:
            return ops.sum(kernel * scaling.mean[:, None], axis=0)

        return Reranker(
            linear=ops.multiply(self.change, pairs.gain) + start - at_mean(requests, cross),
            cross=cross,
            pair_kernel=pair_kernel,
            request_kernel=request_kernel,
            bias=self.bias - at_mean(pairs, pair_kernel) - at_mean(requests, request_kernel),
            output=ops.convert_to_tensor(self.output_kernel),
            pair_range=pairs.range,
            request_range=requests.range,
        )

    def call(self, batch: dict[str, Tensor]) -> Tensor:
        of_pairs, whole = batch["of_pairs"], self.reranker()
        scores = dataclasses.replace(
            whole,
            linear=ops.take(whole.linear, self.varying),
            cross=ops.take(whole.cross, self.varying, axis=1),
            pair_kernel=ops.take(whole.pair_kernel, self.varying, axis=0),
        ).forward(of_pairs, of_pairs, batch["of_requests"], ops)
        log_chances = ops.log_softmax(ops.where(batch["is_valid"], scores, -1e4), axis=1)
        loss = -ops.mean(ops.sum(batch["targets"] * log_chances, axis=1), keepdims=True)
        squares = sum(ops.sum(ops.square(weight)) for weight in self.trainable_weights)
        return loss + batch["l2"] * squares

    def compute_output_shape(self, *_: object, **__: object) -> tuple:
        return (1,)


class _Fitter:
    """One compiled network, which fits any subset of the examples."""

    def __init__(self, examples: Examples, seed: int) -> None:
        self._examples, self._seed = examples, seed
        width = examples.is_valid.shape[1]
        with steps.building(seed):
            self._layer = _Layer(examples)
            shapes = {
                "of_pairs": ("float32", (len(self._layer.varying), _BATCH_SIZE, width)),
                "of_requests": ("float32", (_BATCH_SIZE, len(signals.OF_REQUESTS))),
                "is_valid": ("bool", (_BATCH_SIZE, width)),
                "targets": ("float32", (_BATCH_SIZE, width)),
                "l2": ("float32", (1,)),
            }
            batch = {
                name: keras.Input(batch_shape=shape, dtype=dtype, name=name)
                for name, (dtype, shape) in shapes.items()
            }
            loss = self._layer(batch)
            # Its steps are too few to win back the time that XLA takes to compile them.
            self._adam = steps.Trainer(
                layers.objective(batch, loss, loss), _LEARNING_RATE, xla=False
            )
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
                    "of_pairs": examples.of_pairs[self._layer.varying[:, None], drawn],
                    "of_requests": examples.of_requests[drawn],
                    "is_valid": examples.is_valid[drawn],
                    "targets": examples.relevance[drawn] / counts**_BASKET_DISCOUNT,
                    "l2": np.full(1, _L2 / len(rows), np.float32),
                }

        self._adam.restore(self._untrained)
        for number, step in enumerate(self._adam.each_step(batches, self._seed, 0)):
            self._adam.optimizer.learning_rate.assign(_LEARNING_RATE * (1 - number / count))
            step()
        trained = vars(self._layer.reranker())
        return Reranker(**{name: layers.value(weight) for name, weight in trained.items()})


def choose(examples: Examples, seed: int, *, lists_again: bool) -> Choice:
    """The fitted re-ranker, or plain counts where the requests cannot show it to beat popularity.

    The requests of each half of the users are scored by one that was fitted to the other half.
    """
    chosen = Reranker.of_linear(reranker.POPULARITY)
    ndcg, is_personal = examples.ndcg(chosen), False
    if examples.relevance.any():
        fitter, is_first_half = _Fitter(examples, seed), examples.user_rows % 2 == 0
        by_first = examples.ndcg(fitter.fit(is_first_half, _TRIAL_STEPS))
        by_second = examples.ndcg(fitter.fit(~is_first_half, _TRIAL_STEPS))
        crossed = np.where(is_first_half, by_second, by_first)
        gains = np.bincount(examples.user_rows, crossed - ndcg)
        if is_personal := bool(gains.sum() > _EVIDENCE * np.sqrt(np.square(gains).sum())):
            chosen, ndcg = fitter.fit(np.ones(len(ndcg), bool)), crossed
    if lists_again and not is_personal:
        chosen = Reranker.of_linear(reranker.HABIT)
        ndcg = examples.ndcg(chosen)
    return Choice(
        reranker=chosen,
        requests=int(examples.is_reported.sum()),
        ndcg=examples.reported(ndcg),
        is_personal=is_personal,
        lists_again=lists_again,
    )
