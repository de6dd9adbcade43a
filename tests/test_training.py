import dataclasses
import types

import numpy as np
import pandas as pd
import pytest

import r3_keras
from r3_keras.api.plan import Plan
from r3_keras.data import facts, holdout
from r3_keras.evaluation import metrics
from r3_keras.network import devices
from r3_keras.paper import method
from r3_keras.storage import checkpoints
from tests.helpers import train_ratings


def test_the_same_seed_gives_the_same_model_whatever_the_row_order(frame, quick, model):
    pairs = frame.user, frame.item
    again = train_ratings(frame.sample(frac=1, random_state=0), preset=quick)
    assert np.array_equal(again.predict(*pairs), model.predict(*pairs))
    assert not np.array_equal(
        train_ratings(frame, preset=quick, seed=1).predict(*pairs), model.predict(*pairs)
    )


@pytest.mark.slow
def test_the_paper_preset_repeats_across_processes_and_keeps_tensorflow_quiet(
    frame, python, tmp_path
):
    frame = frame[:600]
    frame.to_csv(tmp_path / "a.csv.gz", index=False)
    arguments = [
        "train",
        tmp_path / "a.csv.gz",
        "--preset=paper",
        "--l2=10",
        "--epochs=2",
        "--quiet",
    ]
    done = python("-m", "r3_keras", *arguments, "--out", tmp_path / "m")
    assert (done.returncode, done.stderr) == (0, "")
    assert f"word2vec trained on the training text; {devices.name()}" in done.stdout
    here = train_ratings(frame, preset="paper", l2=10.0, epochs=2)
    assert np.array_equal(here.ratings.item_table, r3_keras.load(tmp_path / "m").ratings.item_table)


def test_the_paper_preset_leaves_the_offsets_to_validation_unless_told():
    def tried(**changes):
        return [
            getattr(own, "offsets", False) for own in Plan.of("paper", **changes).ratings.candidates
        ]

    assert tried() == [False] * 3 + [True] * 3
    assert (tried(offsets=False), tried(offsets=True, l2=1.0)) == ([False] * 3, [True])


