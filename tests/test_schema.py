"""A model remembers how its export was read, and reads later files alike."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import r3_keras
from r3_keras.data import times
from tests.helpers import DAY, train_ratings


@pytest.fixture
def trained(frame, quick, tmp_path):
    """Trains on some rows written as CSV, and returns the model's folder."""

    def train(rows, *, csv=None, **settings):
        rows.to_csv(tmp_path / "train.csv", index=False, **csv or {})
        train_ratings(tmp_path / "train.csv", preset=quick, **settings).save(tmp_path / "model")
        return tmp_path / "model"

    return train


@pytest.fixture
def plain(frame):
    return frame[:400].drop(columns="text")


def night(time):
    return pd.DataFrame({"user": ["new"], "item": "thing", "rating": 4, "time": time})


def time_of_new(model):
    log = model.history.events
    return log.times[log.user_ids == "new"].item()


@pytest.mark.parametrize("day", [1816, 20_000, 2020_01_31])
def test_day_numbers_stay_day_numbers(trained, plain, day):
    folder = trained(plain.assign(time=np.linspace(1501, 1815, len(plain)).round()))
    assert time_of_new(r3_keras.update(folder, night(day))) == day
    assert times.of_request(day, r3_keras.load(folder).schema.time_unit) == day


def test_years_stay_years(trained, plain):
    folder = trained(plain.assign(time=1990 + plain.index % 20))
    assert time_of_new(r3_keras.update(folder, night(2020))) == 1577836800


def test_parts_of_one_export_agree_on_day_numbers():
    parts = [night(1799), night(1815)]
    assert r3_keras.read(parts).times.tolist() == [1799, 1815]


@pytest.mark.parametrize(("spelling", "expected"), [("%d/%m/%Y", "03-05"), ("%m/%d/%Y", "05-03")])
def test_an_unclear_date_is_read_as_in_training(trained, plain, spelling, expected):
    folder = trained(plain.assign(time=pd.to_datetime(plain.time, unit="s").dt.strftime(spelling)))
    updated = r3_keras.update(folder, night("05/03/2020"))
    assert time_of_new(updated) == pd.Timestamp(f"2020-{expected}").timestamp()
    assert r3_keras.evaluate(updated, night("05/03/2020"))["rows"] == 1
    # A file that settles its own order, and a flag, both come before what is remembered.
    assert time_of_new(r3_keras.update(folder, night("05/13/2020"))) == 18_395 * DAY
    flagged = r3_keras.update(folder, night("05/03/2020"), date_order="month-first")
    assert time_of_new(flagged) == 18_385 * DAY


def test_named_columns_need_no_flags_again(r3, trained, plain, tmp_path):
    odd = plain.rename(columns={"user": "who", "item": "what", "rating": "mark"})
    folder = trained(odd, user_column="who", item_column="what", rating_column="mark")
    same = tmp_path / "train.csv"
    assert r3("update", folder, same, "--out", folder)[0] == 0
    assert "rmse" in json.loads(r3("evaluate", folder, same, "--json")[1])
    assert pd.read_csv(io.StringIO(r3("predict", folder, same)[1])).known_user.all()
    assert json.loads(r3("info", folder)[1])["schema"]["columns"]["user"] == ["who"]
    # A file with the usual names still reads, and a flag overrules the model.
    assert r3_keras.update(folder, night(1.6e9)).knows(["new"])[0].all()
    other = odd[:1].assign(buyer="someone")
    assert r3_keras.update(folder, other, user_column="buyer").knows(["someone"])[0].all()


def test_the_remembered_column_beats_a_more_usual_name(trained, plain):
    folder = trained(plain.assign(account=plain.user, user="shared"), user_column="account")
    updated = r3_keras.update(folder, night(1.6e9).assign(account="mine"))
    assert updated.knows(["mine", "new"])[0].tolist() == [True, False]


def test_a_column_that_was_left_out_stays_out(trained, plain):
    folder = trained(plain, time_column="none")
    assert np.isnan(time_of_new(r3_keras.update(folder, night(1.6e9))))


def test_a_file_with_no_header_is_read_by_the_names_given_once(trained, plain, tmp_path):
    rows = plain[["item", "user", "rating", "time"]]
    folder = trained(rows, csv={"header": False}, columns="item,user,rating,time")
    (tmp_path / "new.csv").write_text("thing,new,4,1600000000\n")
    assert time_of_new(r3_keras.update(folder, tmp_path / "new.csv")) == 1.6e9
    (tmp_path / "new.csv").write_text("thing,new,4\n")
    with pytest.raises(r3_keras.InputError, match="no header"):
        r3_keras.update(folder, tmp_path / "new.csv")


def test_the_unrated_value_and_the_encoding_are_remembered(trained, plain, tmp_path):
    rows = plain.assign(user="Ł" + plain.user)
    folder = trained(rows, csv={"encoding": "cp1250"}, encoding="cp1250", unrated=0)
    news = pd.concat([night(1.6e9).assign(user="Łukasz"), night(1.6e9).assign(rating=0)])
    for encoding in ("cp1250", "utf-8"):
        news.to_csv(tmp_path / "new.csv", encoding=encoding)
        updated = r3_keras.update(folder, tmp_path / "new.csv")
        assert updated.knows(["Łukasz", "new"])[0].tolist() == [True, False]


def test_a_few_ratings_on_the_models_scale_are_not_taken_for_strays(trained, plain):
    folder = trained(plain.assign(rating=plain.rating * 20))
    few = plain[:60].assign(rating=[20] * 59 + [100])
    with pytest.raises(r3_keras.InputError, match="off the scale"):
        r3_keras.read(few)
    assert r3_keras.evaluate(r3_keras.load(folder), few)["rows"] == 60


def test_a_catalogues_id_column_is_remembered(plain, quick):
    rows = plain.rename(columns={"item": "code"})
    items = pd.DataFrame({"code": rows.code.unique(), "kind": "k"})
    model = train_ratings(rows, items=items, item_column="code", preset=quick)
    assert r3_keras.update(model, items=items.assign(code="z")).knows(items=["z"])[1].all()
