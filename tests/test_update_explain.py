import html.parser

import numpy as np
import pandas as pd
import pytest

import r3_keras
from r3_keras.evaluation import metrics


@pytest.fixture(scope="module")
def paper_model(frame):
    return r3_keras.train(frame, preset=r3_keras.R3.paper(epochs=6, learning_rate=0.01, l2=5.0))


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
    assert once.info["data"]["rows"] == len(frame) + 6
    assert not {item for item, _ in once.recommend(news.user[:1], 999)[0]} & set(news.item[:3])
    twice = r3_keras.update(once, news)
    assert np.array_equal(
        twice.predict(frame.user, frame.item), once.predict(frame.user, frame.item)
    )


def test_a_rating_that_is_no_surprise_barely_moves_its_ids(either, frame):
    busiest = frame[frame.user == frame.user.mode()[0]]
    row = busiest[busiest.time == busiest.time.max()][:1]
    updated = r3_keras.update(either, row.assign(time=row.time + 1))
    np.testing.assert_allclose(
        updated.predict(frame.user, frame.item), either.predict(frame.user, frame.item), atol=2e-3
    )


def test_an_older_rating_is_ignored_and_one_off_the_scale_refused(model, frame):
    assert r3_keras.update(model, frame[:9].assign(rating=1, time=5)) is model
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
    before = r3_keras.train(train.drop(news.index), preset=quick)
    models = (
        before,
        r3_keras.update(before, news.drop(columns="text")),
        r3_keras.update(before, news),
        r3_keras.train(train, preset=quick),
    )
    unknown, no_text, folded, retrained = (
        metrics.rmse(m.predict(test.user, test.item) - test.rating) for m in models
    )
    assert folded < no_text < unknown
    assert folded < 1.01 * retrained


def test_the_parts_add_up_to_the_prediction(either, frame):
    user, item = frame.user[0], frame.item[0]
    result = r3_keras.explain(either, item, frame, user=user)
    assert sum(result.parts.values()) == pytest.approx(either.predict([user], [item])[0])
    assert abs(result.parts["scale"]) < 0.3
    assert r3_keras.explain(either, item).parts["interaction"] == 0
    shown = {"".join(piece for piece, _ in review.pieces) for review in result.reviews}
    assert shown
    assert shown <= set(frame.text[frame.item == item])
    with pytest.raises(r3_keras.InputError, match="does not know the item"):
        r3_keras.explain(either, "?")


def test_the_planted_words_are_the_ones_shown(model, frame):
    means = frame.groupby("item").rating.agg(["mean", "size"]).query("size > 25")["mean"]
    best, worst = (
        dict(r3_keras.explain(model, item, frame).words)
        for item in (means.idxmax(), means.idxmin())
    )
    assert max(best, key=best.get) in {"sturdy", "precise", "durable", "polished"}
    assert min(worst, key=worst.get) in {"flimsy", "cracked", "leaky", "noisy"}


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
