"""A prepared split on disk: Parquet for each part, the training text in Arrow, and `split.json`."""

import dataclasses
import json
import pathlib
from concurrent import futures
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from data_prep import protocols
from r3_keras import errors
from r3_keras.data import columnar, texts
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.storage import files

VERSION = 1


def save(
    folder: pathlib.Path, split: protocols.Split, account: protocols.Account, facts: dict[str, Any]
) -> None:
    """Writes a new folder, whole or not at all. It takes the text's file, less held-out rows."""
    train = split.data.train
    with files.atomic(folder) as partial, futures.ThreadPoolExecutor(1) as pool:
        partial.mkdir()
        text_rows = train.texts and pool.submit(train.texts.move, partial / "train.text.arrow")
        parts = {"test": split.test, "validation": split.data.validation, "train": train}
        for name, rows in parts.items():
            for side in ("users", "items"):
                index = columnar.id_strings(getattr(rows, side))
                _write(partial / f"{name}.{side}.parquet", {"id": index})
            columns = {
                "user_row": rows.user_rows,
                "item_row": rows.item_rows,
                "rating": rows.ratings,
            }
            if rows is train:
                columns["time"] = train.times
                if text_rows:
                    columns |= {"text_row": text_rows.result(), "text_hash": train.text_hashes}
            _write(partial / f"{name}.parquet", columns)
        manifest = {"format_version": VERSION, "account": dataclasses.asdict(account), **facts}
        (partial / "split.json").write_text(json.dumps(manifest, indent=2) + "\n")


def _write(path: pathlib.Path, columns: dict[str, Any]) -> None:
    parquet.write_table(pa.table(columns), path, use_dictionary=False, write_page_checksum=True)


def _damaged(folder: pathlib.Path) -> errors.InputError:
    return errors.InputError(
        f"{folder} is damaged, or from a newer release; delete it to prepare it again."
    )


def load_account(folder: pathlib.Path) -> protocols.Account:
    """What the protocol removed and kept."""
    try:
        manifest = json.loads((folder / "split.json").read_bytes())
        if manifest["format_version"] == VERSION:
            return protocols.Account(**manifest["account"])
    except OSError, ValueError, LookupError, TypeError:
        pass
    raise _damaged(folder)


def load(folder: pathlib.Path) -> protocols.Split:
    """Undoes `save`."""

    def read(name: str) -> pa.Table:
        return parquet.read_table(folder / f"{name}.parquet", page_checksum_verification=True)

    def part(name: str) -> tuple[Events, dict[str, np.ndarray]]:
        table = read(name)
        columns = {column: table[column].to_numpy() for column in table.column_names}
        users, items = [
            columnar.id_index(read(f"{name}.{s}")["id"].combine_chunks())
            for s in ("users", "items")
        ]
        rows = columns["user_row"], columns["item_row"], columns["rating"]
        return Events.of_ratings(users, items, *rows), columns

    load_account(folder)
    try:
        (train, more), (validation, _), (test, _) = map(part, ("train", "validation", "test"))
        text = None
        if "text_row" in more:
            pa.ipc.open_file(folder / "train.text.arrow")
            text = texts.Texts(
                texts.Store(folder / "train.text.arrow", "rb"), more["text_row"], more["text_hash"]
            )
    except (OSError, pa.ArrowInvalid, KeyError) as error:
        raise _damaged(folder) from error
    train = dataclasses.replace(train, times=more["time"], texts=text)
    return protocols.Split(Holdout.apart(train, validation), test)
