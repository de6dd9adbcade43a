"""Reasons, intervals and forgetting."""

import io

import numpy as np
import pandas as pd
import pytest

import r3_keras
from tests import helpers
from tests.helpers import names


@pytest.mark.parametrize("session", [["2-4", "6-20", "7-1"], ["0-9", "3-3", "5-17"]])
def test_removing_the_named_item_lowers_the_score_most(shop, session):
    item = session[-1][:2] + str(int(session[-1][2:]) + 1)
    why = r3_keras.explain(shop, item, after=session)
    assert why.because[0].item == session[-1]
    assert why.reason.startswith(f"Because you looked at <b>Fine</b> kind{item[0]}")
    assert {f"aisle{item[0]}", f"sort{item[0]}"} <= set(why.because[0].shared)
    assert not {"good", "thing", "yes"} & {*why.because[0].shared, *dict(why.words)}
    for item in names(shop.recommend(after=[session], k=4, exclude=["craze"])[0]):
        ranks = {}
        for gone in session:
            kept = [other for other in session if other != gone]
            ranks[gone] = names(shop.recommend(after=[kept], k=500)[0]).index(item)
        assert (
            max(ranks, key=ranks.get) == r3_keras.explain(shop, item, after=session).because[0].item
        )


def test_the_reason_for_a_users_next_step_is_mostly_their_last_one(shop, rows):
    last = rows.groupby("user").item.last()[lambda items: items != "craze"][:80]
    is_named = []
    for user, item in last.items():
        why = r3_keras.explain(shop, f"{item[0]}-{(int(item[2:]) + 1) % 25}", user=user)
        is_named.append(item in [cause.item for cause in why.because])
    assert np.mean(is_named) > 0.8


def test_explain_by_command(r3, shop_folder, rows, tmp_path):
    rows.to_csv(tmp_path / "a.csv")
    last = rows[rows.user == "u0"].item.iloc[-1]
    item = f"0-{(int(last[2:]) + 1) % 25}"
    out = r3("explain", shop_folder, "--user=u0", "--item", item, "--reviews", tmp_path / "a.csv")[
        1
    ]
    reason = r3_keras.explain(r3_keras.load(shop_folder), item, user="u0").reason
    assert reason.startswith("Because you") and "kind0 piece" in reason and reason in out
    assert f"[number{item[2:]}]" in out
    assert f"{rows.rating.mean():.3f}" in out


def calm_and_erratic(seed):
    """A model of users whose noise is small or large, and test rows of the same users."""
    rng = np.random.default_rng(seed)
    users, items = (
        np.repeat(np.arange(1500), 24),
        np.argsort(rng.random((1500, 60)))[:, :24].ravel(),
    )
    qualities, noise = rng.normal(size=60), rng.normal(size=len(users))
    ratings = qualities[items] + np.where(users % 2, 1.5, 0.3) * noise
    table = pd.DataFrame({"user": users, "item": items, "rating": ratings})
    train, test = table[table.index % 24 < 20], table[table.index % 24 >= 20]
    return helpers.train_ratings(train, rank=1, solves=r3_keras.Solves(sweeps=32)), test


def test_intervals_cover_calm_and_erratic_users_alike_and_beat_one_width(r3, tmp_path):
    runs = [calm_and_erratic(seed) for seed in range(5)]
    for coverage in (0.8, 0.9):
        shares = []
        for model, test in runs:
            predicted, low, high = model.predict(test.user, test.item, interval=coverage)
            is_covered = test.rating.between(low, high)
            shares.append(is_covered.mean())
            # One width would cover all of the calm users' ratings.
            by_kind = is_covered.groupby(test.user % 2).mean().tolist()
            assert by_kind == pytest.approx([coverage] * 2, abs=0.08)
            assert (high - low).mean() < 2 * np.quantile(abs(predicted - test.rating), shares[-1])
        assert np.mean(shares) == pytest.approx(coverage, abs=0.04 / len(runs) ** 0.5)
    news = test[test.user == 1].assign(user="new")
    r3_keras.update(model, news, out=tmp_path / "m")
    pd.concat([test[:3], news]).to_csv(tmp_path / "a.csv")
    written = pd.read_csv(
        io.StringIO(r3("predict", tmp_path / "m", tmp_path / "a.csv", "--interval=0.9")[1])
    )
    assert ((written.low < written.prediction) & (written.prediction < written.high)).all()
    np.testing.assert_allclose(written.high[:3] - written.low[:3], (high - low)[:3], rtol=0.1)
    with pytest.raises(r3_keras.InputError, match="between 0 and 1"):
        model.predict([1], [1], interval=80)


def test_forgetting_removes_an_id_from_every_file(r3, shop, rows, tmp_path):
    secret = pd.DataFrame(
        {"user": "secret-user", "item": ["1-1", "secret-item"], "rating": 5, "text": "kind1"}
    )
    items = helpers.shop_items()[:1].assign(item="secret-item", title="secret title")
    before = r3_keras.update(shop, secret, items=items, out=tmp_path / "m")
    status, out, _ = r3(
        "forget",
        tmp_path / "m",
        "--user",
        "secret-user",
        "u0",
        "--item",
        "secret-item",
        "0-0",
        "--out",
        tmp_path / "m",
    )
    assert (status, "until the next training" in out) == (0, True)
    assert not any(b"secret" in path.read_bytes() for path in (tmp_path / "m").iterdir())
    after = r3_keras.load(tmp_path / "m")
    assert not np.concatenate(after.knows(["u0"], ["0-0"])).any()
    kept = rows[(rows.user != "u0") & (rows.item != "0-0")]
    assert len(after.history.events.item_rows) == after.info["data"]["rows"] == len(kept)
    lost = pd.concat([rows.drop(kept.index), secret])
    same = kept[~kept.user.isin(lost.user) & ~kept.item.isin(lost.item)]
    assert len(same) > 0.9 * len(kept)
    np.testing.assert_array_equal(
        *(m.predict(same.user, same.item, interval=0.8) for m in (before, after))
    )
    assert names(after.recommend(after=[["2-4"]], k=1, exclude=["craze"])[0])[0] in {"2-5", "2-6"}
    assert r3_keras.explain(after, "2-5").words == r3_keras.explain(before, "2-5").words
    old_sizes = {len(before.users), len(before.items), len(before.users) + 1, len(before.items) + 1}
    for part in map(np.load, tmp_path.glob("m/*.npz")):
        assert [name for name in part if part[name].ndim and len(part[name]) in old_sizes] == []
    assert r3_keras.update(after, secret).knows(["secret-user"])[0].all()


def test_forgetting_a_user_takes_back_their_neighbours(shop):
    odd = pd.DataFrame({"user": "x", "item": ["1-1", "7-20"], "rating": 5})
    updated, row = r3_keras.update(shop, odd), shop.items.rows(["1-1", "7-20"])
    for model, is_there in ((updated, True), (r3_keras.forget(updated, users=["x"]), False)):
        table = model.lists.followers
        assert (row[1] in table.rows[row[0]][table.weights[row[0]] > 0]) == is_there
