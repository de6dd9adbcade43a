"""The log keeps every row; held-out rows shape no model; and a request's time means one thing."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import r3_keras
from r3_keras.api.dataset import Dataset
from r3_keras.api.plan import Plan
from r3_keras.text import corpus
from tests.helpers import DAY, names, train_ratings

ONE_EPOCH = r3_keras.Lists(epochs=1, width=8)


def test_the_model_keeps_every_row_and_the_ratings_see_the_latest(frame, quick, model, tmp_path):
    earlier = frame[:200].assign(time=frame.time[:200] - DAY, rating=1, text="")
    train_ratings(pd.concat([frame, earlier, earlier]), preset=quick).save(tmp_path / "m")
    repeated, pairs = r3_keras.load(tmp_path / "m"), (frame.user, frame.item)
    assert len(repeated.history.events) == repeated.info["data"]["rows"] == len(frame) + 400
    assert repeated.history.latest.fingerprint == model.history.events.fingerprint
    assert np.array_equal(repeated.predict(*pairs), model.predict(*pairs))


def test_an_update_logs_repeats_once_and_a_purchase_never_replaces_a_rating(shop, rows):
    again = pd.concat([rows[:1]] * 2).assign(rating=np.nan, time=rows.time.max())
    updated = r3_keras.update(shop, again)
    assert len(updated.history.events) == len(shop.history.events) + 2
    assert updated.history.latest.fingerprint == shop.history.latest.fingerprint
    assert r3_keras.update(updated, again) is updated
    assert r3_keras.update(shop, rows) is shop


@pytest.fixture(scope="module")
def parts(rows):
    rows = rows[:2400].drop_duplicates(["user", "item"])
    is_last = ~rows.duplicated("user", keep="last") & (rows.item != "craze")
    return rows[~is_last], rows[is_last]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_ratings_and_text_of_validation_rows_cannot_reach_the_lists(parts, seed):
    train, held = parts
    scrambled = held.assign(rating=1, text="leak leak " + held.item)
    first, second = (
        r3_keras.train(train, validation=given, task="lists", lists=ONE_EPOCH, seed=seed)
        for given in (held, scrambled)
    )
    assert np.array_equal(first.lists.vectors, second.lists.vectors)
    assert first.recommend(train.user[:50]) == second.recommend(train.user[:50])


@pytest.mark.slow
def test_validation_rows_make_the_lists_choices_and_nothing_else(parts):
    """With one epoch and no text, only the re-ranker is left to choose."""
    train, held = parts
    others = held.assign(item=np.roll(held.item, 3), time=held.time + 900 * DAY)
    first, second = (
        r3_keras.train(train, validation=given, task="lists", lists=ONE_EPOCH, text="none").lists
        for given in (held, others)
    )
    assert not np.array_equal(first.reranker.linear, second.reranker.linear)
    for name in ("vectors", "counts", "half_lives", "window"):
        assert np.array_equal(getattr(first, name), getattr(second, name)), name
    assert np.array_equal(first.followers.weights, second.followers.weights)


def test_held_out_text_is_in_no_first_fits_vocabulary(rows):
    own_word = [f"w{n} w{n} {text}" for n, text in enumerate(rows.text)]
    dataset = Dataset.read(Plan.of("plus"), rows.assign(text=own_word))
    holdouts = dataset.for_ratings(), dataset.for_lists()
    for data, shared in zip(holdouts, corpus.share(*holdouts), strict=True):
        vocabulary = set(corpus.of(shared.train).tokens.vocabulary)
        trained, every = (
            {text.split()[0] for text in part.texts.strings()} for part in (data.train, data.final)
        )
        assert len(every - trained) > 100 and not (every - trained) & vocabulary
        assert len(trained & vocabulary) > 0.9 * len(trained)


@pytest.mark.slow
def test_lists_go_by_the_stated_scale(parts):
    good = parts[0][parts[0].rating > 1]
    stated = r3_keras.train(good, scale=(1, 5), task="lists", lists=ONE_EPOCH, text="none")
    unrated = r3_keras.train(good.drop(columns="rating"), lists=ONE_EPOCH, text="none")
    assert stated.lists.window.weights(np.array([4.0, 5, 1])) == pytest.approx([1, 1, 0.1])
    assert np.array_equal(stated.lists.vectors, unrated.lists.vectors)


def test_forgetting_the_newest_rows_takes_back_their_time(shop, rows):
    late = pd.DataFrame({"user": ["x", "y"], "item": "1-1", "time": rows.time.max() + 400 * DAY})
    updated = r3_keras.update(shop, late)
    forgotten = r3_keras.forget(updated, users=["x", "y"])
    assert updated.lists.window != shop.lists.window == forgotten.lists.window
    np.testing.assert_allclose(forgotten.lists.counts, shop.lists.counts, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("by", ["next", "rating"])
def test_a_past_time_hides_only_what_the_user_had_by_then(shop, rows, by):
    own = rows[rows.user == "u3"]
    listed = set(names(shop.recommend(["u3"], 999, at=own.time.iloc[1], by=by)[0]))
    assert set(shop.items.strings()) - listed == set(own.item[:2])


@pytest.mark.parametrize(
    ("number", "date"), [(2020, "2020-01-01"), (20191001, "2019-10-01"), (43739, "2019-10-01")]
)
def test_a_number_is_the_same_time_in_a_request_and_in_a_file(shop, number, date):
    in_file = r3_keras.read(pd.DataFrame({"user": ["a"], "item": "b", "time": number})).times
    assert in_file == pd.Timestamp(date).timestamp()
    expected = shop.recommend(["u1"], at=date)
    assert shop.recommend(["u1"], at=number) == shop.recommend(["u1"], at=str(number)) == expected
    assert expected != shop.recommend(["u1"], at="1970-01-01")


def test_a_holdouts_validation_rows_have_no_text(split):
    assert dataclasses.replace(split.data, validation=split.data.train).validation.texts is None
