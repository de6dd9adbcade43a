"""Review vectors from the user's own encoder."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from r3_keras import errors
from r3_keras.data import texts
from r3_keras.numerics import arrays, linalg, progress
from r3_keras.numerics.arrays import Array

_BATCH, _SAMPLE_ROWS = 1024, 60_000


def of(
    reviews: texts.Texts,
    wanted: Array,
    is_training: Array,
    encode: Callable[[list[str]], npt.ArrayLike],
) -> Array:
    """[reviews, width] whitened components, largest first, of the `wanted` reviews' vectors.

    The components are those of the reviews marked `is_training`.
    """
    batches = (
        (positions[part], strings[part].to_pylist())
        for positions, strings in reviews[wanted].batches()
        for part in arrays.slices(len(positions), _BATCH)
    )
    rows, vectors = np.flatnonzero(wanted), None
    for positions, strings in progress.of_steps(batches, "encoding", len(rows) // _BATCH + 1):
        batch = np.asarray(encode(strings), np.float32)
        if vectors is None:
            vectors = np.zeros((len(wanted), batch.shape[-1] if batch.ndim else 0), np.float32)
        if batch.shape != (len(strings), vectors.shape[1]) or not np.isfinite(batch).all():
            raise errors.InputError(
                "The encoder must give each text one finite vector, all of one width; for "
                f"{len(strings)} texts it gave an array of shape {batch.shape}."
            )
        vectors[rows[positions]] = batch
    assert vectors is not None
    if not len(rows := np.flatnonzero(wanted & is_training)):
        return vectors[:, :0]
    sample = vectors[rows[:: len(rows) // _SAMPLE_ROWS + 1]]
    mean = sample.mean(axis=0)
    spread = (sample - mean).std() or 1
    covariance = (sample - mean).T @ (sample - mean) / (len(sample) * spread**2)
    variances, axes = linalg.top_components(lambda x: covariance @ x, len(mean), 256)
    vectors -= mean
    return (vectors @ (axes / (spread * np.sqrt(variances)))).astype(np.float16)
