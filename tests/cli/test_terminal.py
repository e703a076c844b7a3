"""What reaches the screen: colours, text from tasks, and errors."""

import json
import os
import re
import unicodedata

import anyio
import pytest

from callboard import Board, TaskConfig, TaskContext
from tests.builders import accept
from tests.cli.running import (
    at_a_terminal,
    attempt,
    callboard,
    data,
    error_of,
    in_a_process,
    uncoloured,
)
from tests.cli.serving import form
from tests.internals import pretend_terminal

MARKUP = "[bold red]x[/nothing] :smile:"
TEXT = f"{MARKUP}\x1b[2J\x1b]0;title\x07\x1b[8m\x9b2J\r\x08\x7f\u202e\u2028\nforged"

board = Board("never-opened.db")


@board.task(name=TEXT, config=TaskConfig(resume=True))
async def noisy(value: dict, task: TaskContext) -> None:
    await task.working(TEXT)
    await task.step(TEXT, dict, value)
    await task.sleep(TEXT, 0)
    field = {"type": "string", "title": TEXT, "description": TEXT, "enum": [TEXT], "default": TEXT}
    await task.require_input({TEXT: form(TEXT, value=field)})
    raise ValueError(TEXT)


async def write(log):
    """A failed task and one that asks, with `TEXT` wherever text can go."""
    async with Board(log) as writer:
        writer.task(name=TEXT, config=TaskConfig(resume=True))(noisy)
        ids = []
        for key in ("failed", TEXT):
            options = {"owner": TEXT, "key": key, "meta": {TEXT: TEXT}}
            task = await writer.start(TEXT, {"value": {TEXT: TEXT}}, **options)
            ids.append((await writer.wait(task.id, until="input_required")).id)
        await writer.answer(ids[0], {TEXT: accept(TEXT)}, by=TEXT)
        await writer.wait(ids[0])
    return ids


def assert_inert(output):
    assert "\x1b[8m" not in output
    active = {c for c in uncoloured(output) if unicodedata.category(c) in ("Cc", "Cf", "Zl")}
    assert active == {"\n"}
    assert MARKUP in output


def test_text_from_tasks_is_never_an_escape_or_markup(log, monkeypatch):
    failed, asking = anyio.run(write, log)
    pretend_terminal(monkeypatch)
    commands = [
        ["list", log],
        ["stats", log],
        *([command, log, failed] for command in ("show", "replay", "tail", "export")),
        ["show", log, asking],
        ["replay", log, failed, "--at", 6],
        ["rerun", log, failed, "--app", f"{__name__}:board"],
        ["answer", log, asking, "{}"],
        ["show", log, TEXT],
    ]
    for command in commands:
        for options in ([], ["--json"]):
            ran = attempt(*command, *options, color=True)
            assert_inert(ran.out + ran.err)
    assert_inert("".join(callboard("answer", log, asking, input="other\n\n", color=True)[1:]))
    assert_inert(callboard("cancel", log, asking, "--json", color=True).out)

    assert len(callboard("list", log).lines) == 3  # no row of a table can be forged
    assert data("show", log, failed)["steps"] == {TEXT: {TEXT: TEXT}}


def test_a_terminal_gets_colours_unless_no_color_is_set(night, ids):
    plain = callboard("replay", night, ids["bug"]).out
    coloured = at_a_terminal("replay", night, ids["bug"]).out
    assert "\x1b[31mfailed" in coloured
    assert uncoloured(coloured) == plain
    assert at_a_terminal("replay", night, ids["bug"], env={"NO_COLOR": "1"}).out == plain


def test_a_pipe_gets_plain_whole_lines_even_in_ascii(log, server):
    with server:
        server.start("require", requests={"q": form(f"日本 {'long ' * 60}end")})
    ran = in_a_process(
        "show", log, env={**os.environ, "COLUMNS": "20", "PYTHONIOENCODING": "latin-1"}
    )
    assert (ran.code, ran.err) == (0, "")
    assert "\x1b" not in ran.out
    assert rf"question q: \u65e5\u672c {'long ' * 60}end (open)" in ran.lines


def test_wide_characters_keep_columns_aligned(log, server):
    with server:
        for owner in ("日本語", "abcdef"):
            server.call("wait", server.call("start", "ask", owner=owner).id, until="input_required")
    assert re.findall(r"(?:語|def)( +)Go", callboard("list", log).out) == ["  ", "  "]


def test_a_reader_that_has_gone_ends_the_command_quietly(night):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe:
        assert in_a_process("list", night, stdout=pipe).err == ""


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("lst LOG", 2, "No such command 'lst'."),
        ("--json list LOG", 2, "No such option"),
        ("list", 2, "Missing argument 'LOG'. See `callboard list --help`."),
        ("list LOG --status done", 2, "'done' is not one of"),
        ("list LOG --limit 0", 2, "'--limit': '0' is not a whole number of 1 or more."),
        ("tail LOG --last all", 2, "'--last': 'all' is not a whole number"),
        ("show LOG", 1, "has several tasks. Name one"),
        ("show LOG 6 --at 1", 2, "No such option"),
        ("show LOG zz", 1, "has no task 'zz'."),
        ("show LOG \udcff", 1, "has no task"),
        ("show LOG SHARED", 1, "starts several ids"),
        ("replay LOG TASK --at 0", 1, "events 1 to 5; there is no event 0."),
        ("replay LOG TASK --at 6", 1, "events 1 to 5; there is no event 6."),
        ("cancel LOG", 2, "Give either TASK or a filter"),
        ("rerun LOG TASK", 2, "Missing option '--app'."),
        ("rerun LOG TASK --app server.py", 2, "is not MODULE:OBJECT"),
        ("rerun LOG TASK --app absent:board", 1, "No module named 'absent'"),
        ("rerun LOG TASK --app json:loads", 1, "TasksExtension, not a function."),
    ],
)
def test_an_error_is_one_line_and_a_failing_status(night, ids, arguments, code, message):
    words = {"LOG": night, "TASK": ids["bug"], "SHARED": ids["bug"][:2]}
    arguments = [words.get(word, word) for word in arguments.split()]
    assert message in error_of(*arguments)
    assert attempt(*arguments).code == code


def test_even_a_fault_of_callboards_own_is_one_line(night, monkeypatch):
    monkeypatch.setattr("callboard_storage.browsing.listing.newest", lambda *_: json.loads("\n"))
    code, _, error = attempt("list", night)
    assert (code, error.count("\n")) == (1, 1)
    assert error.startswith("Error: Callboard met an unexpected JSONDecodeError")
