"""On real rows: intervals, and the speed of lists, of the service and of changes."""

import contextlib
import dataclasses
import functools
import json
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import r3_keras
from experiments.bench import timing
from r3_keras import errors
from r3_keras.evaluation import reports

_RELOADS, _LOAD_SECONDS = 10, 15
_WRK_SCRIPT = """local paths = {}
for line in io.lines(os.getenv("PATHS")) do paths[#paths + 1] = line end
request = function() return wrk.format("GET", paths[math.random(#paths)]) end
done = function(all, latency)
  local e = all.errors
  print(all.requests / all.duration * 1e6, latency:percentile(99) / 1000,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


def intervals(request: timing.Request) -> reports.Table:
    """Coverage and width on the test file, beside one fixed width with the same coverage."""
    model = r3_keras.train(request.file("data"), task="ratings")
    test, scale = r3_keras.read(request.file("test")), model.folded("The benchmark").scale
    counts = model.parts.history.require("The benchmark").latest.spans[1][
        model.users.rows(test.user_ids)
    ]
    groups = (counts >= 0, counts <= np.quantile(counts, 0.33), counts >= np.quantile(counts, 0.8))
    rows = []
    for wanted in (0.8, 0.9):
        predicted, low, high = model.predict(test.user_ids, test.item_ids, interval=wanted)
        is_covered = (low <= test.ratings) & (test.ratings <= high)
        half = np.quantile(np.abs(predicted - test.ratings), is_covered.mean())
        fixed = np.clip(predicted + half, *scale) - np.clip(predicted - half, *scale)
        shares = [f"{is_covered[group].mean():.1%}" for group in groups]
        rows.append([f"{wanted:.0%}", *shares, f"{(high - low).mean():.2f}", f"{fixed.mean():.2f}"])
    header = ["Asked", "Covered", "Lightest third", "Heaviest fifth", "Width", "One fixed width"]
    return reports.Table(f"Intervals on {request.name}", header, rows)


@contextlib.contextmanager
def _serving(folder: pathlib.Path, workers: int) -> Iterator[str]:
    command = [
        sys.executable,
        "-m",
        "r3_keras",
        "serve",
        str(folder),
        "--port=0",
        f"--workers={workers}",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            address = re.findall(r"http://\S+", process.stderr.readline())[0]
            for _ in range(600):  # It prints its address before its workers have loaded.
                with contextlib.suppress(OSError):
                    _loaded_model(address)
                    break
                time.sleep(0.1)
            time.sleep(workers - 1)
            yield address
        finally:
            process.terminate()


@functools.cache
def _client() -> urllib.request.OpenerDirector:
    """Setting one up loads the system's certificates, which takes longer than a request."""
    return urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _get(address: str) -> Any:
    with _client().open(address) as answer:
        return json.load(answer)


def _loaded_model(address: str) -> str:
    return _get(f"{address}health")["model"]


def _median(call: Callable[[int], Any]) -> str:
    return timing.show(
        float(np.median([timing.seconds(functools.partial(call, n)) for n in range(100)]))
    )


