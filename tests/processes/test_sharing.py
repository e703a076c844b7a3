"""Several processes on one log."""

import fcntl
import os
import signal

import pytest

from .events import interruptions, kinds, query
from .process import PATIENCE, Process, eventually
from .server import Server


def test_processes_that_create_the_log_at_the_same_moment_all_share_it(own, log):
    servers = [own(Server(host)) for host in ("asyncio", "trio") * 2]
    for server in servers:
        server.call("ping")
    for opened in [server.send("open", log=str(log)) for server in servers]:
        opened.result(PATIENCE)

    ids = [server.start("plain", n=n) for n, server in enumerate(servers)]
    for server in servers:
        assert [server.end(id)["result"] for id in ids] == [[0], [1], [2], [3]]
    assert query(log, "PRAGMA integrity_check") == [("ok",)]


def test_any_process_answers_cancels_and_waits_for_a_task_that_another_holds(serve, journal):
    holder, caller, watcher = serve(), serve("trio"), serve()
    asking, working = holder.park("order"), holder.start("work")
    eventually(lambda: journal.story(working))
    answered, cancelled = watcher.send("wait", id=asking), watcher.send("wait", id=working)

    caller.answer(asking, True)
    caller.call("cancel", id=working)
    assert answered.result(PATIENCE)["result"] is True
    assert cancelled.result(PATIENCE)["status"] == "cancelled"
    assert journal.story(working) == ["began", "cancelled"]
    assert {note["pid"] for note in journal.notes()} == {holder.pid}


def test_each_task_of_a_dead_holder_goes_to_one_survivor_without_anyone_asking(serve, journal):
    holder, *survivors = serve(), serve("trio"), serve()
    ids = [holder.start("work") for _ in range(10)]
    eventually(lambda: len(journal.notes()) == len(ids))
    holder.kill()
    journal.release()

    eventually(lambda: len(journal.notes()) >= 2 * len(ids))
    for id in ids:
        assert survivors[0].end(id)["result"] == "done"
        assert [note["attempt"] for note in journal.notes(id)] == [1, 2]


@pytest.mark.parametrize("handler", ["block_thread", "block_loop"])
def test_handler_that_blocks_while_a_second_process_opens_the_log_runs_once(
    serve, journal, handler
):
    id = serve().start(handler)
    eventually(lambda: journal.story(id))

    second = serve()
    assert second.get(id)["status"] == "working"  # a read takes over from a holder that is dead
    journal.release()
    assert second.end(id)["result"] == "done"
    assert second.kinds(id) == ["created", "started", "completed"]
    assert journal.story(id) == ["began"]


def test_stopped_holder_is_never_taken_over_yet_another_process_enforces_the_grace(
    serve, log, journal
):
    holder, other = serve(), serve()
    kept, doomed = holder.start("work"), holder.start("work")
    eventually(lambda: len(journal.notes()) == 2)
    holder.freeze()

    assert other.call("cancel", id=doomed, grace=0.2)["cancel_requested"]
    assert other.end(doomed)["status"] == "cancelled"
    ended = kinds(log, doomed)
    assert ended[-2:] == ["abandoned", "cancelled"]
    assert other.get(kept)["status"] == "working"

    journal.release()
    holder.signal(signal.SIGCONT)
    assert other.end(kept)["result"] == "done"
    assert kinds(log, kept) == ["created", "started", "completed"]
    assert holder.kinds(doomed) == ended


def test_reads_go_on_while_another_process_sits_on_the_write_lock(serve, log):
    server = serve()
    id = server.park("order")
    with open(f"{log}-callboard/write") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        starting = server.send("start", name="plain", arguments={"n": 1})
        assert server.get(id)["status"] == "input_required"
        assert not starting.done()
    assert server.end(starting.result(PATIENCE)["id"])["result"] == [1]


@pytest.mark.parametrize("how", ["fork", "subprocess"])
def test_child_of_a_handler_does_not_keep_a_dead_holder_alive(serve, log, journal, how):
    holder, other = serve(), serve()
    id = holder.start("leave_child", how=how)
    [left] = eventually(lambda: journal.notes(id, "left"))
    assert other.get(id)["status"] == "working"
    assert interruptions(log, id) == [], "the child must not release its parent's lock either"
    holder.kill()

    assert other.end(id)["result"] == "taken over"
    os.kill(left["child"], 0)  # raises unless the child still lives


@pytest.mark.parametrize("host", ["asyncio", "trio"])
def test_workers_forked_before_the_board_opens_are_separate_holders(own, log, journal, host):
    own(Process("-m", "tests.processes.forking_server", log, host))
    eventually(lambda: len(journal.notes()) == 2)
    victim, survivor = journal.notes()
    assert victim["pid"] != survivor["pid"]
    os.kill(victim["pid"], signal.SIGKILL)

    eventually(lambda: len(journal.notes()) == 3)
    assert journal.notes()[2] == victim | {"attempt": 2, "pid": survivor["pid"]}
    assert interruptions(log, survivor["task"]) == []


def test_workers_forked_while_the_log_is_open_are_refused_and_told_what_to_do(own, log):
    server = own(Process("-m", "tests.processes.forking_server", log, "trio", "open"))
    assert server.wait() == 0
    assert server.stderr.count("Open the board after forking") == 2
    assert query(log, "SELECT id FROM tasks") == []


def test_backup_of_a_live_log_holds_every_acknowledged_task_and_can_be_restored(serve, own, log):
    server = serve()
    ids = [server.park("order") for _ in range(3)]
    (copy := log.parent / "restored" / "tasks.db").parent.mkdir()
    query(log, "VACUUM INTO ?", str(copy))

    for each in (server, own(Server()).open(copy)):
        for id in ids:
            each.answer(id, True)
            assert each.end(id)["result"] is True
