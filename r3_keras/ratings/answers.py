"""What factor tables answer besides a rating: lists by rating, similar items, and reasons."""

from collections.abc import Iterator

import numpy as np

from r3_keras.data.factors import FactorModel
from r3_keras.data.history import History
from r3_keras.data.requests import Requests
from r3_keras.numerics import arrays, blocks, tiled_search
from r3_keras.numerics.arrays import Array

# In `FactorModel.vectors`, the two offsets come before the factors.
_OFFSETS = 2


def search_of(tables: FactorModel, candidates: Array) -> tiled_search.TiledSearch:
    """What finds the highest ratings among these items."""
    return tiled_search.TiledSearch(tables.vectors[1], candidates, _OFFSETS)


def highest_rated(
    tables: FactorModel,
    search: tiled_search.TiledSearch,
    history: History | None,
    requests: Requests,
    k: int,
) -> Iterator[blocks.Block]:
    """Yields the `k` items that each user would rate highest, before clipping to the scale.

    With no `history`, a user's own items may be among them.
    """

    def answer(block: slice) -> blocks.Block:
        some = requests.take(block)
        hidden = some.carts + some.own_items(history.events) if history else some.carts
        owners, item_rows, products = search.best(
            tables.vectors[0][some.user_rows], (hidden.owners, hidden.item_rows), k
        )
        return blocks.Block.of(block, owners, item_rows, tables.to_ratings(products))

    return blocks.in_parallel(answer, blocks.for_tiled_search(len(requests), k))


def similarities(tables: FactorModel, item_rows: Array) -> Array:
    """[asked, items] cosines of the factors."""
    directions = arrays.unit_rows(tables.item_table[:, 1:])
    return directions[item_rows] @ directions.T


def terms(tables: FactorModel, user_row: int, item_row: int, mean: float) -> dict[str, float]:
    """Terms that add up to a predicted rating, starting from the `mean` of all the ratings."""
    user, item = tables.vectors[0][user_row], tables.vectors[1][item_row]
    found = {
        "mean": mean,
        "user": float(user[0]),
        "item": float(item[1]) + tables.mean - mean,
        "interaction": float(user[_OFFSETS:] @ item[_OFFSETS:]),
    }
    prediction = tables.predict_rows(np.array([user_row]), np.array([item_row]))[0]
    return found | {"scale": float(prediction) - sum(found.values())}
