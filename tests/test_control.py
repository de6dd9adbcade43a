"""A shop's control of its lists, of which model goes live, and of what a model remembers."""

import collections
import errno
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import r3_keras
from r3_keras.model import listings, pages
from r3_keras.numerics import top
from tests import helpers
from tests.helpers import names

ITEMS = helpers.shop_items()


def every_list(model, user="u1"):
    return [
        set(names(found[0]))
        for found in (
            model.recommend([user], 300, include_rated=True),
            model.recommend([user], 300, include_rated=True, by="rating"),
            model.similar(["craze"], 300),
        )
    ]


def test_a_complete_catalogue_says_what_may_be_listed(shop, tmp_path, r3):
    shop.save(path := tmp_path / "m")
    ITEMS[ITEMS.item != "1-5"].to_csv(items := tmp_path / "i.csv", index=False)
    log = r3("update", path, "--items", items, "--out", path)[2]
    assert "lacks 2 of the 201 items" in log and "--complete" in log
    assert all("1-5" in listed for listed in every_list(r3_keras.load(path)))
    assert r3("update", path, "--items", items, "--complete", "--out", path)[0] == 0
    model, on_sale = r3_keras.load(path), set(ITEMS.item) - {"1-5"}
    assert every_list(model) == [on_sale] * 3
    assert model.recommend(after=[["1-5"]])[0][0][0] == "1-6"
    later = r3_keras.update(model, pd.DataFrame({"user": ["u1"], "item": "postage"}))
    assert every_list(r3_keras.forget(later, items=["0-0"])) == [on_sale - {"0-0"}] * 3
    assert (
        every_list(r3_keras.update(later, items=ITEMS[ITEMS.item == "1-5"]))
        == [set(ITEMS.item)] * 3
    )
    for wrong in ({}, {"items": ITEMS[:0]}):
        with pytest.raises(r3_keras.InputError):
            r3_keras.update(model, complete=True, **wrong)


def test_training_takes_a_complete_catalogue_too(rows, quick, tmp_path):
    model = helpers.train_ratings(rows, items=ITEMS[:50], complete=True, preset=quick)
    assert set(names(model.recommend(["?"], 300)[0])) == set(ITEMS.item[:50])
    r3_keras.export(model, tmp_path / "t", format="tables")
    assert pd.read_parquet(tmp_path / "t/items.parquet").on_sale.sum() == 50


def test_either_value_and_a_condition_that_nothing_meets(shop, shop_folder, r3):
    def aisles(where):
        return {item[0] for item in names(shop.recommend(k=300, where=where)[0])}

    assert aisles("genres=aisle1|aisle2") == {"1", "2"}
    assert aisles("genres!=aisle1|aisle2") == set("034567c")
    with pytest.warns(listings.RequestWarning, match="No item meets"):
        assert shop.recommend(where="genres=a,b")[0].unmet_conditions == ["genres=a,b"]
    assert 'with "|"' in r3("recommend", shop_folder, "--where", "genres=aisle1,aisle2")[2]


def test_unknown_items_are_reported(shop):
    with pytest.warns(listings.RequestWarning, match="unknown_items"):
        found = shop.recommend(
            after=[["1,3114", "1-1"], []], cart=[[], ["x"]], candidates=["2-2", 7]
        )
    assert [own.unknown_items for own in found] == [["1,3114", "7"], ["x", "7"]]
    assert not shop.recommend(after=[["1-1"]])[0].unknown_items


@pytest.fixture(scope="module")
def branded(shop):
    rng = np.random.default_rng(0)
    brands = [f"b{item[0]}" if item[-2:] != "-9" else "" for item in ITEMS.item]
    tags = ["|".join(rng.choice(list("abcdefghijkl"), 2, replace=False)) for _ in brands]
    return r3_keras.update(shop, items=ITEMS[["item"]].assign(brand=brands, tags=tags))


@pytest.mark.parametrize("caps", [{}, {"brand": 1}, {"brand": 3, "tags": 4}])
@pytest.mark.parametrize("way", ["next", "rating", "similar"])
def test_pages_add_up_to_one_list_that_keeps_its_caps(branded, monkeypatch, caps, way):
    monkeypatch.setattr(pages, "_FIRST_DEPTH", 4)

    def lists(k, **more):
        if way == "similar":
            return branded.similar(["1-1", "?", "craze"], k, **more)
        return branded.recommend(["u1", "?", "u2"], k, by=way, **more)

    paged = [lists(7, offset=offset, at_most=caps) for offset in range(0, 210, 7)]
    for at, whole in enumerate(lists(300, show=list(caps))):
        counts, expected = collections.Counter(), []
        for item, _, *cells in whole:
            own = [
                (f, v) for f, cell in zip(caps, cells, strict=True) for v in cell.split("|") if v
            ]
            if all(counts[key] < caps[key[0]] for key in own):
                counts.update(own)
                expected.append(item)
        assert [item for page in paged for item in names(page[at])] == expected


def test_ties_fall_alike_in_short_and_long_lists():
    scores = np.random.default_rng(0).integers(0, 3, (2, 5000)).astype(np.float32)
    for k in (1, 10, 2000):
        expected = np.argsort(-scores, axis=1, kind="stable")[:, :k].ravel()
        assert np.array_equal(top.best(scores, k)[1], expected)


def test_the_command_caps_pages_and_names_its_model(branded, tmp_path, r3):
    branded.save(tmp_path / "m")
    flags = ["--user", "u1", "-k", "2", "--offset", "3", "--at-most", "brand=1", "--flag-model"]
    rows = [line.split(",") for line in r3("recommend", tmp_path / "m", *flags)[1].splitlines()[1:]]
    items = names(branded.recommend(["u1"], 5, at_most="brand=1")[0])[3:]
    assert [[row[1], row[2], row[4]] for row in rows] == [
        ["4", items[0], branded.name],
        ["5", items[1], branded.name],
    ]
    assert json.loads(r3("info", tmp_path / "m")[1])["name"] == branded.name
    assert r3_keras.forget(branded, users=["u1"]).name is None


