"""What the file itself enforces, how it is recognised, and how it is brought up to date."""

import os
import shutil
import sqlite3
from pathlib import Path

import pytest

from callboard_storage.errors import LogDamaged, LogError
from callboard_storage.sqlite import schema
from callboard_storage.sqlite.log import Log
from tests.core.rig import connect, count_events, query
from tests.storage.writing import created, kinds, write, write_finished

PINNED = Path(__file__).parents[1] / "format"


def layout(log):
    return query(log, "SELECT name, sql FROM sqlite_master ORDER BY name")


@pytest.mark.parametrize(
    "column", ["position", "task", "seq", "at", "by", "kind", "data", "checksum"]
)
def test_event_cannot_be_updated(opened, log, column):
    write(opened, created("a"))
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        query(log, f"UPDATE events SET {column} = 7 WHERE seq = 2")


def test_event_cannot_be_deleted_without_its_task(opened, log):
    write_finished(opened, ["a"])
    for which in ["", "WHERE seq = 3"]:
        with pytest.raises(sqlite3.IntegrityError, match="only with their whole task"):
            query(log, f"DELETE FROM events {which}")
    assert count_events(log) == 3


def test_sequence_number_cannot_be_used_twice_in_a_task(opened, log):
    write(opened, created("a"))
    copy = "INSERT INTO events SELECT NULL, ?, seq, at, by, kind, data, 0 FROM events WHERE seq = 2"
    with pytest.raises(sqlite3.IntegrityError, match=r"UNIQUE.*events\.task, events\.seq"):
        query(log, copy, "a")
    query(log, copy, "b")


def test_new_log_says_what_it_is_and_commits_durably(opened, log):
    pragmas = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_journal_mode"
    assert query(log, pragmas) == [(int.from_bytes(b"CALB"), schema.FORMAT, "wal")]
    assert opened.stage_with(lambda db: db.execute("PRAGMA synchronous").fetchone()) == (2,)  # FULL


@pytest.mark.parametrize("name", ["format-1.db", "format-2.db"])
def test_upgraded_log_has_the_tables_of_a_new_one(opened, log, tmp_path, name):
    Log(old := shutil.copy(PINNED / name, tmp_path)).close()
    assert layout(old) == layout(log)


def test_migration_runs_once_and_reopening_changes_nothing(log):
    with Log(log) as opened:
        write(opened, created("a"))
    before = log.read_bytes()
    with Log(log) as opened:
        assert kinds(opened, "a") == ["created", "started"]
    assert log.read_bytes() == before
    assert query(log, "SELECT migration_set, name FROM _sqlite_migrations") == [
        ("callboard", "format_1"),
        ("callboard", "format_2"),
        ("callboard", "format_3"),
    ]


def test_migration_that_fails_halfway_leaves_nothing_and_can_be_run_again(log):
    shutil.copy(PINNED / "format-1.db", log)
    query(log, "CREATE TABLE outlines (in_the_way)")
    before = layout(log)
    with pytest.raises(LogError, match="outlines already exists"):
        Log(log)
    assert (layout(log), query(log, "PRAGMA user_version")) == (before, [(1,)])
    query(log, "DROP TABLE outlines")
    with Log(log) as opened:
        assert write(opened, created("a")) == set()


def test_empty_file_becomes_a_log(log):
    log.touch()
    with Log(log) as opened:
        assert write(opened, created("a")) == set()


@pytest.mark.parametrize("pragma", ["application_id = 7", "user_version = 1"])
def test_database_that_another_program_has_only_marked_is_not_taken(log, pragma):
    query(log, f"PRAGMA {pragma}")
    with pytest.raises(LogError, match="is not a Callboard log"):
        Log(log)
    assert layout(log) == []


def test_newer_format_is_named_with_the_one_that_can_be_read(log):
    Log(log).close()
    query(log, "PRAGMA user_version = 99")
    with pytest.raises(LogError, match=f"format 99; this one reads up to {schema.FORMAT}"):
        Log(log)


def test_log_cut_inside_a_page_is_damaged_unless_its_wal_has_that_page(log, tmp_path):
    """A disk that fills up during a checkpoint leaves such a file, and has lost nothing."""
    Log(log).close()
    copy = tmp_path / "copy.db"
    with connect(log) as keeps_the_wal:
        keeps_the_wal.execute("SELECT * FROM tasks").fetchall()
        with Log(log) as opened:
            write(opened, *(created(f"task {n}") for n in range(100)))
        for suffix in ["", "-wal"]:
            shutil.copy(f"{log}{suffix}", f"{copy}{suffix}")
    os.truncate(copy, copy.stat().st_size + 1000)
    with Log(copy) as opened:
        assert kinds(opened, "task 99") == ["created", "started"]
    os.truncate(copy, copy.stat().st_size - 1000)
    with pytest.raises(LogDamaged, match="its end has been cut off"):
        Log(copy)
