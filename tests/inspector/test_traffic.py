"""Messages, output, failed tries and retries, with users' text and secrets."""

import contextlib
import re

import anyio
import pytest
from pydantic import SecretStr

from callboard import Board, TaskConfig, TaskContext, TaskFailed
from tests.cli.running import callboard
from tests.inspector.test_pages import elements, text_of

TEXT = '<img onerror="x">\x1b[2J'
SECRET = "hunter2"


async def write_chat(path):
    board = Board(path)

    @board.task(config=TaskConfig(resume=True))
    async def chat(task: TaskContext):
        async def speak():
            await task.emit(TEXT)
            raise ConnectionError(TEXT)

        await task.step("login", lambda: SecretStr(SECRET))
        await task.receive(TEXT, dict)
        with contextlib.suppress(ConnectionError):
            await task.step(TEXT, speak)
        raise TaskFailed("no more")

    async with board:
        old = await board.start("chat")
        await board.send(old.id, "later", 7)
        await board.send(old.id, TEXT, {"pin": SecretStr(SECRET), "say": TEXT}, key=TEXT, by=TEXT)
        await board.wait(old.id)
        return old.id, (await board.wait((await board.retry(old.id)).id)).id


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    path = tmp_path_factory.mktemp("chat") / "tasks.db"
    return path, *anyio.run(write_chat, path)


def test_a_page_has_messages_output_and_links_to_the_retry_and_back(chat, client_of):
    log, old, new = chat
    client = client_of(log)
    before, after = client.get(f"tasks/{old}"), client.get(f"tasks/{new}")
    for response, label, other in (before, "Retried as", new), (after, "Retry of", old):
        text = text_of(response)
        assert f"{label} {other[:13]}" in text
        assert any(each.get("href", "").endswith(other) for each in elements(response))
        assert "Messages 2, 1 unread later 7 unread, from operator" in text
        assert "Output 1 to 1 of 1" in text
    assert re.search("Inherited .*steps: login", text_of(after))
    assert "Output" not in text_of(client.get(f"tasks/{old}?at=2"))


def test_secrets_are_masked_and_text_stays_text_at_every_event(chat, client_of):
    log, *tasks = chat
    client = client_of(log)
    for task in tasks:
        export = callboard("export", log, task).out
        assert SECRET in export
        shown = [
            callboard(command, log, task, *options).out
            for command in ("show", "replay", "tail")
            for options in ([], ["--json"])
        ]
        for at in range(1, len(export.splitlines()) + 1):
            response = client.get(f"tasks/{task}?at={at}")
            assert response.status_code == 200
            assert not any("onerror" in each for each in elements(response))
            shown += [response.text, callboard("replay", log, task, "--at", at).out]
        lines = "\n".join(shown).split("\n")
        assert [line for line in lines if SECRET in line or "\x1b" in line] == []
