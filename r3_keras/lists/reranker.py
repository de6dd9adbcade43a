"""The second stage: a linear layer beside one hidden layer, over the signals of each candidate.

This is the only score by which lists are ordered. Keras trains it, and NumPy serves it.
"""

import dataclasses
from types import ModuleType

import numpy as np

from r3_keras.lists import signals
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Tensor

# More units gained nothing on held-out requests, and each costs time in every list.
UNITS = 32
# The hidden layers of this many requests stay in the processor's cache.
_REQUESTS_AT_ONCE = 16
# Where training starts, and what its L2 pulls towards, so that few requests cannot lead it far.
START = signals.weights(
    network=0.6,
    gated_popularity=0.6,
    popularity_season=0.1,
    popularity_all=0.2,
    followers_last_few=0.3,
    followers_all=0.3,
    lookalikes_last_few=0.1,
    lookalikes_all=0.1,
)
# The counts of all time. The other signals only settle their ties.
POPULARITY = signals.weights(popularity_all=1, followers_all=0.002, lookalikes_all=0.002)
# The same after a user's own items, which go by how often they have had them of late.
HABIT = POPULARITY + signals.weights(is_own=20, frequency_slow=100)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Reranker:
    """The weights.

    Attributes:
        linear: [signals of pairs].
        cross: [signals of requests, signals of pairs] what each request adds to those weights, so
            that a cart, say, goes by other signals than a visitor's home page does.
        pair_kernel: [signals of pairs, units].
        request_kernel: [signals of requests, units].
        bias: [units].
        output: [units].
        pair_range: [2, signals of pairs] the least and greatest values that training saw. The
            hidden layer reads nothing beyond them, since it could do anything there.
        request_range: The same for the signals of requests.
    """

    linear: Array
    cross: Array
    pair_kernel: Array
    request_kernel: Array
    bias: Array
    output: Array
    pair_range: Array
    request_range: Array

    @classmethod
    def of_linear(cls, linear: Array) -> Reranker:
        """One with no hidden units."""
        pairs, requests = len(signals.OF_PAIRS), len(signals.OF_REQUESTS)
        unbounded = np.array([[-np.inf], [np.inf]], np.float32)
        return cls(
            linear=linear,
            cross=np.zeros((requests, pairs), np.float32),
            pair_kernel=np.zeros((pairs, 0), np.float32),
            request_kernel=np.zeros((requests, 0), np.float32),
            bias=np.zeros(0, np.float32),
            output=np.zeros(0, np.float32),
            pair_range=np.tile(unbounded, pairs),
            request_range=np.tile(unbounded, requests),
        )

    def scores(self, of_pairs: Array, of_requests: Array) -> Array:
        """[requests, candidates], from the two parts of `Signals`."""
        scores = np.empty(of_pairs.shape[1:], np.float32)
        of_requests = np.minimum(
            np.maximum(of_requests, self.request_range[0]), self.request_range[1]
        )
        low, high = self.pair_range[:, :, None, None]
        for some in arrays.slices(len(scores), _REQUESTS_AT_ONCE):
            in_range = np.maximum(of_pairs[:, some], low)
            np.minimum(in_range, high, out=in_range)
            scores[some] = self.forward(of_pairs[:, some], in_range, of_requests[some])
        return scores

    def forward(
        self, of_pairs: Tensor, in_range: Tensor, of_requests: Tensor, ops: ModuleType = np
    ) -> Tensor:
        """The same, where the hidden layer reads `in_range`. `ops` may be Keras's."""
        (width, requests, candidates), units = of_pairs.shape, self.bias.shape[0]
        weights = ops.matmul(of_requests, self.cross) + self.linear
        biases = ops.transpose(ops.matmul(of_requests, self.request_kernel) + self.bias)
        hidden = ops.matmul(ops.transpose(self.pair_kernel), ops.reshape(in_range, (width, -1)))
        hidden = ops.reshape(hidden, (units, requests, candidates))
        hidden += biases[:, :, None]
        # TensorFlow's maximum and its gradient would take a third of a training step.
        active = np.maximum(hidden, 0, out=hidden) if ops is np else ops.relu(hidden)
        active = ops.reshape(active, (units, requests * candidates))
        corrections = ops.reshape(ops.matmul(self.output[None], active), (requests, candidates))
        return ops.matmul(weights[:, None], ops.swapaxes(of_pairs, 0, 1))[:, 0] + corrections


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Choice:
    """What the held-out requests chose.

    Attributes:
        reranker: The one to serve.
        requests: How many requests `ndcg` is of.
        ndcg: Its NDCG at 10 on requests that it was not fitted to.
        is_personal: Whether it is more than `POPULARITY` or `HABIT`.
        lists_again: See `ListTables`.
    """

    reranker: Reranker
    requests: int = 0
    ndcg: float = 0.0
    is_personal: bool = False
    lists_again: bool = False
