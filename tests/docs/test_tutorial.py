"""The tutorial, followed as a reader would: save its files, and type its commands into a shell."""

import os
import re
import subprocess
import sysconfig

import pytest

from tests.docs.pages import ROOT, blocks

TUTORIAL = list(blocks(ROOT / "docs" / "tutorial.md"))
_VARIES = re.compile(r"\b[0-9a-f]{13}\b|\+?\d+(\.\d+)?m?s\b|process \d+|[\d-]{10} [\d:]{8}")


def steady(text):
    """The words of each line, less ids, times and process numbers."""
    return [_VARIES.sub("", line).split() for line in text.splitlines()]


@pytest.mark.skipif(os.name != "posix", reason="its commands are for a POSIX shell")
def test_tutorial_prints_what_it_shows(tmp_path):
    commands, shown = [], []
    for block in TUTORIAL:
        if block.title:
            (tmp_path / block.title).write_text(block.text, encoding="utf-8")
        elif block.language == "console":
            for line in block.text.splitlines():
                (commands if line.startswith("$ ") else shown).append(line.removeprefix("$ "))

    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    shell = subprocess.run(
        ["sh", "-ec", "\n".join(commands)],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )

    assert steady(shell.stdout) == steady("\n".join(shown))
    assert shell.returncode == 0
