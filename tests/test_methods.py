import dataclasses

import numpy as np
import pandas as pd
import pytest

import r3_keras
from baselines import deepconn, documents, hft, pmf, stats
from experiments import methods, tuning
from r3_keras.data import splits
from r3_keras.data.events import SIDES
from r3_keras.data.holdout import Holdout
from r3_keras.evaluation import metrics
from r3_keras.network import steps
from r3_keras.text import corpus

METHODS = {
    "stats": stats.Stats(),
    "offsets": pmf.Pmf(rank=0),
    "pmf": pmf.Pmf(),
    "pmf, offsets without L2": pmf.Pmf(user_l2=0.0, item_l2=0.0),
    "hft": hft.Hft(rounds=5),
    "deepconn": deepconn.DeepConn(filters=16, rounds=5),
    "r3": r3_keras.R3.paper(epochs=8, learning_rate=0.01),
    "r3-no-text": r3_keras.R3(epochs=8, learning_rate=0.01),
    "r3-plus": methods.OwnHoldout(r3_keras.R3.plus(solves=r3_keras.Solves(sweeps=16))),
}


@pytest.mark.parametrize("name", METHODS)
def test_every_method_keeps_the_contract(name, split, check_contract):
    method = METHODS[name]
    predictor = check_contract(method, split)
    assert np.isfinite(predictor.predict(["?", split.test.users.strings()[0]], ["?", "?"])).all()
    assert predictor.predict([], []).shape == (0,)
    pairs = split.test.user_ids, split.test.item_ids
    assert np.array_equal(predictor.predict(*pairs), method.fit(split.data, seed=0).predict(*pairs))
    # Raw offsets overfit these few rows, as Stats' nearly do.
    mean_error = (1.03 if "without L2" in name else 1) * metrics.rmse(
        split.test.ratings - split.data.train.ratings.mean()
    )
    assert metrics.rmse(metrics.residuals(predictor, split.test, (1, 5))) < mean_error


def test_stats_by_hand():
    table = pd.DataFrame({"user": list("aab"), "item": list("xyx"), "rating": [5, 3, 1]})
    reviews = splits.one_per_pair(r3_keras.read(table))
    fitted = stats.Stats().fit(Holdout.apart(reviews, reviews), seed=0)
    assert fitted.predict(["a", "b", "new", "a"], ["x", "y", "x", "new"]).tolist() == [4, 1, 3, 4]


def test_hft_gradient_matches_finite_differences(split):
    train, rng = split.data.train, np.random.default_rng(0)
    objective = hft.Objective(hft.Hft(rank=3), train)
    point, topics = objective.start(rng) * 5, rng.uniform(0, 30, (len(train.items), 3))
    gradient = objective(point, topics)[1]
    for at in [*range(10), *range(len(point) - 8, len(point))]:
        step = 1e-5 * (np.arange(len(point)) == at)
        slope = (objective(point + step, topics)[0] - objective(point - step, topics)[0]) / 2e-5
        assert gradient[at] == pytest.approx(slope, rel=1e-4, abs=1e-4)


def test_hft_text_shapes_the_item_factors(split):
    sizes = [
        np.abs(
            hft.Hft(text_weight=w, factor_l2=50.0, rounds=8)
            .fit(split.data, seed=0)
            .item_table[:, 1:]
        ).mean()
        for w in (0.0, 1.0)
    ]
    assert sizes[1] > 10 * sizes[0]


@pytest.mark.parametrize("side", SIDES)
def test_deepconn_finds_the_windows_that_a_convolution_and_a_maximum_would(split, side):
    train = split.data.train
    tokens = corpus.of(train).tokens
    texts = documents.Documents(train, tokens, side, None)
    projected = np.random.default_rng(0).normal(size=(len(tokens.vocabulary), 3, 5))
    padded = texts.padded(np.arange(train.side(side)[1] + 1))
    own = np.flatnonzero(train.side(side)[0] == 7)
    assert padded[7][padded[7] > 0].tolist() == tokens.gather(own)[0][: texts.length].tolist()
    literal = sum(projected[padded[:, at : at + texts.length + 1], at] for at in range(3))
    found = projected[texts.best_windows(projected), np.arange(3)[:, None], np.arange(5)]
    np.testing.assert_allclose(found.sum(axis=1), literal.max(axis=1), atol=0.02)


@pytest.mark.parametrize("on_cpu", [True, False])  # Each takes the maximum in its own way.
def test_deepconn_cached_towers_equal_the_text_in_the_call(split, on_cpu, monkeypatch):
    monkeypatch.setattr(deepconn.devices, "on_cpu", lambda: on_cpu)
    train = split.data.train
    with steps.building(0):
        network = deepconn.Network(deepconn.DeepConn(filters=4, max_words=30), train)
    for tower in network.towers.values():  # It starts too small to tell documents apart.
        tower._dense.kernel.assign(30 * tower._dense.kernel)
    rows = {"user": train.user_rows[-50:], "item": train.item_rows[-50:]}
    cached = network.cached().predict_rows(*rows.values())
    expected = train.standardisation.undo(np.asarray(network.whole(network.texts(rows))))
    assert np.ptp(cached) > 0.3
    np.testing.assert_allclose(cached, expected.clip(1, 5), atol=0.02)


def test_tuning_finds_the_best_and_passes_over_divergence():
    def score(method):
        if method.user_l2 == 9:
            raise r3_keras.TrainingError("diverged")
        return abs(method.user_l2 - 2) + abs(method.item_l2 - 7)

    best = tuning.search(pmf.Pmf(), {"user_l2": (9, 1, 2), "item_l2": (5, 7)}, score)
    assert best == dataclasses.replace(pmf.Pmf(), user_l2=2, item_l2=7)
    with pytest.raises(r3_keras.TrainingError):
        tuning.search(pmf.Pmf(), {"user_l2": (9,)}, score)


def test_the_interval_is_paired_and_resamples_whole_users():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 1, 400))
    users = np.arange(400)
    assert metrics.paired_interval(0.99 * first, first, users).high < 0
    unclear = metrics.paired_interval(first, second, users)
    assert unclear.low < 0 < unclear.high
    repeated = metrics.paired_interval(np.tile(first, 9), np.tile(second, 9), np.tile(users, 9))
    assert repeated.low == pytest.approx(unclear.low)
