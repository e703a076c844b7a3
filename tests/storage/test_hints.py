"""Boards on one SQLite file wake each other, and a commit that concerns nobody wakes nobody."""

import shutil
import socket
import tempfile
from pathlib import Path

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from callboard_statemachine import commands as c
from callboard_storage import opening
from callboard_storage.sqlite.locks import folder_of
from tests.storage.writing import completed, created, then


@pytest.fixture
def log():
    """At a path that is short enough for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "tasks.db")


@pytest.fixture
async def boards(open_store):
    """Three stores, and a function that says which of them were woken since it last did."""
    heard = set()
    stores = [await open_store(lambda n=n: heard.add(n)) for n in range(3)]

    async def woken():
        await wait_all_tasks_blocked(0.005)
        found = sorted(heard)
        heard.clear()
        return found

    await woken()
    return *stores, woken


async def test_task_that_a_board_starts_and_runs_itself_wakes_nobody(boards):
    first, _, _, woken = boards
    await first.append([own := created("a", holder=first.holder)])
    await first.append([completed(own)])
    assert await woken() == []


async def test_change_to_a_task_wakes_its_holder_alone(boards):
    first, second, _, woken = boards
    await second.append([theirs := created("a", holder=second.holder)])
    await first.append([then(theirs, c.Cancel())])
    assert await woken() == [1]


async def test_task_with_no_holder_wakes_all_others_and_so_does_its_end(boards):
    first, _, last, woken = boards
    await first.append([waiting := created("a", queue="q")])
    assert await woken() == [1, 2]
    await last.append([admitted := then(waiting, c.Admit(last.holder))])
    assert await woken() == []
    await last.append([completed(admitted)])
    assert await woken() == [0, 1]


async def test_closing_wakes_the_others_and_leaves_no_socket(boards, log):
    first, second, last, woken = boards
    await second.close()
    assert await woken() == [0, 2]
    assert {path.stem for path in folder_of(log).glob("*.sock")} == {first.holder, last.holder}


async def test_board_that_does_not_listen_holds_up_nobody(open_store, log):
    await open_store()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as stopped:
        stopped.bind(f"{folder_of(log)}/1-a.sock")
        heard = trio.Event()
        await open_store(lambda: heard.set())
        sender = await open_store()
        for n in range(600):  # more than a socket holds
            await sender.append([created(str(n))])
            await trio.lowlevel.checkpoint()
        await wait_all_tasks_blocked(0.005)
        heard = trio.Event()
        await sender.append([created("a")])
        with trio.fail_after(10):
            await heard.wait()


async def test_socket_of_a_killed_process_is_removed(store, open_store, log):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as killed:
        killed.bind(str(left := folder_of(log) / "1-a.sock"))
    await open_store()
    assert not left.exists()


async def test_store_closes_though_its_socket_was_deleted(store, log):
    await wait_all_tasks_blocked()
    shutil.rmtree(folder_of(log))
    with trio.fail_after(10):
        await store.close()


async def test_boards_at_a_long_path_work_without_hints(waits, tmp_path):
    path = str(tmp_path / ("x" * 150))
    first, second = [await opening.open_store(path, waits, pytest.fail) for _ in range(2)]
    await first.append([created("a")])
    assert await second.changes() == ["a"]
    await first.close()
    await second.close()
