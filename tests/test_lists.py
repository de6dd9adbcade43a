import dataclasses
import datetime
import io
import re
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import r3_keras
from r3_keras.data import baskets, splits
from r3_keras.data.holdout import Holdout
from r3_keras.data.requests import Requests
from r3_keras.evaluation import list_metrics
from r3_keras.lists import (
    batches,
    evidence,
    held_out,
    inputs,
    item_knn,
    method,
    network,
    popularity,
    recent,
    recommender,
    training,
    validation,
)
from r3_keras.model.options import ListOptions
from r3_keras.network import steps
from r3_keras.numerics import progress, tiled_search, top
from r3_keras.storage import checkpoints
from tests import helpers
from tests.helpers import DAY, names


def test_lists_follow_the_sequence_and_beat_popularity(shop):
    fresh = helpers.shop(200, seed=1).query("item != 'craze'").groupby("user").item.agg(list)
    lists = shop.recommend(after=[items[:-1] for items in fresh], k=4, at=18_200 * DAY)
    assert np.mean([items[-1] in names(own) for items, own in zip(fresh, lists, strict=True)]) > 0.8
    ahead = names(shop.recommend(after=[["2-3", "2-4"]], k=3, exclude=["craze"])[0])
    assert set(ahead) == {"2-5", "2-6", "2-7"}
    assert not {"2-3", "2-4"} & set(names(shop.recommend(after=[["2-3", "2-4"]], k=500)[0]))


def test_a_visitor_gets_what_is_popular_at_that_moment(shop):
    assert names(shop.recommend(["stranger"], 1)[0]) == names(shop.recommend(k=1)[0]) == ["craze"]
    day = datetime.date(2019, 10, 1)
    spellings = (
        "2019-10-01",
        day,
        pd.Timestamp(day),
        1569888000,
        1569888000_000,
        np.datetime64(day),
    )
    first, *others = (shop.recommend(k=20, at=at) for at in spellings)
    assert "craze" not in names(first[0])
    assert all(other == first for other in others)
    assert shop.recommend([None, None], 20, at=[day, None]) == first + shop.recommend(k=20)
    assert shop.recommend(["u1"], at=shop.lists.window.clock.newest) == shop.recommend(["u1"])


def test_popularity_counts_only_earlier_rows_and_fades_by_the_row():
    table = pd.DataFrame({"user": list("abcd"), "item": list("xyxx"), "time": [10, 20, 20, 30]})
    rows, half_lives = splits.one_per_pair(r3_keras.read(table)), np.array([2, np.inf])
    counts = popularity.Popularity(rows, half_lives).counts(
        np.array([[0, 1]]), np.array([10, 20, 21, 99])
    )
    expected = [[[0, 0], [0, 0]], [[1, 1], [0, 0]], [[1.5, 2], [1, 1]]]
    expected.append([[1 + 1.5 / 2**0.5, 3], [2**-0.5, 1]])
    np.testing.assert_allclose(counts, expected, atol=1e-5)
    np.testing.assert_allclose(popularity.latest_counts(rows, half_lives), expected[-1], atol=1e-5)


@pytest.mark.parametrize("asked", [0, 1, 33, 34, 500])
def test_a_sweep_gives_each_time_its_own_counts(rows, asked):
    log, rng = splits.one_per_pair(r3_keras.read(rows)), np.random.default_rng(asked)
    past, items = popularity.Popularity(log, popularity.half_lives(len(log))), len(log.items)
    times = rng.choice([-np.inf, np.inf, *log.times], asked)
    swept = np.full((asked, items, popularity.HALF_LIVES), np.nan)
    for positions, counts in past.sweep(times, items):
        swept[positions] = counts.T
    expected = past.counts(np.arange(items)[None], times)
    np.testing.assert_allclose(swept, expected, rtol=1e-3, atol=1e-6)


def test_a_past_moment_sees_no_later_row_of_the_user(shop, rows):
    own = rows[rows.user == "u3"]
    request = ListOptions(at=own.time.iloc[1]).requests(shop, shop.users.rows(["u3"]))
    asked = shop.recommender.evidence(request).recent
    assert shop.items.strings(asked.items[asked.weights > 0]) == own.item[1::-1].tolist()


