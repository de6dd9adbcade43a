import dataclasses

import numpy as np
import pandas as pd
import pytest

import r3_keras
from baselines import pmf
from r3_keras.data import splits
from r3_keras.data.events import SIDES
from r3_keras.data.holdout import Holdout
from r3_keras.data.prior_features import PriorFeatures
from r3_keras.evaluation import metrics
from r3_keras.numerics import linalg, link, ridge
from r3_keras.ratings import calibration, habits, priors, sampler
from r3_keras.storage import checkpoints
from tests.helpers import train_ratings


def test_posterior_draws_match_numpy(split):
    train, rng = split.data.train, np.random.default_rng(0)
    items, precision = rng.normal(size=(len(train.items), 3)), np.array([1.0, 2, 3])
    prior, noise = rng.normal(size=(len(train.users), 3)), rng.normal(size=(3, len(train.users)))
    weights = rng.uniform(0.5, 2, len(train.items))
    means, draws = ridge.Regressions(train, "user", train.standardised()).solve(
        items, precision, prior=prior, other_weights=weights, noise=noise
    )
    own = train.user_rows == 7
    rated, weight = items[train.item_rows[own]], weights[train.item_rows[own]]
    design = np.c_[np.ones(len(rated)), rated[:, 1:]]
    gram = design.T * weight @ design + np.diag(precision)
    mean = np.linalg.solve(
        gram, design.T * weight @ (train.standardised()[own] - rated[:, 0]) + precision * prior[7]
    )
    np.testing.assert_allclose(means[7], mean, atol=1e-5)
    np.testing.assert_allclose(
        draws[7], mean + np.linalg.solve(np.linalg.cholesky(gram).T, noise[:, 7]), atol=1e-5
    )


def grid(rng, users, items, each):
    """Sorted rows in which every user has `each` items, one a day."""
    rated = np.argsort(rng.random((users, items)))[:, :each]
    table = pd.DataFrame({"user": np.repeat(np.arange(users), each), "item": rated.ravel()})
    days = np.tile(np.arange(each), users) + 15_000
    return splits.one_per_pair(r3_keras.read(table.assign(rating=days % 5 + 1, time=days * 86400)))


def test_the_sampler_recovers_planted_variances_maps_and_noise_levels():
    rng = np.random.default_rng(0)
    rows = grid(rng, 600, 300, 60)
    trait, useless = rng.normal(size=(2, 300, 1))
    users = rng.normal(size=(600, 2)) * [0.6, 0.5]
    items = rng.normal(size=(300, 2)) * [0.25, 0.5] + trait * [0.4, 0]
    spread = np.where(np.arange(600) < 300, 0.3, 0.6)[rows.user_rows]
    targets = ridge.predict(users, items, rows) + spread * rng.normal(size=len(rows))
    solved = sampler.Chain(sampler.Solves(sweeps=80, user_noise=2.0), rows, 1, 0).run(
        rows,
        targets,
        {side: ridge.Regressions(rows, side, targets) for side in SIDES},
        PriorFeatures.joined([{"item": trait}, {"item": useless}], rows),
        checkpoints.Checkpoint("none", writes=False),
    )
    assert solved.user.variance[0] == pytest.approx(0.6**2, rel=0.15)
    assert solved.item.variance[0] == pytest.approx(0.25**2, rel=0.2)
    assert solved.user.variance[1] * solved.item.variance[1] == pytest.approx(0.5**4, rel=0.25)
    assert solved.item.map[:, 0] == pytest.approx([0.4, 0], abs=0.04)
    assert solved.item.shrink[1, 0] > 10 * solved.item.shrink[0, 0]
    levels = np.sqrt(solved.noise / solved.weights).reshape(2, -1).mean(axis=1)
    assert levels == pytest.approx([0.3, 0.6], rel=0.07)


