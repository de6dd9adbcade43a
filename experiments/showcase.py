"""A few lists for `make demo`, from a generated shop whose customers each keep to one aisle."""

import numpy as np
import pandas as pd

import r3_keras
from experiments import contest
from r3_keras.data.times import DAY
from r3_keras.evaluation import reports

_AISLES = {
    "Camping": ["tent", "sleeping bag", "stove", "lantern", "rucksack", "compass", "flask", "map"],
    "Baking": ["flour", "yeast", "mixing bowl", "whisk", "loaf tin", "scales", "sieve", "apron"],
    "Guitar": ["strings", "picks", "tuner", "capo", "strap", "cable", "amplifier", "song book"],
    "Garden": ["seeds", "compost", "trowel", "gloves", "watering can", "hose", "shears", "rake"],
}
_USERS, _ROWS_A_USER = 1200, 4


def _purchases() -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), []
    for user in range(_USERS):
        aisle, goods = list(_AISLES.items())[user % len(_AISLES)]
        places = rng.integers(len(goods)) + np.cumsum(rng.choice([1, 1, 2], _ROWS_A_USER))
        days = 19_000 + rng.integers(300) + np.arange(_ROWS_A_USER)
        for place, day in zip(places, days, strict=True):
            item = f"{aisle}: {goods[place % len(goods)]}"
            rows.append((f"customer {user}", item, day * DAY))
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def lists() -> reports.Table:
    """What a visitor is shown after one item of each aisle."""
    with contest.quietly():
        model = r3_keras.train(_purchases(), task="lists")
    seen = [[f"{aisle}: {goods[0]}"] for aisle, goods in _AISLES.items()]
    rows = [
        [*own, *(item for item, _ in found)]
        for own, found in zip(seen, model.recommend(after=seen, k=3), strict=True)
    ]
    return reports.Table("Lists in a generated shop", ["After", "First", "Second", "Third"], rows)
