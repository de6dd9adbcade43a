import dataclasses
import functools
import html.parser

import numpy as np
import pandas as pd
import pytest

import r3_keras
from r3_keras.evaluation import metrics
from tests.helpers import train_ratings


@pytest.fixture(scope="module")
def paper_model(frame):
    return train_ratings(frame, preset=r3_keras.R3.paper(epochs=6, learning_rate=0.01, l2=5.0))


@pytest.fixture(params=["model", "paper_model"])
def either(request):
    return request.getfixturevalue(request.param)


def test_untouched_ids_stay_and_a_second_update_changes_nothing(either, frame, tmp_path):
    news = pd.concat(
        [
            frame[:3].assign(user="a-much-longer-new-user-ID"),
            frame[3:6].assign(item="new"),
            frame[frame.rating == 5][9:12].assign(rating=1),
        ]
    )
    r3_keras.update(either, news).save(tmp_path / "m")
    once = r3_keras.load(tmp_path / "m")
    untouched = frame[~frame.user.isin(news.user) & ~frame.item.isin(news.item)]
    pairs = [*untouched.user, "?"], [*untouched.item, "?"]
    assert np.array_equal(once.predict(*pairs), either.predict(*pairs))
    assert all(known.all() for known in once.knows(news.user, news.item))
    assert (once.predict(news.user, news.item) < either.predict(news.user, news.item))[6:].all()
    assert once.info["data"]["rows"] == len(frame) + 9
    assert len(once.history.latest) == len(frame) + 6
    assert not {item for item, _ in once.recommend(news.user[:1], 999)[0]} & set(news.item[:3])
    assert r3_keras.update(once, news) is once


def test_a_rating_that_is_no_surprise_barely_moves_its_ids(either, frame):
    busiest = frame[frame.user == frame.user.mode()[0]]
    row = busiest[busiest.time == busiest.time.max()][:1]
    updated = r3_keras.update(either, row.assign(time=row.time + 1))
    np.testing.assert_allclose(
        updated.predict(frame.user, frame.item), either.predict(frame.user, frame.item), atol=2e-3
    )


def test_an_older_rating_changes_no_prediction_and_one_off_the_scale_refused(model, frame):
    updated, pairs = (
        r3_keras.update(model, frame[:9].assign(rating=1, time=5)),
        (frame.user, frame.item),
    )
    assert np.array_equal(updated.predict(*pairs), model.predict(*pairs))
    assert updated.history.latest.fingerprint == model.history.latest.fingerprint
    with pytest.raises(r3_keras.InputError, match="off the scale of 1 to 5"):
        r3_keras.update(model, frame[:9].assign(rating=7))


@pytest.mark.parametrize("side", ["user", "item"])
def test_folding_in_comes_close_to_retraining(quick, side):
    rows = (
        r3_keras.Sample(rows=12_000, users=1000, items=400)
        .table()
        .to_pandas()
        .drop_duplicates(["user", "item"])
    )
    train, test = rows[:7000], rows[7000:]
    withheld = rows[side].drop_duplicates().sort_values()[::7]
    news, test = train[train[side].isin(withheld)], test[test[side].isin(withheld)]
    before = train_ratings(train.drop(news.index), preset=quick)
    models = (
        before,
        r3_keras.update(before, news.drop(columns="text")),
        r3_keras.update(before, news),
        train_ratings(train, preset=quick),
    )
    unknown, no_text, folded, retrained = (
        metrics.rmse(m.predict(test.user, test.item) - test.rating) for m in models
    )
    assert folded < no_text < unknown
    assert folded < 1.01 * retrained


def test_a_new_users_predictions_rise_with_their_ratings(model, frame):
    for start in range(0, 50, 10):
        rows = frame.drop_duplicates("item")[start : start + 5].assign(user="new")
        items = frame.item.unique()
        means = [
            r3_keras.update(model, rows.assign(rating=stars))
            .predict(["new"] * len(items), items)
            .mean()
            for stars in range(1, 6)
        ]
        assert (np.diff(means) > 0.1).all()


