"""A secret reaches the handler and nobody else, also when it came as plain JSON."""

import contextlib
import json
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated

import anyio
import pytest
from pydantic import AliasChoices, BaseModel, Field, SecretStr, field_serializer

from callboard import Board, InvalidInput, TaskConfig, TaskContext, TaskFailed
from callboard.mcp import TaskServer
from callboard.testing import Sandbox

SECRET = "hunter2"
PLAIN = {"user": "ann", "password": SECRET}


class Account(BaseModel):
    login: "Login"


class Login(BaseModel):
    user: str
    password: SecretStr = Field(min_length=7, validation_alias=AliasChoices("password", "pw"))


@dataclass
class Logins:
    all: list[Login]
    spare: "Logins | None" = None


class Session(BaseModel):
    cookie_jar: str = Field("", exclude=True)
    _token: str = ""


class Denied(Exception):
    password: SecretStr


async def shown(board, task):
    return repr([await board.history(task.id), await board.get(task.id)])


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Login, PLAIN),
        (Login | None, {"user": "ann", "pw": SECRET}),
        (Logins, {"all": [], "spare": {"all": [PLAIN]}}),
        (Account, {"login": PLAIN}),
        (SecretStr, SECRET),
        (dict[str, SecretStr], {"ann": SECRET}),
    ],
)
async def test_message_is_masked_by_the_type_that_receives_it(board, annotation, value, early):
    @board.task
    async def connect(task: TaskContext):
        if early:
            await task.ask("Ready?", bool)
        await task.receive("login", annotation)
        await task.ask("Go on?", bool)
        raise TaskFailed("No.")

    task = await board.start(connect)
    if early:
        await board.wait(task.id, until="input_required")
    await board.send(task.id, "login", value)
    if early:
        await board.answer(task.id, {"q1": True})
    async for task in board.watch(task.id):  # noqa: B020
        if list(task.questions) == [f"q{1 + early}"]:
            break
    await board.send(task.id, "login", value)  # this one is never read
    await board.answer(task.id, dict.fromkeys(task.questions, True))
    await board.wait(task.id)
    assert SECRET not in await shown(board, task)
    assert SECRET not in await shown(board, await board.retry(task.id))


async def test_commands_mask_answers_and_messages_that_do_not_fit(log, caplog):
    board, got = Board(log), []

    @board.task
    async def connect(task: TaskContext):
        got.append((await task.receive("login", Login)).value)
        got.append(await task.ask("Again?", Login))

    async with board:
        task = await board.start(connect)
        await board.send(task.id, "login", {"password": SECRET})
        await board.send(task.id, "login", PLAIN)
        await board.wait(task.id, until="input_required")
        with pytest.raises(InvalidInput, match="minLength") as refusal:
            await board.answer(task.id, {"q1": {"user": "ann", "password": "hunter"}})
        await board.answer(task.id, {"q1": PLAIN})
        await board.wait(task.id)
    assert got == [Login(**PLAIN)] * 2
    assert "hunter" not in caplog.text + str(refusal.value)

    def output(*arguments):
        command = [sys.executable, "-m", "callboard", arguments[0], str(log), *arguments[1:]]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            lines = []
            for line in process.stdout:
                lines.append(line)
                if arguments[0] == "tail" and '"completed"' in line:
                    process.terminate()
            return "".join(lines)

    for arguments in (["replay", task.id], ["show", task.id], ["tail", "--json", "-n", "50"]):
        text = await anyio.to_thread.run_sync(output, *arguments)
        assert "ann" in text
        assert SECRET not in text


@pytest.mark.parametrize("value", [PLAIN, Login(**PLAIN)])
async def test_secret_in_a_result_is_shown_masked_and_given_whole(board, value):
    @board.task
    async def issue() -> Login:
        return value

    task = await board.start(issue)
    assert await board.result(task) == Login(**PLAIN)
    assert SECRET not in await shown(board, task)


async def test_secret_that_its_own_serializer_reveals_is_masked(board):
    class Revealing(Login):
        @field_serializer("password")
        def reveal(self, password):
            return password.get_secret_value()

    @board.task
    async def connect(login: Revealing) -> bool:
        return login == Revealing(**PLAIN)

    task = await board.start(connect, {"login": Revealing(**PLAIN)})
    assert await board.result(task)
    assert SECRET not in await shown(board, task)


async def test_private_and_excluded_fields_are_kept_and_never_shown(board):
    session = Session(cookie_jar=SECRET)
    session._token = SECRET

    @board.task
    async def relay(given: Session, task: TaskContext) -> Session:
        assert given == (await task.receive("more", Session)).value
        return await task.step("copy", lambda: given)

    task = await board.start(relay, {"given": session})
    await board.send(task.id, "more", session)
    assert await board.result(task) == session
    assert SECRET not in await shown(board, task)


@pytest.mark.parametrize(
    ("sent", "masked"),
    [
        ({"login": PLAIN}, {"login": {"user": "ann", "password": "**********"}}),
        ({"login": json.dumps(PLAIN)}, {"login": "**********"}),
        ({"Token": SECRET}, {"Token": "**********"}),
    ],
)
async def test_secret_is_found_in_what_was_sent_to_a_tool(log, sent, masked):
    server = TaskServer("shop", board=Board(log))

    @server.tool(task=True)
    async def connect(
        n: int,
        login: Login | None = None,
        token: Annotated[SecretStr | None, Field(alias="Token")] = None,
    ) -> None: ...

    async with server.board as board:
        task = await board.start("connect", {**sent, "n": 1})
        arguments = (await board.history(task.id))[0].data["arguments"]
    assert arguments.items() >= {**masked, "n": 1}.items()


async def test_tool_is_not_started_with_a_field_that_it_would_not_get(log):
    server = TaskServer("shop", board=Board(log))

    @server.tool(task=True)
    async def relay(given: Session) -> None: ...

    async with server.board as board:
        await board.start("relay", {"given": Session()})
        with pytest.raises(InvalidInput, match="cookie_jar"):
            await board.start("relay", {"given": Session(cookie_jar=SECRET)})


async def test_secrets_in_exceptions_are_kept_and_never_shown():
    board, seen = Board("unused.db"), []

    def deny():
        error = Denied("No.")
        error.password, error.login = SECRET, Login(**PLAIN)
        raise error

    @board.task(config=TaskConfig(resume=True))
    async def connect(task: TaskContext):
        try:
            await task.step("deny", deny)
        except Denied as error:
            seen.append((error.password, error.login))
        with contextlib.suppress(ValueError):
            await task.step("parse", Login.model_validate, {"password": SECRET})
        await task.ask("Go on?", bool)
        Login.model_validate({"password": SECRET})

    async with Sandbox(board) as sandbox:
        task = await board.start(connect)
        await board.wait(task.id, until="input_required")
        await sandbox.restart()
        await board.answer(task.id, {"q1": True})
        await board.wait(task.id)
        text = await shown(board, task)
    assert seen == [(SECRET, Login(**PLAIN))] * 2
    assert "Field required" in text
    assert SECRET not in text
