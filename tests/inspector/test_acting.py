"""Forms over plain HTTP: who may send them, and what sending one twice does."""

import contextlib
import html
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio.to_thread
import httpx2
import pytest
from starlette.testclient import TestClient

from callboard._debug.inspector.access import Access
from callboard._debug.inspector.server import application
from callboard._debug.sources import open_source
from callboard.mcp import TasksClient
from tests.cli.running import callboard
from tests.inspector import desk
from tests.inspector.desk import SECRET, THREE, ask, causes, result_of
from tests.inspector.extremes import MARKUP
from tests.inspector.serving import serving
from tests.inspector.shop import open_shop
from tests.mcp.clients import error_of
from tests.proxy.rig import Rig

ORIGIN = "http://127.0.0.1:8000"
BOOKING = {"q0": 0, "q0-0": "Zoë", "q0-1": " 2 ", "q0-2": "2031-01-02", "q0-6": SECRET}
NOTE = {"name": "note", "value": "1", "as": 0}


@contextlib.contextmanager
def inspector(log, by="ada"):
    with open_source(log) as source:
        access = Access("127.0.0.1")
        app, url = application(source, access, by), f"{ORIGIN}/{access.token}/"
        yield TestClient(app, base_url=url, headers={"Origin": ORIGIN})


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with open_shop(tmp_path_factory.mktemp("desk") / "tasks.db", desk.declare) as shop:
        yield shop


@pytest.fixture
def client(shop):
    with inspector(shop.log) as client:
        yield client


def opened(client, action, **query):
    """The function that sends that form."""
    response = client.get(f"act/{action}", params=query)
    assert response.status_code == 200, response.text

    def send(fields=(), **options):
        return client.post(response.url, data={"by": "ada", **dict(fields)}, **options)

    send.url, send.text = response.url, response.text
    return send


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


# Refusals


