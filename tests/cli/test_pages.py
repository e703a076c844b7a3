"""docs/cli.md, docs/debugging.md and docs/log-format.md, against the code."""

import contextlib
import os
import re
import sqlite3
from pathlib import Path
from typing import get_args

import msgspec

from callboard_statemachine.events import Event
from callboard_storage.sqlite import schema
from tests.cli import page
from tests.cli.running import callboard, data, in_a_process
from tests.docs.pages import printed_by

REFUND = Path(__file__).with_name("refund.jsonl")  # from the server of test_planted_bug.py


def text_of(name):
    return page.PAGE.with_name(name).read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(name), re.MULTILINE | re.DOTALL)


def rows_under(name, heading):
    """The cells of the table whose first column has this heading."""
    table = text_of(name).partition(f"\n| {heading} |")[2].partition("\n\n")[0]
    return [row.split("|")[1:] for row in table.splitlines()[2:]]


def query(log, sql):
    with contextlib.closing(sqlite3.connect(f"{log.as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(sql).fetchall()


def test_the_reference_is_what_help_prints():
    text = text_of("cli.md")
    assert text == page.redrawn(text), "It is stale. Run: python -m tests.cli.page"


def test_the_fields_of_json_output_are_documented(night, ids):
    documented = {row[0].strip("` "): row[1] for row in rows_under("cli.md", "Command")}
    task_fields = data("cancel", night, ids["bug"]).keys()
    printed = {
        "list": data("list", night)[0],
        "show": data("show", night, ids["bug"]).keys() - task_fields,
        "replay": data("replay", night, ids["bug"])[0],
        "replay --at": data("replay", night, ids["bug"], "--at", 1),
        "tail": data("tail", night, ids["bug"], "-n", 1),
        "stats": data("stats", night)[0],
        "verify": data("verify", night),
        "prune": data("prune", night),
    }
    for command, fields in printed.items():
        assert [name for name in fields if f"`{name}`" not in documented[command]] == []


def test_the_replay_in_the_guide_and_the_readme_is_real():
    ran = in_a_process("replay", REFUND, env={**os.environ, "TZ": "UTC"})
    for name in ("docs/debugging.md", "README.md"):
        assert printed_by("callboard replay tasks.db 66370c094db48", name) == ran.out


def test_the_list_in_the_guide_is_real():
    def but_for_the_age(text):
        return [(words := line.split())[:3] + words[4:] for line in text.splitlines()]

    ran = in_a_process("list", REFUND, "--status", "failed", env={**os.environ, "TZ": "UTC"})
    shown = printed_by("callboard list tasks.db --status failed", "docs/debugging.md")
    assert but_for_the_age(shown) == but_for_the_age(ran.out)


def test_the_lines_of_the_export_are_real():
    [lines] = blocks("log-format.md", "jsonl")
    assert lines in callboard("export", REFUND).out


def test_every_column_is_documented(night):
    for table in ("events", "tasks"):
        cells = "".join(row[0] for row in rows_under("log-format.md", f"Column of `{table}`"))
        columns = [column[1] for column in query(night, f"PRAGMA table_info({table})")]
        assert sorted(re.findall(r"\w+", cells)) == sorted(columns)
    assert f"`0x{schema.APPLICATION_ID:X}`" in text_of("log-format.md")
    assert f"the format, now {schema.FORMAT}." in text_of("log-format.md")


def test_every_event_is_documented_with_its_fields():
    def fields(event):
        each = msgspec.structs.fields(event)
        return ", ".join(f"`{f.name}`" if f.required else f"[`{f.name}`]" for f in each)

    documented = {row[0].strip("` "): row[1].strip() for row in rows_under("log-format.md", "Kind")}
    assert documented == {event.kind(): fields(event) for event in get_args(Event)}


def test_the_queries_find_what_they_say(night, ids):
    waiting, steps, answers, found = (query(night, sql) for sql in blocks("log-format.md", "sql"))
    assert [(name, owner, id) for name, owner, _, id in waiting] == [
        ("restore", "support", ids["asking"])
    ]
    assert steps[0][:3] == ("deploy", "build", 2)
    assert steps[0][3] >= 41.3
    assert answers == [
        ("on-call", "approval", '{"value":false}', ids["declined"]),
        ("on-call", "approval", '{"value":true}', ids["deploy"]),
    ]
    assert found == [("deploy", "completed", ids["deploy"])]