def test_a_disliked_item_pulls_less_and_is_not_recommended(shop, rows):
    now = rows.time.max()

    def rank_of_next(stars):
        new = pd.DataFrame(
            {"user": "new", "item": ["5-20", "2-4"], "rating": [5, stars], "time": [now - 1, now]}
        )
        listed = names(r3_keras.update(shop, new).recommend(["new"], 200)[0])
        return listed.index("2-5") - listed.index("5-21")

    assert rank_of_next(5) < 0 < rank_of_next(1)
    lists_alone = dataclasses.replace(shop.parts, ratings=None)
    session = {"after": [["2-11", "2-12"]], "k": 5}
    assert "2-13" in names(dataclasses.replace(shop, parts=lists_alone).recommend(**session)[0])
    assert "2-13" not in names(shop.recommend(**session)[0])


@pytest.mark.parametrize(("size", "k"), [(7, 10), (300, 10), (5003, 1), (5003, 40)])
def test_the_best_equal_brute_force(size, k):
    rng = np.random.default_rng(0)
    scores = np.where(rng.random((9, size)) < 0.2, -np.inf, rng.normal(size=(9, size)))
    assert (top.floor(scores, k) <= np.sort(scores)[:, -k:]).all()
    who, _, values = top.best(scores, k)
    expected = -np.sort(-scores)[:, :k]
    assert (values.tolist(), who.tolist()) == (
        expected[np.isfinite(expected)].tolist(),
        np.nonzero(np.isfinite(expected))[0].tolist(),
    )


@pytest.mark.parametrize("asked", [{}, {"where": "price<9"}, {"include_rated": True, "k": 300}])
def test_lists_made_in_tiles_equal_those_made_one_by_one(shop, monkeypatch, asked):
    new = helpers.shop_items([25, 26])
    model = r3_keras.update(shop, items=new)
    users = ["stranger", *model.users.strings(slice(600))]
    asked = asked | {"after": [["2-11", "2-12"] * (at % 2) for at in range(len(users))]}
    monkeypatch.setattr(tiled_search, "_TILE_ITEMS", 16)
    dense = model.recommend(users, **asked)
    for name in ("_MIN_TILED_REQUESTS", "_MIN_TILED_ITEMS"):
        monkeypatch.setattr(recommender, name, 1)
    monkeypatch.setattr(evidence.Evidence, "network_scores", None)
    tiled = model.recommend(users, **asked)
    assert [len(own) for own in tiled] == [len(own) for own in dense]
    alike = [
        a == b
        for both in zip(tiled, dense, strict=True)
        for a, b in zip(*map(names, both), strict=True)
    ]
    assert np.mean(alike) > 0.995  # Near ties may fall either way.


def test_a_term_is_worth_more_where_it_carries_over_to_the_next_item(rows):
    read = splits.one_per_pair(r3_keras.read(rows[rows.item != "craze"]))
    aisle, step = np.array([item.split("-") for item in read.items.strings()], int).T
    terms = sparse.csr_array(np.c_[aisle == 0, (aisle + step) % 8 == 0].astype(np.float32))
    assert item_knn.term_weights(terms, read) == pytest.approx([np.log(8), np.log(1.1)], abs=0.1)


def test_the_signals_of_candidates_add_up_to_the_networks_scores(shop):
    times = np.linspace(18_100, 18_400, 30) * DAY
    known = shop.recommender.evidence(Requests(user_rows=np.arange(-1, 29), times=times))
    found = known.candidates()
    expected = np.take_along_axis(known.network_scores(), found.item_rows, 1)
    added = known.signals(found).of_pairs[:2].sum(axis=0)
    np.testing.assert_allclose(added[found.is_valid], expected[found.is_valid], atol=2e-3)


