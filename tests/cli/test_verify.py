import contextlib
import json
import re
import sqlite3

import pytest

from callboard._debug.sources import open_source
from callboard._debug.verify import _decided_together, follow_table, verify
from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.state import State
from callboard_statemachine.table import decide
from tests.cli.running import at_a_terminal, attempt, callboard, data, error_of
from tests.core.rig import query
from tests.statemachine.exploration import THEMES, Exploration


def tamper(log, sql, *, past_the_triggers=False):
    triggers = query(log, "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
    if past_the_triggers:
        drops = [f"DROP TRIGGER {name}" for name, _ in triggers]
        sql = ";".join([*drops, sql, *(create for _, create in triggers)])
    with contextlib.closing(sqlite3.connect(log)) as connection:
        connection.executescript(sql)


def contents(log):
    names = ("events", "tasks", "queued")
    tables = [query(log, f"SELECT * FROM {table} ORDER BY 1") for table in names]
    return tables, query(log, "SELECT name, sql FROM sqlite_master ORDER BY 1")


def test_a_sound_log_passes(night):
    [(events,)] = query(night, "SELECT count(*) FROM events")
    assert callboard("verify", night) == (0, f"{night} is sound: 9 tasks, {events} events.\n", "")
    report = {"ok": True, "tasks": 9, "events": events, "problems": [], "repaired": 0}
    assert data("verify", night, "--repair") == report


def replaced(event):
    return f"UPDATE events SET kind = '{event['kind']}', data = '{json.dumps(event)}'"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("DELETE FROM events", "it is missing"),
        ("UPDATE events SET data = '{'", "it is unreadable"),
        ("UPDATE events SET at = 'noon'", "it is unreadable"),
        ("UPDATE events SET at = 1e300", "it is unreadable"),
        ("UPDATE events SET by = CAST(x'ff' AS TEXT)", "it is unreadable"),
        (
            "UPDATE events SET data = replace(data, 'passed', CAST(x'ff' AS TEXT))",
            "it is unreadable",
        ),
        ("UPDATE events SET kind = 'asked'", "its kind is 'asked' and its data says"),
        ("UPDATE events SET at = at - 3600", "it is dated before the event that it follows"),
        (replaced({"kind": "started", "attempt": 2}), "does not allow this 'started' in phase"),
        (replaced({"kind": "answered", "responses": {"q": {}}}), "does not allow this 'answered'"),
    ],
)
def test_the_first_bad_event_is_named_and_is_left_as_it_is(night, ids, change, message):
    which = f"WHERE task = '{ids['deploy']}' AND seq IN (4, 11)"
    unchecked = f"UPDATE events SET checksum = NULL {which}"  # as release 1.0 writes them
    tamper(night, f"{unchecked}; {change} {which}", past_the_triggers=True)
    before = night.read_bytes()
    for options in ([], ["--repair"]):
        ran = attempt("verify", night, *options)
        [line] = ran.lines
        assert line.startswith(f"task {ids['deploy']}, event 4: ")
        assert message in line
        assert ran.code == 1
        assert ran.err.startswith(f"Error: {night} has 1 problem. Events cannot be rebuilt")
    assert night.read_bytes() == before
    assert len(data("list", night)) == 9
    if message == "it is unreadable":
        assert "event 4 is unreadable" in error_of("replay", night, ids["deploy"])
        assert "event 4 is unreadable" in error_of("tail", night, "-n", 1000)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            "UPDATE tasks SET status = 'working' WHERE name = 'rotate_keys'",
            "the events say 'failed'",
        ),
        ("DELETE FROM tasks WHERE name = 'deploy'", "the index lacks it"),
        ("UPDATE tasks SET id = 'stray' WHERE name = 'reindex'", "but it has no events"),
        ("DROP INDEX tasks_keyed", "tasks_keyed is missing"),
        ("DROP TRIGGER events_are_never_updated", "events_are_never_updated is missing"),
        ("DROP TABLE tasks", "tasks is missing"),
        ("DROP TABLE queued", "queued is missing"),
        ("INSERT INTO queued SELECT id, 'q', name, 0, '', 1 FROM tasks", "index of queues"),
    ],
)
def test_repair_rebuilds_the_indexes_from_the_events(night, change, message):
    before = contents(night)
    tamper(night, change)
    ran = attempt("verify", night)
    assert ran.code == 1
    assert message in ran.out
    assert "--repair" in ran.err
    assert callboard("verify", night, "--repair").out.startswith("Repaired ")
    assert contents(night) == before


def test_a_script_gets_each_problem_and_a_failing_status(night, ids):
    tamper(night, "DELETE FROM tasks WHERE name = 'reindex'")
    ran = attempt("verify", night, "--json")
    problem = {"message": "the index lacks it", "task": ids["sleeping"], "seq": None}
    assert (ran.code, json.loads(ran.out)["ok"]) == (1, False)
    assert json.loads(ran.out)["problems"] == [problem | {"repairable": True}]


def test_repair_works_beside_a_running_server(log, server):
    with server:
        task = server.start("ask")
        tamper(log, "UPDATE tasks SET name = 'other'")
        assert data("verify", log, "--repair")["repaired"] == 1
        server.call("cancel", task)
        assert server.call("wait", task).status == "cancelled"
        assert data("verify", log)["ok"]


def test_a_log_that_was_cut_short_is_not_told_to_verify_itself(night):
    night.write_bytes(night.read_bytes()[:20_000])
    assert "Run `callboard verify`" in error_of("list", night)
    assert re.fullmatch(r".* too damaged to open: .* Restore a backup\.", error_of("verify", night))


def test_an_overwritten_page_is_found(night):
    [(page,)] = query(night, "SELECT rootpage FROM sqlite_master WHERE name = 'tasks_due'")
    with night.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    ran = attempt("verify", night)
    assert (ran.code, ran.out[:7]) == (1, "SQLite:")


@pytest.mark.parametrize("page", [1, 7])
def test_it_reads_a_page_at_a_time_and_misses_nothing_between_pages(night, monkeypatch, page):
    whole = data("verify", night)
    monkeypatch.setattr("callboard_storage.browsing.audit.PAGE", page)
    with open_source(night) as source:
        sizes, read = [], source.reader.rows
        source.reader.rows = lambda *query: sizes.append(len(rows := read(*query))) or rows
        report = verify(source)
    assert (report.tasks, report.events, report.problems) == (9, whole["events"], [])
    assert max(sizes) < whole["events"] / 2


def test_a_terminal_gets_a_progress_bar(night):
    assert re.search(r"Verifying .*100%(?s:.*)sound", at_a_terminal("verify", night).out)


@pytest.mark.soak
@pytest.mark.parametrize("theme", THEMES)
def test_whatever_the_table_writes_is_sound(theme):
    def check(state, command, now, decision):
        if records := decision.records:
            assert _decided_together(state, records) == len(records)

    assert Exploration(check, questions=0, work=theme == "unwinding", theme=theme).moves


@pytest.mark.parametrize(
    "commands",
    [[c.Cancel()], [c.Ask(1, {"q": e.Json(b"{}")}, timeout=5), c.Answer({"q": e.Json(b"{}")})]],
    ids=["cancel", "answer"],
)
def test_what_follows_a_clock_that_was_set_back_is_sound(commands):
    spec = e.Created("job", e.NULL, None, 60, 30, holder="here")
    decision = decide(State("t"), c.Create(spec, start=True), 1000.0, "test")
    state, records = decision.state, decision.records
    for command in commands:
        decision = decide(state, command, 500.0, "test")
        assert decision.records
        state, records = decision.state, records + decision.records
    assert follow_table("t", records) == state
