"""Appending and removing, alone and beside another writer."""

import pytest

from callboard_statemachine import commands as c
from callboard_statemachine.state import State
from callboard_storage.errors import LogError
from callboard_storage.rows import index_row
from callboard_storage.sqlite.log import Busy
from tests.core.rig import connect, count_events, query
from tests.storage.writing import completed, created, kinds, remove, then, write, write_finished


def test_no_reader_sees_what_is_staged_until_it_is_committed(opened, other):
    opened.stage([created("a")])
    assert kinds(opened, "a") == kinds(other, "a") == other.changes() == []
    opened.commit()
    assert kinds(opened, "a") == kinds(other, "a") == ["created", "started"]


def test_aborted_write_leaves_nothing_and_frees_the_lock(opened, other, log):
    opened.stage([created("a")])
    opened.abort()
    write(other, created("b"))
    assert query(log, "SELECT DISTINCT task FROM events") == [("b",)]
    assert opened.changes() == ["b"]


@pytest.mark.parametrize("count", [1, 3, 64, 65, 127, 200])
def test_group_of_any_size_reads_back_as_it_was_decided(opened, log, count):
    decisions = [created(f"{n:03}", owner=f"owner {n}", key="k") for n in range(count)]
    write(opened, *decisions)
    states = [decision.state for decision in decisions]
    assert [opened.reader.catch_up(State(state.id)) for state in states] == states
    assert query(log, "SELECT * FROM tasks ORDER BY id") == list(map(index_row, states))


def test_decision_on_an_old_state_loses_and_the_rest_of_its_group_commits(opened, other):
    a, b = created("a"), created("b")
    write(opened, a, b)
    write(other, then(a, c.Cancel()))
    assert write(opened, completed(a), completed(b)) == {"a"}
    assert [kinds(opened, id)[2:] for id in "ab"] == [["cancel_requested"], ["completed"]]


def test_decision_on_a_removed_task_does_not_bring_it_back(opened, other, log):
    a = created("a")
    write(opened, a)
    write(other, completed(a))
    remove(other, "a")
    assert write(opened, then(a, c.Cancel())) == {"a"}
    assert (count_events(log), query(log, "SELECT * FROM tasks")) == (0, [])


def test_second_writer_is_told_to_come_back(opened, other):
    opened.stage([created("a")])
    with pytest.raises(Busy):
        other.stage([created("b")])
    opened.commit()
    assert write(other, created("b")) == set()


def test_writer_is_told_to_come_back_while_another_program_has_a_transaction(opened, other, log):
    with connect(log) as program:
        program.execute("BEGIN IMMEDIATE")
        with pytest.raises(Busy):
            opened.stage([created("a")])
    assert write(other, created("a")) == set()


def test_full_log_says_so_writes_nothing_and_works_once_there_is_room(opened, log):
    def allow(pages):
        opened.stage_with(
            lambda writer: writer.execute(f"PRAGMA max_page_count = {pages}").fetchall()
        )
        opened.commit()

    [(pages,)] = query(log, "PRAGMA page_count")
    group = [created(f"task {n}") for n in range(200)]
    allow(pages)
    with pytest.raises(LogError, match=r"tasks\.db cannot be written.*Free some space"):
        write(opened, *group)
    assert count_events(log) == 0
    allow(100_000)
    assert write(opened, *group) == set()


def test_removal_takes_whole_finished_tasks_and_no_live_one(opened, log):
    write_finished(opened, ["ended", "kept"])
    write(opened, created("live"))
    assert remove(opened, "ended", "live", "unknown") == 1
    counts = query(log, "SELECT task, count(*) FROM events GROUP BY task")
    assert counts == query(log, "SELECT id, seq FROM tasks") == [("kept", 3), ("live", 2)]


def test_changes_name_what_others_changed_once(opened, other):
    write(opened, created("own"))
    write_finished(other, ["a", "b"])
    assert sorted(opened.changes()) == ["a", "b"]
    assert opened.changes() == []


def test_own_write_does_not_hide_earlier_changes(opened, other):
    write(other, created("theirs"))
    write(opened, created("own"))
    assert "theirs" in opened.changes()


def test_changes_are_heard_after_the_newest_events_were_removed(opened, other):
    write_finished(opened, ["old"])
    remove(opened, "old")
    write(other, created("new"))
    assert opened.changes() == ["new"]


def test_changes_say_when_a_removal_has_hidden_some(opened, other):
    write_finished(other, ["a"])
    remove(other, "a")
    assert (opened.changes(), opened.changes()) == (None, [])
