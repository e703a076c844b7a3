"""The manual's pages, and the blocks of code in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCED = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    place: str
    language: str
    title: str | None  # the name of the file that the reader saves it as
    text: str


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    text = text_of(page)
    for match in _FENCED.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        yield Block(f"{page.name}:{line}", *match.groups())


def prose(page):
    return _FENCED.sub("", text_of(page))


def printed_by(command, name):
    """What a page shows under `$ command`."""
    after = text_of(ROOT / name).split(f"\n$ {command}\n")[1]
    return re.split(r"^(?:```|\$ )", after, maxsplit=1, flags=re.MULTILINE)[0]
