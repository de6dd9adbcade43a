import asyncio
import re
import shutil

import httpx
import jsonschema
import pandas as pd
import pytest
from fastapi import testclient

import r3_keras
from r3_keras.web import app, batching, guard, routes
from tests.helpers import switch


def client_for(folder, **settings):
    return testclient.TestClient(app.create(folder, **settings), "http://localhost")


@pytest.fixture(scope="module")
def client(shop_folder):
    return client_for(shop_folder)


def pairs(answer):
    return [tuple(entry.values()) for entry in answer["items"]]


def check_against_the_description(client, answer):
    description = client.get("/openapi.json").json()
    operation = description["paths"][answer.request.url.path][answer.request.method.lower()]
    schema = operation["responses"][str(answer.status_code)]["content"]["application/json"][
        "schema"
    ]
    assert schema
    jsonschema.validate(answer.json(), schema | {"components": description["components"]})


def test_every_route_answers_as_described_and_names_its_model(client, shop_folder):
    gets = ("recommend?user=u1&show=title&after=x", "similar?item=1-1&show=price", "health")
    gets += ("explain?item=1-2&user=u1", "search?q=u1", "titles?item=1-1")
    answers = [client.get(f"/{path}") for path in gets] + [
        client.post("/recommend", json={"users": ["u1", None]}),
        client.post("/recommend", json={"user": "u1"}),
        client.post("/predict", json={"users": ["u1"], "items": ["1-1"], "interval": 0.8}),
    ]
    for answer in answers:
        assert answer.json()["model"] == r3_keras.load(shop_folder).name
        check_against_the_description(client, answer)
    description = client.get("/openapi.json").json()
    assert {answer.request.url.path for answer in answers} | {"/metrics"} == set(
        description["paths"]
    )
    asked = description["paths"]["/similar"]["get"]["parameters"]
    assert {own["name"]: own["required"] for own in asked}.items() >= {
        "item": True,
        "k": False,
    }.items()
    assert description["info"]["version"] == r3_keras.__version__
    assert description["components"]["securitySchemes"]["token"]["scheme"] == "bearer"


def test_caps_pages_and_what_had_no_effect(client, shop):
    answer = client.get("/recommend?user=u1&k=3&offset=2&at_most=price=1&after=1,3114").json()
    assert pairs(answer) == shop.recommend(["u1"], 3, offset=2, at_most="price=1")[0]
    assert (answer["unknown_items"], answer["unmet_conditions"]) == (["1,3114"], [])
    answer = client.get("/similar?item=1-1&where=genres=aisle1,aisle2").json()
    assert (answer["items"], answer["unmet_conditions"]) == ([], ["genres=aisle1,aisle2"])


def test_a_form_and_a_long_address_are_told_what_to_send(client):
    answer = client.post("/predict", data={'{"users": ["u1"], "items": ["1-1"]}': ""})
    assert (answer.status_code, "Content-Type" in answer.json()["detail"]) == (415, True)
    check_against_the_description(client, answer)


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """A client for made-up ratings, in which an item's popularity rises with its number."""
    titles = ["Batman (1989)", "Up (2009)", "Léon (1994)", "WALL·E (2008)", "Matrix, The (1999)"]
    titles += [f"Batman Grows Up {n}" for n in range(11, 23)] + ["The Matrix Again", "Superman"]
    rows = [(u, i, 1 + (u + i) % 5) for i in range(len(titles)) for u in range(i + 1)]
    rows, path = (
        pd.DataFrame(rows, columns=["user", "item", "rating"]),
        tmp_path_factory.mktemp("films"),
    )
    items = pd.DataFrame({"item": range(len(titles)), "title": titles})
    r3_keras.train(rows, items=items, task="ratings", out=path / "titled")
    r3_keras.train(rows, task="ratings", out=path / "bare")
    return client_for(path / "titled"), client_for(path / "bare")


def test_search_puts_exact_matches_first_and_then_the_popular(films):
    def found(client, query):
        answer = client.get("/search", params={"q": query}).json()
        return [int(entry["item"]) for entry in answer["items"]], answer["more_items"]

    titled, bare = films
    assert found(titled, "batman") == ([0, *range(16, 7, -1)], True)
    assert found(titled, "UP")[0][:2] == [1, 16]
    queries = ("leon", "wall-e", "walle", "the matrix", "3", "!")
    assert [found(titled, q)[0] for q in queries] == [[2], [3], [3], [4, 17], [7], []]
    assert found(bare, "1")[0][:3] == [1, 18, 17]
    users = bare.get("/search?q=1").json()
    assert (users["users"][:3], users["more_users"]) == (["1", "10", "11"], False)


def test_a_json_number_is_the_id_that_it_is_in_python(films):
    answer = (
        films[1].post("/predict", json={"users": [1.0, 1, 1.5], "items": [1e1, "10", 10]}).json()
    )
    assert (answer["known_users"], all(answer["known_items"])) == ([True, True, False], True)


def test_a_switched_link_goes_live_and_rolls_back(shop_folder, folder, tmp_path):
    switch(link := tmp_path / "live", shop_folder)
    client = client_for(link)
    for target in (folder, shop_folder):
        switch(link, target)
        client.app.state.watcher.refresh()
        assert client.get("/similar?item=1-1").json()["model"] == r3_keras.load(target).name


def test_the_answers_are_the_models(shop_folder, shop):
    client = client_for(shop_folder)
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
        ("/recommend?at_most=genres", None, 400, "FIELD=N"),
        ("/recommend?offset=-1", None, 422, "offset"),
    ],
    ids=range(15),
)
def test_a_bad_request_gets_its_cause(client, path, body, status, cause):
    answer = client.get(path) if body is None else client.post(path, json=body)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)
    check_against_the_description(client, answer)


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


def test_requests_that_arrive_together_get_their_own_answers(shop_folder, client):
    queries = [f"user=u{n}" for n in range(40)] + ["after=1-1", "user=u1&cart=2-2&after=x"]
    queries += ["user=%00", "user=u1&k=2", "user=u2&k=2", "where=price>900"]
    service, sizes = app.create(shop_folder), []

    def counted(model, batch):
        sizes.append(len(batch))
        return routes.single_lists(model, batch)

    async def together():
        service.state.batcher = batching.Batcher(counted)
        transport = httpx.ASGITransport(service)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as own:
            return await asyncio.gather(*(own.get(f"/recommend?{query}") for query in queries))

    for query, answer in zip(queries, asyncio.run(together()), strict=True):
        alone = client.get(f"/recommend?{query}")
        assert (answer.status_code, answer.json()) == (alone.status_code, alone.json())
    assert max(sizes) == 32
