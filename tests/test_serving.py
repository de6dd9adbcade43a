import csv
import dataclasses
import io
import json
import pickle
import subprocess
import sys
from concurrent import futures

import numpy as np
import pandas as pd
import pytest

import r3_keras
from r3_keras.data import factors, facts, ids, splits
from r3_keras.data.events import Events
from r3_keras.data.history import History
from r3_keras.data.schema import Schema
from r3_keras.evaluation import reports
from r3_keras.model.model import Model
from r3_keras.model.parts import Parts
from r3_keras.ratings.part import RatingsPart
from r3_keras.storage.folder import InHistoryFile
from tests.helpers import needs_tensorflow, train_ratings


def served(tables, rated):
    """A model in which each user has rated a row of `rated` with 3 stars."""
    users, threes = np.repeat(np.arange(len(rated)), rated.shape[1]), np.full(rated.size, 3.0)
    log = splits.as_log(Events.of_ratings(tables.users, tables.items, users, rated.ravel(), threes))
    return Model(
        users=log.users,
        items=log.items,
        schema=Schema(),
        facts=facts.Facts(data=facts.DataFacts.of(log, tables.scale)),
        parts=Parts(ratings=RatingsPart(tables), history=InHistoryFile(History.of(log))),
    )


def test_one_long_id_pads_no_other():
    names = [*map(str, range(50)), "é" * 500, "é" * 499 + "e", "x" * 47, "x" * 48]
    index = ids.IdIndex.from_array(ids.IdIndex.of(names).to_array())
    assert index.keys.itemsize <= 48
    assert index.strings() == names
    for form in (list, lambda x: np.array([s.encode() for s in x])):
        assert index.rows(form([*names, "x" * 49])).tolist() == [*range(54), -1]
    assert ids.IdIndex.of(["a"]).union(index.take([50])).strings() == ["a", "é" * 500]


def test_id_lookup_agrees_with_a_dict():
    rng = np.random.default_rng(0)
    names = list({"".join(rng.choice(list("abé好0"), rng.integers(1, 14))) for _ in range(30_000)})
    known = {name: row for row, name in enumerate(names[:9000])}
    asked = [*names, *(name + "x" * 60 for name in names[:50]), ""]
    index = ids.IdIndex.of(known)
    for form in (list, np.array, pd.Series, lambda x: np.array([s.encode() for s in x])):
        assert index.rows(form(asked)).tolist() == [known.get(name, -1) for name in asked]


def test_numbers_and_untidy_ids_find_their_rows():
    index = ids.IdIndex.of(["42", "abcdefgh", "007"])
    assert index.rows([42, 42.0, " 42 ", 7, "abcdefghi", None]).tolist() == [0, 0, 0, -1, -1, -1]
    assert index.rows(["42 ", "007"]).tolist() == [0, 2]
    with pytest.raises(r3_keras.InputError):
        index.rows("42")


def test_one_pair_gets_what_a_batch_gives(model, frame):
    users, items = [*frame.user[:200], "?", " " + frame.user[0]], [*frame.item[:201], "?"]
    for stars in (model.ratings, dataclasses.replace(model.ratings, link=None, scale=(3.5, 4))):
        singly = [stars.predict([u], [i])[0] for u, i in zip(users, items, strict=True)]
        assert singly == pytest.approx(stars.predict(users, items), abs=1e-4)
        assert pickle.loads(pickle.dumps(stars)).predict(users[:1], items[:1]) == singly[0]


def test_predict_keeps_order_and_flags_unknown_ids(r3, folder, model, frame, tmp_path):
    user, item = frame.user[0], frame.item[0]
    pairs = [(user, item), ("007", item), (user, "-Xy_3"), ('=HYPERLINK("x")', "a,b"), (user, item)]
    pd.DataFrame(pairs, columns=["user", "item"]).to_csv(tmp_path / "p.csv", index=False)
    header, *rows = csv.reader(io.StringIO(r3("predict", folder, tmp_path / "p.csv")[1]))
    assert header == ["user", "item", "prediction", "known_user", "known_item"]
    assert [tuple(row[:2]) for row in rows] == [*pairs[:3], ('\'=HYPERLINK("x")', "a,b"), pairs[4]]
    assert ["".join(flag[0] for flag in row[3:]) for row in rows] == ["tt", "ft", "tf", "ff", "tt"]
    np.testing.assert_allclose(
        [float(row[2]) for row in rows], model.predict(*zip(*pairs, strict=True)), rtol=1e-6
    )


