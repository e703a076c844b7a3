"""`list`, `show`, `replay` and `stats`, on a night's work."""

import os
from datetime import datetime

import pytest
from mcp import Client
from mcp.server.mcpserver import Image
from mcp.server.mcpserver.exceptions import ToolError

from callboard import Board, TaskConfig
from callboard.mcp import TaskServer
from tests.cli.running import callboard, data, error_of, main
from tests.inspector.backlog import write_backlog
from tests.inspector.mess import form

EARLY = ["deploy", "restore", "rotate_keys", "export_invoices", "deploy"]
LATE = ["reindex", "restore", "health_check", "health_check"]


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ([], LATE + EARLY),
        (["--status", "failed"], ["rotate_keys", "export_invoices"]),
        (["--status", "working", "--status", "cancelled"], ["reindex", "restore"]),
        (["--name", "deploy"], ["deploy", "deploy"]),
        (["--name", " Deploy "], ["deploy", "deploy"]),
        (["--name", "dep"], []),
        (["--owner", "finance "], ["export_invoices"]),
        (["--name", "\udcff"], []),
        (["--owner", "finance"], ["export_invoices"]),
        (["--owner", ""], ["reindex"]),
        (["--newer-than", "4h"], LATE),
        (["--older-than", "4h"], EARLY),
        (["--owner", "support", "--older-than", "4h", "--status", "cancelled"], ["restore"]),
        (["--limit", "2"], LATE[:2]),
        (["--limit", "9" * 30], LATE + EARLY),
    ],
)
def test_list_is_filtered_and_newest_first(night, options, names):
    assert [task["name"] for task in data("list", night, *options)] == names
    rows = callboard("list", night, *options).lines[1:]
    assert [row.split()[1] for row in rows] == names


def test_list_keeps_its_notes_out_of_a_pipe(night):
    assert callboard("list", night, "--name", "none")[1:] == ("", "No tasks match.\n")
    assert callboard("list", night, "-n", 8).err.startswith("These are the newest 8.")
    assert callboard("list", night, "-n", 9).err == ""


def test_list_gives_a_script_whole_ids_and_utc_times(night, ids):
    [task] = data("list", night, "--name", "rotate_keys")
    times = [datetime.fromisoformat(task.pop(name)) for name in ("created_at", "updated_at")]
    assert [time.tzname() for time in times] == ["UTC", "UTC"]
    assert task == {
        "id": ids["refused"],
        "name": "rotate_keys",
        "owner": "security",
        "key": None,
        "parent": None,
        "status": "failed",
        "events": 3,
        "message": "The vault 'payments' is sealed.",
    }


def test_list_names_the_exception_of_a_failure_and_its_time(night):
    [task] = data("list", night, "--name", "export_invoices")
    assert task["exception"] == "KeyError: 'total'"
    ended = datetime.fromisoformat(task["updated_at"]).astimezone()
    refused, bug = callboard("list", night, "--status", "failed").lines[1:]
    assert bug.endswith(f"KeyError: 'total' (at {ended:%Y-%m-%d %H:%M:%S %Z})")
    assert "security The vault 'payments' is sealed. (at " in refused


def test_list_shows_questions_that_came_with_no_message(log, server):
    with server:
        server.start("require", requests={"a": form("Ship it?"), "b": form("Bill it?")})
    assert callboard("list", log).lines[1].endswith("Ship it? (and 1 more)")


def test_each_id_that_list_prints_names_its_task(night):
    for row, task in zip(callboard("list", night).lines[1:], data("list", night), strict=True):
        assert data("show", night, row.split()[0].upper())["id"] == task["id"]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *[("90", 90), ("0", 0), (".5s", 0.5), ("250ms", 0.25), ("1d 1h30m", 91800)],
        *[("2H", 7200), (" 1 D 30 m ", 88200), ("250MS", 0.25)],
    ],
)
def test_durations(text, seconds):
    options = main.get_command(None, "list").make_context("list", ["LOG", "--older-than", text])
    assert options.params["older_than"] == seconds


@pytest.mark.parametrize("text", ["", "-1h", "1h30", "1y", "1M", "1 2h", "1,5h", "nan", "9" * 400])
def test_what_is_not_a_duration_is_not_guessed_at(night, text):
    assert "is not a duration" in error_of("list", night, "--older-than", text)


@pytest.mark.parametrize("text", ["1800000000", "1800000000.5", "1800000000000"])
def test_timestamp_is_not_taken_for_a_duration(night, ids, text):
    assert "timestamp" in error_of("list", night, "--newer-than", text)
    assert "timestamp" in error_of("prune", night, "--older-than", text)
    assert "timestamp" in error_of("cancel", night, ids["deploy"], "--grace", text)


