"""What each user's or item's reviews say: the sum of their centred vectors."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from r3_keras.data.events import Events
from r3_keras.numerics import arrays, parallel
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.text import corpus, review_vectors, text_map

# Reviews summed at once: 16 MB in single precision, at the greatest width.
_BATCH = 16_384


@dataclasses.dataclass(frozen=True, eq=False)
class Summary:
    """The reviews of some rows, summed up.

    Attributes:
        encoder: From tokens to review vectors, unless they are the user's own.
        centre: The mean review vector.
        sums: For each side, [IDs, width] sums of the vectors less `centre`.
        counts: For each side, [IDs] numbers of reviews with text.
    """

    encoder: review_vectors.Encoder | None
    centre: Array
    sums: Arrays
    counts: Arrays

    def means(self, damping: float) -> Arrays:
        """Each side's sums over its counts plus `damping`."""
        return {s: sums / (self.counts[s] + damping)[:, None] for s, sums in self.sums.items()}

    def text_map(self, weights: Array, dtype: type = np.float32) -> text_map.TextMap:
        """The encoder followed by a model's [width, outputs] `weights`, as one map of words."""
        assert self.encoder is not None
        return text_map.TextMap(
            vocabulary=self.encoder.vocabulary,
            idf=self.encoder.idf,
            words=(self.encoder.loadings @ weights).astype(dtype),
            centre=self.centre @ weights,
        )


def of(
    events: Events,
    sides: Sequence[str],
    width: int,
    *,
    exactly: bool = False,
    encode: corpus.Encode | None = None,
) -> Summary | None:
    """Sums up to `width` components of the reviews; None if they have no usable text."""
    if (text := corpus.of(events)) is None:
        return None
    if encode:
        encoder, vectors = None, text.own_vectors(encode)
    else:
        encoder, vectors = text.review_vectors(width if exactly else None)
    if not (width := min(width, vectors.shape[1])):
        return None
    positions = text.positions[text.has_text]
    id_rows = {side: events.side(side)[0][text.has_text] for side in sides}
    sums = {side: np.zeros((events.side(side)[1], width), np.float32) for side in sides}
    total = np.zeros(width, np.float32)

    def summed(part: slice) -> tuple[Array, dict[str, tuple[Array, Array]]]:
        batch, by_id = vectors[positions[part], :width].astype(np.float32), {}
        for side in sides:
            present, owners = np.unique(id_rows[side][part], return_inverse=True)
            cells = (np.ones(len(owners), np.float32), (owners, np.arange(len(owners))))
            by_id[side] = present, sparse.csr_array(cells) @ batch
        return batch.sum(axis=0), by_id

    for batch_total, by_id in parallel.imap(summed, arrays.slices(len(positions), _BATCH)):
        total += batch_total
        for side, (present, batch_sums) in by_id.items():
            sums[side][present] += batch_sums
    centre, counts = total / len(positions), {}
    for side in sides:
        counts[side] = np.bincount(id_rows[side], minlength=len(sums[side])).astype(np.float32)
        sums[side] -= np.outer(counts[side], centre)
    narrowed = encoder and dataclasses.replace(encoder, loadings=encoder.loadings[:, :width])
    return Summary(narrowed, centre, sums, counts)
