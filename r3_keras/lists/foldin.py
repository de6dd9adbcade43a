"""Folds new rows and catalogue items into the list model, with no training.

A user's list follows their history, so it needs nothing here. Popularity and the neighbours take
in the new rows. A young item's vector comes from its fields, its reviews, and the other items of
its users.
"""

import dataclasses

import numpy as np

from r3_keras.data import content as content_module
from r3_keras.data import datasets
from r3_keras.lists import lists, neighbours, popularity, recent, state
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array
from r3_keras.text import review_vectors, tokens

# With this many rows, an item's users and reviews say half as much of it as they ever will.
_ROWS_FOR_HALF = 2.0


def _with_text(
    known: state.State, text: state.TextModel, written: datasets.Reviews, width: int
) -> Array:
    assert written.texts is not None
    pull = np.zeros((len(written.items), width), np.float32) if known.pull is None else known.pull
    words = tokens.tokenize(written.texts, text.vocabulary.split("\n"))
    said = review_vectors.tfidf(words, slice(None), text.idf) @ text.words.astype(np.float32)
    np.add.at(pull, written.item_rows, (said - text.centre) * (words.lengths > 0)[:, None])
    return pull


def update(
    tables: lists.ListModel,
    known: state.State,
    text: state.TextModel | None,
    change: datasets.Change,
    contents: tuple[content_module.Content, content_module.Content],
) -> tuple[lists.ListModel, state.State]:
    """The tables and the state after a change.

    Args:
        tables: The model before it.
        known: Its state.
        text: Its text model, if it has one.
        change: The rows before and after.
        contents: The fields before and after, both for all the items after.
    """
    after, width = change.after, tables.vectors.shape[1]
    size, window = len(after.items), tables.window
    is_young = arrays.grown(tables.is_young, size, True)
    pull = None if known.pull is None else arrays.grown(known.pull, size)
    known = dataclasses.replace(known, lengths=arrays.grown(known.lengths, size), pull=pull)
    written = change.written.take(is_young[change.written.item_rows])
    if text and len(written):
        known = dataclasses.replace(known, pull=_with_text(known, text, written, width))
    followers = neighbours.with_rows(tables.followers, change, window.is_sequence)
    vectors = arrays.grown(tables.vectors, size)

    is_changed = contents[0].differs(contents[1])
    redone = np.flatnonzero(is_changed | (is_young & (change.news.counts("item") > 0)))
    old, new = (known.of_fields(content.take(redone), width) for content in contents)
    raw = vectors[redone] * known.lengths[redone, None] - old
    young = redone[is_young[redone]]
    close = followers.weights[young] * ~is_young[followers.rows[young]]
    by_users = arrays.unit_rows((close[:, None] @ vectors[followers.rows[young]])[:, 0])
    typical = np.median(known.lengths[~is_young])
    said = typical * by_users
    if text and known.pull is not None:
        said += text.length * arrays.unit_rows(known.pull[young])
    counts = popularity.latest_counts(after, tables.half_lives)
    raw[is_young[redone]] = said * counts[young, -1:] / (counts[young, -1:] + _ROWS_FOR_HALF)
    # With little to go by, a vector stays short, so that one account's row makes no favourite.
    is_favoured = is_young & contents[1].has_any & bool(tables.young_bonus)
    least = np.where(is_young & ~is_favoured, typical, 1e-12)[redone]
    known.lengths[redone] = np.maximum(np.linalg.norm(raw + new, axis=1), least)
    vectors[redone] = (raw + new) / known.lengths[redone, None]

    lookalikes = neighbours.none(size)
    if known.term_vectors is not None or known.term_worth is not None:
        lookalikes = neighbours.lookalikes(
            tables.lookalikes,
            contents[1].terms,
            known.term_worth,
            after.items,
            is_changed,
            is_young,
        )
    newest = np.nan if np.isnan(window.newest) else float(after.sort_times.max())
    changed = dataclasses.replace(
        tables,
        vectors=vectors,
        window=dataclasses.replace(window, newest=newest, present=recent.present_of(after)),
        counts=counts,
        is_young=is_young,
        is_favoured=is_favoured,
        followers=followers,
        lookalikes=lookalikes,
    )
    return changed, known
