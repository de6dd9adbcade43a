"""`make data` in chunked pandas, as the baseline to time it against.

Usage: python -m experiments.bench.pandas_reference FILE.json.gz FOLDER
"""

import pathlib
import sys

import pandas as pd

_COLUMNS = {
    "reviewerID": "user",
    "asin": "item",
    "overall": "rating",
    "unixReviewTime": "time",
    "reviewText": "text",
}


def prepare(path: str, folder: pathlib.Path) -> dict[str, pd.DataFrame]:
    """Applies the paper's protocol, with repeats merged, and writes the three parts."""
    chunks = []
    for chunk in pd.read_json(
        path, lines=True, chunksize=100_000, dtype=False, convert_dates=False
    ):
        chunk = chunk[list(_COLUMNS)].rename(columns=_COLUMNS)
        chunks.append(chunk[chunk["time"] >= pd.Timestamp("2013-01-01").timestamp()])
    rows = pd.concat(chunks, ignore_index=True)
    del chunks
    rows["tie"] = pd.util.hash_pandas_object(rows[["user", "item"]], index=False)
    rows = rows.sort_values(["time", "tie"]).drop_duplicates(["user", "item"], keep="last")
    has_text = rows["text"].fillna("") != ""
    rows = rows[~(has_text & rows.duplicated(["user", "time", "rating", "text"]))]
    while True:
        sizes = [rows.groupby(side)["rating"].transform("size") for side in ("user", "item")]
        if (enough := (sizes[0] >= 5) & (sizes[1] >= 5)).all():
            break
        rows = rows[enough]
    last = ~rows.duplicated("user", keep="last")
    held = ~last & (rows["tie"] % 10 == 0)
    ratings = rows[["user", "item", "rating"]]
    parts = {"train": rows[~last & ~held], "validation": ratings[held], "test": ratings[last]}
    for name, part in parts.items():
        part.to_parquet(folder / f"{name}.parquet")
    return parts


if __name__ == "__main__":
    prepare(sys.argv[1], pathlib.Path(sys.argv[2]))
