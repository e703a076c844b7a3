"""Commands that the manual only mentions, or that run for too long, are at least well formed."""

import importlib.util
import re
import shlex
import sys

from benchmarks.__main__ import parse
from tests.cli.running import main
from tests.docs.pages import PAGES, ROOT, text_of

MANUAL = "\n".join(map(text_of, PAGES))


def mentions(program):
    """The words after each mention of the program, in a line of code or at a prompt."""
    found = re.findall(rf"(?:`|^\$ ){program} ([^`#\n]+)", MANUAL, re.MULTILINE)
    assert found
    return [shlex.split(each) for each in found]


def test_every_command_and_option_of_callboard_exists():
    for name, *words in mentions("callboard"):
        if name != "COMMAND":
            command = main.get_command(None, name)
            assert command, name
            known = {option for each in command.params for option in each.opts}
            assert {word for word in words if word.startswith("-")} <= known, name


def test_every_module_that_is_run_exists():
    for module, *_ in mentions("python -m"):
        assert importlib.util.find_spec(module), module


def test_every_target_of_make_exists_and_the_benchmarks_take_their_options(monkeypatch):
    targets = re.findall(r"^([\w-]+):", text_of(ROOT / "Makefile"), re.MULTILINE)
    for words in mentions("make"):
        for word in words:
            if word.startswith("BENCH="):
                monkeypatch.setattr(sys, "argv", ["", *word.removeprefix("BENCH=").split()])
                parse()
            else:
                assert word in targets
