import dataclasses
import gzip
import pathlib
import pickle
import re
import shutil
from concurrent import futures

import pytest

import r3_keras
from data_prep import categories, prepared, protocols, store
from experiments import cli
from r3_keras.data import texts
from r3_keras.storage import download
from tests.helpers import needs_tensorflow

PATH = "/amazon_v2/categoryFilesSmall/Video_Games_5.json.gz"
NAMES = {
    "user": "reviewerID",
    "item": "asin",
    "rating": "overall",
    "time": "unixReviewTime",
    "text": "reviewText",
}


@pytest.fixture(scope="module")
def body(frame):
    return gzip.compress(frame.rename(columns=NAMES).to_json(orient="records", lines=True).encode())


def test_a_category_is_downloaded_once_and_split(r3, server, cache, body, frame):
    server.pages[PATH] = body, len(body)
    command = ["data", "--category=Video_Games", "--base-url", server.url]
    status, out, _ = r3(*command, entry=cli.main)
    split, account = prepared.PAPER_PROTOCOL.apply(r3_keras.read(frame))
    assert status == 0
    assert f"{account.ratings:,}" in out
    assert "286,985" in out
    assert f"outside the 5-core: {account.removed['outside the 5-core']}" in out
    assert r3(*command, entry=cli.main)[1] == out
    assert server.requests == [PATH]
    assert not list(cache.rglob("*tfrecord*"))
    categories.Download("video_games").path.unlink()
    stored = store.load(prepared.prepare(categories.Download("video_games")))
    assert (stored.data.fingerprint, stored.test.fingerprint) == (
        split.data.fingerprint,
        split.test.fingerprint,
    )
    assert stored.data.train.texts.strings() == split.data.train.texts.strings()


def test_the_prepared_text_is_the_training_text_and_no_other(cache, frame, monkeypatch):
    monkeypatch.setattr(texts, "_BATCH_ROWS", 100)
    marked = frame.assign(text=[f"<{at}> {text}" for at, text in enumerate(frame.text)])
    file = categories.Download("video_games")
    file.path.parent.mkdir(parents=True)
    marked.rename(columns=NAMES).to_json(file.path, orient="records", lines=True)
    folder = prepared.prepare(file)
    train = prepared.PAPER_PROTOCOL.apply(r3_keras.read(marked))[0].data.train
    assert store.load(folder).data.train.texts.strings() == train.texts.strings()
    left = re.findall(rb"<(\d+)> ", (folder / "train.text.arrow").read_bytes())
    assert list(map(int, left)) == sorted(train.texts.rows)
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("fault", ["missing", "html", "cut"])
def test_a_bad_download_caches_nothing(r3, server, cache, body, fault):
    pages = {
        "html": (b"<html>", 6),
        "cut": (body[:-99], len(body) - 99),
    }
    server.pages |= {PATH: pages[fault]} if fault in pages else {}
    status, _, log = r3(
        "data", "--category=video_games", "--base-url", server.url, "--quiet", entry=cli.main
    )
    assert (status, log.count("\n")) == (2, 1)
    assert server.url + PATH in log
    assert str(cache / "amazon") in log
    assert not [path for path in cache.rglob("*") if path.is_file()]


@pytest.mark.parametrize("resumes", [True, False])
def test_a_stalled_download_times_out_and_the_next_run_finishes_it(
    server, tmp_path, monkeypatch, resumes
):
    body, target = bytes(range(256)) * 2000, tmp_path / "file"
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.2)
    server.pages["/f"], server.resumes = (body[:300_000], len(body)), resumes
    server.stall.clear()
    with pytest.raises(r3_keras.InputError, match="same command to resume"):
        download.fetch(server.url + "/f", target, check=lambda _: None)
    assert not target.exists()
    server.pages["/f"] = body, len(body)
    server.stall.set()
    download.fetch(server.url + "/f", target, check=lambda _: None)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", body)]
    assert (server.starts[-1] > 0) == resumes


