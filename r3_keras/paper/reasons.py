"""The words of an item's reviews that the paper's review head attends to."""

import numpy as np

from r3_keras import errors
from r3_keras.data.texts import Texts
from r3_keras.network import layers, packing
from r3_keras.numerics.arrays import Array
from r3_keras.paper import attention
from r3_keras.paper.parts import Attention
from r3_keras.text import tokens as tokens_module


def _attention_on_words(
    head: Attention, item_row: int, tokens: tokens_module.Tokens
) -> list[Array]:
    """For each review, the attention that the item's vector gives each of its words."""
    rows = np.arange(len(tokens.lengths))
    batch = packing.Packer(tokens, head.max_words)(rows)
    vector = np.tile(head.item_vectors[item_row], (len(rows), 1))
    layer = attention.ReviewScore()
    layer.build(vector.shape)
    layer.set_weights([head.bias, head.query, head.key, head.value])
    _, weights = layer(vector, head.projected[batch["words"]], batch["tokens"], batch["owner"])
    ends = np.cumsum(np.minimum(tokens.lengths, head.max_words))
    return np.split(layers.value(weights)[batch["tokens"] > 0], ends[:-1])


def attended(
    head: Attention, item_row: int, reviews: Texts, top: int
) -> tuple[list[Array], list[tuple[str, float]]]:
    """Each review's attention, spread over each word's window; and the windows that get most."""
    if item_row >= len(head.item_vectors):
        raise errors.InputError("The review head never saw this item; train again to explain it.")
    tokens = tokens_module.tokenize(reviews, head.vocabulary.split("\n"))
    phrases: dict[str, float] = {}
    each_review = _attention_on_words(head, item_row, tokens)
    for row, shares in enumerate(each_review):
        if len(shares):
            peak = int(shares.argmax())
            window = tokens.gather(slice(row, row + 1))[0][max(peak - 1, 0) : peak + 2]
            words = (tokens.vocabulary[w] if w > tokens_module.UNKNOWN else "…" for w in window)
            phrase = " ".join(words)
            phrases[phrase] = phrases.get(phrase, 0.0) + float(shares[peak])
            each_review[row] = np.convolve(shares, np.ones(layers.WINDOW) / layers.WINDOW)[1:-1]
    return each_review, sorted(phrases.items(), key=lambda pair: -pair[1])[:top]
