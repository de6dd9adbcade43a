"""A generated grocer, for `make demo` and for trying the manual's steps."""

import numpy as np
import pandas as pd

import r3_keras
from experiments import contest
from r3_keras.evaluation import reports

# Within each aisle but the last, the items go together in pairs.
_AISLES = {
    "Baking": ["flour", "yeast", "sugar", "icing", "sprinkles", "cocoa", "vanilla", "raisins"],
    "Drinks": ["coffee", "filters", "syrup", "cream", "tea", "honey", "lemons", "ginger"],
    "Pasta": ["spaghetti", "passata", "basil", "parmesan", "pesto", "gnocchi", "sage", "butter"],
    "Snacks": ["nachos", "salsa", "guacamole", "limes", "olives", "crackers", "brie", "chutney"],
    "Staples": ["milk", "bread", "eggs", "rice", "apples", "bananas", "yoghurt", "oats"],
}
_CUSTOMERS, _ORDERS_EACH, _DAYS = 200, 6, 120
# From 16 June, half of the customers want guacamole and limes. Were nothing to change, a model that
# is trained later would be better or worse than an earlier one by chance alone.
_FIRST_SUMMER_DAY = 107
_CUSTOMER = "c7@example.com"


def shop() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Orders and products, with Shopify's columns.

    Each order has one of its customer's two staples, two items that go together, and postage.
    """
    rng = np.random.default_rng(0)
    lines: list[tuple[str, ...]] = []
    *aisles, staples = _AISLES.values()
    for customer in range(_CUSTOMERS):
        own = rng.choice(staples, 2, replace=False)
        for day in np.sort(rng.choice(_DAYS, _ORDERS_EACH, replace=False)):
            goods, first = aisles[rng.integers(len(aisles))], 2 * int(rng.integers(4))
            if day >= _FIRST_SUMMER_DAY and customer % 2:
                goods, first = _AISLES["Snacks"], 2
            order = (
                f"#{len(lines)}",
                f"c{customer}@example.com",
                str(np.datetime64("2024-03-01") + day),
            )
            items = str(rng.choice(own)), *goods[first : first + 2], "postage"
            lines += [(*order, item) for item in items]
    products = [(item, item.title(), aisle) for aisle, goods in _AISLES.items() for item in goods]
    return (
        pd.DataFrame(lines, columns=["Name", "Email", "Created at", "Lineitem sku"]),
        pd.DataFrame(products, columns=["Variant SKU", "Title", "Type"]),
    )


def lists() -> reports.Table:
    """What the grocer shows in a few places."""
    orders, products = shop()
    with contest.quietly():
        model = r3_keras.train(orders, items=products, complete=True, task="lists")
    found = {
        "A cart with nachos": model.recommend(cart=[["nachos"]], k=3),
        "A cart with flour and coffee": model.recommend(cart=[["flour", "coffee"]], k=3),
        "One customer: buy again": model.recommend([_CUSTOMER], 3, only="again"),
        "The same: new, one of each aisle": model.recommend(
            [_CUSTOMER], 3, only="new", at_most="Type=1"
        ),
    }
    rows = [[place, *(item for item, _ in own)] for place, (own,) in found.items()]
    return reports.Table("Lists in a generated shop", ["Place", "First", "Second", "Third"], rows)