def test_habits_by_hand():
    table = pd.DataFrame({"user": list("aaab"), "item": list("xyzx"), "rating": [1, 5, 5, 3]})
    days = np.array([0, 100, 100.5, 7]) + 15_000
    rows = splits.one_per_pair(r3_keras.read(table.assign(time=days * 86400)))
    residuals = np.array([-2.0, 1, 3, 0])
    means = habits.centres(rows, residuals, (1, 5))
    assert means[:4] == pytest.approx([0.5, 0.25, 3.5, np.log(8) / 2])
    columns = habits.columns("user", rows, residuals, np.array([2.0, 0]), None, (1, 5), means)
    fading, activity = np.exp([-1.005, -0.005, 0]), np.log(2) / 2
    expected = [0.5 / 6, 0.25 / 6, 3.5 / 6, 0.3 * activity, 2 * activity, 4 / 4]
    expected += [fading @ residuals[:3] / (fading.sum() + 2), (-0.72 + 0.6 + 3) / 3.96]
    assert [column[0] for column in columns] == pytest.approx(expected)


def test_habits_follow_a_planted_drift():
    rng = np.random.default_rng(0)
    rows = grid(rng, 2500, 100, 12)
    drift = np.cumsum(0.35 * rng.normal(size=(2500, 12)), axis=1).ravel()
    rows = dataclasses.replace(rows, ratings=drift + 0.3 * rng.normal(size=len(rows)))
    last = splits.last_rows(rows)
    with_habits, without = (
        train_ratings(rows.take(~last), rank=1, habits=used, solves=sampler.Solves(sweeps=16))
        for used in (True, False)
    )
    errors = [metrics.residuals(m, rows.take(last), rows.scale) for m in (with_habits, without)]
    assert metrics.rmse(errors[0]) < 0.85 * metrics.rmse(errors[1])


def test_the_calibration_recovers_planted_gains_and_slopes_and_never_scores_its_own_rows():
    rng = np.random.default_rng(0)
    rows = grid(rng, 2000, 50, 20)
    vectors = {"user": rng.normal(size=(2000, 2)) / 2, "item": rng.normal(size=(50, 2)) / 2}
    columns = {side: rng.normal(size=(len(v), 3)) / 2 for side, v in vectors.items()}
    score = 0.7 * vectors["user"][rows.user_rows, 1] * vectors["item"][rows.item_rows, 1]
    score += (columns["user"] @ [1, 0.4, 0])[rows.user_rows] + columns["item"][rows.item_rows, 0]
    targets = np.where(score > 0, 0.7, 1.3) * score
    fitted, predicted = calibration.fit(rows, targets, vectors, columns, repeats=10**6, bend=True)
    unit = fitted.gains["user"][0]
    assert [*fitted.gains["user"], fitted.dot_scale] / unit == pytest.approx(
        [1, 0.4, 0, 0.7], abs=0.03
    )
    assert np.interp([-unit, unit], *link.points(fitted.slopes)) == pytest.approx(
        [-1.3, 0.7], abs=0.05
    )
    spoiled = targets + 5 * (rows.user_rows == 0)
    again = calibration.fit(rows, spoiled, vectors, columns, repeats=10**6, bend=True)[1]
    assert np.array_equal(again[rows.user_rows == 0], predicted[rows.user_rows == 0])
    assert not np.array_equal(again, predicted)


def test_the_validation_rmse_describes_the_whole_model():
    rng = np.random.default_rng(0)
    rows = grid(rng, 3000, 100, 8)
    # The vectors alone cannot see that each user's last two ratings share a mood; habits can.
    mood = np.outer(rng.normal(size=3000), [0] * 5 + [1] * 3).ravel()
    rows = dataclasses.replace(rows, ratings=mood + 0.2 * rng.normal(size=len(rows)))
    model = train_ratings(rows, rank=1, solves=sampler.Solves(sweeps=16))
    assert model.info["validation"]["rmse"] < 0.45
    assert model.info["device"].startswith("CPU") and "Keras" not in model.info["device"]


