"""The command around a rerun. What a rerun decides is tested in tests/replay."""

import json
import sys

import anyio
import pytest

from callboard import Board
from tests.cli.running import attempt, callboard, data, error_of
from tests.internals import pretend_terminal

APP = """\
from callboard import Board, TaskContext
import sniffio

board = Board("own.db")
print("loading")


@board.task()
async def greet(task: TaskContext) -> str:
    print("under", sniffio.current_async_library())
    name = await task.step("look up", str, "Ada")
    return "Hello " * 30 + name
"""
RERUN = ["rerun", "tasks.db", "--app", "greeter:board"]


@pytest.fixture(autouse=True)
def edit(log, monkeypatch):
    """Records a task of `APP`. Returns a function that changes the app's source."""
    monkeypatch.chdir(log.parent)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    async def record():
        exec(APP, names := {})
        async with Board(log) as board:
            board.task()(names["greet"])
            await board.wait((await board.start("greet")).id)

    def edit(old="", new=""):
        log.with_name("greeter.py").write_text(APP.replace(old, new))
        sys.modules.pop("greeter", None)

    anyio.run(record)
    edit()
    yield edit
    edit()


def test_a_handler_that_does_not_resume_is_run_only_on_a_yes(monkeypatch, log):
    ran = attempt(*RERUN, input="y\n")
    assert (ran.code, ran.out) == (1, "loading\n")
    assert ran.err.endswith("Pass --yes to go ahead.\n")
    pretend_terminal(monkeypatch)
    ran = attempt(*RERUN, input="\n")
    assert ran.code == 1
    assert "under" not in ran.out
    assert "under asyncio" in callboard(*RERUN, input="y\n").lines
    assert not log.with_name("own.db").exists()


def test_a_match_lists_what_came_from_the_record():
    *_, under, step, verdict = callboard(*RERUN, "--yes", "--trio").lines
    assert (under, step) == ("under trio", "step look up event 3")
    assert verdict.startswith('The handler matches the record: it returns "Hello Hello')
    assert not verdict.endswith("....")


def test_what_the_app_prints_stays_out_of_the_json():
    report = data(*RERUN, "--yes")
    assert (report["verdict"], report["status"]) == ("matches", "completed")
    assert report["trail"] == [{"kind": "step", "name": "look up", "event": 3}]


def test_a_new_step_runs_only_when_told_to(edit):
    edit("    return", '    await task.step("audit", print, "audited")\n    return')
    ran = attempt(*RERUN, "--yes")
    assert ran.code == 1
    assert "step audit not on record; --run-steps runs it" in ran.lines
    assert "audited" not in ran.lines
    assert "audited" in attempt(*RERUN, "--yes", "--run-steps").lines


def test_a_result_that_differs_beyond_its_preview_shows_where(edit):
    edit("+ name", "+ name.upper()")
    ran = attempt(*RERUN, "--yes", "--json")
    assert (ran.code, json.loads(ran.out)["verdict"]) == (1, "departs")
    assert 'Hello Ada"... in place of ...' in json.loads(ran.out)["summary"]
    assert 'Hello ADA"' in json.loads(ran.out)["summary"]


@pytest.mark.parametrize(
    ("statement", "message"),
    [("1 / 0", "ZeroDivisionError: division by zero"), ("raise SystemExit(3)", "SystemExit: 3")],
)
def test_an_app_that_cannot_be_imported_is_one_line_with_the_place(edit, statement, message):
    edit('print("loading")', statement)
    error = error_of(*RERUN)
    assert message in error
    assert "greeter.py:5" in error