@pytest.mark.parametrize(
    "words",
    [
        *[["list", "--status"], ["list", "--older-than"], ["list", "--limit"]],
        *[["show"], ["replay", "--at"], ["ui", "--port"], ["retry"]],
    ],
    ids=" ".join,
)
def test_long_argument_is_refused_in_a_short_line(night, words):
    assert len(error_of(words[0], night, *words[1:], "9" * 1_000_000)) < 1100


def test_password_stays_hidden_in_a_quotation_that_is_cut_short(night):
    assert "secret" not in error_of("show", night, f"postgresql://ann:{'secret' * 50}@db/tasks")


def test_status_may_be_typed_in_any_case(night):
    failed = data("list", night, "--status", "failed")
    assert failed
    assert data("list", night, "--status", "FAILED") == failed


def test_show_has_steps_answers_result_and_children(night, ids):
    shown = data("show", night, ids["deploy"])
    assert shown["arguments"] == {"service": "checkout", "version": "2.14.0"}
    assert shown["steps"]["build"] == "checkout:2.14.0"
    assert shown["answers"] == {"approval": {"action": "accept", "content": {"value": True}}}
    assert (shown["attempt"], shown["holder"]) == (2, None)
    assert [data("show", night, id)["parent"] for id in shown["children"]] == [ids["deploy"]] * 2
    assert {
        "status completed",
        'step build = "checkout:2.14.0"',
        'result {"image": "checkout:2.14.0", "regions": 2}',
        f"child {shown['children'][0][:13]} health_check (completed)",
    } <= set(callboard("show", night, ids["deploy"]).lines)


def test_show_gives_an_open_questions_deadline(log, server):
    params = {"mode": "url", "message": "Sign in", "url": "https://example.com/in"}
    with server:
        requests = {"q": {"method": "elicitation/create", "params": params}}
        server.start("require", requests=requests, timeout=4.5 * 3600)
        assert "(open, deadline in 4h" in callboard("show", log).out


def test_show_names_the_holders_process_and_says_whether_it_lives(log, server):
    with server:
        server.start("ask")
        assert f"holder process {os.getpid()} (alive)" in callboard("show", log).lines
        assert "question q1: Go ahead? (open)" in callboard("show", log).lines
        holder = data("show", log)["holder"]
        assert (holder["pid"], holder["alive"]) == (os.getpid(), True)
    assert f"process {os.getpid()} (gone" in callboard("show", log).out
    assert data("show", log)["holder"]["alive"] is False


def test_a_copy_does_not_claim_to_know_whether_the_holder_lives(night, ids):
    assert data("show", night, ids["asking"])["holder"]["alive"] is None


def test_replay_has_each_events_gap_cause_transition_and_detail(night, ids):
    lines = callboard("replay", night, ids["declined"]).lines
    rows = [row.split(" ", 2) for row in lines[5:-2]]
    assert lines[2:5] == [
        "# GAP BY EVENT TRANSITION DETAIL",
        '1 client created new -> queued deploy {"service":"search","version":"1.9.0"}',
        "2 client started queued -> running attempt 1",
    ]
    assert [rest.partition(" in ")[0] for _, _, rest in rows] == [
        'handler step_recorded build = "search:1.9.0"',
        'handler step_recorded test = {"passed":412,"failed":0}',
        "handler asked running -> asking approval: Roll out search:1.9.0 to production?",
        "on-call answered asking -> running approval: false",
        'handler completed running -> completed {"skipped":true}',
    ]
    assert rows[3][1].startswith("+1m")  # the board's clock was moved by 95 seconds


def test_replay_gives_a_script_every_event_whole(night, ids):
    events = data("replay", night, ids["deploy"])
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event["from"] for event in events] == ["new", *(each["to"] for each in events[:-1])]
    [answered] = [event for event in events if event["kind"] == "answered"]
    assert (answered["by"], answered["status"]) == ("on-call", "working")
    assert answered["data"]["responses"]["approval"]["content"] == {"value": True}
    assert answered["gap"] >= 4.7 * 3600


def test_replay_at_gives_the_state_and_the_clients_view_then(night, ids):
    then = data("replay", night, ids["deploy"], "--at", 5)
    assert (then["event"]["kind"], then["state"]["phase"]) == ("asked", "asking")
    assert list(then["state"]["steps"]) == ["build", "test"]
    assert (then["client"]["status"], then["client"]["result"]) == ("input_required", None)
    assert list(then["client"]["questions"]) == ["approval"]
    lines = callboard("replay", night, ids["deploy"], "--at", 5).lines
    assert '"status": "input_required",' in lines[lines.index("A client would have seen:") :]


def test_the_clients_view_has_no_traceback(night, ids):
    end = data("replay", night, ids["bug"], "--at", 5)
    assert "KeyError" in end["state"]["traceback"]
    assert "KeyError" not in str(end["client"])


