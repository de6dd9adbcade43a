"""Lists from orders: buying again, carts, their reasons, and their evaluation."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from fastapi import testclient

import r3_keras
from r3_keras.data import baskets, splits
from r3_keras.lists import followers, recent
from r3_keras.numerics import parallel
from r3_keras.web import app
from tests import helpers
from tests.helpers import DAY, names

ORDERS = helpers.grocer()
OWN = ORDERS.groupby("user").item.agg(set)
STAPLES = ORDERS[ORDERS.item.str.startswith("staple")].groupby("user").item.agg(set)


@pytest.fixture(scope="module")
def grocer_folder(grocer, tmp_path_factory):
    grocer.save(path := tmp_path_factory.mktemp("models") / "grocer")
    return path


def test_own_items_are_listed_where_people_come_back_and_hidden_where_they_do_not(
    grocer, shop, rows
):
    assert [set(names(own)) for own in grocer.recommend(STAPLES.index, 2)] == STAPLES.tolist()
    had = rows.groupby("user").item.agg(set)
    lists = shop.recommend(had.index, 50)
    assert not any(own & set(names(found)) for own, found in zip(had, lists, strict=True))
    assert (grocer.info["lists"]["lists_again"], shop.info["lists"]["lists_again"]) == (True, False)
    assert set(names(shop.recommend(["u1"], 50, only="again")[0])) == had["u1"]


@pytest.mark.parametrize("k", [10, 500])
def test_new_and_again_divide_the_items(grocer, k):
    new, again = (names(grocer.recommend(["u3"], k, only=only)[0]) for only in ("new", "again"))
    assert set(again) <= OWN["u3"] and not set(new) & OWN["u3"]
    assert (len(new), len(again)) == (min(k, 100 - len(OWN["u3"])), min(k, len(OWN["u3"])))
    assert grocer.recommend(["stranger"], only="again") == [[]]
    assert names(grocer.recommend(["u3"], k)[0])[:5] == names(grocer.recommend(["u3"], 5)[0])


def test_the_item_being_looked_at_is_not_listed_unless_asked_for(grocer):
    first, last = STAPLES["u0"]
    listed = names(grocer.recommend(["u0"], 500, after=[[first, last]])[0])
    assert first in listed and last not in listed
    assert last in names(grocer.recommend(["u0"], 500, after=[[last]], include_rated=True)[0])


def test_a_cart_gets_what_goes_with_it_and_never_itself(grocer):
    carts, dips = [[f"chips{n}"] for n in range(30)], [f"dip{n}" for n in range(30)]
    assert [names(own)[0] for own in grocer.recommend(cart=carts, k=1)] == dips
    for found, dip in zip(grocer.recommend(["u0"] * 30, 3, cart=carts), dips, strict=True):
        assert set(names(found)) == STAPLES["u0"] | {dip}
    cart = [*STAPLES["u0"], "chips1"]
    for options in ({}, {"include_rated": True}, {"only": "again"}):
        assert not set(cart) & set(names(grocer.recommend(["u0"], 500, cart=[cart], **options)[0]))
    assert grocer.recommend(cart=[cart]) == grocer.recommend(cart=[cart[::-1] * 2])
    with pytest.raises(r3_keras.InputError, match="cart must hold one list"):
        grocer.recommend(cart=["chips1"])


def test_the_command_and_the_service_give_the_same_lists(r3, grocer, grocer_folder):
    expected = names(grocer.recommend(["u0"], cart=[["chips1", "dip2"]], only="new")[0])
    flags = "--user=u0", "--cart", "chips1", "dip2", "nothing", "--only=new"
    _, out, log = r3("recommend", grocer_folder, *flags)
    assert (pd.read_csv(io.StringIO(out))["item"].tolist(), "'nothing'" in log) == (expected, True)
    asked = {"user": "u0", "cart": ["chips1", "dip2"], "only": "new"}
    batch = {"users": ["u0"], "cart": [asked["cart"]], "only": "new"}
    service = app.create(str(grocer_folder))
    with testclient.TestClient(service, base_url="http://localhost") as client:
        answers = [
            client.get("/recommend", params=asked).json(),
            client.post("/recommend", json=asked).json(),
            client.post("/recommend", json=batch).json()["lists"][0],
        ]
        why = client.get("/explain", params={"item": "dip1", "cart": "chips1"}).json()
    assert [[entry["item"] for entry in answer["items"]] for answer in answers] == [expected] * 3
    assert why["reason"] == "Often bought with chips1"
    assert why["reason"] in r3("explain", grocer_folder, "--item=dip1", "--cart=chips1")[1]


def test_reasons_say_what_is_true(grocer, shop, rows):
    def reason(model, item, **asked):
        return r3_keras.explain(model, item, **asked).reason

    assert reason(grocer, min(STAPLES["u0"]), user="u0") == "You buy this about every 9 days"
    counts = ORDERS[ORDERS.user == "u0"].item.value_counts()
    assert reason(grocer, counts.idxmin(), user="u0") == "You bought this before"
    assert reason(shop, "craze") == "Popular this week"
    assert "week" not in reason(shop, "craze", at=18_100 * DAY)
    assert reason(shop, "2-5", cart=["2-4"]).startswith("Because your cart has")
    for stars, verb in ((5, "liked"), (4, "liked"), (3, "rated")):
        row = pd.DataFrame({"user": ["x"], "item": "2-4", "rating": stars, "time": rows.time.max()})
        assert reason(r3_keras.update(shop, row), "2-5", user="x").startswith(f"Because you {verb}")


def test_a_return_leaves_no_trace_in_a_list(grocer):
    time = ORDERS.time.max()
    bought = pd.DataFrame(
        {"order": ["a"], "user": "x", "item": "chips1", "time": time, "quantity": 2}
    )
    model = r3_keras.update(grocer, bought)
    assert names(model.recommend(["x"], only="again")[0]) == ["chips1"]
    model = r3_keras.update(model, bought.assign(order="Ca", time=time + 1, quantity=-2))
    assert model.recommend(["x"]) == model.recommend(["stranger"])
    assert "chips1" not in r3_keras.explain(model, "dip1", user="x").reason
    assert r3_keras.update(model, ORDERS).info["data"]["rows"] == len(ORDERS) + 2


@pytest.mark.slow
def test_dislikes_and_removals_are_never_wanting_and_a_purchase_beats_a_view():
    rng, users = np.random.default_rng(0), np.arange(300)
    parts = [
        pd.DataFrame({"user": users, "item": item, "event": kind})
        for item, kind in [("hated", "dislike"), ("dropped", "remove_from_cart")]
    ]
    parts += [
        pd.DataFrame({"user": users[:90], "item": "seen", "event": "view"}),
        pd.DataFrame({"user": users[90:150], "item": "bought", "event": "purchase"}),
        pd.DataFrame(
            {"user": np.tile(users, 3), "item": rng.integers(0, 60, 900), "event": "view"}
        ),
    ]
    table = pd.concat(parts).astype(str)
    model = r3_keras.train(table.assign(time=18_000 * DAY + rng.permutation(len(table))))
    listed = names(model.recommend(k=100)[0])
    assert (listed[:2], set(listed[-2:])) == (["bought", "seen"], {"hated", "dropped"})
    assert "hated" not in names(model.recommend(["1"], 100)[0])


def test_evaluation_splits_new_from_again_and_names_rows_in_the_model(r3, grocer_folder, tmp_path):
    later = STAPLES.explode().reset_index().assign(time=ORDERS.time.max() + DAY)
    novel = next(f"dip{n}" for n in range(30) if f"dip{n}" not in OWN["u0"])
    later = pd.concat([later, later[:1].assign(item=novel), later[:1].assign(item="unheard of")])
    pd.concat([later, ORDERS[:8]]).to_csv(tmp_path / "a.csv", index=False)
    figures = json.loads(r3("evaluate", grocer_folder, tmp_path / "a.csv", "--json")[1])
    assert (figures["rows_in_model"], figures["rows_again"], figures["unknown_items"]) == (
        8,
        600,
        1,
    )
    assert list(figures["ndcg"]) == ["model", "most_popular", "recently_popular", "own_items"]
    assert figures["ndcg_again"] == {"model": 1, "own_items": pytest.approx(1, abs=0.01)}
    assert figures["ndcg"]["recently_popular"] < 0.3 and "ndcg_new" in figures
    ORDERS.to_csv(tmp_path / "a.csv", index=False)
    out = r3("evaluate", grocer_folder, tmp_path / "a.csv")[1]
    assert "already in the model" in out and "NDCG" not in out


def test_evaluation_leaves_out_what_the_model_hides(r3, shop_folder, rows, tmp_path):
    rows[:6].assign(time=rows.time.max() + DAY).to_csv(tmp_path / "a.csv", index=False)
    out = r3("evaluate", shop_folder, tmp_path / "a.csv")[1]
    assert "6 rows are of an item that the user has had" in out and "NDCG" not in out


@pytest.mark.slow
def test_one_item_gets_the_category_that_goes_with_it_and_not_what_everyone_buys():
    """Each pair of items is rare, though their kinds always go together; and staples are common."""
    rng, rows = np.random.default_rng(0), []
    kinds = [f"kind{n}" for n in range(20)]
    for order in range(1500):
        first = rng.integers(10)
        items = [f"{kinds[first + step]}-{rng.integers(30)}" for step in (0, 10)]
        items += [f"staple{n}-0" for n in range(6) if rng.random() < 1 / 3]
        rows += [(order, item, 18_000 * DAY + 60 * order) for item in items]
    table = pd.DataFrame(rows, columns=["order", "item", "time"])
    items = pd.DataFrame({"item": table.item.unique()})
    items["category"] = items.item.str.partition("-")[0]
    model = r3_keras.train(table, items=items)
    lists = model.recommend(cart=[[f"{kind}-0"] for kind in kinds], k=1, show=["category"])
    assert [own[0][2] for own in lists] == kinds[10:] + kinds[:10]
    model = r3_keras.update(model, items=pd.DataFrame({"item": ["new"], "category": "kind0"}))
    model = r3_keras.forget(model, items=["kind0-0"])
    assert model.recommend(cart=[["kind1-0"]], k=1, show=["category"])[0][0][2] == "kind11"


@pytest.mark.slow
def test_too_few_orders_to_learn_from_still_put_own_items_first():
    visits = [(f"u{user}", f"p{user}", day * DAY) for user in range(3) for day in (1, 8, 15, 22)]
    table = pd.DataFrame(visits, columns=["user", "item", "time"])
    model = r3_keras.train(table.assign(time=table.time + 18_000 * DAY))
    assert not model.info["lists"]["is_personal"]
    assert [names(own) for own in model.recommend(["u0", "u1", "u2"], 1)] == [
        ["p0"],
        ["p1"],
        ["p2"],
    ]


def test_an_item_is_never_its_own_follower_and_no_place_holds_garbage(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    events = baskets.wanted(splits.as_log(r3_keras.read(ORDERS[:200])), is_ordered=False)
    table, _ = followers.of(events, recent.Window.of(events, (1, 5), is_timed=True))
    is_filled = table.weights != 0
    assert ((table.weights[is_filled] > 1e-6) & (table.weights[is_filled] < 10)).all()
    assert not (table.rows == np.arange(len(table.rows))[:, None])[is_filled].any()
    assert not table.rows[~is_filled].any()


def test_successors_run_one_way_and_followers_both(shop):
    first, second = shop.items.rows(["2-4", "2-5"])

    def weight(table, source, target):
        return table.weights[source][table.rows[source] == target].sum()

    assert weight(shop.lists.successors, first, second) > 0
    assert weight(shop.lists.successors, second, first) == 0
    assert (
        0
        < weight(shop.lists.followers, second, first)
        < weight(shop.lists.followers, first, second)
    )
