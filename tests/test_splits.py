import dataclasses

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import r3_keras
from data_prep import protocols
from experiments.bench import pandas_reference
from r3_keras.api.dataset import Dataset
from r3_keras.data import repeats, splits, texts
from r3_keras.data.schema import Schema


def rows_of(part):
    return list(zip(part.user_ids.tolist(), part.item_ids.tolist(), part.ratings, strict=True))


def parts_of(split):
    return [rows_of(part) for part in (split.data.train, split.data.validation, split.test)]


def messy(seed):
    """Many repeated pairs, copies and same-day ties."""
    rng = np.random.default_rng(seed)
    columns = {"user": 30, "item": 40, "rating": 2, "time": 5}
    table = pd.DataFrame({name: rng.integers(0, size, 500) for name, size in columns.items()})
    return table.assign(
        time=(table.time + 15704) * 86400, text=rng.choice(["", "a", "b", "c"], 500)
    )


@pytest.mark.parametrize("seed", range(8))
def test_splits_are_disjoint_add_up_and_ignore_row_order(seed):
    table, protocol = messy(seed), protocols.Protocol(since="2013-01-01", core=3)
    split, account = protocol.apply(r3_keras.read(table))
    train, validation, test = parts = parts_of(split)
    pairs = [row[:2] for part in parts for row in part]
    assert len(set(pairs)) == len(pairs) == 500 - sum(account.removed.values())
    assert min(account.removed.values()) > 0
    assert len(validation) == (len(train) + len(validation)) // 10
    assert len({row[0] for row in test}) == len(test) == account.users
    assert min(pd.DataFrame(pairs)[side].value_counts().min() for side in (0, 1)) >= 3
    shuffled = protocol.apply(r3_keras.read(table.sample(frac=1, random_state=seed)))[0]
    assert parts_of(shuffled) == parts
    assert shuffled.data.fingerprint == split.data.fingerprint


@pytest.mark.parametrize("name", ["random", "future"])
def test_the_other_splits_are_80_10_10_with_no_twin_across_them(name, frame):
    copies = frame[:300].assign(item=lambda f: f.item + "-variant")
    table = pd.concat([frame, frame[:200], copies], ignore_index=True)
    split = protocols.Protocol(split=name).apply(r3_keras.read(table))[0]
    parts = parts_of(split)
    assert [len(part) / len(frame) for part in parts] == pytest.approx([0.8, 0.1, 0.1], abs=0.005)
    reviews = [(u, i.removesuffix("-variant")) for part in parts for u, i, _ in part]
    assert len(set(reviews)) == len(reviews)
    times = table.groupby(["user", "item"]).time.max()
    train, validation, test = (times[[row[:2] for row in part]] for part in parts)
    is_in_order = train.max() < validation.min() and validation.max() < test.min()
    assert is_in_order == (name == "future")
    shuffled = r3_keras.read(table.sample(frac=1, random_state=0))
    assert parts_of(protocols.Protocol(split=name).apply(shuffled)[0]) == parts


def test_given_validation_rows_cost_no_training_row_and_have_no_twin_elsewhere(frame):
    train, validation, test = (
        r3_keras.read(frame[part]) for part in (slice(590, None), slice(295, 600), slice(300))
    )
    split = protocols.Protocol().apply(train, test, validation)[0]
    assert [len(part) for part in parts_of(split)] == [len(frame) - 600, 300, 300]


def test_the_test_is_each_users_last_rating(frame, split):
    times = frame.set_index(["user", "item"]).time
    last = frame.groupby("user").time.max()
    assert all(times[u, i] == last[u] for u, i, _ in rows_of(split.test))
    assert split.test.texts is split.data.validation.texts is None


