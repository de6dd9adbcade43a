"""Models with random tables, at the sizes of the paper's categories."""

import numpy as np

from experiments import paper
from r3_keras.data import factors, facts, fields, history, ids, sample
from r3_keras.lists import blend, lists, neighbours, network, popularity, recent
from r3_keras.model import model
from r3_keras.network import layers
from r3_keras.numerics import arrays
from r3_keras.numerics import link as link_module


def stars(
    category: str, *, offsets: bool = True, plus: bool = True, more_items: int = 1
) -> model.Model:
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
    rows = history.History(np.full(users, 10), rated, np.full(len(rated), 5.0), times)
    folded = factors.FactorModel(
        indexes[0], indexes[1], (1.0, 5.0), 4.0, tables[0], tables[1], link
    )
    return model.Model(
        folded.users, folded.items, folded, facts.Facts(), {"history": fields.flatten(rows)}
    )


def with_lists(tables: model.Model, width: int = 64, *, popular: bool = True) -> model.Model:
    """The same with a list model of the default's shape, whose counts have a long tail."""
    rng, items = np.random.default_rng(0), len(tables.items)
    window = recent.Window(20, True, float(tables.history.times.max()), (1.0, 3.0))
    counts = (rng.pareto(1.2, (items, 1)) * [0.01, 0.08, 0.6, 10] * popular).astype(np.float32)
    shape = items, neighbours.MOST
    ranking = lists.ListModel(
        vectors=arrays.unit_rows(rng.standard_normal((items, width), np.float32)),
        query=network.Query(width, window).read(layers.value),
        window=window,
        half_lives=popularity.half_lives(len(tables.history.times)),
        counts=counts,
        least_counts=np.median(counts, axis=0),
        is_young=np.zeros(items, bool),
        is_favoured=np.zeros(items, bool),
        followers=lists.Neighbours(
            rng.integers(0, items, shape, np.int32), rng.random(shape, np.float32) / 10
        ),
        lookalikes=neighbours.none(items),
        blend=blend.PROPOSAL,
    )
    return tables.with_parts(lists=fields.flatten(ranking))