@pytest.mark.parametrize("why", ["no flag", "export"])
def test_it_only_reads_without_the_flag_and_on_an_export(shop, tmp_path, why):
    task = shop.run("plain", "approve", order=1)
    (export := tmp_path / "task.jsonl").write_text(callboard("export", shop.log, task).out)
    with (
        serving(*([export, "--act"] if why == "export" else [shop.log])) as (_, url),
        httpx2.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        assert "/act/" not in client.get(f"tasks/{task}").text
        for path in f"act/cancel?task={task}", "controls":
            assert client.get(path).status_code == 404
        refused = client.post("forms/1", headers={"Origin": "/".join(url.split("/")[:3])})
        assert (refused.status_code, refused.text) == (405, "The inspector is read-only.\n")


def test_a_form_needs_a_post_with_the_token_from_its_own_origin(shop, client):
    task = shop.run("plain", "approve", order=1)
    send, fields = opened(client, "cancel", task=task), {"how": 1, "by": "ada"}
    for origin in "", "null", "http://127.0.0.1:8001", "http://site.example", f"{ORIGIN}.example":
        assert send(fields, headers={"Origin": origin}).status_code == 403
    tokenless = f"{ORIGIN}/forms/{send.url.path.rpartition('/')[2]}"
    assert client.post(tokenless, data=fields).status_code == 403
    assert client.get(send.url, params=fields).status_code == 200
    assert client.put(send.url, data=fields).status_code == 405
    assert client.post(f"act/cancel?task={task}", data=fields).status_code == 405
    assert client.post("forms/1", data=fields).status_code == 400
    assert send(fields | {"by": "x" * 5_000_000}).status_code == 413
    assert send(fields | {"by": " "}).status_code == 422
    del client.headers["Origin"]
    assert send(fields).status_code == 403
    assert shop.call(shop.board.get, task).status == "input_required"
    assert "is cancelled" in send(fields, headers={"Origin": ORIGIN}).text


@pytest.mark.parametrize(
    ("path", "status"),
    [("act/prune", 404), ("act/cancel", 400), ("act/cancel?task=zz", 404), ("act/pause", 400)],
)
def test_a_link_to_nothing_opens_no_form(client, path, status):
    assert client.get(path).status_code == status


# Twice


def test_a_form_that_is_sent_many_times_at_once_acts_once(shop, client):
    task = shop.run("plain", "approve", order=1)
    send = opened(client, "send", task=task)
    with ThreadPoolExecutor() as threads:
        replies = {text_of(each) for each in threads.map(send, [NOTE] * 4)}
    assert ["has the message 'note'" in each for each in replies] == [True]
    assert "what you sent just now was not used" in send(NOTE | {"value": "2"}).text
    assert causes(shop, task, "sent") == ["ada"]


def test_two_tabs_send_one_message_and_a_new_form_sends_another(shop, client):
    task = shop.run("plain", "approve", order=1)
    first, second, third = (opened(client, "send", task=task) for _ in range(3))
    first(NOTE)
    assert "so it was done once" in second(NOTE).text
    assert len(causes(shop, task, "sent")) == 1
    third(NOTE | {"value": "2"})
    opened(client, "send", task=task)(NOTE)
    assert len(causes(shop, task, "sent")) == 3


def test_two_tabs_trigger_once_even_if_the_task_has_ended(shop, client):
    first, second = (opened(client, "trigger", schedule="leap") for _ in range(2))
    first()
    [task] = shop.call(shop.board.list, name="reconcile")
    shop.call(shop.board.cancel, task.id, grace=0)
    assert task.id[:13] in second().text
    assert len(shop.call(shop.board.list, name="reconcile")) == 1


def test_two_tabs_answer_only_the_question_that_they_show(shop, client):
    task = shop.run("mcp", "twice")
    first, second = (opened(client, "answer", task=task) for _ in range(2))
    first({"q0": 0})
    assert list(shop.call(shop.board.wait, task, until="input_required").questions) == ["q2"]
    assert second({"q0": 0}).status_code == 409
    assert "Delete it all?" not in client.get(second.url).text
    opened(client, "answer", task=task)({"q0": 1})
    assert result_of(shop, task) == "True False"


def test_retrying_all_takes_every_page_and_none_that_fails_later(shop, client):
    old = {shop.run("plain", "reserve", order=3 * n) for n in range(55)}
    first, second = (opened(client, "retry_all", status="failed", name="reserve") for _ in range(2))
    later = shop.run("plain", "reserve", order=0)
    assert "Retry 55 failed tasks" in first.text
    for send in first, second:
        assert "Retried 55 of 55." in send().text
    tasks = shop.call(shop.board.list, name="reserve", limit=1000)
    assert sorted(each.retry_of for each in tasks if each.id not in {*old, later}) == sorted(old)


# Forms


def test_each_error_is_at_its_field_and_all_but_the_secret_comes_back(shop, client):
    send = opened(client, "answer", task=(task := shop.run("plain", "book")))
    refused = send({"q0": 0, "q0-0": "Zoë", "q0-1": "two", "q0-3": 1, "q0-6": "hunter"})
    problems = dict(re.findall(r'id="problem-(.*?)".*?>(.+?)</p>', html.unescape(refused.text)))
    assert refused.status_code == 422
    assert problems["q0-1"] == "'two' is not a valid integer."
    assert problems["q0-2"] == "This field needs a value."
    assert "minLength" in problems["q0-6"]
    assert "hunter" not in refused.text
    for kept in "Zoë</textarea>", 'value="two"', 'name="q0-3" value="1" checked':
        assert kept in refused.text
    send(BOOKING)
    assert result_of(shop, task) == "Zoë 2 2031-01-02 single [] True"


def test_an_answer_that_the_handler_turns_down_is_offered_again(shop, client):
    task = shop.run("plain", "book")
    opened(client, "answer", task=task)(BOOKING | {"q0-0": "Mallory"})
    shop.call(shop.board.wait, task, until="input_required")
    again = opened(client, "answer", task=task).text
    for kept in "That guest is barred", "Mallory</textarea>", 'value="2031-01-02"':
        assert kept in again
    assert SECRET not in again


@pytest.mark.parametrize(
    ("schema", "typed", "value"),
    [
        ({"type": "string"}, " a\r\nb", " a\nb"),
        ({"type": "string", "default": "x"}, "", ""),
        ({"type": "string", "format": "email"}, " a@b.example ", "a@b.example"),
        ({"type": "number", "default": 2.5}, "", 2.5),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "7", 7),
        ({"type": "integer", "x-enum": [5, 10]}, "1", 10),
        ({"type": "string", "oneOf": [{"const": "a\n", "title": "A"}]}, "0", "a\n"),
        ({"type": "string", "enum": [*"abcdefghij"]}, "9", "j"),
        ({"type": "array", "items": {"anyOf": [{"const": "a"}, {"const": "b"}]}}, ["1"], ["b"]),
        ({"type": "array", "items": {"type": "string"}}, "a\r\n\r\n b", ["a", "b"]),
        ({"type": "boolean"}, "1", False),
    ],
)
def test_a_field_gives_the_value_that_its_schema_asks_for(shop, client, schema, typed, value):
    task = shop.run("plain", "several", requests={"k": ask("?", x=schema)})
    assert opened(client, "answer", task=task)({"q0": 0, "q0-0": typed}).status_code == 200
    assert result_of(shop, task) == str({"x": value})