def test_the_order_and_size_of_batches_do_not_matter(quick, frame):
    frame = frame.sort_values("time")
    known = frame[:2000][
        ~frame.user[:2000].isin(frame.user[-40:]) & (frame.item[:2000] != frame.item.iloc[-1])
    ]
    before, news = train_ratings(known, preset=quick), frame.drop(known.index)
    days = [news[at::4] for at in range(4)]
    at_once, forwards, backwards = (
        functools.reduce(r3_keras.update, batches, before).predict(frame.user, frame.item)
        for batches in ([news], days, days[::-1])
    )
    assert np.abs(at_once - before.predict(frame.user, frame.item)).max() > 0.5
    np.testing.assert_allclose([forwards, backwards], [at_once] * 2, atol=1e-4)


def test_a_reviews_text_counts_once(model, frame):
    """A new ID with the rows of a known one starts from a typical prior plus its own text alone."""
    rows = frame[frame.user == frame.user.mode()[0]]
    stored = r3_keras.update(model, rows.assign(user="twin")).parts.ratings.solver.get().user
    original = model.users.rows(rows.user[:1])[0]
    np.testing.assert_allclose(stored.text_sums[-1], stored.text_sums[original], atol=2e-3)
    assert stored.text_counts[-1] == stored.text_counts[original]
    np.testing.assert_allclose(stored.base_priors[-1], stored.base_priors[:-1].mean(0), atol=1e-6)


def test_a_custom_prior_is_never_silently_left_out(frame, quick):
    @dataclasses.dataclass(frozen=True)
    class Parity:
        def features(self, reviews, visible):
            return {"item": np.arange(len(reviews.items))[:, None] % 2}

    model = train_ratings(frame[9:], preset=quick, regularizers=[Parity()])
    assert r3_keras.update(model, frame[:9]).info["data"]["rows"] == len(frame)
    with pytest.raises(r3_keras.InputError, match="prior Parity cannot describe"):
        r3_keras.update(model, frame[:1].assign(item="new"))


def test_the_parts_add_up_to_the_prediction(either, frame):
    user, item = frame.user[0], frame.item[0]
    result = r3_keras.explain(either, item, frame, user=user)
    unlinked = dataclasses.replace(either.ratings, link=None, scale=(-99, 99))
    neither, by_user, by_item, both = unlinked.predict(["?", user] * 2, ["?", "?", item, item])
    expected = [neither, by_user - neither, by_item - neither, both - by_user - by_item + neither]
    expected.append(either.predict([user], [item])[0] - both)
    expected[2] += expected[0] - frame.rating.mean()
    expected[0] = either.info["data"]["mean_rating"]
    assert list(result.parts.values()) == pytest.approx(expected, abs=1e-5)
    assert r3_keras.explain(either, item).parts["interaction"] == 0
    shown = {"".join(piece for piece, _ in review.pieces) for review in result.reviews}
    assert shown
    assert shown <= set(frame.text[frame.item == item])
    with pytest.raises(r3_keras.InputError, match="does not know the item"):
        r3_keras.explain(either, "?")


def test_review_text_stays_text_in_the_page(either, frame, r3, tmp_path):
    either.save(tmp_path / "m")
    nasty = (
        "sturdy flimsy &lt;script&gt;alert(1)&lt;/script&gt; <img src=x onerror=alert(1) \x1b[2J"
    )
    frame[:1].assign(text=nasty).to_csv(tmp_path / "a.csv")
    command = ["explain", tmp_path / "m", "--item", frame.item[0], "--reviews", tmp_path / "a.csv"]
    assert "\x1b" not in r3(*command)[1]
    assert r3(*command, "--html", tmp_path / "a.html")[0] == 0
    parser, tags, text = html.parser.HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), text.append
    parser.feed((tmp_path / "a.html").read_text())
    assert not {"script", "img"} & tags
    assert "<script>alert(1)</script>" in "".join(text)
