"""`rerun --live`: tasks are left waiting by one version of a handler, and tried with another."""

import json
import re
import sys
import textwrap
from datetime import UTC, datetime, timedelta

import anyio
import pytest

from tests.cli.running import at_a_terminal, attempt, callboard, error_of

APP = """\
import asyncio
from callboard import Board, Continue, InputRequired, TaskConfig, TaskContext

board = Board("own.db", shutdown_grace=0)
effects = []

async def number() -> int:
    effects.append("number")
    return 1

async def text() -> list[str]:
    return ["one"]

async def declined():
    raise ConnectionError

@board.task(config=TaskConfig(resume=True))
async def child(n: int) -> int:
    return n

@board.task(config=TaskConfig({config}))
async def {signature}:
{body}
"""
LOOP = """
for month in range(3):
    await task.step(f"charge {month}", number)
    # each month
    await task.sleep(f"month {month}", 0 if month < 2 else 3600)
# at the end
"""
LAST_WAITS = "month 2|long|an answer|try again|UTC[.]"
LIVE = ["rerun", "--live"]


def source_of(body, signature="job(user: str, task: TaskContext)", config="resume=True"):
    return APP.format(body=textwrap.indent(body, "    "), signature=signature, config=config)


@pytest.fixture
def leave(log):
    """Leaves tasks of this code in the log, once they have all come to a wait."""

    async def run(source, count, options):
        exec(source.replace('"own.db"', "log"), names := {"log": log})
        async with names["board"] as board:
            for _ in range(count):
                task = await board.start("job", {"user": "ada"}, **options)
                async for now in board.watch(task.id):
                    if re.search(LAST_WAITS, now.waiting_for or ""):
                        break
        return task.id

    return lambda body, count=1, options={}, **how: anyio.run(
        run, source_of(body, **how), count, options
    )


@pytest.fixture
def deploy(log, tmp_path, monkeypatch):
    """Writes today's code. Returns the arguments of the command that tries it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def deploy(body, **how):
        (tmp_path / "deployed.py").write_text(source_of(body, **how))
        sys.modules.pop("deployed", None)
        return [*LIVE, log, "deployed:board"]

    yield deploy
    sys.modules.pop("deployed", None)


def troubles(command):
    ran = attempt(*command, "--json")
    found = [json.loads(line) for line in ran.out.splitlines()]
    assert ran.code == any(each["verdict"] != "unchecked" for each in found), ran.err
    assert sys.modules["deployed"].effects == []
    return found


def test_the_same_code_passes_and_leaves_the_log_as_it_was(log, leave, deploy, monkeypatch):
    monkeypatch.setattr("callboard._debug.rerun.live.PAGE", 2)
    task = leave(LOOP, count=3)
    before = callboard("export", log, task).out
    assert callboard(*deploy(LOOP)).lines == ["3 of 3 live tasks can go on with this code."]
    assert sys.modules["deployed"].effects == []
    assert callboard("export", log, task).out == before


@pytest.mark.parametrize(
    ("new", "named"),
    [
        ('await task.step(f"mail {month}", number)', "the step 'mail 0'"),
        ('await task.sleep(f"pause {month}", 0)', "the sleep 'pause 0'"),
        ('await task.ask("Go on?", bool)', "the question 'q1'"),
        ('await board.start(child, {"n": month})', "the start of a task"),
    ],
)
def test_a_new_call_where_the_record_goes_on_is_listed(leave, deploy, new, named):
    task = leave(LOOP)
    [found] = troubles(deploy(LOOP.replace("# each month", new)))
    assert (found["task"], found["name"], found["verdict"]) == (task, "job", "past")
    assert f"{named}, which is new" in found["summary"]
    assert "the sleep 'month 0'" in found["summary"]
    assert "task.patched" in found["summary"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# at the end", 'await task.step("goodbye", number)'),
        ("# each month", 'print("a line among the JSON")'),
        ("range(3)", "range(1, 3)"),
        ("# each month", 'await task.patched("mail") and await task.step(f"mail {month}", number)'),
        ("# each month", "await task.publish(task.now().year)"),
    ],
)
def test_a_change_that_does_nothing_for_the_past_passes(leave, deploy, old, new):
    leave(LOOP)
    assert troubles(deploy(LOOP.replace(old, new))) == []


def test_only_the_newest_round_is_replayed(leave, deploy):
    body = f"""
