"""Runs the examples in the docs: every Python block, and each `r3` and `curl` line."""

import contextlib
import os
import pathlib
import re
import shlex
import subprocess

import numpy as np
import pytest

import r3_keras
from tests.helpers import eventually, needs_tensorflow, serving

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def served(client):
    return client.get("/health").json()["model"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["README.md", "extending.md", "lists.md", "catalogue.md", "shop.md"]
    + [pytest.param(name, marks=needs_tensorflow) for name in ("serving.md", "keras.md")],
)
def test_examples_run(name, r3, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope, ran, client = {"__name__": "example"}, 0, None
    page = next(page for page in PAGES if page.name == name)
    with contextlib.ExitStack() as running:
        for language, code in blocks(page):
            for line in [code] if language == "python" else code.splitlines():
                words = [] if language == "python" else shlex.split(line, comments=True)
                if language == "python" or words[:2] == ["python", "-c"]:
                    exec(words[2] if words else code, scope)
                elif words[:2] == ["r3", "serve"]:
                    client = running.enter_context(serving(*words[2:-1]))
                    first = served(client)
                elif words[:1] == ["r3"]:
                    status, _, log = r3(*words[1:])
                    assert status == 0, log
                elif words[:1] == ["ln"]:
                    subprocess.run(words, check=True)
                    name = r3_keras.load(words[-1]).name
                    assert not client or eventually(lambda: served(client) == name)  # noqa: B023
                elif words[:1] == ["curl"]:
                    assert client.get(words[1].partition(":8000")[2]).raise_for_status().json()
                else:
                    continue
                ran += 1
        if client:  # The nightly update reached the running service.
            assert eventually(lambda: served(client) != first)
            placements = re.findall(r"\| `(/\w+\?\S+)` \|", page.read_text())
            assert len(placements) >= 6
            for request in placements:
                answer = client.get(request).raise_for_status().json()
                assert answer.get("known_user", False) == ("user=" in request)
                assert answer["items"] and not answer["unknown_items"]
                assert "postage" not in [entry["item"] for entry in answer["items"]]
    assert ran >= 2


@pytest.mark.skipif("R3_TEST_ENCODER" not in os.environ, reason="downloads a pretrained model")
def test_the_pretrained_encoder_example_runs():
    ((_, code),), scope = blocks(ROOT / "docs/encoders.md"), {}
    exec(code, scope)
    assert scope["model"].facts.validation.rmse < np.std(scope["reviews"]["rating"].to_numpy())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"[^\"]\]\((?!https?:|#)([^)#]+)", text)]
    named = [
        ROOT / path
        for path in re.findall(
            r"`((?:r3_keras|baselines|experiments|data_prep|tests)/[\w/.]+)`", text
        )
    ]
    assert [path for path in links + named if not path.exists()] == []