@needs_tensorflow
def test_the_builder_downloads_only_when_asked_and_can_be_pickled(server, cache, tmp_path):
    from data_prep import amazon

    builder = amazon.AmazonReviews2018(config="gift_cards", base_url=server.url, data_dir=tmp_path)
    assert pickle.loads(pickle.dumps(builder)).data_dir == builder.data_dir
    assert (server.requests, cache.exists()) == ([], False)


def test_a_change_to_the_preparation_code_prepares_anew(placed, monkeypatch):
    first, read = prepared.prepare(placed), pathlib.Path.read_bytes
    monkeypatch.setattr(
        pathlib.Path, "read_bytes", lambda p: read(p) + b"#" * p.match("repeats.py")
    )
    assert prepared.prepare(placed) != first


@pytest.fixture
def placed(cache, body):
    file = categories.Download("gift_cards", "full")
    file.path.parent.mkdir(parents=True)
    file.path.write_bytes(body)
    assert file.url.endswith("/categoryFiles/Gift_Cards.json.gz")
    return file


def test_the_papers_split_keeps_its_folder_and_another_gets_its_own(placed):
    file = categories.Download("electronics", base_url="http://127.0.0.1")
    assert prepared.key(file, prepared.PAPER_PROTOCOL) == "173826aafd"
    future = dataclasses.replace(prepared.PAPER_PROTOCOL, split="future")
    assert prepared.prepare(placed).parent != prepared.prepare(placed, future).parent


@needs_tensorflow
def test_tfds_load_gives_the_same_three_splits(placed, tmp_path):
    import tensorflow_datasets as tfds

    import data_prep.amazon  # noqa: F401

    loaded = tfds.load(
        "amazon_reviews_2018/gift_cards",
        data_dir=tmp_path / "tfds",
        builder_kwargs={"source": "full"},
        batch_size=-1,
    )
    split = store.load(prepared.prepare(placed))
    for name, rows in {
        "train": split.data.train,
        "validation": split.data.validation,
        "test": split.test,
    }.items():
        theirs = tfds.as_numpy(loaded[name])
        texts = rows.texts.strings() if name == "train" else [""] * len(rows)
        ours = zip(
            *(map(str.encode, own) for own in (rows.user_ids, rows.item_ids, texts)),
            rows.ratings,
            strict=True,
        )
        assert sorted(ours) == sorted(
            zip(*(theirs[key] for key in ("user", "item", "text", "rating")), strict=True)
        )


def test_runs_share_a_cache_and_a_new_file_or_protocol_is_prepared_anew(placed, body):
    with futures.ThreadPoolExecutor(3) as pool:
        (first,) = set(pool.map(prepared.prepare, [placed] * 3))
    assert prepared.prepare(placed, protocols.Protocol(core=2)) != first
    placed.path.write_bytes(body * 2)
    assert (
        store.load_account(prepared.prepare(placed)).rows_read
        == 2 * store.load_account(first).rows_read
    )


def test_an_interrupted_preparation_is_not_trusted(placed, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("os.fsync", interrupt)
        prepared.prepare(placed)
    assert not list((placed.path.parents[1] / "prepared").glob("*/*"))
    folder = prepared.prepare(placed)
    (folder / "train.text.arrow").write_bytes(b"cut")
    with pytest.raises(r3_keras.InputError, match="damaged"):
        store.load(folder)


def test_version_1_prepared_data_opens():
    """The fixture holds generated reviews. Never regenerate it."""
    folder = pathlib.Path(__file__).parent / "fixtures" / "prepared-v1"
    split = store.load(folder)
    sizes = len(split.data.train.texts.strings()), len(split.data.validation), len(split.test)
    assert sum(sizes) == store.load_account(folder).ratings


def test_a_version_1_category_is_found_without_its_large_file(cache):
    old = pathlib.Path(__file__).parent / "fixtures" / "prepared-v1"
    folder = shutil.copytree(old, cache / "prepared" / "video_games-072115fc10" / "0123456789")
    assert prepared.prepare(categories.Download("video_games")) == folder
