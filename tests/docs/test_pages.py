import ast
import re
import runpy

import pytest

from tests.docs import api_page
from tests.docs.pages import PAGES, ROOT, blocks, prose, text_of

SCRIPTS = [block for page in PAGES for block in blocks(page) if block.language == "python"]


@pytest.mark.parametrize("block", SCRIPTS, ids=lambda block: block.place)
def test_example_runs(block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "example.py"
    script.write_text(block.text, encoding="utf-8")
    runpy.run_path(str(script), run_name="example")


def test_first_example_quotes_once_across_its_restart(tmp_path, monkeypatch, capsys):
    [block] = blocks(ROOT / "docs" / "concepts.md")
    test_example_runs(block, tmp_path, monkeypatch)
    assert capsys.readouterr().out == "quoting\n"


def test_api_reference_is_current():
    assert text_of(api_page.PAGE) == api_page.render(), "Run `make docs`."


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_readme_lists_every_page():
    readme = text_of(ROOT / "README.md")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_test_that_the_guarantees_cite_exists():
    cited = re.findall(r"`([\w/]+\.py)::(\w+)`", text_of(ROOT / "docs" / "guarantees.md"))
    assert cited
    for path, name in cited:
        defined = ast.parse(text_of(ROOT / "tests" / path)).body
        assert name in [getattr(node, "name", None) for node in defined], path


def test_manual_stays_short():
    looked_up = {"api.md", "cli.md", "state-machine.md", "performance.md"}
    words = {p.name: len(text_of(p).split()) for p in PAGES[1:] if p.name not in looked_up}
    for one_use in "agents.md", "django.md", "long-lived.md", "proxy.md":
        assert words.pop(one_use, 0) <= 1200, one_use
    assert sum(words.values()) <= 17_000
