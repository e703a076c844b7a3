"""Messages, output, failed tries and retries, with users' text and secrets."""

import contextlib
import html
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
        export = callboard("export", log, task, "--with-secrets").out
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


def page_of(log, client_of, handler, messages=0):
    board = Board(log)
    board.task(name="job")(handler)
    with board.blocking as opened:
        id = opened.start("job").id
        for n in range(messages):
            opened.send(id, "note", f"note {n}.")
        if messages:
            opened.cancel(id)
        opened.wait(id)
    return client_of(log), f"tasks/{id}"


def output_of(response):
    card = response.text.partition('id="output"')[2]
    return [html.unescape(each) for each in re.findall(r"<pre[^>]*>\n(.*?)</pre>", card, re.DOTALL)]


def test_every_message_and_value_is_reached_page_by_page(log, client_of, monkeypatch):
    async def job(task: TaskContext):
        for n in range(7):
            await task.emit({"n": n})
        await task.receive("never", int)

    monkeypatch.setattr("callboard._debug.traffic.MOST_CHUNKS", 3)
    monkeypatch.setattr("callboard._debug.inspector.pages.MESSAGES_PER_PAGE", 3)
    client, address = page_of(log, client_of, job, messages=7)

    def pages(card):
        response = client.get(address)
        while True:
            yield response
            earlier = [each for each in elements(response) if each.get("id") == f"earlier-{card}"]
            if not earlier:
                return
            response = client.get(f"http://127.0.0.1:8000{earlier[0]['href']}")

    values = [re.findall(r"\d", output_of(page)[0]) for page in pages("output")]
    notes = [re.findall(r"<code>&#34;note (\d)", page.text) for page in pages("messages")]
    assert values == notes == [["4", "5", "6"], ["1", "2", "3"], ["0"]]


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["Hel", "lo", " wor", "ld\n", "Bye"], ["Hello world\nBye"]),
        (["注文", "です"], ["注文です"]),
        (["Page 1 done", "Page 2 done"], ["Page 1 done\nPage 2 done"]),
        (["a", 1, [2], "b"], ["a", "1\n[2]", "b"]),
    ],
)
def test_output_reads_as_it_was_meant(log, client_of, values, shown):
    async def job(task: TaskContext):
        for value in values:
            await task.emit(value)

    client, address = page_of(log, client_of, job)
    assert output_of(client.get(address)) == shown


def test_a_try_that_fails_in_a_task_group_shows_the_exception_inside(log, client_of):
    async def divide():
        return 1 / 0

    async def both():
        async with anyio.create_task_group() as group:
            group.start_soon(divide)
            group.start_soon(divide)

    async def job(task: TaskContext):
        with contextlib.suppress(ExceptionGroup):
            await task.step("both", both)

    client, address = page_of(log, client_of, job)
    assert re.search("tries both raised ZeroDivision.* return 1 / 0", text_of(client.get(address)))
