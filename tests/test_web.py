import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import httpx
import pandas as pd
import pytest
from fastapi import testclient

import r3_keras
from r3_keras.web import guard, routes
from tests.helpers import eventually


def client_for(folder, **settings):
    return testclient.TestClient(routes.create(folder, **settings), "http://localhost")


@pytest.fixture(scope="module")
def client(shop_folder):
    return client_for(shop_folder)


def pairs(answer):
    return [tuple(entry.values()) for entry in answer["items"]]


def test_the_answers_are_the_models(client, shop):
    query = "user=u1&k=4&after=2-1&after=2-2&where=price>3&exclude=2-4&at=2019-10-01"
    expected = shop.recommend(
        ["u1"], 4, after=[["2-1", "2-2"]], where="price>3", exclude=["2-4"], at="2019-10-01"
    )
    answer = client.get(f"/recommend?{query}").json()
    assert (pairs(answer), answer["known_user"]) == (expected[0], True)
    assert pairs(client.get("/recommend").json()) == shop.recommend()[0]
    body = {"users": ["u1", "?"], "k": 2, "candidates": shop.items.strings()[:150]}
    lists = client.post("/recommend", json=body).json()["lists"]
    assert ([*map(pairs, lists)], lists[1]["known_user"]) == (shop.recommend(**body), False)
    one = client.post("/recommend", json={"user": "u1", "k": 2, "candidates": body["candidates"]})
    assert one.json() == lists[0]
    body = {"users": ["u1", "?"], "items": ["1-1", "1-2"], "interval": 0.8}
    answer = client.post("/predict", json=body).json()
    assert [answer[n] for n in ("predictions", "low", "high")] == [
        a.tolist() for a in shop.predict(**body)
    ]
    assert pairs(client.get("/similar?item=1-1&k=3").json()) == shop.similar(["1-1"], 3)[0]
    why = r3_keras.explain(shop, "2-3", user="u1", after=["2-2"])
    answer = client.get("/explain?item=2-3&user=u1&after=2-2").json()
    assert (answer["reason"], answer["parts"]) == (why.reason, why.parts)
    assert client.get("/search?q=KIND3+piece+24").json()["items"][0]["item"] == "3-24"
    assert {"/recommend", "/predict", "/health"} <= set(client.get("/openapi.json").json()["paths"])
    metrics = client.get("/metrics").text
    assert 'r3_request_seconds_count{route="/similar",status="200"} 1.0' in metrics


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/recommend?k=0", None, 422, "k: "),
        ("/recommend?k=1001", None, 422, "1000"),
        ("/recommend?usr=a", None, 422, "usr"),
        ("/recommend?at=soon", None, 400, "at must be"),
        ("/recommend?where=colour=red", None, 400, "colour"),
        ("/recommend?user=%00", None, 400, "NUL"),
        ("/explain?item=nothing", None, 400, "does not know"),
        ("/recommend", {"users": ["a"] * 1001}, 422, "at most 1000"),
        ("/recommend", {"users": ["a"] * 1000, "k": 101}, 422, "limit"),
        ("/recommend", {"users": ["a"], "after": [[], []]}, 400, "one list"),
        ("/recommend", {"users": [{"id": 1}]}, 422, "users.0"),
        ("/predict", {"users": ["a"], "items": []}, 400, "as many"),
        ("/predict", {"users": ["x" * guard.MAX_BODY_BYTES], "items": []}, 413, "4 MiB"),
    ],
    ids=range(13),
)
def test_a_bad_request_gets_its_cause(client, path, body, status, cause):
    answer = client.get(path) if body is None else client.post(path, json=body)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)


def test_a_body_of_unstated_length_is_bounded(client):
    assert client.post("/predict", content=iter([b" " * (1 << 20)] * 5)).status_code == 413


def test_other_hosts_and_callers_are_refused(client, shop_folder, r3, monkeypatch):
    assert client.get("/health", headers={"Host": "rebound.example"}).status_code == 400
    assert client.get("/health", headers={"Host": "[::1]:8000"}).status_code == 200
    guarded = client_for(shop_folder, host="shop.example", token="sesame")
    for given, status in (("", 401), ("Bearer sesam", 401), ("Bearer sesame", 200)):
        headers = {"Authorization": given, "Host": "shop.example"}
        assert guarded.get("/recommend", headers=headers).status_code == status
    page = guarded.get("/")
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert not re.search("https?:|innerHTML", page.text + guarded.get("/page.js").text)
    monkeypatch.delenv(guard.TOKEN, raising=False)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    status, _, log = r3("serve", shop_folder, "--host=shop.example")
    assert (status, guard.TOKEN in log) == (2, True)


def test_a_damaged_folder_leaves_the_old_model_serving_until_it_is_whole(
    shop, shop_folder, tmp_path
):
    folder = shutil.copytree(shop_folder, tmp_path / "m")
    client = client_for(folder)
    watcher, old = client.app.state.watcher, client.get("/health").json()["model"]
    r3_keras.update(shop, pd.DataFrame({"user": ["new"], "item": "1-1"}), out=folder)
    (part,) = folder.glob("history-*")
    content = part.read_bytes()
    for damage in (part.unlink, lambda: part.write_bytes(content[:-9])):
        damage()
        watcher.refresh()
        health = client.get("/health").json()
        assert (health["status"], health["model"], "history" in health["error"]) == (
            "stale",
            old,
            True,
        )
        assert client.get("/recommend?user=new").json()["known_user"] is False
    part.write_bytes(content)
    watcher.refresh()
    assert client.get("/health").json()["status"] == "ok"
    assert client.get("/recommend?user=new").json()["known_user"] is True


@pytest.mark.parametrize("workers", [1, 2])
def test_the_command_serves_reloads_and_finishes_open_requests(shop_folder, tmp_path, workers):
    folder = shutil.copytree(shop_folder, tmp_path / "m")
    command = [
        sys.executable,
        "-m",
        "r3_keras",
        "serve",
        folder,
        "--port=0",
        f"--workers={workers}",
    ]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as process:
        try:
            port = int(re.search(r":(\d+)/", process.stderr.readline())[1])
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
                assert eventually(lambda: client.get("/health").is_success)
                r3_keras.update(
                    folder, pd.DataFrame({"user": ["secret"], "item": "1-1"}), out=folder
                )
                assert eventually(lambda: client.get("/recommend?user=secret").json()["known_user"])
                assert 'route="/health"' in client.get("/metrics").text
            body = json.dumps({"users": ["secret"]}).encode()
            slow = http.client.HTTPConnection("127.0.0.1", port)
            slow.request(
                "POST",
                "/recommend",
                body[:5],
                {"Content-Length": len(body), "Content-Type": "application/json"},
            )
            time.sleep(0.2)
            process.terminate()
            time.sleep(0.7)
            slow.send(body[5:])
            assert slow.getresponse().status == 200
            assert process.wait(30) in (0, 128 + signal.SIGTERM)
            assert "secret" not in process.stderr.read()
        finally:
            process.terminate()
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