if user == "ada":
    await task.step("welcome", number)
    return Continue({{"user": "member"}})
{LOOP}"""
    leave(body)
    assert troubles(deploy(body.replace("welcome", "greet"))) == []
    [found] = troubles(deploy(body.replace("charge", "bill")))
    assert "the step 'bill 0', which is new" in found["summary"]


def test_a_branch_that_is_at_work_beside_recorded_ones_is_not_new(leave, deploy):
    body = """
async def waits():
    await task.step("first", number)
    await task.sleep("long", 3600)
await asyncio.gather(task.step("slow", asyncio.sleep, 3600), waits())
"""
    leave(body)
    assert troubles(deploy(body)) == []


def test_a_step_between_two_tries_is_part_of_the_record(leave, deploy):
    body = 'await task.step("charge", declined, retries=100)'
    leave(body)
    assert troubles(deploy(body)) == []
    [found] = troubles(deploy(body.replace("charge", "bill")))
    assert "'bill', which is new, and the record goes on to the step 'charge'" in found["summary"]


@pytest.mark.parametrize(
    ("body", "how", "verdict", "said"),
    [
        (LOOP.replace("number", "text"), {}, "changed", "'charge 0' no longer fits"),
        (
            LOOP,
            {"signature": "job(user: int, task: TaskContext)"},
            "changed",
            "arguments no longer",
        ),
        (LOOP, {"signature": "renamed(user: str, task: TaskContext)"}, "no_handler", "'renamed'"),
        (LOOP.replace("# each month", "{}[month]"), {}, "raises", "KeyError: 0"),
    ],
    ids=["result", "arguments", "handler", "exception"],
)
def test_a_task_that_would_fail_is_listed(leave, deploy, body, how, verdict, said):
    leave(LOOP)
    [found] = troubles(deploy(body, **how))
    assert found["verdict"] == verdict
    assert said in found["summary"]


def test_a_child_with_other_arguments_is_a_change(leave, deploy):
    body = 'await board.result(await board.start(child, {"n": 1}))\nawait task.sleep("long", 3600)'
    leave(body)
    assert troubles(deploy(body)) == []
    assert [each["verdict"] for each in troubles(deploy(body.replace("1}", "2}")))] == ["changed"]


def test_a_task_that_returned_a_question_is_replayed_up_to_it(leave, deploy):
    body = """
await task.step("first", number)
return InputRequired({"roots": {"method": "roots/list"}})
"""
    leave(body)
    assert troubles(deploy(body)) == []
    [found] = troubles(deploy(f'await task.step("new", number){body}'))
    assert found["verdict"] == "past"


def test_a_task_that_has_not_begun_has_only_its_arguments_checked(leave, deploy):
    body = 'effects.append("outside a step")'
    leave(body, options={"at": datetime.now(UTC) + timedelta(hours=1)})
    assert troubles(deploy(body)) == []
    [found] = troubles(deploy(body, signature="job(customer: str)"))
    assert found["verdict"] == "changed"


def test_a_handler_that_may_not_run_twice_is_not_called(log, deploy):
    body = 'effects.append("outside a step")\nawait task.ask("Go on?", bool)'
    command = deploy(body, config="")
    exec(source_of(body, config="").replace('"own.db"', "log"), names := {"log": log})
    with names["board"].blocking as board:
        board.wait(board.start("job", {"user": "ada"}).id, until="input_required")
        assert callboard(*command).lines == ["1 of 1 live task can go on with this code."]
    assert sys.modules["deployed"].effects == []


def test_a_terminal_gets_a_bar_and_the_line_of_the_new_step(leave, deploy, tmp_path):
    task = leave(LOOP)
    command = deploy(LOOP.replace("# each month", 'await task.step(f"mail {month}", number)'))
    ran = at_a_terminal(*command, cwd=tmp_path)
    assert ran.code == 1
    for part in "Replaying", task[:13], "in job: await task.step(", "1 of 1 live task would go":
        assert part in ran.out


@pytest.mark.parametrize("more", [["--run-steps"], ["--pdb"], ["--app", "deployed:board"]])
def test_it_takes_nothing_that_is_for_one_task(deploy, more):
    assert "--live takes no" in error_of(*deploy(LOOP), *more)
