"""What must not steer a list: unsold items, a few new accounts, and missing times."""

import functools

import numpy as np
import pandas as pd
import pytest

import r3_keras
from tests import helpers
from tests.helpers import DAY, names

SEEDS = range(3)
ROWS = helpers.shop()
USERS = ROWS.user.unique()


@functools.cache
def trained(seed):
    """Each aisle's item 25 is in the catalogue, and sat unsold."""
    items = helpers.shop_items(range(26))
    return r3_keras.fit(ROWS.drop(columns="text"), r3_keras.Lists(), items=items, seed=seed).model


def share_of_places(lists, steps):
    return np.mean([item.partition("-")[2] in steps for own in lists for item in names(own)])


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_unsold_items_are_not_new_and_new_ones_get_half_an_average_items_places(seed):
    model, sessions = trained(seed), [[item] for item in ROWS.item]
    assert share_of_places(model.recommend(after=sessions), {"25"}) < 0.01
    model = r3_keras.update(model, items=helpers.shop_items([26, 27]))
    shares = [
        share_of_places(lists, {"26", "27"})
        for lists in (model.recommend(after=sessions), model.recommend(USERS))
    ]
    promised = 0.5 * 16 / 201
    assert max(shares) <= promised
    assert shares[1] > 0.5 * promised  # In a session the next items are too certain to yield.


@pytest.mark.slow
@pytest.mark.parametrize("item", ["3-25", "3-7", "made up"])
@pytest.mark.parametrize("seed", SEEDS)
def test_five_one_row_accounts_start_no_craze(seed, item):
    fakes = pd.DataFrame({"user": list("abcde"), "item": item, "time": ROWS.time.max() + DAY})
    before, after = (
        np.mean([item in names(own) for own in model.recommend(USERS)])
        for model in (trained(seed), r3_keras.update(trained(seed), fakes.assign(rating=5)))
    )
    assert after - before < 0.02


@pytest.mark.slow
def test_rows_with_no_time_do_no_harm():
    """It is a mean of seeds, since rounding alone can move one seed's NDCG by 0.02."""
    rows = ROWS[ROWS.item != "craze"][["user", "item", "time"]]
    is_last = ~rows.duplicated("user", keep="last")
    whole, test, figures = rows[~is_last], rows[is_last], []
    for seed in SEEDS:
        has_time = np.random.default_rng(seed).random(len(whole)) < 0.5
        train = whole.assign(time=whole.time.where(has_time))
        tables = train, train.dropna(), train.drop(columns="time")
        models = [r3_keras.train(table, seed=seed) for table in tables]
        figures.append([r3_keras.evaluate(model, test)["ndcg"]["model"] for model in models])
        # Only a model with times gains from a request's time, so it must also win without that.
        asked_now = r3_keras.evaluate(models[0], test.drop(columns="time"))["ndcg"]["model"]
        figures[-1].append(asked_now)
    default, without_rows, without_times, default_now = np.mean(figures, axis=0)
    assert default >= max(without_rows, without_times)
    assert default_now >= without_times


def test_a_new_user_with_many_rows_on_new_items_is_folded_in(shop):
    account = pd.DataFrame({"user": "keen", "item": np.arange(20_000), "rating": 5})
    model = r3_keras.update(shop, account)
    assert 4.5 < model.predict(["keen"], ["0"])[0] <= 5
    assert model.predict(["u1"], ["1-1"]) == shop.predict(["u1"], ["1-1"])


def test_one_account_that_repeats_a_basket_steers_no_one(grocer):
    orders = helpers.grocer()
    again = pd.DataFrame(
        {"order": np.repeat(np.arange(2000), 2), "item": ["chips1", "dip2"] * 2000}
    )
    model = r3_keras.update(grocer, again.assign(user="bot", time=orders.time.max()))
    assert names(model.recommend(cart=[["chips1"]], k=1)[0]) == ["dip1"]
    assert "dip2" not in names(model.recommend(k=3)[0]) or "dip2" in names(grocer.recommend(k=3)[0])