def test_predict_keeps_a_row_with_an_empty_id(r3, folder, model, frame, tmp_path):
    (tmp_path / "p.csv").write_text(f"user,item\n,{frame.item[0]}\n{frame.user[0]},\na,b\n")
    rows = pd.read_csv(io.StringIO(r3("predict", folder, tmp_path / "p.csv")[1]))
    expected = model.predict([None, frame.user[0], "a"], [frame.item[0], np.nan, "b"])
    np.testing.assert_allclose(rows.prediction, expected, rtol=1e-6)
    assert rows.known_item.tolist() == [True, False, False]


def test_an_unknown_user_is_an_average_one(model):
    users, item = model.users.strings(), model.items.strings()[0]
    assert model.predict(["?"], [item])[0] == pytest.approx(
        model.predict(users, [item] * len(users)).mean(), abs=0.05
    )


def test_serving_commands_never_import_tensorflow(python, shop_folder, frame, tmp_path):
    folder = shop_folder
    frame.to_csv(tmp_path / "a.csv")
    script = f"""
import sys, r3_keras
model = r3_keras.load({str(folder)!r})
model.recommend(["u1"], at="2019-06-01", after=[["0-1"]], where="price<9", show="title")
model.similar(["0-1"]), model.predict(["u1"], ["0-1"], interval=0.8)
assert not {{"pandas", "pyarrow", "scipy", "absl", "duckdb"}} & set(sys.modules)
from r3_keras.web import routes
routes.explanation.explain(model, "0-1", "u0")
assert not {{"pandas", "pyarrow", "scipy", "duckdb"}} & set(sys.modules)
from r3_keras.cli import main
for words in ["predict", "a.csv"], ["recommend", "--all"], ["update", "a.csv", "--out=m"], ["info"]:
    assert main.main([words[0], {str(folder)!r}, *words[1:]]) == 0
assert not {{"tensorflow", "keras"}} & set(sys.modules)
"""
    done = python("-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_closed_pipe_ends_quietly(folder):
    command = [
        sys.executable,
        "-m",
        "r3_keras",
        "recommend",
        folder,
        "--all",
        "--by=rating",
        "-k=100",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"user,rank,item,prediction")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_threads_share_a_fresh_model(folder, model, frame):
    shared = r3_keras.load(folder)

    def work(served):
        return served.predict(frame.user, frame.item).tolist(), served.recommend(frame.user[:20])

    with futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, [shared] * 16)) == [work(model)] * 16


@pytest.mark.parametrize(
    ("k", "offsets", "least"),
    [(1, 1.0, 0), (10, 0.0, 0), (10, 3.0, 12), (700, 1.0, 0), (9000, 1.0, 0)],
)
def test_recommendations_equal_brute_force(k, offsets, least):
    rng = np.random.default_rng(k)
    users, items = (
        rng.normal(size=(n, 5)).astype("f") * [offsets, 1, 1, 1, 1] for n in (1100, 5000)
    )
    indexes = (ids.IdIndex.of(range(len(table))) for table in (users, items))
    tables = factors.FactorModel(*indexes, (1.0, 5.0), 3.0, users.astype("f"), items.astype("f"))
    scores = tables.vectors[0] @ tables.vectors[1][:-1].T
    rated = np.c_[np.argsort(-scores[:-1])[:, :6:2], rng.integers(0, 5000, (1100, 50))]
    np.put_along_axis(scores[:-1], rated, -np.inf, axis=1)
    users_of_items = np.isinf(scores).sum(axis=0)
    scores[:, 4500:] = scores[:, users_of_items < least] = -np.inf
    asked = [*range(1100 if k < 100 else 20), "?"]
    lists = served(tables, rated).recommend(
        asked, k, candidates=[*range(4500), "?"], min_ratings=least
    )
    for user, found in zip(asked, lists, strict=True):
        own = scores[-1 if user == "?" else user]
        best = np.sort(own[np.isfinite(own)])[::-1][:k]
        assert len({item for item, _ in found}) == len(best)
        np.testing.assert_allclose(own[[int(item) for item, _ in found]], best, atol=1e-5)
        np.testing.assert_allclose(
            [rating for _, rating in found], (3 + best).clip(1, 5), atol=1e-5
        )


def test_recommend_by_command(r3, folder, model, frame, tmp_path):
    user = frame.user[0]
    _, out, log = r3("recommend", folder, "--user", user, "nobody", "-k", 2, "--flag-unknown")
    rows = pd.read_csv(io.StringIO(out))
    assert rows["item"].tolist() == [
        item for found in model.recommend([user, "nobody"], 2) for item, _ in found
    ]
    assert (rows["rank"].tolist(), rows.known_user.tolist()) == (
        [1, 2, 1, 2],
        [True, True, False, False],
    )
    assert "'nobody'" in log
    (tmp_path / "users").write_text(user)
    (tmp_path / "items").write_text("\n".join(frame.item[frame.user == user]))
    lists = ["--users", tmp_path / "users", "--candidates", tmp_path / "items"]
    assert r3("recommend", folder, *lists)[1] == "user,rank,item,prediction\n"
    assert r3("recommend", folder, *lists, "--include-rated", "-k", 1)[1].count("\n") == 2


