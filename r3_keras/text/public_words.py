"""The words that a model may store: those that several people wrote."""

import numpy as np

from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array
from r3_keras.text import tokens as tokens_module

# A word of fewer users may be someone's name or address, and would outlast `forget`.
_MIN_USERS = 3
_REVIEWS_AT_A_TIME = 4096


def of(tokens: tokens_module.Tokens, user_rows: Array) -> list[str]:
    """The vocabulary, with "" in place of each word that too few users wrote."""
    words = len(tokens.vocabulary)
    is_private = np.arange(words) >= len(tokens_module.RESERVED)
    pairs = np.empty(0, np.int64)  # Of a user and a word that is private so far.
    for rows in arrays.slices(len(user_rows), _REVIEWS_AT_A_TIME):
        ids, lengths = tokens.gather(rows)
        places = np.flatnonzero(is_private.take(ids))
        writers = user_rows[rows][np.searchsorted(np.cumsum(lengths), places, "right")]
        pairs = np.unique(np.append(pairs, writers * np.int64(words) + ids[places]))
        is_private &= np.bincount(pairs % words, minlength=words) < _MIN_USERS
        pairs = pairs[is_private[pairs % words]]
        if not is_private.any():
            break
    return ["" if hidden else w for w, hidden in zip(tokens.vocabulary, is_private, strict=True)]
