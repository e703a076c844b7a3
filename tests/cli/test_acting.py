"""`answer`, `cancel` and `prune`, with a server running and without one."""

import json
import time

import pytest

from callboard import UnknownTask
from tests.builders import accept
from tests.cli.running import at_a_terminal, attempt, callboard, data, error_of
from tests.cli.serving import form
from tests.internals import pretend_terminal

YES = json.dumps({"q1": accept(True)})


@pytest.fixture
def typing(monkeypatch):
    """Lets `input` stand for a person's keys. One test uses a real terminal."""
    pretend_terminal(monkeypatch)


def causes(log, task, kind):
    return [event["by"] for event in data("replay", log, task) if event["kind"] == kind]


def test_an_answer_reaches_a_running_handler(log, server):
    with server:
        task = server.start("ask")
        ran = callboard("answer", log, task[:13], YES, "--by", "on-call")
        assert ran.out == f"Task {task[:13]} took the answer to 'q1'.\n"
        assert server.call("wait", task).result is True
    assert causes(log, task, "answered") == ["on-call"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_answer_from_a_pipe_waits_in_the_log_for_the_next_server(log, server, encoding):
    with server:
        task = server.start("ask")
    reply = data("answer", log, task, "-", input=f"{YES}\r\n".encode(encoding))
    assert reply == {"accepted": ["q1"], "ignored": []}
    with server:
        assert server.call("wait", task).result is True
    assert causes(log, task, "answered") == ["operator"]


def test_some_questions_can_be_answered_and_unknown_keys_are_reported(log, server):
    with server:
        task = server.start("require", requests={"a": form(), "b": form()})
        given = json.dumps({"b": {"action": "decline"}, "c": {"action": "decline"}})
        assert data("answer", log, task, given) == {"accepted": ["b"], "ignored": ["c"]}
        assert list(server.call("get", task).questions) == ["a"]


@pytest.mark.parametrize(
    ("responses", "message"),
    [
        ([], "There is no terminal to ask at."),
        (["monday"], "RESPONSES is not JSON"),
        (["[" * 100_000], "RESPONSES is not JSON"),
        (['"monday"'], "Open now: 'q1'."),
        ([json.dumps(accept("monday"))], "Open now: 'q1'."),
        ([json.dumps({"q1": accept("friday")})], "'friday' is not one of ['monday', 'tuesday']"),
    ],
    ids=["none", "text", "deep", "string", "no key", "unfit"],
)
def test_a_bad_answer_leaves_the_question_open(night, ids, responses, message):
    assert message in error_of("answer", night, ids["asking"], *responses, input="monday\n")
    assert list(data("show", night, ids["asking"])["questions"]) == ["q1"]


def test_a_task_that_asks_nothing_takes_no_answer(night, ids):
    assert error_of("answer", night, ids["bug"], YES).endswith("no open question: it is failed.")


def test_a_question_is_answered_at_a_terminal(log, server):
    with server:
        task = server.start("ask")
        ran = at_a_terminal("answer", log, task, keys="perhaps\nn\n")
        assert ran.code == 0
        assert "Go ahead?" in ran.out
        assert "not a valid boolean" in ran.out
        assert server.call("wait", task).result is False


def test_a_form_asks_for_each_field_until_all_fit(log, server, typing):
    question = form(
        required=["count", "size"],
        count={"type": "integer", "minimum": 1},
        size={
            "type": "string",
            "oneOf": [{"const": "s", "title": "S"}, {"const": "l", "title": "L"}],
        },
        extras={"type": "array", "items": {"type": "string", "enum": ["ice", "salt"]}},
        note={"type": "string"},
        price={"type": "number", "default": 2.5},
    )
    typed = ["0", "", "two", "2", "xl", "l", "ice, salt", "", ""]
    with server:
        task = server.start("require", requests={"order": question})
        ran = callboard("answer", log, task, input="\n".join([*typed, ""]))
        content = server.call("wait", task).result["order"]["content"]
    assert content == {"count": 2, "size": "l", "extras": ["ice", "salt"], "price": 2.5}
    assert "less than the minimum" in ran.err


def test_a_secret_is_typed_unseen_and_no_error_quotes_it(log, server, typing):
    question = form(required=["pin"], pin={"type": "integer", "writeOnly": True})
    with server:
        task = server.start("require", requests={"a": question})
        ran = callboard("answer", log, task, input="97x31\n97531\n")
        assert server.call("wait", task).result["a"]["content"] == {"pin": 97531}
    assert "That is not a valid integer." in ran.err
    assert not any(typed in ran.out + ran.err for typed in ("97x31", "97531"))


def test_a_form_that_is_left_unfinished_sends_nothing(log, server, typing):
    field = {"type": "boolean"}
    with server:
        task = server.start("require", requests={"a": form(x=field), "b": form(x=field)})
        assert attempt("answer", log, task, input="y\n").code == 1
        assert list(server.call("get", task).questions) == ["a", "b"]


def test_a_url_is_shown_and_may_be_declined(log, server, typing):
    params = {"mode": "url", "message": "Sign in", "url": "https://example.com/in"}
    with server:
        task = server.start(
            "require", requests={"a": {"method": "elicitation/create", "params": params}}
        )
        assert (
            "Open https://example.com/in" in callboard("answer", log, task, input="decline\n").err
        )
        assert server.call("wait", task).result == {"a": {"action": "decline"}}


def test_a_cancel_unwinds_a_running_handler(log, server):
    with server:
        task = server.start("ask")
        assert data("cancel", log, task, "--by", "on-call")["cancel_requested"]
        assert server.call("wait", task).status == "cancelled"
    assert server.unwound == [True]
    assert causes(log, task, "cancel_requested") == ["on-call"]


def test_a_handler_that_ignores_a_cancel_is_abandoned_with_no_grace(log, server):
    with server:
        task = server.start("deaf")
        assert "was asked to stop" in callboard("cancel", log, task).out
        assert "phase stopping, with a cancel requested" in callboard("show", log).lines
        assert callboard("cancel", log, task, "--grace", 0).out.endswith("is cancelled.\n")
        assert server.call("get", task).status == "cancelled"


def test_with_no_server_a_cancel_ends_a_task_and_its_children_at_once(log, server):
    with server:
        task = server.start("parent")
    assert callboard("cancel", log, task).out == f"Task {task[:13]} is cancelled.\n"
    statuses = {each["name"]: each["status"] for each in data("list", log)}
    assert statuses == {"parent": "cancelled", "quick": "completed", "ask": "cancelled"}


def test_a_cancel_of_a_finished_task_changes_nothing(night, ids):
    before = night.read_bytes()
    assert callboard("cancel", night, ids["bug"]).out.endswith("already ended: it is failed.\n")
    assert night.read_bytes() == before


def test_an_empty_id_does_not_pick_the_only_task(log, server):
    with server:
        task = server.start("ask")
        assert "id is empty" in error_of("cancel", log, "")
        assert "id is empty" in error_of("answer", log, " ", YES)
        assert server.call("get", task).status == "input_required"


def test_prune_removes_only_what_is_past_its_ttl(log, server):
    with server:
        kept = server.start("quick")
        task = server.call("start", "ask", ttl=3600).id
        server.call("wait", task, until="input_required")
    assert data("prune", log) == {"tasks": 0, "dry_run": False}
    callboard("cancel", log, task)
    with pytest.MonkeyPatch.context() as patch:
        later = time.time() + 7200
        patch.setattr(time, "time", lambda: later)
        assert callboard("prune", log, "--dry-run").out == "Would remove 1 task.\n"
        assert callboard("prune", log).out == "Removed 1 task.\n"
    assert [each["id"] for each in data("list", log)] == [kept]


def test_prune_by_age_counts_from_a_tasks_end(night, monkeypatch):
    monkeypatch.setattr("callboard_storage.browsing.listing.BATCH", 3)
    assert data("prune", night, "--older-than", "4h")["tasks"] == 4
    left = ["reindex", "restore", "health_check", "health_check", "deploy"]
    assert [task["name"] for task in data("list", night)] == left
    assert data("verify", night)["tasks"] == 5


def test_prune_beside_a_server_spares_live_tasks_and_their_children(log, server):
    with server:
        done, parent = server.start("quick"), server.start("parent")
        assert data("prune", log, "--older-than", 0)["tasks"] == 1
        with pytest.raises(UnknownTask):
            server.call("get", done)
        server.call("answer", parent, {"q1": accept("stop")})
        assert server.call("wait", parent).status == "completed"
    assert data("verify", log)["tasks"] == 3
