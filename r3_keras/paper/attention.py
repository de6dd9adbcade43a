"""The review head's arithmetic, in packed form.

It is the function of the paper's section 3.1, rearranged. Word vectors are frozen, so a batch's
distinct words go through the filters once, and a convolution is the sum of three lookups. With one
query, Wk moves onto the query and Wv comes after the pooling.
"""

from r3_keras.network import keras, ops
from r3_keras.network.layers import WINDOW, lookup
from r3_keras.numerics.arrays import Tensor


class ReviewScore(keras.layers.Layer):
    """v · z, where z pools a review's phrases by attention with v as the query."""

    def build(self, vector_shape: tuple, *_: tuple) -> None:
        rank = vector_shape[-1]
        self.bias = self.add_weight((rank,), "zeros", name="bias")
        self.query, self.key, self.value = (
            self.add_weight((rank, rank), "glorot_uniform", name=name)
            for name in ("query", "key", "value")
        )

    def compute_output_shape(
        self, vector_shape: tuple, projected_shape: tuple, tokens_shape: tuple, owner_shape: tuple
    ) -> tuple:
        return vector_shape[:1], tokens_shape

    def call(
        self, vector: Tensor, projected: Tensor, tokens: Tensor, owner: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Scores a packed batch.

        Args:
            vector: [reviews, rank] item vectors.
            projected: [words, WINDOW × rank] from `Filters`; row 0 is padding, and zero.
            tokens: [blocks, block] rows of `projected`.
            owner: [blocks] review of each block, rising.

        Returns:
            The scores [reviews], and each token's attention [blocks, block].
        """
        reviews, rank = ops.shape(vector)[0], vector.shape[-1]
        flat = ops.pad(ops.reshape(tokens, (-1,)), [(1, 1)])
        shifted = (flat[:-2], flat[1:-1], flat[2:])
        tables = ops.split(projected, WINDOW, axis=1)
        window = sum(lookup(table, rows) for table, rows in zip(tables, shifted, strict=True))
        # Unspecified in the paper: the activation (ReLU, as in DeepCoNN) and the edges (zeros).
        phrases = ops.reshape(ops.relu(window + self.bias), (-1, tokens.shape[1], rank))

        query = ops.matmul(ops.matmul(vector, self.query), ops.transpose(self.key))
        logits = ops.matmul(phrases, lookup(query, owner)[:, :, None])[:, :, 0]
        logits = ops.where(tokens > 0, logits, -1e30)
        peaks = ops.segment_max(ops.max(ops.stop_gradient(logits), axis=1), owner, reviews)
        weights = ops.exp(logits - lookup(ops.maximum(peaks, -1e20), owner)[:, None])
        totals = ops.maximum(ops.segment_sum(ops.sum(weights, axis=1), owner, reviews), 1e-9)
        pooled = ops.segment_sum(ops.matmul(weights[:, None, :], phrases)[:, 0], owner, reviews)
        summary = ops.matmul(pooled / totals[:, None], self.value)
        return ops.sum(vector * summary, axis=1), weights / lookup(totals, owner)[:, None]
