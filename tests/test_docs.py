"""Runs the examples in the docs: every Python block, and every `r3` line of a shell block."""

import pathlib
import re
import shlex

import pytest

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", ["README.md", "serving.md", "extending.md"])
def test_examples_run(name, r3, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope, ran = {"__name__": "example"}, 0
    for language, code in blocks(next(page for page in PAGES if page.name == name)):
        for line in [code] if language == "python" else code.splitlines():
            words = [] if language == "python" else shlex.split(line, comments=True)
            if language == "python" or words[:2] == ["python", "-c"]:
                exec(words[2] if words else code, scope)
            elif words[:1] == ["r3"]:
                status, _, log = r3(*words[1:])
                assert status == 0, log
            else:
                continue
            ran += 1
    assert ran >= 2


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