ODD_FILES = {
    "two rows": lambda f: f[:2].assign(rating=[3, 4]),
    "five rows": lambda f: f[:5].assign(user="a"),
    "one rating a user": lambda f: f[:600].assign(user=range(600)),
    "no time, some text": lambda f: f[:600].drop(columns="time").assign(text=f.text[:9]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ODD_FILES)
@pytest.mark.parametrize("preset", ["plus", "paper"])
def test_odd_files_train(frame, quick, name, preset):
    rows = ODD_FILES[name](frame)
    model = train_ratings(rows, preset=quick if preset == "plus" else r3_keras.R3.paper(epochs=1))
    predicted = model.predict([*rows.user, "?"], [*rows.item, "?"])
    assert rows.rating.min() <= predicted.min() <= predicted.max() <= rows.rating.max()
    assert abs(predicted.mean() - rows.rating.mean()) < 0.3


def test_binary_ratings_with_text_in_another_script(frame, quick):
    chinese = str.maketrans({chr(97 + n): chr(0x4E00 + n) for n in range(26)})
    rows = frame.assign(rating=frame.rating > 3, text=frame.text.str.translate(chinese))
    model = train_ratings(rows[300:], preset=quick)
    result = r3_keras.evaluate(model, rows[:300])["rmse"]
    assert model.info["uses_text"]
    assert result["model"] < 0.95 * result["global_mean"]


def test_the_scale_of_the_ratings_does_not_matter(frame, quick, model):
    scaled = train_ratings(frame.assign(rating=frame.rating * 64 - 128), preset=quick)
    np.testing.assert_allclose(
        (scaled.predict(frame.user, frame.item) + 128) / 64,
        model.predict(frame.user, frame.item),
        atol=0.02,
    )


@pytest.mark.slow
def test_ablate_finds_a_planted_signal(r3, tmp_path):
    r3_keras.Sample(rows=5000, users=1200, items=500).table().to_pandas().to_parquet(
        tmp_path / "a.parquet"
    )
    status, out, _ = r3(
        "ablate",
        tmp_path / "a.parquet",
        "--seeds=1",
        "--rank=2",
        "--task=ratings",
        "--plot",
        tmp_path / "a.png",
    )
    assert status == 0
    assert "Reviews help" in out
    assert "By number of training ratings" in out
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_ablate_finds_nothing_in_noise_and_noise_does_no_harm(quick):
    table = r3_keras.Sample(rows=5000, users=1200, items=500, signal=0).table()
    result = r3_keras.ablate(table, preset=quick, seeds=1, task="ratings")
    assert result.verdict.startswith("No clear gain")
    assert result.rmse("real") < 1.005 * result.rmse("none")


@pytest.mark.slow
def test_text_is_kept_only_where_it_wins_on_validation(quick):
    frame = r3_keras.Sample(rows=12_000, users=2600, items=500, words=200).table()
    assert train_ratings(frame, preset=quick).info["uses_text"]
    for seed in range(1, 6):  # Shuffled text wins now and then, by chance.
        shuffled = train_ratings(frame, preset=quick, text="shuffled", seed=seed)
        report, kept = shuffled.info["validation"], shuffled.info["uses_text"]
        assert kept == (report["rmse_with_text"] < report["rmse_without_text"])
        if not kept:
            break
    plain = train_ratings(frame, preset=quick, regularizers=quick.regularizers[:1], seed=seed)
    assert np.array_equal(shuffled.ratings.item_table, plain.ratings.item_table)


def test_a_large_log_keeps_its_text_without_a_second_fit(quick, monkeypatch, caplog):
    monkeypatch.setattr(holdout, "_MANY_ROWS", 5000)
    frame = r3_keras.Sample(rows=9000, users=2600, items=300, words=200, signal=0).table()
    with caplog.at_level("INFO"):
        info = r3_keras.train(frame, preset=quick, lists=r3_keras.Lists(epochs=1)).info
    assert (info["uses_text"], info["lists"]["uses_text"]) == (True, True)
    assert caplog.text.count("the network's validation NDCG") == 1  # One trial, of one epoch.
    assert "without the text" not in caplog.text


@pytest.mark.slow
def test_a_scorer_that_cannot_fold_is_served_through_keras(frame, tmp_path):
    model = train_ratings(frame, scorer="mlp", l2=10.0, epochs=6, learning_rate=0.02)
    model.save(tmp_path / "m")
    loaded, pairs = r3_keras.load(tmp_path / "m"), ([*frame.user, "?"], [*frame.item, "?"])
    assert loaded.info["served_by"] == "Keras"
    np.testing.assert_allclose(loaded.predict(*pairs), model.predict(*pairs))
    assert (
        metrics.rmse(loaded.predict(frame.user, frame.item) - frame.rating)
        < 0.95 * frame.rating.std()
    )
    with pytest.raises(r3_keras.InputError, match="folds"):
        loaded.recommend(["?"])


def test_divergence_is_an_error_and_saves_nothing(frame, r3, tmp_path):
    frame[["user", "item", "rating"]].to_csv(tmp_path / "a.csv", index=False)
    flags = ["--preset=paper", "--learning-rate=1e6", "--l2=1"]
    status, _, log = r3("train", tmp_path / "a.csv", "--out", tmp_path / "m", *flags)
    assert status == 1
    assert "diverged" in log
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    "flag",
    [
        "--rank=0",
        "--seed=-1",
        "--see=1",
        "--scorer=x",
        "--l2=3",
        "--vectors=train",
        "--preset=paper --l2=nan",
        "--preset=paper --vectors=none.bin",
        "--scale 5 1",
        "--preset=paper --task=lists",
        "--task=lists --rank=3",
        "--task=ratings --distribute",
        "--task=ratings --device=gpu",
        "--encoding=klingon",
    ],
)
def test_a_nonsense_setting_is_one_line(r3, tmp_path, flag):
    pd.DataFrame({"user": ["a", "c"], "item": "b", "rating": [1, 2]}).to_csv(tmp_path / "a.csv")
    status, _, log = r3("train", tmp_path / "a.csv", "--out", tmp_path / "m", *flag.split())
    assert (status, log.count("\n")) == (2, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "stop"), [("plus", 20), ("plus", 34), ("plus", 47), ("adam", 2), ("adam", 5)]
)
def test_an_interrupted_fit_resumes_to_the_same_model(
    frame, quick, cache, monkeypatch, preset, stop
):
    settings = quick if preset == "plus" else r3_keras.R3(epochs=4, learning_rate=0.001)
    monkeypatch.setenv("R3_CHECKPOINT_SECONDS", "0")
    save, saves = checkpoints.Checkpoint.save, []

    def counted(self, epoch, state):
        save(self, epoch, state)
        saves.append(epoch)
        if len(saves) == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints.Checkpoint, "save", counted)
    with pytest.raises(KeyboardInterrupt):
        train_ratings(frame, preset=settings)
    resumed = train_ratings(frame, preset=settings)
    in_two_runs = len(saves)
    assert not list((cache / "checkpoints").iterdir())
    whole = train_ratings(frame, preset=dataclasses.replace(settings))
    assert len(saves) == 2 * in_two_runs  # No epoch was done twice.
    assert np.array_equal(resumed.ratings.user_table, whole.ratings.user_table)


def test_only_the_best_settings_are_fitted_with_the_head(split, monkeypatch):
    fits = []

    def run(settings, *_):
        fits.append((settings.l2, bool(settings.heads)))
        rmse = {10: 0.9, 30: 0.8, 100: 1.0}[settings.l2] * (-1 if settings.heads else 1)
        return types.SimpleNamespace(facts=facts.Facts(validation=facts.RatingFigures(rmse=rmse)))

    monkeypatch.setattr(method, "_run", run)
    monkeypatch.setattr(r3_keras.ReviewHead, "prepare", lambda *_: None)
    search = method.Search(tuple(r3_keras.R3.paper(l2=l2) for l2 in (10, 30, 100)))
    assert search.fit(split.data, seed=0).facts.validation.rmse == -0.9
    assert fits == [(10, False), (30, False), (100, False), (30, True), (10, True)]