SHAPES = {
    "400 rows": {"rows": 400, "users": 60, "items": 40},
    "400 thin rows": {"rows": 400, "users": 200, "items": 150},
    "ten heavy users": {"rows": 3000, "users": 10, "items": 3000},
    "ten items": {"rows": 2000, "users": 900, "items": 10},
    "one rating a user": {"rows": 2500, "users": 2500, "items": 150},
    "a small shop": {"rows": 4000, "users": 900, "items": 300},
}


def generated(shape, seed):
    """Training rows of that shape, and many test rows from the same users and items."""
    recipe = SHAPES[shape] | {"rows": 30_000, "seed": seed, "signal": 0.15 * (seed % 2)}
    table = r3_keras.Sample(words=200, mean_length=12, **recipe).table().to_pandas()
    table = table.drop_duplicates(["user", "item"])
    pool = table.drop_duplicates("user") if shape == "one rating a user" else table
    train = pool[: SHAPES[shape]["rows"]]
    return train, r3_keras.read(table.drop(train.index))


def against_offsets(train, test):
    rows = splits.one_per_pair(r3_keras.read(train))
    models = train_ratings(rows), pmf.Pmf(rank=0).fit(Holdout.apart(rows, rows), seed=0)
    ours, theirs = (metrics.rmse(metrics.residuals(m, test, rows.scale)) for m in models)
    return ours / theirs


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", SHAPES)
def test_the_default_is_never_far_behind_damped_offsets(shape, seed):
    assert against_offsets(*generated(shape, seed)) < 1.005


@pytest.mark.slow
@pytest.mark.parametrize("rating", [5, 1])
def test_no_one_account_steers_the_stars(rating):
    train, test = generated("a small shop", 0)
    items = [*train.item.unique(), *(f"made up {n}" for n in range(700))]
    account = pd.DataFrame({"user": "shill", "item": items, "rating": rating, "time": 1.5e9})
    clean, steered = (
        metrics.rmse(metrics.residuals(train_ratings(rows), test, (1, 5)))
        for rows in (train, pd.concat([train, account]))
    )
    assert steered < 1.005 * clean


def test_a_fit_depends_on_no_earlier_call(frame, quick):
    def features(*earlier):
        rows = splits.one_per_pair(r3_keras.read(frame))
        for visible in earlier:
            priors.TextPrior().features(rows, visible)
        return priors.TextPrior().features(rows, np.ones(len(rows), bool))["item"]

    assert np.array_equal(features(), features(np.arange(len(frame)) % 2 == 0))


@pytest.mark.slow
def test_the_ratings_train_without_tensorflow(python):
    script = """
import sys, r3_keras
r3_keras.train(r3_keras.Sample(rows=300).table(), task="ratings")
assert not {"tensorflow", "keras"} & set(sys.modules)
"""
    done = python("-c", script)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "make",
    [
        lambda: r3_keras.R3.plus(offset_l2=1.0),
        lambda: r3_keras.R3.plus(prior_l2=1.0),
        lambda: r3_keras.R3.plus(epochs=3),
        lambda: r3_keras.R3.plus(scorer="mlp", habits=True),
        lambda: r3_keras.R3.paper(offset_l2=1.0),
        lambda: r3_keras.R3.paper(prior_l2=1.0),
        lambda: r3_keras.R3.paper(solves=r3_keras.Solves()),
        lambda: r3_keras.R3.paper(regularizers=[], vectors="train"),
    ],
)
def test_a_setting_that_a_model_does_not_use_is_an_error(make):
    with pytest.raises(r3_keras.InputError, match="does not use|no effect"):
        make()


@pytest.mark.parametrize("rows", [0, 7, 4500])
def test_products_in_blocks_equal_the_plain_ones(rows):
    rng = np.random.default_rng(rows)
    wide, narrow, small = (rng.normal(size=shape) for shape in ((rows, 12), (rows, 3), (12, 3)))
    np.testing.assert_allclose(linalg.tall_times(wide, small), wide @ small, atol=1e-10)
    np.testing.assert_allclose(linalg.column_products(wide, narrow), wide.T @ narrow, atol=1e-10)
