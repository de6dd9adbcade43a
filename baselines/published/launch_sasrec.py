"""RecTools' SASRec, run by a Python that has `rectools[torch]`. It imports nothing of ours.

It reads rows.npy and settings.json in the working folder, and writes lists.npy and facts.json.
"""

import copy
import json
import pathlib
import time
from typing import Any

import numpy as np
import pandas as pd

_VALIDATION_USERS, _LISTED, _LEAST_STEPS = 2000, 100, 400


def main() -> None:
    """Trains until a sample of users' last rows stop gaining, and lists with the best epoch."""
    import pytorch_lightning
    from rectools import dataset, models

    settings = json.loads(pathlib.Path("settings.json").read_bytes())
    pytorch_lightning.seed_everything(settings["seed"])
    rows = pd.DataFrame(np.load("rows.npy"), columns=["user_id", "item_id"]).assign(weight=1.0)
    rows["datetime"] = pd.to_datetime(rows.index, unit="s")  # They come in order.
    last = rows[~rows.duplicated("user_id", keep="last") & rows.duplicated("user_id")]
    held = last.sample(min(_VALIDATION_USERS, len(last) // 4 + 1), random_state=settings["seed"])
    data = dataset.Dataset.construct(rows.drop(held.index))
    model = models.SASRecModel(
        n_factors=64,
        n_heads=1,
        session_max_len=20,
        dropout_rate=settings["dropout"],
        lr=settings["learning_rate"],
    )

    def lists(users: Any, known: Any, k: int) -> pd.DataFrame:
        return model.recommend(users, known, k, True, on_unsupported_targets="ignore")

    # On few users an epoch is few steps, and the first hundreds learn only popularity.
    patience = max(settings["patience"], _LEAST_STEPS * model.batch_size / len(last))
    best, seconds, weights = {"ndcg": -1.0, "epoch": 0.0}, 0.0, None
    for epoch in range(1, settings["epochs"] + 1):
        start = time.perf_counter()
        model.fit_partial(data, 1, 1)
        seconds += time.perf_counter() - start
        hits = lists(held["user_id"], data, 10).merge(held, on=["user_id", "item_id"])
        ndcg = float((1 / np.log2(hits["rank"] + 1)).sum() / len(held))
        print(f"epoch {epoch}: validation NDCG@10 {ndcg:.4f} after {seconds:.0f} s", flush=True)
        if ndcg > best["ndcg"]:
            best = {"ndcg": ndcg, "epoch": epoch, "seconds": seconds}
            weights = copy.deepcopy(model.lightning_model.state_dict())
        if epoch - best["epoch"] >= patience:
            break
        if seconds > (settings["seconds"] or np.inf):
            best["is_cut"] = True
            break
    model.lightning_model.load_state_dict(weights)
    found = lists(rows["user_id"].unique(), dataset.Dataset.construct(rows), _LISTED)
    grid = np.full((rows["user_id"].max() + 2, _LISTED), -1, np.int32)
    grid[found["user_id"].to_numpy(int), found["rank"] - 1] = found["item_id"]
    np.save("lists.npy", grid)
    pathlib.Path("facts.json").write_text(json.dumps(best))


if __name__ == "__main__":
    main()
