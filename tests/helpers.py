import contextlib
import functools
import os
import re
import subprocess
import sys
import time

import httpx
import numpy as np
import pandas as pd
import pytest

import r3_keras

DAY = 86_400
train_ratings = functools.partial(r3_keras.train, task="ratings")
needs_tensorflow = pytest.mark.skipif(
    os.environ.get("KERAS_BACKEND", "tensorflow") != "tensorflow", reason="another back end"
)


def shop(users=900, seed=0):
    """Generated: 8 aisles of 25 items. A user walks up one aisle, mostly an item at a time.

    Everyone hates each aisle's item 13, and a craze for the item "craze" fills the last days.
    """
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        aisle, day = user % 8, 18_000 + rng.integers(0, 300)
        steps = (rng.integers(0, 25) + np.cumsum(rng.choice([1, 1, 1, 2, 3], 6))) % 25
        for step in steps:
            day += rng.integers(1, 4)
            rating = 1 if step == 13 else rng.integers(4, 6)
            words = f"kind{aisle} sort{aisle} good thing number{step} " + rng.choice(
                ["yes", "well"]
            )
            rows.append((f"u{user}", f"{aisle}-{step}", rating, day * DAY, words))
        if day > 18_290 and rng.random() < 0.9:
            rows.append((f"u{user}", "craze", 5, (day + 1) * DAY, "all the rage"))
    return pd.DataFrame(rows, columns=["user", "item", "rating", "time", "text"])


def shop_items(steps=range(25)):
    """Its catalogue."""
    return pd.DataFrame(
        [
            (
                f"{aisle}-{step}",
                f"<b>Fine</b> kind{aisle} piece {step}",
                f"aisle{aisle}|all",
                f"${step}.50",
            )
            for aisle in range(8)
            for step in steps
        ],
        columns=["item", "title", "genres", "price"],
    )


def grocer(users=300, seed=0):
    """Generated orders. Every 9 days a user buys their two staples, and some chips with their dip.

    There are 40 staples, and 30 kinds of chips that each have one dip. A tenth of the orders are
    visitors', and have no staples.
    """
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        staples, start = rng.choice(40, 2, replace=False), 18_000 + rng.integers(0, 30)
        for visit in range(6):
            kind, time = rng.integers(30), (start + 9 * visit) * DAY + user
            items = [*(f"staple{n}" for n in staples), f"chips{kind}", f"dip{kind}"]
            rows += [(f"o{user}-{visit}", f"u{user}", item, time, 1) for item in items]
            if rng.random() < 0.1:
                rows += [(f"v{user}-{visit}", None, item, time, 1) for item in items[2:]]
    return pd.DataFrame(rows, columns=["order", "user", "item", "time", "quantity"])


def names(found):
    return [item for item, *_ in found]


def eventually(check):
    for _ in range(600):
        try:
            if check():
                return True
        except httpx.TransportError:
            pass
        time.sleep(0.05)


@contextlib.contextmanager
def serving(*words, **environment):
    """`r3 serve` on a free port. Yields a client, which has the `process` and its `port`."""
    command = [sys.executable, "-m", "r3_keras", "serve", *map(str, words), "--port=0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            port = int(re.search(r":(\d+)/", process.stderr.readline())[1])
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
                client.process, client.port = process, port
                assert eventually(lambda: client.get("/").is_success)
                yield client
        finally:
            process.terminate()


def switch(link, target):
    """Points a symbolic link elsewhere in one step, as `ln -sfn` does."""
    link.with_name("next").symlink_to(target)
    link.with_name("next").replace(link)
