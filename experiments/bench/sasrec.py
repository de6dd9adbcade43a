"""RecTools' SASRec, run by a Python that has `rectools[torch]`. It imports nothing of ours.

Usage: python sasrec.py ROWS.parquet EPOCHS LISTS.parquet
"""

import sys
import time

import pandas as pd


def main(rows_path: str, epochs: str, lists_path: str) -> None:
    """Trains, writes each user's top ten, and prints the seconds that training took."""
    from rectools import dataset, models

    rows = pd.read_parquet(rows_path, columns=["user", "item", "time"])
    interactions = pd.DataFrame({"user_id": rows["user"], "item_id": rows["item"], "weight": 1.0})
    interactions["datetime"] = pd.to_datetime(rows["time"], unit="s")
    data, start = dataset.Dataset.construct(interactions), time.perf_counter()
    model = models.SASRecModel(
        n_factors=64, n_heads=1, session_max_len=20, dropout_rate=0.4, lr=0.003, epochs=int(epochs)
    )
    model.fit(data)
    print(time.perf_counter() - start)
    users = rows["user"].unique()
    model.recommend(users, data, 10, True, on_unsupported_targets="ignore").to_parquet(lists_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
