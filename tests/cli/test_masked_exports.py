"""An export hides secrets unless it is asked not to, and the commands that read it say so."""

import dataclasses
import datetime
from typing import Annotated

import anyio
import pytest
from mcp.server.mcpserver import Elicit, Resolve
from pydantic import BaseModel, Field, SecretStr

from callboard import Board, Continue, InvalidInput, TaskConfig, TaskContext
from callboard.mcp import TaskServer
from callboard.testing import rerun
from tests.cli.running import callboard, data, error_of
from tests.inspector.test_acting import inspector
from tests.mcp.clients import connect, saying

SECRET, CODE, PRIVATE = "hunter2-the-password", "a-code-by-message", "kept-in-private"


class Session(BaseModel):
    user: str
    _token: str = ""


class Code(BaseModel):
    code: SecretStr = Field(min_length=12)


@dataclasses.dataclass
class Quote:
    day: datetime.date
    sizes: tuple[int, ...]


class Late(Exception):
    pass


def app(log):
    board = Board(log, on_error=lambda error, task: None)

    def late():
        raise Late((1, 2))

    @board.task(config=TaskConfig(resume=True))
    async def pay(password: SecretStr, task: TaskContext, again: bool = False) -> str:
        if again:
            return Continue({"password": password})
        session = Session(user="ann")
        session._token = PRIVATE
        session = await task.step("log in", lambda: session)
        quote = await task.step("quote", lambda: Quote(datetime.date(2030, 1, 1), (1, 2)))
        with pytest.raises(Late) as raised:
            await task.step("late", late)
        assert raised.value.args == (quote.sizes,)
        await task.ask("Your key?", SecretStr)
        raise PermissionError(f"{session.user} {quote.day.year} {password.get_secret_value()}")

    @board.task(config=TaskConfig(resume=True))
    async def confirm(task: TaskContext) -> bool:
        await task.ask("Ready?", bool)
        return bool(await task.receive("code", Code))

    @board.task(config=TaskConfig(resume=True))
    async def carry(task: TaskContext, last: bool = False) -> int:
        if last:
            return len((await task.receive("text", str)).value)
        await task.ask("Ready?", bool)
        return Continue({"last": True})

    return board


def record(log, name, arguments, answer=True, messages=()):
    async def run():
        async with app(log) as board:
            task = await board.wait((await board.start(name, arguments)).id, until="input_required")
            for message in messages:
                await board.send(task.id, *message, key="k")
            await board.answer(task.id, dict.fromkeys(task.questions, answer))
            await board.wait(task.id)

    anyio.run(run)
    (path := log.with_name("task.jsonl")).write_text(callboard("export", log).out)
    return path


@pytest.fixture(params=[False, True], ids=["one round", "two rounds"])
def masked(log, request):
    return record(log, "pay", {"password": SECRET, "again": request.param}, CODE)


def test_secrets_and_their_copies_are_masked_unless_asked_for(log, masked):
    plain, whole = callboard("export", log), callboard("export", log, "--with-secrets")
    for secret in SECRET, CODE, PRIVATE:
        assert (secret in plain.out, secret in whole.out) == (False, True)
    assert "PermissionError: ann 2030 **********" in plain.out
    assert "are masked, in" in plain.err
    assert "may hold others" in plain.err
    assert "not masked" in whole.err


def test_an_export_with_no_declared_secret_is_whole_and_still_warns(night, ids):
    plain = callboard("export", night, ids["deploy"])
    assert plain.out == callboard("export", night, ids["deploy"], "--with-secrets").out
    assert "may hold secrets" in plain.err


def test_commands_read_a_masked_export_and_say_that_it_is(masked):
    for command in "replay", "verify":
        assert "were masked when it was exported" in callboard(command, masked).err
    assert callboard("export", masked).out == masked.read_text()
    assert "from its log with --with-secrets" in error_of("export", masked, "--with-secrets")
    with inspector(masked) as client:
        page = client.get(f"tasks/{data('show', masked)['id']}").text
    assert "masked when it was exported" in page
    assert "With secrets" not in page


def test_a_rerun_gets_masks_for_secrets_and_all_else_as_it_was(log, masked):
    with pytest.raises(PermissionError, match=r"ann 2030 \*+") as raised:
        anyio.run(rerun, app(log), masked)
    [note] = raised.value.__notes__
    assert note.startswith("The handler raises the recorded exception")
    assert "Its secrets are masked" in note


def test_no_step_is_run_with_masks_for_secrets(log, masked):
    with pytest.raises(InvalidInput, match="--with-secrets"):
        anyio.run(lambda: rerun(app(log), masked, run_steps=True))


def test_messages_that_only_a_secret_tells_apart_are_sound_and_a_rerun_names_the_cause(log):
    masked = record(log, "confirm", {}, True, [("code", {"code": c}) for c in ("short", CODE)])
    assert CODE not in masked.read_text()
    assert data("verify", masked)["ok"]
    with pytest.raises(AssertionError, match=r"Its secrets are masked.*--with-secrets"):
        anyio.run(rerun, app(log), masked)


def test_a_large_message_that_a_round_carries_over_is_found_in_the_export(log):
    export = record(log, "carry", {}, True, [("text", "x" * 100_000)])
    assert anyio.run(rerun, app(log), export).result == 100_000


@pytest.mark.parametrize("kind", ["tasks", "waits-2025"])
def test_a_secret_that_a_client_gave_before_the_task_began_is_masked(log, kind):
    class Pin(BaseModel):
        pin: str = Field(json_schema_extra={"writeOnly": True})

    def first() -> Elicit[Pin]:
        return Elicit("Old pin?", Pin)

    def second(old: Annotated[Pin, Resolve(first)]) -> Elicit[Pin]:
        return Elicit("New pin?", Pin)

    server = TaskServer("bank", board=Board(log))

    @server.tool(task=True)
    async def change(new: Annotated[Pin, Resolve(second)]) -> int:
        return len(new.pin)

    async def call():
        answers = saying({"pin": SECRET}, {"pin": CODE})
        async with connect(server, kind, elicitation_callback=answers) as client:
            assert (await client.call_tool("change")).content[0].text == str(len(CODE))

    anyio.run(call)
    plain, whole = callboard("export", log), callboard("export", log, "--with-secrets")
    for secret in SECRET, CODE:
        assert (secret in plain.out, secret in whole.out) == (False, True)
        assert secret not in callboard("replay", log, "--json").out
    (path := log.with_name("task.jsonl")).write_text(plain.out)
    with pytest.raises(Exception, match=r"Its secrets are masked.*--with-secrets"):
        anyio.run(rerun, server, path)