def test_a_request_that_is_no_form_is_answered_in_json(shop, client):
    task = shop.run("plain", "several", requests={"k": {"method": "roots/list"}})
    send = opened(client, "answer", task=task)
    assert 'it needs "roots"' in text_of(send({"q0": 0, "q0-0": "{}"}))
    send({"q0": 0, "q0-0": '{"roots": []}'})
    assert result_of(shop, task) == "{'roots': []}"


def test_of_several_questions_one_that_has_closed_is_passed_over(shop, client):
    task = shop.run("plain", "several", requests=THREE)
    send = opened(client, "answer", task=task)
    assert "Every question is left open" in send({"q0": 2, "q1": 3, "q2": 2}).text
    shop.call(shop.board.answer, task, {"gift": True})
    assert "not open: 'gift'" in text_of(send({"q0": 0, "q0-0": 1, "q1": 1, "q2": 0}))
    assert result_of(shop, task) == "{'size': 1} {'value': True} {'action': 'accept'}"


def test_a_questions_words_stay_text_and_only_a_web_address_is_a_link(shop, client):
    field = {"type": "string", "title": MARKUP, "description": MARKUP, "default": MARKUP}
    link = {"mode": "url", "message": MARKUP, "url": "javascript:alert(1)"}
    requests = {
        MARKUP: ask(MARKUP, a=field, b={"type": "string", "enum": [MARKUP]}),
        "link": {"method": "elicitation/create", "params": link},
    }
    page = opened(client, "answer", task=shop.run("plain", "several", requests=requests)).text
    assert MARKUP not in page
    assert html.unescape(page).count(MARKUP) >= 6
    assert 'href="javascript' not in page


def test_a_message_that_may_be_secret_is_typed_as_one(shop, client):
    send = opened(client, "send", task=shop.run("plain", "log_in", password="x"))
    assert 'type="password" id="input-value"' in send.text
    assert 'name="as" value="1" checked' in send.text
    assert SECRET not in send({"name": "code", "value": SECRET, "as": 0}).text


def test_a_retry_begins_at_the_chosen_step(shop, client):
    task = shop.run("plain", "subscription", months=2)
    shop.call(shop.board.cancel, task, grace=0)
    send = opened(client, "retry", task=task)
    option = re.search(r'value="(\d+)">At the step bill/charge', send.text)[1]
    retry = re.findall(r'/tasks/(\w+)"', send({"begin": option}).text)[0]
    [_, inherited, *_] = shop.call(shop.board.history, retry)
    assert [each["event"].get("name") for each in inherited.data["events"]] == ["price"]
    assert "has taken its place already" in opened(client, "retry", task=task).text


def test_a_log_of_release_1_1_is_upgraded_and_acted_on(log):
    shutil.copy(Path(__file__).parents[1] / "format" / "format-2.db", log)
    with (
        serving(log, "--act") as (_, url),
        httpx2.Client(base_url=url, trust_env=False, timeout=60, follow_redirects=True) as client,
    ):
        client.headers["Origin"] = "/".join(url.split("/")[:3])
        assert "Retried" in opened(client, "retry_all", status="failed")().text


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_proxys_calls_are_approved_and_refused(tmp_path, anyio_backend):
    def respond(task, verb):
        with inspector(rig.log) as client:
            return text_of(opened(client, "answer", task=task)({"q0": verb}))

    rig = Rig(tmp_path)
    async with rig.stdio("tasks", "--approve", "echo") as client, rig.board() as board:
        tasks = client.extension(TasksClient)
        yes, no = [(await tasks.start("echo", {"pin": SECRET})).id for _ in range(2)]
        for verb, (task, word) in enumerate([(yes, "Approve"), (no, "Refuse")]):
            await board.wait(task, until="input_required")
            shown = await anyio.to_thread.run_sync(respond, task, verb)
            assert (f"{word}: Call echo" in shown, SECRET in shown) == (True, False)
        await tasks.wait(yes)
        assert (await error_of(tasks.wait(no))).data == {"reason": "denied"}
    assert rig.lines("effects") == ["echo"]
