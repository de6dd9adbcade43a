"""Models with random tables, at the sizes of the paper's categories."""

import dataclasses

import numpy as np

from experiments import paper
from r3_keras.data import factors, facts, ids, sample
from r3_keras.data.events import Events
from r3_keras.data.history import History
from r3_keras.data.schema import Schema
from r3_keras.lists import item_knn, network, popularity, recent, reranker, signals
from r3_keras.lists.embedding import Embedding
from r3_keras.lists.neighbours import Neighbours
from r3_keras.lists.part import ListsPart
from r3_keras.lists.tables import ListTables
from r3_keras.model.model import Model
from r3_keras.model.parts import Parts
from r3_keras.network import layers
from r3_keras.numerics import arrays
from r3_keras.numerics import link as link_module
from r3_keras.ratings.part import RatingsPart
from r3_keras.storage import folder


def for_ratings(
    category: str, *, offsets: bool = True, plus: bool = True, more_items: int = 1
) -> Model:
    """Random tables of R3+'s or R3's shape and a category's size; each user has rated ten items."""
    rng, (users, items, _) = np.random.default_rng(0), paper.TABLE_1[category]
    items *= more_items
    tables = [rng.normal(0, 0.2, (size, 9)).astype(np.float32) for size in (users, items)]
    for table in tables:
        table[:, 0] *= 2 * offsets
    indexes = [
        ids.IdIndex.of(names.to_pylist())
        for names in (sample.names("A", users, 13), sample.names("B", items, 9))
    ]
    knots = link_module.KNOTS.astype(float)
    link = 4 + np.stack([knots, np.where(knots > 0, 0.8, 1.1) * knots]) if plus else None
    rated = rng.integers(0, items, 10 * users, np.int32)
    times = np.sort(rng.integers(15_500, 17_800, (users, 10))).ravel() * 86_400.0
    user_rows, ratings = np.repeat(np.arange(users, dtype=np.int32), 10), np.full(len(rated), 5.0)
    is_latest = np.ones(len(rated), bool)
    log = Events(indexes[0], indexes[1], user_rows, rated, ratings, times, is_latest=is_latest)
    folded = factors.FactorModel(log.users, log.items, (1.0, 5.0), 4.0, tables[0], tables[1], link)
    parts = Parts(ratings=RatingsPart(folded), history=folder.InHistoryFile(History(log)))
    return Model(
        users=log.users, items=log.items, schema=Schema(), facts=facts.Facts(), parts=parts
    )


def with_lists(model: Model, width: int = 64, *, popular: bool = True) -> Model:
    """The same with a list model of the default's shape, whose counts have a long tail."""
    rng, items = np.random.default_rng(0), len(model.items)
    log = model.parts.history.require("The benchmark").events
    window = recent.Window.of(log, (1.0, 5.0), is_timed=True)
    counts = (rng.pareto(1.2, (items, 1)) * [0.01, 0.08, 0.6, 10] * popular).astype(np.float32)
    shape, units = (items, item_knn.MAX_NEIGHBOURS), reranker.UNITS

    def neighbours() -> Neighbours:
        item_rows = rng.integers(0, items, shape, np.int32)
        return Neighbours(item_rows, rng.random(shape, np.float32) / 10)

    tables = ListTables(
        vectors=arrays.unit_rows(rng.standard_normal((items, width), np.float32)),
        query=network.Query(width, window).read(layers.value),
        window=window,
        half_lives=popularity.half_lives(len(log)),
        counts=counts,
        median_counts=np.median(counts, axis=0),
        is_cold=np.zeros(items, bool),
        repeat_rates=np.zeros(items, np.float32),
        basket_sizes=np.zeros(items, np.float32),
        complements=Neighbours.none(items),
        is_new=np.zeros(items, bool),
        is_promoted=np.zeros(items, bool),
        followers=neighbours(),
        successors=neighbours(),
        lookalikes=Neighbours.none(items),
        reranker=dataclasses.replace(
            reranker.Reranker.of_linear(reranker.START),
            pair_kernel=rng.standard_normal((len(signals.OF_PAIRS), units), np.float32) / 10,
            request_kernel=np.zeros((len(signals.OF_REQUESTS), units), np.float32),
            bias=np.zeros(units, np.float32),
            output=rng.standard_normal(units, np.float32) / 10,
        ),
    )
    lists = ListsPart(tables, Embedding(norms=np.ones(items, np.float32), uses_text=False))
    parts = dataclasses.replace(model.parts, lists=folder.InListsFile(lists))
    return dataclasses.replace(model, parts=parts)