@pytest.mark.parametrize("command", ["show", "replay"])
def test_a_traceback_starts_at_the_handler_and_is_whole_in_json(night, ids, command):
    lines = callboard(command, night, ids["bug"]).lines
    assert lines[lines.index("Traceback (most recent call last):") + 1].endswith("export_invoices")
    assert "KeyError: 'total'" in lines
    assert "attempt.py" in callboard(command, night, ids["bug"], "--json").out


async def test_a_retried_sync_handler_shows_each_traceback(log):
    board = Board(log)

    @board.task(config=TaskConfig(retries=1))
    def divide() -> float:
        return 1 / 0

    async with board:
        await board.wait((await board.start("divide")).id)
    lines = callboard("replay", log).lines
    assert [line.rpartition(" ")[2] for line in lines if line.startswith("File")] == ["divide"] * 2
    assert any("attempt_failed running -> queued ZeroDivisionError" in line for line in lines)


async def test_a_tools_result_is_shown_as_its_text(log):
    server = TaskServer("shop", board=log)

    @server.tool(task=True, structured_output=False)
    async def look(item: str) -> list:
        if item == "none":
            raise ToolError("Sold out.")
        return [item, Image(data=b"", format="png")]

    async with Client(server) as client:
        for item in ("none", "A hat"):
            await client.call_tool("look", {"item": item})
    found, refused = (callboard("replay", log, task["id"]).lines[-3] for task in data("list", log))
    assert found.endswith('running -> completed "A hat" <image>')
    assert refused.endswith('completed isError: "Error executing tool look: Sold out."')


def test_stats_counts_each_handler_and_sets_waiting_for_input_apart(night):
    by_name = {handler["name"]: handler for handler in data("stats", night)}
    counts = {"working": 0, "input_required": 1, "completed": 0, "failed": 0, "cancelled": 1}
    assert by_name["restore"]["counts"] == counts
    assert by_name["reindex"]["latency"] is None
    assert by_name["health_check"]["waiting"] is None
    deploy = by_name["deploy"]  # the night's clock jumps by these amounts, and also really runs
    assert 69.1 <= deploy["latency"]["p50"] < 120.7 <= deploy["latency"]["max"] < 3600
    assert 95 <= deploy["waiting"]["p50"] < 7.7 * 3600 <= deploy["waiting"]["max"]
    lines = callboard("stats", night, "--name", "deploy").lines
    assert lines[:2] == [
        "HANDLER WORKING INPUT_REQUIRED COMPLETED FAILED CANCELLED",
        "deploy 0 0 2 0 0",
    ]
    assert lines[-2] == "WAITING FOR INPUT TASKS P50 P90 P99 MAX"


def test_percentiles_are_by_nearest_rank(tmp_path):
    created = '{"kind":"created","name":"a","arguments":{},"timeout":null,"ttl":1,"grace":1}'
    events = [(1, 0, created), (2, 1, '{"kind":"cancelled"}')]
    path = tmp_path / "tasks.jsonl"
    path.write_text(
        "\n".join(
            f'{{"task":"{n}","seq":{seq},"at":{share * n},"by":"client","event":{event}}}'
            for n in range(1, 201)
            for seq, share, event in events
        )
    )
    [handler] = data("stats", path)
    assert handler["latency"] == {"count": 200, "p50": 100, "p90": 180, "p99": 198, "max": 200}


def test_show_masks_a_secret_argument(log):
    assert data("show", write_backlog(log), "a1")["arguments"] == {"password": "**********"}


def test_stats_shows_each_queue_and_schedule(log):
    lines = callboard("stats", write_backlog(log)).lines
    *queues, vendor = lines[lines.index("QUEUE WAITING RUNNING OLDEST WAIT") :][1:3]
    assert (queues, vendor[:14]) == (["printer 0 1 -"], "vendor 3 1 10m")
    assert lines[-3] == "SCHEDULE HANDLER CRON LAST TICK NEXT TICK"
    assert lines[-2].endswith("(overdue)")
    assert lines[-1].startswith("nightly reconcile 0 2 * * * Europe/Oslo - 2")
    assert "vendor" not in callboard("stats", log, "--name", "print").out


def test_stats_gives_a_script_each_handlers_queues_and_schedules(log):
    by_name = {handler["name"]: handler for handler in data("stats", write_backlog(log))}
    [queue] = by_name["quote"]["queues"]
    assert 600 <= queue.pop("oldest_wait") < 7200
    assert queue.pop("paused") is False
    assert queue == {"name": "vendor", "handlers": ["call", "quote"], "waiting": 3, "running": 1}
    [nightly] = by_name["reconcile"]["schedules"]
    assert (nightly["last"], nightly["next"]) == (None, "2100-01-01T01:00:00Z")
    assert by_name["call"]["schedules"][0]["last"] == "2026-01-01T01:00:00Z"