def test_a_stump_does_not_replace_the_model(r3, frame, folder, tmp_path):
    path = shutil.copytree(folder, tmp_path / "m")
    frame[:200].to_csv(stump := tmp_path / "a.csv")
    command = "train", stump, "--task=ratings", "--out", path
    status, _, log = r3(*command)
    assert (status, "--force" in log, "Solving" in log) == (2, True, False)
    assert r3_keras.load(path).name == r3_keras.load(folder).name
    assert r3(*command, "--force")[0] == r3(*command)[0] == 0
    assert r3_keras.load(path).info["data"]["rows"] == 200


def test_a_clearly_worse_model_fails_the_comparison(r3, rows, quick, tmp_path):
    is_last = ~rows.duplicated("user", keep="last")
    rows[is_last].to_csv(test := tmp_path / "test.csv")
    for name, train in {"good": rows[~is_last], "bad": rows[~is_last][:150], "all": rows}.items():
        helpers.train_ratings(train, preset=quick, out=tmp_path / name)

    def compare(new, old):
        status, out, log = r3(
            "evaluate", tmp_path / new, test, "--against", tmp_path / old, "--json"
        )
        return status, json.loads(out)["against"] if out else log

    status, worse = compare("bad", "good")
    assert (status, worse["rmse"]["is_worse"]) == (1, True)
    rmse = worse["rmse"]
    assert 0 < rmse["low"] < rmse["difference"] == pytest.approx(rmse["new"] - rmse["old"])
    status, same = compare("good", "good")
    assert (status, same["rmse"]["high"], same["ndcg"]["low"]) == (0, 0, 0)
    status, log = compare("all", "good")
    assert (status, "new to both" in log) == (2, True)


def test_worse_lists_fail_it_too(shop, r3, shop_folder, tmp_path):
    later = (
        helpers.shop(200, seed=1).assign(user=lambda rows: "n" + rows.user).drop(columns="rating")
    )
    is_last = ~later.duplicated("user", keep="last")
    later[is_last].to_csv(test := tmp_path / "test.csv")
    r3_keras.update(shop, later[~is_last], out=tmp_path / "fresh")
    status, out, _ = r3("evaluate", shop_folder, test, "--against", tmp_path / "fresh")
    assert (status, "95% interval -" in out) == (1, True)
    assert r3("evaluate", tmp_path / "fresh", test, "--against", shop_folder)[0] == 0


def test_forgetting_an_unknown_id_is_an_error(r3, shop_folder, tmp_path):
    status, out, log = r3("forget", shop_folder, "--user", "u1", "u1x", "--out", tmp_path / "m")
    assert (status, out, "'u1x'" in log, (tmp_path / "m").exists()) == (2, "", True, False)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("way", ["train", "update"])
def test_forgotten_accounts_lose_their_hold_on_the_stars(quick, way, seed):
    rows = helpers.shop(seed=seed)
    fakes = pd.DataFrame({"user": [f"f{n}" for n in range(100)], "item": "1-1", "rating": 1})
    fakes = fakes.assign(time=rows.time.max(), text="awful broken junk")
    clean = helpers.train_ratings(rows, preset=quick, seed=seed)
    if way == "train":
        attacked = helpers.train_ratings(pd.concat([rows, fakes]), preset=quick, seed=seed)
    else:
        attacked = r3_keras.update(clean, fakes)
    models = clean, attacked, r3_keras.forget(attacked, users=fakes.user)
    before, during, after = (m.predict(rows.user[:600], ["1-1"] * 600).mean() for m in models)
    assert during < before - 0.5
    assert after == pytest.approx(before, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"lists": r3_keras.Lists(epochs=1)},
        {"preset": "paper", "task": "ratings", "epochs": 1, "l2": 1e-4, "offsets": False},
    ],
)
def test_only_words_that_several_people_wrote_are_stored(tmp_path, settings):
    rows = helpers.shop(200)
    rows = pd.concat([rows, rows[rows.user == "u1"].assign(time=lambda own: own.time + 1)])
    rows.loc[rows.user == "u1", "text"] += " zebediah"
    r3_keras.train(rows, out=tmp_path / "m", **settings)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "m").iterdir())
    assert (b"kind1" in stored, b"zebediah" in stored) == (True, False)


def test_saving_keeps_the_permissions(shop_folder, tmp_path):
    path = shutil.copytree(shop_folder, tmp_path / "m")
    modes = {"model": 0o640, "history": 0o600}
    for file in path.iterdir():
        file.chmod(modes.get(file.stem.split("-")[0], 0o660))
    r3_keras.forget(path, users=["u1"], out=path)
    for file in path.iterdir():
        assert file.stat().st_mode & 0o777 == modes.get(file.stem.split("-")[0], 0o660)


def test_no_lock_and_no_memory_are_each_one_line(r3, shop_folder, tmp_path, monkeypatch):
    def no_lock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    command = "forget", shop_folder, "--user=u1", "--out", tmp_path / "m"
    with monkeypatch.context() as patch:
        patch.setattr("fcntl.flock", no_lock)
        status, _, log = r3(*command)
    assert (status, log.count("\n"), "gives no locks" in log) == (1, 1, True)
    monkeypatch.setattr(r3_keras.Model, "save", lambda *_: np.empty(2**60, np.uint8))
    status, _, log = r3(*command)
    assert (status, log.count("\n"), "out of memory" in log) == (1, 1, True)