@pytest.mark.parametrize("name", ["shop", "grocer"])
def test_validation_on_candidates_gives_the_figure_of_served_lists(name, request):
    model = request.getfixturevalue(name)
    events = baskets.wanted(model.history.events, is_ordered=False)
    data = Holdout.within(events, held_out.held_rows(events))
    requests = validation.Validation(data.validation, inputs.Inputs.of(data, data.train, None))
    examples = requests.examples(model.lists)
    asked = dataclasses.replace(requests.questions.requests, include_rated=requests.lists_again)
    lists = recommender.Recommender(model.lists, requests.log).lists(asked, 10)
    grid = list_metrics.as_grid(lists, len(asked), 10)
    relevant = requests.questions.relevant.keys(len(model.items))
    is_hit = np.isin(np.arange(len(grid))[:, None] * len(model.items) + grid, relevant)
    exact = np.nan_to_num(list_metrics.ndcg(is_hit, examples.relevant_counts, 10))
    assert examples.ndcg(model.lists.reranker).mean() == pytest.approx(exact.mean(), rel=0.01)


def test_numpy_serves_the_keras_network_and_its_loss_is_the_softmax(rows, monkeypatch):
    monkeypatch.setattr(network, "DROPOUT", 0.0)
    read = splits.one_per_pair(r3_keras.read(rows[:900]))
    data = Holdout.within(read, splits.validation_rows(read))
    given = inputs.Inputs.of(data, data.train, inputs.summary_of_reviews(data.train))
    fit = training.Training(data, given, width=8, learning_rate=0.01, distribute=False, seed=0)
    rng, sources = np.random.default_rng(0), inputs.Sources(text=True, fields=False)
    for weight in fit.network.objective.trainable_weights:
        weight.assign(rng.normal(0, 0.2, weight.shape))
    source = batches.Batches(given, sources, size=256, width=8, repeated=np.empty(0, int))
    batch, tables = next(source.epoch(steps.Share(0, 0))), fit.tables(given, sources)
    asked = recent.RecentItems(
        batch["history"], batch["history_weights"], batch["ages"], batch["places"], None, None
    )
    queries, gates = np.hsplit(tables.queries(asked), [8])
    own = (queries * tables.vectors[batch["target"]]).sum(1) + (gates * batch["target_counts"]).sum(
        1
    )
    others = queries @ tables.vectors[batch["negatives"]].T
    others += (gates.reshape(8, -1, 4) @ batch["negative_counts"]).reshape(others.shape)
    assert not batch["is_negative"][batch["negatives"] == batch["target"][:, None]].any()
    weights = batch["is_negative"] * batch["importance"]
    assert set(np.unique(weights)) == {0, 1}  # A small catalogue is all there.
    expected = np.log(np.exp(own) + (np.exp(others) * weights).sum(1)) - own
    assert float(fit.network.objective(batch)[0, 0]) == pytest.approx(expected.mean(), rel=5e-3)