def test_evaluation_by_hand():
    users, items = ids.IdIndex.of("ab"), ids.IdIndex.of("wxyz")
    tables = factors.FactorModel(
        users, items, (1.0, 5.0), 3.0, np.zeros((2, 1), "f"), np.array([[2], [1], [0], [-1]], "f")
    )
    model = served(tables, np.array([[0], [3]]))
    result = r3_keras.evaluate(
        model, pd.DataFrame({"user": ["a", "b"], "item": ["z", "x"], "rating": [2, 2]}), k=2
    )
    assert result["rmse"] == pytest.approx({"model": 2**0.5, "global_mean": 1})
    assert result["mae"] == {"model": 1, "global_mean": 1}
    # Most-popular gives "a" z first, and "b" w and then y, whose hash wins its tie with x.
    popular = {"most_popular": 0.5, "recently_popular": 0.5}
    assert result["hit_rate"] == {"model": 0.5, **popular}
    assert result["ndcg"] == pytest.approx({"model": 0.5 / np.log2(3), **popular})


def test_exported_tables_reproduce_predictions(r3, folder, model, frame, tmp_path):
    assert r3("export", folder, "--format=tables", "--out", tmp_path / "t")[0] == 0
    users, items = (
        pd.read_parquet(tmp_path / "t" / f"{n}.parquet").set_index("id").vector
        for n in ("users", "items")
    )
    scoring = json.loads((tmp_path / "t/scoring.json").read_text())
    scores = scoring["mean"] + (np.stack(users[frame.user]) * np.stack(items[frame.item])).sum(
        axis=1
    )
    ratings = np.interp(scores, *scoring["link"].values()).clip(*scoring["scale"])
    np.testing.assert_allclose(ratings, model.predict(frame.user, frame.item), atol=1e-5)
    assert r3("export", folder, "--format=tables", "--out", tmp_path / "t")[0] == 2


@pytest.mark.slow
@needs_tensorflow
def test_saved_models_match_predict_in_a_new_process(model, frame, python, tmp_path):
    models = {
        "plus": model,
        "mlp": train_ratings(frame[:300], preset=r3_keras.R3(scorer="mlp", epochs=1)),
    }
    unlinked = RatingsPart(dataclasses.replace(model.ratings, link=None))
    models["no link"] = dataclasses.replace(model, parts=Parts(ratings=unlinked))
    for name, each in models.items():
        r3_keras.export(each, tmp_path / name, format="savedmodel")
    users, items = [*frame.user[:50], "Zoë", f"\xa0 {frame.user[0]}\u3000"], [*frame.item[:51], ""]
    script = f"""
import json, sys, tensorflow as tf
for name in {list(models)}:
    loaded = tf.saved_model.load(name)
    for size in 1, 52:
        user, item = tf.constant({users}[:size]), tf.constant({items}[:size])
        out = loaded.signatures["serving_default"](user=user, item=item)
    print(json.dumps({{key: value.numpy().tolist() for key, value in out.items()}}))
assert "r3_keras" not in sys.modules
"""
    done = python("-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for each, line in zip(models.values(), done.stdout.splitlines(), strict=True):
        np.testing.assert_allclose(
            json.loads(line)["prediction"], each.predict(users, items), atol=1e-5
        )
        assert json.loads(line)["known_user"][-2:] == [False, True]


def test_text_stays_text_in_every_table_format():
    table = reports.Table(
        "T",
        ["id"],
        [[c] for c in ("=1+1", "-Xy_3", "-1+2", "@SUM(A1)", "-0.5", "a|<b>\\input{x}_%")],
    )
    assert table.csv().split() == [
        "id",
        "'=1+1",
        "-Xy_3",
        "'-1+2",
        "'@SUM(A1)",
        "-0.5",
        "a|<b>\\input{x}_%",
    ]
    assert r"| a\|\<b\>\\input{x}\_% |" in table.markdown()
    assert r"a\textbar{}\textless{}b\textgreater{}\textbackslash{}input\{x\}\_\% \\" in table.latex(
        "a"
    )
    assert "\x1b" not in reports.Table("\x1b[2J", ["a"], [["\x1b"]]).text()
