"""The words that set each item's reviews apart from those of other items."""

import numpy as np
from scipy import sparse

from r3_keras.data import keywords, repeats
from r3_keras.data.events import Events
from r3_keras.numerics import arrays, parallel, progress
from r3_keras.numerics.arrays import Array
from r3_keras.text import corpus, review_vectors

# The keywords stored for an item; and, to bound the time, the reviews and the words that are read.
_KEPT, _REVIEWS_AN_ITEM, _WORDS = 96, 60, 20_000
# A word must be in this many users' reviews of an item, so that none gives one review away.
_LEAST_REVIEWS = 2
# A keyword is this many times commoner in its item's reviews, and in at most this share of all.
_LEAST_LIFT, _COMMONEST = 3.0, 0.15


def of(reviews: Events) -> keywords.Keywords | None:
    """Ranks words by the share of an item's reviews that use them, times the log of their lift."""
    if (text := corpus.of(reviews)) is None:
        return None
    rows = np.flatnonzero(text.has_text)
    rows = rows[repeats.order_by(reviews.item_rows[rows], reviews.pair_hashes()[rows])]
    rows = rows[arrays.ends_of_runs(reviews.pair_keys()[rows])]  # One review of each user.
    totals = np.bincount(reviews.item_rows[rows], minlength=len(reviews.items))
    rows, totals = (
        rows[arrays.places_in_runs(totals) < _REVIEWS_AN_ITEM],
        np.minimum(totals, _REVIEWS_AN_ITEM),
    )
    bounds, vocabulary = np.append(0, np.cumsum(totals)), text.public_words[:_WORDS]

    def users_of_words(items: slice) -> tuple[Array, sparse.coo_array]:
        own = rows[bounds[items.start] : bounds[items.stop]]
        used = review_vectors.word_counts(*text.tokens.gather(own), len(vocabulary)).sign()
        cells = (
            np.ones(len(own), np.float32),
            (reviews.item_rows[own] - items.start, np.arange(len(own))),
        )
        counts = sparse.csr_array(cells, (items.stop - items.start, len(own))) @ used
        counts.data[counts.data < _LEAST_REVIEWS] = 0
        counts.eliminate_zeros()
        return used.sum(axis=0), counts.tocoo()

    parts = list(arrays.slices(len(totals), 256))
    found = list(progress.of_steps(parallel.imap(users_of_words, parts), "keywords", len(parts)))
    usual = np.sum([each for each, _ in found], axis=0) / len(rows)
    is_telling = (usual <= _COMMONEST) & [len(w) > 2 or not w.isascii() for w in vocabulary]
    words, weights = (
        np.zeros((len(totals), _KEPT), np.uint16),
        np.zeros((len(totals), _KEPT), np.float16),
    )
    for part, (_, counts) in zip(parts, found, strict=True):
        shares = (counts.data - 1) / totals[part][counts.row]  # One use may be chance.
        lifts = shares / usual[counts.col]
        kept = np.flatnonzero((lifts >= _LEAST_LIFT) & is_telling[counts.col])
        scores = shares * np.log(lifts)
        kept = kept[np.lexsort([-scores[kept], counts.row[kept]])]
        places = arrays.places_in_runs(np.bincount(counts.row[kept]))
        kept, places = kept[places < _KEPT], places[places < _KEPT]
        cells = part.start + counts.row[kept], places
        words[cells], weights[cells] = counts.col[kept], scores[kept]
    is_kept = np.bincount(words.ravel(), minlength=len(vocabulary)) > 0
    listed = "\n".join(word if kept else "" for word, kept in zip(vocabulary, is_kept, strict=True))
    return keywords.Keywords(listed, words, weights)
