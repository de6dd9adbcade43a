import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

import r3_keras
from r3_keras.evaluation import metrics
from r3_keras.lists import inputs
from r3_keras.reading import catalogues, options
from r3_keras.text import item_terms
from tests import helpers
from tests.helpers import names

TABLE = pd.DataFrame(
    {
        "asin": ["b", "a", "c", "a"],
        "title": ["Blue tea pot", "Old", "", "Red tea cup"],
        "categories": [[["Home", "Tea"]], [], [["Garden"]], [["Home", "Cups"], ["Gifts"]]],
        "genres": ["x|y", "", "y", "z"],
        "price": ["$1,299.00", "", "see below", "4.5"],
        "brand_id": [7, 8, 8, 7],
        "embedding": [[0.5, 1.0], [0.0, 0.0], None, [1.5, 0.0]],
        "imUrl": ["http://x/1.jpg"] * 4,
        "average_rating": [4.5, 3.0, 2.0, 1.0],
    }
)
WRITERS = {
    "a.csv": lambda p: TABLE.to_csv(p, index=False),
    "a.parquet": TABLE.to_parquet,
    "a.jsonl": lambda p: TABLE.to_json(p, orient="records", lines=True),
    "meta.json": lambda p: p.write_text("\n".join(map(repr, TABLE.to_dict("records")))),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_field_reads_alike_from_every_form(name, tmp_path):
    WRITERS[name](tmp_path / name)
    read = catalogues.read(tmp_path / name, options.Options())
    assert read.items.strings() == ["a", "b", "c"]
    kinds = ["text", "category", "category", "number", "category", "vector", "unused", "unused"]
    assert {f.name: f.kind for f in read.fields} == dict(zip(TABLE.columns[1:], kinds, strict=True))
    assert read.field("categories").strings() == ["Home|Cups|Gifts", "Home|Tea", "Garden"]
    np.testing.assert_equal(read.field("price").numbers, [4.5, 1299, np.nan])
    np.testing.assert_equal(read.field("embedding").numbers, [[1.5, 0], [0.5, 1], [np.nan] * 2])
    conditions = {
        "genres=Y": "bc",
        "genres!=y": "a",
        "price<5": "a",
        "PRICE >= 4.5": "ab",
        "brand_id=8": "c",
    }
    assert {c: "".join(read.items.strings(read.matches(c))) for c in conditions} == conditions
    encoding = item_terms.fit(read)
    assert {term[2:] for term in encoding.vocabulary.split()[:4]} == {"tea", "home", "y", "7"}
    features = item_terms.encode(dataclasses.replace(read, encoding=encoding))
    np.testing.assert_allclose(features.terms.power(2).sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(features.vectors * 2**0.5, [[1, -1], [-1, 1], [0, 0]], atol=1e-6)


@pytest.mark.parametrize("where", ["colour=red", "price=cheap", "title<3", "price"])
def test_a_wrong_condition_is_an_error(shop, where):
    with pytest.raises(r3_keras.InputError):
        shop.recommend(["u1"], where=where)


def test_conditions_apply_before_the_top_k(shop):
    expected = {"7-0", "7-1", "7-2"}
    where = ["genres=aisle7", "price<3"]
    assert set(names(shop.recommend(["u1"], 3, where=where)[0])) == expected
    assert set(names(shop.recommend(["u1"], 3, where=where, by="rating")[0])) == expected
    assert set(names(shop.similar(["1-1"], 3, where=where)[0])) == expected


def test_inspect_shows_the_join_and_none_is_an_error(r3, rows, tmp_path):
    rows.to_csv(tmp_path / "a.csv")
    helpers.shop_items(range(20, 27)).to_csv(tmp_path / "i.csv", index=False)
    facts = json.loads(
        r3("inspect", tmp_path / "a.csv", "--items", tmp_path / "i.csv", "--json")[1]
    )
    columns = {"title": "text", "genres": "category", "price": "number"}
    assert facts["catalogue"] == {
        "id_column": "item",
        "items": 56,
        "joined": 40,
        "new": 16,
        "columns": columns,
    }
    with pytest.raises(r3_keras.InputError, match="No ID of the catalogue"):
        r3_keras.train(rows, items=TABLE)


@pytest.fixture(scope="module")
def browsed(quick):
    """People pick at random within a kind, whose quality sets the stars. Vectors tell the kind."""
    rng = np.random.default_rng(0)
    kinds = np.repeat(np.arange(900) % 20, 4)
    rows = pd.DataFrame(
        {"user": np.repeat(np.arange(900), 4), "item": kinds + 20 * rng.integers(0, 30, 3600)}
    )
    rows["rating"] = 3 + (rows.item % 40 < 20) + rng.integers(-1, 2, 3600)
    items = pd.DataFrame({"item": range(680), "make": [f"m{n % 40 < 20}" for n in range(680)]})
    items["vector"] = list(np.eye(20)[items.item % 20] + 0.1 * rng.normal(size=(680, 20)))
    return r3_keras.train(rows, items=items[:620], preset=quick), items


@pytest.mark.slow
def test_new_items_get_stars_neighbours_and_a_fair_chance(browsed, tmp_path):
    before, items = browsed
    assert before.knows(items=[610, 630])[1].tolist() == [True, False]
    model = r3_keras.update(before, items=items[620:], out=tmp_path / "m")
    new = np.arange(600, 680)
    errors = model.predict(["?"] * 80, new) - (3 + (new % 40 < 20))
    assert metrics.rmse(errors) < 0.25
    assert np.array_equal(
        model.predict(["1"] * 600, range(600)), before.predict(["1"] * 600, range(600))
    )
    alike = [
        int(other) % 20 == item % 20
        for item, own in zip(new, model.similar(new, 3), strict=True)
        for other in names(own)
    ]
    assert np.mean(alike) > 0.9
    listed = np.array([[int(item) for item in names(own)] for own in model.recommend(range(900))])
    assert 0.02 < (listed >= 600).mean() < 0.25
    assert np.mean((listed % 20 == np.arange(900)[:, None] % 20)[listed >= 600]) > 0.9


def test_changed_fields_move_an_item_and_change_back(browsed):
    model, items = browsed
    changed = r3_keras.update(model, items=items[25:26].assign(item=5)[["item", "make"]])
    assert changed.predict(["?"], [5]) < model.predict(["?"], [5]) - 0.3
    assert changed.catalogue.field("make").strings(changed.items.rows([5])) == ["mFalse"]
    back = r3_keras.update(changed, items=items[5:6])
    np.testing.assert_allclose(back.lists.vectors, model.lists.vectors, atol=1e-5)
    assert back.predict(["?"], [5]) == pytest.approx(model.predict(["?"], [5]), abs=0.02)


def test_useless_fields_are_kept_only_if_they_win_on_validation(frame, quick, model):
    kinds = np.random.default_rng(0).integers(0, 30, frame.item.nunique())
    items = pd.DataFrame({"item": frame.item.unique(), "kind": [f"k{n}" for n in kinds]})
    figures = helpers.train_ratings(frame, items=items, preset=quick).info["validation"]
    assert figures["rmse_without_fields"] == model.info["validation"]["rmse"] >= figures["rmse"]


@pytest.mark.slow
def test_fields_that_the_lists_drop_still_find_a_new_items_like(frame, monkeypatch):
    monkeypatch.setattr(inputs.Inputs, "sources", inputs.Sources(text=False, fields=False))
    items = pd.DataFrame({"item": frame.item.unique()})
    items["kind"] = [f"k{n % 30}" for n in items.index]
    before = r3_keras.train(frame, items=items, text="none", lists=r3_keras.Lists(epochs=1))
    assert not before.facts.lists.uses_fields
    model = r3_keras.update(before, items=pd.DataFrame({"item": ["a", "b"], "kind": ["k7", None]}))
    described, blank = model.similar(["a", "b"])
    assert (set(names(described)), blank) == (set(items.item[items.kind == "k7"]), [])


@pytest.mark.parametrize("content", ["", "user,item,rating\n", None])
def test_a_night_with_no_rows_is_no_error(r3, shop, shop_folder, tmp_path, content):
    files = [] if content is None else [tmp_path / "a.csv"]
    (tmp_path / "a.csv").write_text(content or "")
    assert r3("update", shop_folder, *files, "--out", tmp_path / "m")[0] == 0
    assert r3_keras.load(tmp_path / "m").recommend(["u1"]) == shop.recommend(["u1"])
