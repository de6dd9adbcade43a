import gzip
import hashlib

import numpy as np
import pyarrow as pa
import pytest

import r3_keras
from r3_keras.data import texts
from r3_keras.text import review_vectors, tokens, word_vectors


def tokenize(strings, vocabulary=None):
    return tokens.tokenize(texts.Texts.of([pa.array(strings)]), vocabulary)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don’t BUY<br />it!", "don't buy it"),
        ("<a href='x'>Caf&eacute;</a> &amp; 'crème'", "café crème"),
        ("cafe\u0301 ＡＢＣ", "café abc"),
        ("3 < 4 and 5 > 2", "3 4 and 5 2"),
        ("好吃😀 Очень हिन्दी", "好 吃 😀 очень हिन्दी"),
        (" ?! ", ""),
    ],
)
def test_words(text, words):
    distinct, ids, lengths = tokens.split(pa.array(["first", text]))
    assert distinct.take(ids).to_pylist() == ["first", *words.split()]
    assert lengths.tolist() == [1, len(words.split())]


def test_unknown_words_keep_their_place_and_order_follows_the_selection():
    stored = texts.Texts.of([pa.array(["b a once", ""]), pa.array(["a a b"])])[np.array([2, 1, 0])]
    result = tokens.tokenize(stored)
    assert result.vocabulary[2:] == ["a", "b"]
    assert [part.tolist() for part in result.gather(slice(None))] == [[2, 2, 3, 3, 2, 1], [3, 0, 3]]


def test_review_vectors_are_white(frame):
    result = tokenize(frame.text.tolist())
    vectors = review_vectors.Encoder.fit(result, 8).encode(result)
    np.testing.assert_allclose(np.cov(vectors.T), np.eye(8), atol=0.01)


@pytest.fixture
def binary(tmp_path):
    word_vectors.save(
        tmp_path / "v.bin", ["other", "Paris", "good"], np.array([[1, 1], [0, 2], [2, 0]], "f")
    )
    return tmp_path / "v.bin"


EXPECTED = [[0, 0], [0, 0], [0, 0], [4, 0], [0, 4]]  # Padding, unknown, a, good, paris.
REVIEWS = ["a good paris"] * 2


def test_text_and_binary_files_are_cut_to_the_vocabulary(binary, tmp_path):
    (tmp_path / "v.txt").write_text("2 2\nParis 0 2\ngood 2 0\n")
    for path in (binary, tmp_path / "v.txt"):
        vectors = word_vectors.load(str(path), tokenize(REVIEWS))
        assert vectors.table.tolist() == EXPECTED
        assert path.name in vectors.name
    binary.write_bytes(binary.read_bytes()[:-6])
    with pytest.raises(r3_keras.InputError, match="not a whole word2vec"):
        word_vectors.load(str(binary), tokenize(REVIEWS))


def test_google_news_is_checked_cut_and_cached(binary, server, cache, monkeypatch):
    body = gzip.compress(binary.read_bytes())
    server.pages["/v.gz"] = body, len(body)
    monkeypatch.setenv("R3_GOOGLE_NEWS_URL", server.url + "/v.gz")
    with pytest.raises(r3_keras.InputError, match="md5.*place it in"):
        word_vectors.load("google-news", tokenize(REVIEWS))
    assert not list((cache / "vectors").iterdir())
    monkeypatch.setattr(word_vectors, "GOOGLE_NEWS_MD5", hashlib.md5(body).hexdigest())
    assert word_vectors.load("google-news", tokenize(REVIEWS)).table.tolist() == EXPECTED
    (cache / "vectors" / "word2vec-google-news-300.gz").write_bytes(b"placed by hand, and wrong")
    assert word_vectors.load("google-news", tokenize(REVIEWS)).table.tolist() == EXPECTED
    with pytest.raises(r3_keras.InputError, match="md5"):
        word_vectors.load("google-news", tokenize(["good good"]))


def test_text_with_no_words_tokenises_to_nothing():
    for strings in ([""], ["?!", "<br>"]):
        result = tokenize(strings)
        assert (result.vocabulary, result.lengths.sum()) == (list(tokens.RESERVED), 0)


def test_googles_own_file_is_accepted_by_hand(binary, cache, monkeypatch):
    monkeypatch.setattr(word_vectors, "GOOGLE_NEWS_START", b"3 2\n")
    (cache / "vectors").mkdir(parents=True)
    body = gzip.compress(binary.read_bytes())
    (path := cache / "vectors" / "GoogleNews-vectors-negative300.bin.gz").write_bytes(body[:-4])
    with pytest.raises(r3_keras.InputError, match="md5"):
        word_vectors.load("google-news", tokenize(REVIEWS))
    path.write_bytes(body)
    assert word_vectors.load("google-news", tokenize(REVIEWS)).table.tolist() == EXPECTED


def test_a_long_run_of_marks_is_cut_before_it_is_sorted():
    words, _, _ = tokens.split(pa.array(["x" + "\u0301\u0316" * 5000 + " fine"]))
    assert [len(word) for word in words.to_pylist()] == [31, 4]


def test_a_texts_hash_never_changes():
    assert texts.hashes_of(pa.array(["", "a"])).tolist() == [0, 0xE6C632B61E964E1F]
