"""Folds new rows and catalogue items into the list model, and takes rows out, with no training.

A user's list follows their history, so it needs nothing here. Popularity and the followers are
counted again from the whole log. A cold item's vector comes from its fields, its reviews, and the
other items of its users.
"""

import dataclasses

import numpy as np

from r3_keras.data import changes
from r3_keras.data.events import Events
from r3_keras.lists import followers, item_knn, newcomers, popularity
from r3_keras.lists.embedding import Embedding, ReviewsPart
from r3_keras.lists.evidence import ListLog
from r3_keras.lists.neighbours import Neighbours
from r3_keras.lists.tables import ListTables
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array

# With this many rows, a cold item's users and reviews count half as much as they ever will.
_ROWS_FOR_HALF = 2.0


def _recounted(tables: ListTables, wanted: Events) -> ListTables:
    """With all that is counted from the log counted again."""
    nearby, successors = followers.of(wanted, tables.window)
    return dataclasses.replace(
        tables,
        window=tables.window.after(wanted),
        counts=popularity.latest_counts(wanted, tables.half_lives),
        repeat_rates=popularity.repeat_rates(wanted),
        basket_sizes=popularity.basket_sizes(wanted),
        followers=nearby,
        successors=successors,
    )


def fold_in(
    tables: ListTables, embedding: Embedding, text: ReviewsPart | None, update: changes.Update
) -> tuple[ListTables, Embedding]:
    """The tables and the embedding after an update."""
    log, items = ListLog(update.history.wanted, tables.half_lives), len(update.after.items)
    is_cold = arrays.grown(tables.is_cold, items, True)
    is_new = arrays.grown(tables.is_new, items, True)
    is_changed = update.old_features.differs(update.new_features)
    lookalikes = Neighbours.none(items)
    if embedding.term_vectors is not None or embedding.term_weights is not None:
        lookalikes = item_knn.lookalikes(
            update.new_features.terms,
            embedding.term_weights,
            update.after.items,
            is_cold,
            earlier=(tables.lookalikes, is_changed),
        )
    tables = dataclasses.replace(
        _recounted(tables, log.wanted),
        vectors=arrays.grown(tables.vectors, items),
        is_cold=is_cold,
        is_new=is_new,
        is_promoted=is_new & update.new_features.has_any & embedding.uses_fields,
        lookalikes=lookalikes,
        complements=tables.complements.grown(items),
    )
    embedding = dataclasses.replace(
        embedding,
        norms=arrays.grown(embedding.norms, items),
        text_sums=_text_sums(tables, embedding, text, update.new_reviews),
    )
    redone = np.flatnonzero(is_changed | (is_cold & (update.news.counts("item") > 0)))
    tables.vectors[redone], embedding.norms[redone] = _vectors(
        tables, embedding, text, update, redone
    )
    return dataclasses.replace(tables, bonuses=newcomers.bonuses(tables, log)), embedding


def _text_sums(
    tables: ListTables, embedding: Embedding, text: ReviewsPart | None, reviews: Events
) -> Array | None:
    """The embedding's, with the new reviews of cold items added."""
    sums = embedding.text_sums
    if sums is not None:
        sums = arrays.grown(sums, len(tables.vectors))
    if text and len(reviews := reviews.take(tables.is_cold[reviews.item_rows])):
        sums = np.zeros_like(tables.vectors) if sums is None else sums
        reviews, added = text.text_map.read(reviews)
        np.add.at(sums, reviews.item_rows, added)
    return sums


def _vectors(
    tables: ListTables,
    embedding: Embedding,
    text: ReviewsPart | None,
    update: changes.Update,
    item_rows: Array,
) -> tuple[Array, Array]:
    """These items' new vectors, and their norms. A warm item changes its fields' part alone."""
    width, is_cold = tables.vectors.shape[1], tables.is_cold[item_rows]
    typical_norm = np.median(embedding.norms[~tables.is_cold])
    sums = tables.vectors[item_rows] * embedding.norms[item_rows, None]
    sums -= embedding.of_fields(update.old_features.take(item_rows), width)

    cold = item_rows[is_cold]
    nearby = tables.followers.rows[cold]
    closeness = np.where(tables.is_cold[nearby], np.float32(0), tables.followers.weights[cold])
    evidence = typical_norm * arrays.unit_rows((closeness[:, None] @ tables.vectors[nearby])[:, 0])
    if text and embedding.text_sums is not None:
        evidence += text.norm * arrays.unit_rows(embedding.text_sums[cold])
    rows = tables.counts[cold, -1:]
    sums[is_cold] = evidence * rows / (rows + _ROWS_FOR_HALF)

    sums += embedding.of_fields(update.new_features.take(item_rows), width)
    # With little to go by, a vector stays short, so that one account's row makes no favourite.
    min_norms = np.where(is_cold & ~tables.is_promoted[item_rows], typical_norm, 1e-12)
    norms = np.maximum(np.linalg.norm(sums, axis=1), min_norms)
    return sums / norms[:, None], norms


def without(tables: ListTables, wanted: Events, removal: changes.Removal) -> ListTables:
    """The tables of the items that are left, counted from the `wanted` rows that are left."""
    return dataclasses.replace(
        _recounted(tables, wanted),
        vectors=removal.cut("item", tables.vectors),
        is_cold=removal.cut("item", tables.is_cold),
        is_new=removal.cut("item", tables.is_new),
        is_promoted=removal.cut("item", tables.is_promoted),
        lookalikes=tables.lookalikes.without(removal),
        complements=tables.complements.without(removal),
    )