@pytest.mark.slow
def test_compiled_steps_train_the_same_lists(rows, monkeypatch):
    def vectors():
        settings = r3_keras.Lists(epochs=1, width=8)
        return r3_keras.train(rows[:900], task="lists", text="none", lists=settings).lists.vectors

    plain = vectors()
    monkeypatch.setattr(steps, "MIN_ROWS_FOR_XLA", 0)
    np.testing.assert_allclose(vectors(), plain, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("is_useful", [True, False])
def test_a_trial_that_starts_far_behind_is_dropped(is_useful, monkeypatch, caplog):
    rng, kinds = np.random.default_rng(0), np.repeat(np.arange(1000) % 30, 4)
    items = kinds + 30 * rng.integers(0, 50, len(kinds))
    rows = pd.DataFrame({"user": np.repeat(np.arange(1000), 4), "item": items})
    told = np.arange(1500) % 30 if is_useful else rng.integers(0, 30, 1500)
    catalogue = pd.DataFrame({"item": range(1500), "kind": [f"k{kind}" for kind in told]})
    monkeypatch.setattr(method, "_FEW_ROWS", 0)
    caplog.set_level("INFO", "absl")
    model = r3_keras.train(rows, items=catalogue, lists=r3_keras.Lists(epochs=2))
    second_epochs = re.findall("epoch 2: .*validation", caplog.text)
    assert (len(second_epochs), model.facts.lists.uses_fields) == (2 - is_useful, is_useful)


def test_sampled_negatives_stand_for_the_whole_catalogue():
    rows = splits.one_per_pair(
        r3_keras.read(r3_keras.Sample(rows=20_000, items=3000, mean_length=0).table())
    )
    odds, rng = np.sqrt(rows.counts("item")), np.random.default_rng(0)
    drawn = [batches.sample_negatives(odds, rng) for _ in range(50)]
    assert {len(set(items)) for items, _ in drawn} == {1024}
    assert np.mean([weights.sum() for _, weights in drawn]) == pytest.approx(
        len(rows.items), rel=0.01
    )


@pytest.mark.slow
def test_a_set_ignores_row_order_resumes_and_follows_an_update(rows, cache, monkeypatch, caplog):
    clicks, settings = rows[["user", "item"]][:3000], r3_keras.Lists(epochs=3)
    whole = r3_keras.train(clicks.assign(rating=1), lists=settings)
    monkeypatch.setenv("R3_CHECKPOINT_SECONDS", "0")
    save, saves = checkpoints.Checkpoint.save, []

    def interrupted(self, epoch, state):
        save(self, epoch, state)
        saves.append(epoch)
        if len(saves) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints.Checkpoint, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        r3_keras.train(clicks[::-1], lists=settings)
    resumed = r3_keras.train(clicks[::-1], lists=settings)
    assert saves[:3] != [1, 2, 1]
    assert resumed.recommend(["u1", "u2"]) == whole.recommend(["u1", "u2"])
    scores = [score for _, score in whole.recommend(["u1"])[0]]
    assert scores == sorted(scores, reverse=True)
    with pytest.raises(r3_keras.InputError, match="had no ratings"):
        whole.predict(["u1"], ["1-1"])
    updated = r3_keras.update(whole, pd.DataFrame({"user": "new", "item": ["6-1", "6-2"]}))
    assert {item[0] for item in names(updated.recommend(["new"], 3)[0])} == {"6"}


@pytest.mark.slow
def test_ordered_rows_are_a_sequence_and_unrated_ones_never_count_for_stars(rows, quick):
    mixed = rows.drop(columns=["time", "text"]).assign(rating=rows.rating.where(rows.index % 3 > 0))
    model = r3_keras.train(mixed, ordered=True, preset=quick)
    forwards = [names(own) for own in model.recommend(after=[[f"{a}-6"] for a in range(8)], k=1)]
    ahead = [int(own[0].removeprefix(f"{a}-")) - 6 for a, own in enumerate(forwards)]
    assert set(ahead) <= {1, 2, 3} and np.median(ahead) < 2  # Users step 1 to 3, mostly 1.
    assert model.lists.query.gate[1:].sum() > 0  # Being rare is no sign of coming next.
    assert model.info["data"]["rows"] == len(rows)
    alone = helpers.train_ratings(mixed.dropna(), ordered=True, preset=quick)
    assert np.array_equal(model.predict(rows.user, rows.item), alone.predict(rows.user, rows.item))
    updated = r3_keras.update(model, pd.DataFrame({"user": "u0", "item": ["7-20", "3-1", "3-2"]}))
    assert names(updated.recommend(["u0"], 1)[0]) == ["3-3"]
    added = r3_keras.update(model, items=pd.DataFrame({"item": ["new"]}))
    assert np.array_equal(added.history.events.item_rows, model.history.events.item_rows)
    with pytest.raises(r3_keras.InputError, match="run backwards"):
        r3_keras.train(rows[::-1], ordered=True)


SHAPES = {
    "400 rows": {"rows": 400, "users": 60, "items": 40},
    "ten heavy users": {"rows": 1500, "users": 10, "items": 1500},
    "one row a user": {"rows": 1500, "users": 100_000, "items": 100},
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_with_nothing_to_learn_the_lists_are_as_good_as_popularity(shape):
    figures = []
    for seed in range(3 if shape == "ten heavy users" else 1):  # Ten lists alone are mostly luck.
        recipe = r3_keras.Sample(**SHAPES[shape] | {"rows": 9000}, mean_length=0, seed=seed)
        table = recipe.table().to_pandas().drop_duplicates(["user", "item"])
        train, test = table[: SHAPES[shape]["rows"]], table[SHAPES[shape]["rows"] :]
        model = r3_keras.train(train, task="lists")
        figures.append(r3_keras.evaluate(model, test.drop(columns="time"))["ndcg"])
    ndcg = pd.DataFrame(figures).mean()
    assert ndcg["model"] > 0.97 * ndcg["most_popular"]


def test_one_row_trains():
    model = r3_keras.train(pd.DataFrame({"user": ["a"], "item": "b", "rating": 3, "text": "fine"}))
    assert (model.recommend(["a"]), names(model.recommend(["?"])[0])) == ([[]], ["b"])


def test_no_one_account_steers_the_lists(shop):
    items = [*shop.items.strings()[:30], *(f"made up {n}" for n in range(1300))]
    account = pd.DataFrame({"user": "shill", "item": items, "rating": 5, "time": 1.7e9})
    users = shop.users.strings()[:200]
    before, after = (m.recommend(users, 3) for m in (shop, r3_keras.update(shop, account)))
    shared = [len(set(names(a)) & set(names(b))) / 3 for a, b in zip(before, after, strict=True)]
    assert np.mean(shared) > 0.8
    assert not any("made up" in item for own in after for item in names(own))


def test_an_update_moves_lists_and_popularity_and_places_a_new_item(shop, rows):
    now, fans = rows.time.max() + DAY, [f"u{n}" for n in range(3, 900, 8)]
    news = pd.DataFrame(
        {"user": fans, "item": "hit", "rating": 5, "time": now, "text": "kind3 sort3 good"}
    )
    updated = r3_keras.update(shop, news)
    assert "hit" in names(updated.recommend(k=2)[0])
    assert {item[0] for item in names(updated.similar(["hit"], 5, exclude=["craze"])[0])} == {"3"}
    moved = r3_keras.update(shop, news[:1].assign(item="6-6"))
    before, after = (names(model.recommend(fans[:1], 20)[0]) for model in (shop, moved))
    assert "6-7" in set(after[:8]) - set(before)


def test_filters_and_wrong_requests(shop):
    assert shop.recommend(["u1", "u2"], candidates=[]) == [[], []]
    assert set(
        names(shop.recommend(["?"], candidates=["1-1", "1-2", "?"], exclude=["1-2"])[0])
    ) == {"1-1"}
    by_rating = [rating for _, rating in shop.recommend(["u1"], 50, by="rating")[0]]
    assert by_rating == sorted(by_rating, reverse=True)
    found = shop.recommend(["u1"])[0]
    assert [rating for _, rating in found] == pytest.approx(shop.predict(["u1"] * 10, names(found)))
    wrong = {"candidate": ["a"], "after": ["1-1"], "at": "soon", "by": "price", "k": 0}
    for name, value in wrong.items():
        with pytest.raises(r3_keras.InputError, match=name):
            shop.recommend(["u1"], **{name: value})


def test_a_model_with_no_list_model_says_so_once(folder):
    model = r3_keras.load(folder)
    with pytest.warns(UserWarning, match="ordered by rating") as caught:
        assert (
            model.recommend(["?"]) == model.recommend(["?"]) == model.recommend(["?"], by="rating")
        )
    assert len(caught) == 1
    assert len(model.similar(model.items.strings()[:1], 3)[0]) == 3


def test_the_commands_give_the_same_lists(r3, shop, shop_folder, tmp_path):
    (tmp_path / "out").write_text("craze\n")
    flags = [
        "--at",
        "2019-10-01",
        "--exclude",
        tmp_path / "out",
        "--where",
        "price<9",
        "--show",
        "title",
    ]
    table = pd.read_csv(
        io.StringIO(r3("recommend", shop_folder, "--after", "1-1", "?", "1-2", *flags)[1])
    )
    expected = shop.recommend(
        after=[["1-1", "1-2"]], at="2019-10-01", exclude=["craze"], where="price<9", show=["title"]
    )
    assert list(table) == ["user", "rank", "item", "prediction", "title"]
    assert list(zip(table["item"], table.title, strict=True)) == [(i, t) for i, _, t in expected[0]]
    _, out, log = r3("similar", shop_folder, "--item", "4-4", "nothing", "-k", 3)
    table = pd.read_csv(io.StringIO(out))
    assert (list(table), "'nothing'" in log) == (["item", "rank", "similar", "score"], True)
    assert table.similar.tolist() == names(shop.similar(["4-4"], 3)[0])
    assert {item[0] for item in table.similar} == {"4"}
    (tmp_path / "out").write_text("")
    assert r3("recommend", shop_folder, "--all", "--candidates", tmp_path / "out")[:2] == (
        0,
        "user,rank,item,prediction\n",
    )


def test_long_work_shows_a_bar_with_an_estimate_on_a_terminal_alone(
    r3, shop_folder, rows, tmp_path, monkeypatch
):
    rows.assign(user="new" + rows.user).to_csv(tmp_path / "a.csv")
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    assert r3("evaluate", shop_folder, tmp_path / "a.csv")[2] == ""
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda _: True)
    log = r3("evaluate", shop_folder, tmp_path / "a.csv")[2]
    assert all(re.search(rf"{work}: +\d+%.*\[00:00<", log) for work in ("reading", "lists"))
    assert r3("evaluate", shop_folder, tmp_path / "a.csv", "--quiet")[2] == ""


def test_evaluation_asks_as_of_each_users_first_row(shop):
    test = pd.DataFrame({"user": list("abb"), "item": "craze", "rating": [5, 1, 1]})
    test["time"] = np.array([18_400, 18_100, 18_400]) * DAY
    result = r3_keras.evaluate(shop, test, k=1)
    assert (result["ndcg"]["model"], result["ndcg_liked"]["model"]) == (0.5, 1)
    assert result["coverage"]["model"] == 2 / len(shop.items)


def test_the_export_holds_the_ranking_vectors(shop, tmp_path):
    r3_keras.export(shop, tmp_path / "t", format="tables")
    users, items = (
        pd.read_parquet(tmp_path / "t" / f"{n}.parquet").set_index("id").ranking_vector
        for n in ("users", "items")
    )
    request = ListOptions().requests(shop, shop.users.rows(["u5"]))
    (scores,) = shop.recommender.evidence(request).network_scores()
    is_new = np.isfinite(scores)
    np.testing.assert_allclose((np.stack(items) @ users["u5"])[is_new], scores[is_new], atol=1e-3)


@pytest.mark.slow
def test_ablate_finds_that_fields_help_thin_lists(r3, tmp_path):
    rng = np.random.default_rng(0)
    kinds = np.repeat(np.arange(500) % 30, 4)
    rows = pd.DataFrame(
        {"user": np.repeat(np.arange(500), 4), "item": kinds + 30 * rng.integers(0, 25, 2000)}
    )
    rows.to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"item": range(750), "kind": [f"k{n % 30}" for n in range(750)]}).to_csv(
        tmp_path / "i.csv", index=False
    )
    flags = ["--items", tmp_path / "i.csv", "--seeds=1", "--plot", tmp_path / "a.png"]
    assert "Fields help the lists" in r3("ablate", tmp_path / "a.csv", *flags)[1]


def test_a_crawler_does_not_fill_the_held_out_requests():
    rows = helpers.shop().drop(columns="text")
    crawled = rows.sample(100_000, replace=True, random_state=0).assign(user="crawler")
    crawled["time"] += np.arange(len(crawled)) % 80_000
    events = splits.as_log(r3_keras.read(pd.concat([rows, crawled])))
    events = baskets.wanted(events, is_ordered=False)
    is_held = held_out.held_rows(events)
    log, is_held = held_out.merged(events.take(~is_held), events.take(is_held))
    window = recent.Window.of(log, (1, 5), is_timed=True)
    asked = held_out.questions(log, is_held, window)
    is_crawler = asked.user_rows[asked.is_on_arrival] == log.users.rows(["crawler"])[0]
    assert 1 <= is_crawler.sum() <= 5 < 800 < len(is_crawler)