def single_requests(folder: pathlib.Path) -> dict[str, str]:
    """The time of each kind of request. HTTP's includes the client's, and a new connection."""
    model = r3_keras.load(folder)
    users, items = model.users.strings(slice(100)), model.items.strings(slice(103))
    figures = {
        "Python: a list": _median(lambda n: model.recommend([users[n]])),
        "Python: a session of three items": _median(
            lambda n: model.recommend(after=[items[n : n + 3]])
        ),
        "Python: a cart of three items": _median(
            lambda n: model.recommend(cart=[items[n : n + 3]])
        ),
        "Python: a list's fifth page": _median(lambda n: model.recommend([users[n]], offset=40)),
        "Python: similar items": _median(lambda n: model.similar([items[n]])),
    }
    if model.catalogue.fields:
        field = model.catalogue.fields[0]
        where = f"{field.name}!={field.strings(np.zeros(1, int))[0].partition('|')[0]}"
        figures["Python: a list, with a filter"] = _median(
            lambda n: model.recommend([users[n]], where=where)
        )
        figures["Python: a list, with a cap"] = _median(
            lambda n: model.recommend([users[n]], at_most={field.name: 2})
        )
    with _serving(folder, 1) as address:
        paths = {
            "a list": "recommend?user={user}",
            "a cart": "recommend?cart={item}",
            "similar items": "similar?item={item}",
            "reasons": "explain?user={user}&item={item}",
            "a search": "search?q={item}",
        }
        for name, path in paths.items():
            asked = [
                address + path.format(user=urllib.parse.quote(user), item=urllib.parse.quote(item))
                for user, item in zip(users, items, strict=False)
            ]
            figures[f"HTTP: {name}"] = _median(lambda n, asked=asked: _get(asked[n]))  # type: ignore[misc]
    commands = {
        "recommend": ("--user", users[0]),
        "similar": ("--item", items[0]),
        "explain": ("--user", users[0], "--item", items[0]),
    }
    return figures | {
        f"r3 {name}": timing.show(*timing.r3(name, folder, *words))
        for name, words in commands.items()
    }


def _under_load(folder: pathlib.Path, workers: int, reloads: int) -> str:
    """wrk with 8 connections asks for random users, while the model is saved again and again."""
    if not (wrk := shutil.which("wrk")):
        raise errors.InputError("This benchmark needs the load generator wrk; install it.")
    model, script, paths = (
        r3_keras.load(folder),
        folder.with_name("wrk.lua"),
        folder.with_name("paths"),
    )
    script.write_text(_WRK_SCRIPT)
    paths.write_text(
        "\n".join(f"/recommend?user={urllib.parse.quote(u)}" for u in model.users.strings())
    )
    with _serving(folder, workers) as address:
        command = [wrk, "-t1", "-c8", f"-d{_LOAD_SECONDS}", "-s", str(script), address]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env={"PATHS": str(paths)}
        ) as load:
            waits = []
            for number in range(reloads):
                old = _loaded_model(address)
                facts = dataclasses.replace(model.facts, seed=number + 1)
                dataclasses.replace(model, facts=facts).save(folder)
                start = time.perf_counter()
                while _loaded_model(address) == old:
                    time.sleep(0.05)
                waits.append(time.perf_counter() - start)
                time.sleep(0.5)
            rate, p99, failed = map(float, load.communicate()[0].split()[-3:])
    noticed = f", each noticed within {max(waits):.1f} s" if waits else ""
    return f"{rate:,.0f} lists a second, p99 {p99:.1f} ms, {failed:.0f} errors{noticed}"


def speed(request: timing.Request) -> reports.Table:
    """The default model of the data, through Python, the commands and HTTP."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = pathlib.Path(scratch, "model"), pathlib.Path(scratch, "changed")
        catalogue = ("--items", request.items) if request.items else ()
        figures = {
            "r3 train": timing.show(
                *timing.r3("train", request.file("data"), *catalogue, "--out", folder)
            )
        }
        users = r3_keras.load(folder).users.strings()
        figures |= single_requests(folder)
        commands = {
            f"r3 recommend, {len(users):,} users": ("recommend", folder, "--all"),
            "r3 forget": ("forget", folder, "--user", users[0], "--out", out),
        }
        figures |= {name: timing.show(timing.r3(*words)[0]) for name, words in commands.items()}
        figures["r3 serve"] = _under_load(folder, 1, 0)
        figures["r3 serve --workers 2"] = _under_load(folder, 2, 0)
        figures[f"r3 serve, across {_RELOADS} reloads"] = _under_load(folder, 1, _RELOADS)
    return reports.Table(f"Serving {request.name}", ["Work", "Time"], list(figures.items()))
