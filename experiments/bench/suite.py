"""The benchmarks by name."""

import dataclasses
from collections.abc import Iterator

from absl import logging

from experiments import contest
from experiments.bench import (
    catalogues,
    histories,
    lists,
    networks,
    peers,
    preparation,
    production,
    recommending,
    serving,
    studies,
    timing,
    training,
)
from r3_keras import errors
from r3_keras.evaluation import reports
from r3_keras.network import devices

GENERATED = {
    "predict": serving.predict,
    "recommend": recommending.many,
    "single": recommending.single,
    "serve": serving.commands,
    "catalogue": catalogues.commands,
    "tokens": preparation.tokenising,
    "data": preparation.data,
    "train": training.commands,
    "history": histories.commands,
    "api": training.python_api,
    "demo": training.tables,
    "columns": training.columns,
    "epoch": training.review_head,
}
REAL = {
    "peers": peers.accuracy,
    "hft": peers.hft,
    "networks": networks.fits,
    "parts": studies.parts,
    "text-share": studies.text_share,
    "sparsity": studies.sparsity,
    "update": studies.fold_in,
    "new": lists.new,
    "shuffled-fields": lists.shuffled_fields,
    "sasrec": lists.beside_sasrec,
    "intervals": production.intervals,
    "production": production.speed,
}


def run(
    *, only: str | None = None, size: str = "both", **files: str
) -> Iterator[tuple[str, reports.Table]]:
    """Yields each benchmark's file name and table, as it finishes."""
    names = only.replace(",", " ").split() if only else list(GENERATED)
    for name in names:
        errors.one_of(GENERATED | REAL, only=name)
    request = timing.Request(("small", "large") if size == "both" else (size,), **files)
    for name in names:
        logging.info("Benchmark: %s", name)
        with contest.quietly():
            table = (GENERATED | REAL)[name](request)
        table = dataclasses.replace(table, device=f"Device: {devices.name()}.")
        fields = "-fields" * bool(request.items)
        yield (f"{name}-{request.name}{fields}" if name in REAL else name), table