def test_counts_agree_with_an_independent_pandas_version(frame, tmp_path):
    names = {"user": "reviewerID", "item": "asin", "rating": "overall", "time": "unixReviewTime"}
    path = tmp_path / "a.json"
    frame.rename(columns=names | {"text": "reviewText"}).to_json(path, orient="records", lines=True)
    split, account = protocols.Protocol(since="2013-01-01", core=5).apply(r3_keras.read(path))
    theirs = pandas_reference.prepare(path, tmp_path)
    assert (account.ratings, len(split.test)) == (
        sum(map(len, theirs.values())),
        len(theirs["test"]),
    )


def test_the_latest_rating_of_a_pair_wins():
    table = pd.DataFrame({"user": "a", "item": "b", "rating": [1, 5, 3], "time": [5, 9, 7]})
    assert splits.one_per_pair(r3_keras.read(table)).ratings.tolist() == [5]
    assert splits.one_per_pair(r3_keras.read(table.drop(columns="time"))).ratings.tolist() == [3]


def test_a_single_pass_leaves_what_iterating_removes():
    reviews = r3_keras.read(
        pd.DataFrame({"user": list("aabbccd"), "item": list("xyxyyzz"), "rating": 1})
    )
    assert len(protocols.core(reviews, 2, single_pass=True)) == 6
    assert len(protocols.core(reviews, 2)) == 4


def test_kept_repeats_report_their_twins(frame):
    doubled = r3_keras.read(pd.concat([frame, frame]))
    assert protocols.Protocol(keep_repeats=True).apply(doubled)[1].twin_share > 0.95
    assert protocols.Protocol().apply(doubled)[1].removed["repeated pairs"] == len(frame)


def test_a_test_files_pairs_leave_the_training_rows(frame):
    split, account = protocols.Protocol().apply(r3_keras.read(frame), r3_keras.read(frame[:50]))
    assert account.removed["in the test"] == len(split.test) == 50


@pytest.mark.parametrize(
    ("rule", "step"),
    [({"since": "2030-01-01"}, "before 2030"), ({"core": 99}, "outside the 99-core")],
)
def test_an_emptied_set_names_the_step(frame, rule, step):
    with pytest.raises(r3_keras.InputError, match=f'after the step "{step}'):
        protocols.Protocol(**rule).apply(r3_keras.read(frame))


@pytest.mark.parametrize("seed", range(4))
def test_copies_never_straddle_training_and_validation(seed):
    reviews = splits.one_per_pair(r3_keras.read(messy(seed)))
    held = splits.validation_rows(reviews)
    assert held.sum() > len(reviews.users)
    assert not repeats.have_twins(reviews.take(held), reviews.take(~held)).any()
    for text in ("shuffled", "none"):
        changed = Dataset.of(reviews, Schema(), None).with_text(text, 0).log
        assert np.array_equal(splits.validation_rows(changed), held)


def test_both_ways_of_sorting_agree():
    keys = np.random.default_rng(0).integers(0, 50, (2, 200_001))
    times = np.where(keys[1] == 0, -np.inf, keys[1])
    assert np.array_equal(repeats.order_by(keys[0], times), np.lexsort([times, keys[0]]))


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["paper", "plus"])
def test_held_out_text_and_test_ratings_cannot_reach_the_model(frame, split, quick, preset):
    reviews = r3_keras.read(frame)
    in_test = np.isin(reviews.pair_hashes(), split.test.pair_hashes())
    held = in_test | np.isin(reviews.pair_hashes(), split.data.validation.pair_hashes())
    scrambled = dataclasses.replace(
        reviews,
        ratings=np.where(in_test, 60 - reviews.ratings, reviews.ratings),
        texts=texts.Texts.of(
            [pa.array(np.where(held, "leak leak " + frame.index.astype(str), frame.text))]
        ),
    )
    other = protocols.Protocol().apply(scrambled)[0]
    assert not np.array_equal(other.test.ratings, split.test.ratings)
    method = quick if preset == "plus" else r3_keras.R3.paper(epochs=2)
    first, second = (
        method.fit(s.data, seed=0).predict(frame.user, frame.item) for s in (split, other)
    )
    assert np.array_equal(first, second)
