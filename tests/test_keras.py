"""The networks in the user's hands, their own validation rows, topics and their own encoder."""

import json

import numpy as np
import pandas as pd
import pytest

import r3_keras
from r3_keras import R3
from r3_keras.evaluation import metrics
from r3_keras.network import keras
from tests import helpers


@pytest.mark.slow
def test_callbacks_watch_and_steer_a_fit_whose_weights_can_be_kept(frame, tmp_path):
    settings, steps = R3.paper(epochs=9, patience=9), []
    callbacks = [
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.01 if epoch < 2 else 1e-12),
        keras.callbacks.EarlyStopping("val_rmse", min_delta=1e-6, patience=2, mode="min"),
        keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda _, logs: steps.append(logs["loss"])
        ),
    ]
    fitted = r3_keras.fit(frame, settings, callbacks=callbacks)
    history, logged = fitted.history.history, pd.read_csv(tmp_path / "log.csv")
    assert fitted.history.epoch == logged.epoch.tolist() == [0, 1, 2, 3]
    assert {"loss", "rating_error", "review_error", "val_rmse"} <= set(history)
    assert min(logged.val_rmse) == pytest.approx(fitted.model.facts.validation.rmse)
    assert np.reshape(steps, (4, -1)).mean(axis=1) == pytest.approx(history["loss"])
    network, again = fitted.network, r3_keras.build(frame, settings)
    assert network.item_ids == again.item_ids == fitted.model.items.strings()
    assert any(w is network.item_embedding.embeddings for w in network.heads[0].model.weights)
    network.objective.save_weights(tmp_path / "kept.weights.h5")
    again.objective.load_weights(tmp_path / "kept.weights.h5")
    assert np.array_equal(again.fold((1, 5)).item_table, fitted.model.ratings.item_table)


def test_callbacks_are_refused_where_nothing_would_call_them(frame):
    with pytest.raises(r3_keras.InputError, match="r3_keras.fit"):
        r3_keras.train(frame, callbacks=[])
    with pytest.raises(r3_keras.InputError, match="solved exactly"):
        r3_keras.fit(frame, R3.plus())


@pytest.mark.slow
@pytest.mark.parametrize("preset", [R3.paper(epochs=2), None], ids=["paper", "default"])
def test_own_validation_rows_judge_the_fit_and_stay_out_of_the_model(preset, rows, quick, tmp_path):
    rows = rows[:2400].drop_duplicates(["user", "item"])
    is_last = ~rows.duplicated("user", keep="last") & (rows.item != "craze")
    train, held = rows[~is_last], rows[is_last].assign(text="secret secret secret")
    unusable = pd.concat([train[:5], held[:5].assign(user="stranger")])
    model = r3_keras.train(train, validation=pd.concat([held, unusable]), preset=preset or quick)
    assert model.facts.validation.rows == len(held)
    assert model.facts.data.rows == len(model.history.events.item_rows) == len(train)
    assert (
        model.facts.data.fingerprint
        == helpers.train_ratings(train, preset=quick).facts.data.fingerprint
    )
    model.save(tmp_path / "m")
    assert b"secret" not in next(tmp_path.glob("m/text-*")).read_bytes()
    residuals = metrics.residuals(model, r3_keras.read(held), (1, 5))
    assert metrics.rmse(residuals) == pytest.approx(model.facts.validation.rmse, rel=0.05)
    if model.lists:
        assert model.facts.lists.validation_rows == len(held)
        assert r3_keras.evaluate(model, held)["ndcg"]["model"] > 0.4


def test_the_command_takes_a_validation_file_and_refuses_a_useless_one(r3, frame, tmp_path):
    frame[300:].to_csv(tmp_path / "a.csv")
    frame[:300].drop(columns=["time", "text"]).to_csv(tmp_path / "b.csv")
    command = [
        "train",
        tmp_path / "a.csv",
        "--task=ratings",
        "--out",
        tmp_path / "m",
        "--validation",
    ]
    assert r3(*command, tmp_path / "b.csv")[0] == 0
    assert 280 < r3_keras.load(tmp_path / "m").facts.validation.rows <= 300
    status, _, log = r3(*command, tmp_path / "a.csv")
    assert (status, "No validation row is a new pair" in log) == (2, True)


def test_the_topic_head_finds_planted_topics_and_pulls_their_items_together(r3, tmp_path):
    rng = np.random.default_rng(0)
    items = rng.integers(0, 60, 3000)
    texts = [" ".join(f"w{i % 3}x{n}" for n in rng.integers(0, 30, 12)) for i in items]
    table = pd.DataFrame({"user": np.arange(3000) % 400, "item": items, "text": texts})
    settings = R3.paper(
        regularizers=[r3_keras.TopicHead(topics=3)], l2=1.0, learning_rate=0.03, epochs=3
    )
    fitted = r3_keras.fit(table.assign(rating=rng.integers(1, 6, 3000)), settings)
    fitted.model.save(tmp_path / "m")
    topics = json.loads(r3("info", tmp_path / "m")[1])["topics"]
    assert sorted("".join({word[1] for word in topic.split()}) for topic in topics) == [
        "0",
        "1",
        "2",
    ]
    vectors, kinds = (
        fitted.network.item_embedding.embeddings.numpy(),
        np.array(fitted.network.item_ids, int) % 3,
    )
    nearest = np.argsort(np.linalg.norm(vectors[:, None] - vectors, axis=2), axis=1)[:, 1]
    assert (kinds[nearest] == kinds).mean() > 0.9


def test_an_own_encoder_feeds_the_text_prior_and_is_not_needed_to_serve(tmp_path):
    rng = np.random.default_rng(0)
    level = rng.normal(size=1500)
    table = pd.DataFrame({"user": np.arange(4500) % 1500, "item": rng.integers(0, 500, 4500)})
    table["rating"] = (3 + level[table.user] + rng.normal(size=4500)).clip(1, 5)
    table["text"], seen = [f"level {value:.6f}" for value in level[table.user]], []

    def encode(texts):
        seen.extend(texts)
        return [[float(text.split()[1]), 7.0] for text in texts]

    def trained(*priors):
        return helpers.train_ratings(
            table, preset=R3.plus(regularizers=priors, solves=r3_keras.Solves(sweeps=24))
        )

    model = trained(r3_keras.TextPrior(encoder=encode))
    assert model.facts.validation.rmse < 0.93 * trained().facts.validation.rmse
    assert len(seen) == len(model.history.latest)
    model.save(tmp_path / "m")
    assert r3_keras.load(tmp_path / "m").predict([0], [0]) == model.predict([0], [0])
    with pytest.raises(r3_keras.InputError, match="TextPrior"):
        r3_keras.update(model, table[:3].assign(user="new"))
    with pytest.raises(r3_keras.InputError, match="one finite vector"):
        trained(r3_keras.TextPrior(encoder=lambda texts: np.ones(3)))


def test_both_commands_and_the_package_give_one_version(python):
    assert python("-m", "r3_keras", "--version").stdout == f"r3 {r3_keras.__version__}\n"
    assert python("-m", "experiments", "--version").stdout == f"r3-paper {r3_keras.__version__}\n"
