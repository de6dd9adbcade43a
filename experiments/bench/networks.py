"""Each network trained to its end, on whichever device and back end are in use."""

import time
from collections.abc import Callable
from typing import Any

import r3_keras
from baselines import deepconn
from experiments import subjects
from experiments.bench import lists, timing
from r3_keras import errors
from r3_keras.evaluation import list_metrics, metrics, reports
from r3_keras.text import corpus

SEEDS = 3


def fits(request: timing.Request) -> reports.Table:
    """Untuned fits on a review file, with the test figure that shows each one has learnt."""
    subject = subjects.of_file(request.file("data"), request.file("test"))
    split, given = subject.load(), r3_keras.read(request.file("test"))
    data, text = split.data, corpus.of(split.data.train)
    if text is None:
        raise errors.InputError("This benchmark needs DATA with review text.")
    asked = list_metrics.Questions.of(given)

    def rmse(fitted: Any) -> float:
        return metrics.rmse(metrics.residuals(fitted, split.test, data.train.scale))

    def row(name: str, fit: Callable[[int], Any], score: Callable[[Any], float]) -> list[str]:
        seconds, figures = [], []
        for seed in range(SEEDS):
            start, fitted = time.perf_counter(), fit(seed)
            seconds.append(time.perf_counter() - start)
            figures.append(f"{score(fitted):.4f}")
        return [name, "; ".join(map(timing.show, seconds)), "; ".join(figures)]

    shared = timing.seconds(lambda: text.word_vectors("train"))
    paper, theirs = r3_keras.R3.paper(), deepconn.DeepConn()
    rows = [
        ["word2vec, on the CPU", timing.show(shared), ""],
        row("The paper's model (RMSE)", lambda seed: paper.fit(data, seed=seed), rmse),
        row("DeepCoNN (RMSE)", lambda seed: theirs.fit(data, seed=seed), rmse),
        row(
            f"The list network (NDCG@{lists.K}, as of each test row)",
            lambda seed: r3_keras.train(request.file("data"), task="lists", seed=seed),
            lambda model: lists.ndcg(asked, model),
        ),
    ]
    title = f"Each network on {request.name}, for {SEEDS} seeds"
    return reports.Table(title, ["Network", "Time of a fit", "Test figure"], rows)
