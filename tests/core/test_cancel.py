"""A cancel is a request: the task ends once, when its handler has stopped."""

import asyncio
import sys
import traceback

import anyio
import pytest

from callboard import InputRequired, TaskCancelled, TaskConfig, TaskContext, TaskFailed
from tests.builders import accept, form
from tests.core.rig import (
    HOUR,
    MINUTE,
    asked,
    finish,
    kinds,
    launch,
    logged,
    outlast_cancel,
    settle,
    until,
)


async def test_task_stays_live_until_its_handler_has_cleaned_up(board):
    cleaning, cleaned = anyio.Event(), anyio.Event()

    async def tidy():
        try:
            await anyio.sleep_forever()
        finally:
            cleaning.set()
            with anyio.CancelScope(shield=True):
                await cleaned.wait()

    id = await launch(board, tidy, cancel_grace=HOUR)
    assert (await board.cancel(id)).cancel_requested
    await cleaning.wait()
    await board.cancel(id)
    await settle()
    assert (await board.get(id)).status == "working"
    cleaned.set()
    assert (await board.wait(id)).status == "cancelled"
    assert await kinds(board, id) == ["created", "started", "cancel_requested", "cancelled"]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_asyncio_handler_gets_one_cancelled_error_so_finally_can_await(board, anyio_backend):
    async def tidy(task: TaskContext):
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.001)
            await task.working("cleaned up")

    id = await launch(board, tidy)
    await board.cancel(id)
    assert (await board.wait(id)).status == "cancelled"
    assert "status_set" in await kinds(board, id)


async def test_cancel_interrupts_a_wait_for_a_subprocess_and_its_cleanup_runs(board):
    processes = []

    async def spawn():
        command = [sys.executable, "-ISc", "input()"]
        process = await anyio.open_process(command)
        try:
            processes.append(process)
            await process.wait()
        finally:
            with anyio.CancelScope(shield=True):
                process.kill()
                await process.aclose()

    id = await launch(board, spawn)
    await until(lambda: processes)
    await board.cancel(id)
    assert (await board.wait(id)).status == "cancelled"
    assert processes[0].returncode not in (None, 0)


async def test_cancel_interrupts_a_read_from_a_socket_and_closes_it(board):
    async def fetch(port: int):
        async with await anyio.connect_tcp("127.0.0.1", port) as stream:
            await stream.send(b"hello")
            await stream.receive()

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener:
        port = listener.extra(anyio.abc.SocketAttribute.local_port)
        id = await launch(board, fetch, {"port": port})
        async with await listener.listeners[0].accept() as peer:
            await peer.receive()
            await board.cancel(id)
            with pytest.raises(anyio.EndOfStream):
                await peer.receive()
    assert (await board.wait(id)).status == "cancelled"


async def test_cancel_after_completion_changes_nothing(board):
    async def quick():
        return 1

    task = await finish(board, quick)
    assert await board.cancel(task.id, grace=0) == task
    assert await kinds(board, task.id) == ["created", "started", "completed"]


async def test_cancel_that_queues_behind_a_completion_changes_nothing(rig, board):
    go = anyio.Event()

    async def quick():
        await go.wait()
        return 1

    id = await launch(board, quick)
    async with anyio.create_task_group() as group:
        with rig.disk.held():
            go.set()
            await until(lambda: rig.disk.holding)
            group.start_soon(board.cancel, id)
            await settle()
    assert await kinds(board, id) == ["created", "started", "completed"]


async def test_result_that_queues_behind_a_cancel_completes_the_task(rig, board):
    go = anyio.Event()

    async def quick():
        await go.wait()
        return 1

    id = await launch(board, quick)
    async with anyio.create_task_group() as group:
        with rig.disk.held():
            group.start_soon(board.cancel, id)
            await until(lambda: rig.disk.holding)
            go.set()
            await settle()
    task = await board.wait(id)
    assert (task.status, task.result, task.cancel_requested) == ("completed", 1, True)
    assert (await kinds(board, id))[2:] == ["cancel_requested", "completed"]


async def test_notified_handler_is_not_interrupted_and_chooses_its_ending(board):
    @board.task(config=TaskConfig(on_cancel="notify", retries=3))
    async def watchful(ending: str, task: TaskContext):
        await task.working("watching")
        await task.cancelled()
        await anyio.sleep(0.001)
        assert task.is_cancelled
        match ending:
            case "stop":
                raise TaskCancelled("stopped at row 7")
            case "fail":
                raise TaskFailed("half done")
            case "crash":
                raise KeyError
            case "ask":
                return InputRequired({"ok": form()})
        return "partial"

    for ending, status, message in [
        ("return", "completed", None),
        ("stop", "cancelled", "stopped at row 7"),
        ("fail", "failed", "half done"),
        ("crash", "failed", "The task failed with an unexpected error."),
        ("ask", "cancelled", None),
    ]:
        id = (await board.start("watchful", {"ending": ending})).id
        await logged(board, id, "status_set")
        await board.cancel(id)
        task = await board.wait(id)
        assert (task.status, task.message) == (status, message)


async def test_notified_handlers_waits_raise_and_it_may_ask_nothing_more(board):
    async def watchful(task: TaskContext):
        for wait in (
            lambda: task.ask("First?", bool),
            lambda: task.ask("Second?", bool),
            lambda: task.sleep("nap", HOUR),
        ):
            with pytest.raises(TaskCancelled):
                await wait()
        return await task.step("undo", lambda: "undone")

    id = await launch(board, watchful, on_cancel="notify")
    await asked(board, id)
    assert (await board.cancel(id)).questions == {}
    assert await board.answer(id, {"q1": accept()}) == []
    assert (await board.wait(id)).result == "undone"
    assert (await kinds(board, id)).count("asked") == 1


async def test_handler_that_swallows_the_cancel_is_abandoned_after_the_grace_period(rig, board):
    release, refused = anyio.Event(), []

    async def stubborn(task: TaskContext):
        await outlast_cancel(release)
        with anyio.CancelScope(shield=True):
            for call in (lambda: task.working("still here"), lambda: task.step("more", int)):
                try:
                    await call()
                except TaskCancelled as error:
                    refused.append(error)
        return "too late"

    id = await launch(board, stubborn, cancel_grace=MINUTE)
    await board.cancel(id)
    await settle()
    assert (await board.get(id)).status == "working"
    rig.jump(MINUTE)
    task = await board.wait(id)
    assert task.status == "cancelled"
    assert (await kinds(board, id))[-2:] == ["abandoned", "cancelled"]

    await settle()
    release.set()
    await until(lambda: board.statistics().running == 0)
    assert (await board.get(id), len(refused)) == (task, 2)


async def test_cancel_with_no_grace_has_ended_the_task_on_return(board):
    interrupted = anyio.Event()

    async def deaf():
        try:
            await anyio.sleep_forever()
        finally:
            interrupted.set()

    id = await launch(board, deaf, on_cancel="notify", cancel_grace=HOUR)
    assert (await board.cancel(id)).status == "working"
    assert (await board.cancel(id, grace=0)).status == "cancelled"
    await interrupted.wait()


async def test_second_cancel_can_shorten_the_grace_period_but_not_lengthen_it(rig, board):
    id = await launch(board, anyio.sleep_forever, on_cancel="notify", cancel_grace=HOUR)
    await board.cancel(id)
    await board.cancel(id, grace=MINUTE)
    await board.cancel(id, grace=2 * HOUR)
    rig.jump(MINUTE)
    assert (await board.wait(id)).status == "cancelled"


async def test_task_with_no_handler_running_is_cancelled_at_once(board):
    runs = []

    @board.task(config=TaskConfig(max_running=1))
    async def hog(n: int):
        runs.append(n)
        await anyio.sleep_forever()

    async def suspends():
        return InputRequired({"ok": form()})

    first, queued = await board.start("hog", {"n": 1}), await board.start("hog", {"n": 2})
    suspended = await launch(board, suspends)
    await asked(board, suspended)
    assert (await board.cancel(queued.id)).status == "cancelled"
    assert (await board.cancel(suspended)).status == "cancelled"
    await until(lambda: runs)
    await board.cancel(first.id)
    await until(lambda: board.statistics().held == 0)
    assert runs == [1]


async def test_cancel_reaches_through_the_handlers_own_task_group(board):
    async def fan_out(task: TaskContext):
        async with anyio.create_task_group() as group:
            group.start_soon(task.ask, "A?", bool)
            group.start_soon(task.ask, "B?", bool)

    for on_cancel in ("interrupt", "notify"):
        board.task(name=on_cancel, config=TaskConfig(on_cancel=on_cancel))(fan_out)
        id = (await board.start(on_cancel)).id
        await logged(board, id, "asked", 2)
        await board.cancel(id)
        assert (await board.wait(id)).status == "cancelled"


@pytest.mark.parametrize("why", ["abandoned", "past a limit"])
async def test_handler_that_loops_on_refusals_leaves_the_loop_to_others(board, why):
    turns, starved, depths = [0], [], set()
    abandoned, done = anyio.Event(), anyio.Event()

    async def stubborn(task: TaskContext):
        if why == "abandoned":
            await outlast_cancel(abandoned)
        else:
            with pytest.raises(TaskFailed):
                await task.working("x" * 10**6)
        for name, call in [
            ("working", lambda: task.working("busy")),
            ("ask", lambda: task.ask("Go on?", bool)),
            ("require_input", lambda: task.require_input({"ok": form()})),
            ("step", lambda: task.step("poll", int)),
            ("sleep", lambda: task.sleep("nap", 1)),
        ]:
            before = turns[0]
            for _ in range(50):
                with anyio.CancelScope(shield=True):
                    try:
                        await call()
                    except (TaskCancelled, TaskFailed) as error:
                        depths.add(len(traceback.extract_tb(error.__traceback__)))
            if turns[0] == before:
                starved.append(name)
        done.set()

    async def count_turns():
        while not done.is_set():
            turns[0] += 1
            await anyio.lowlevel.checkpoint()

    async with anyio.create_task_group() as group:
        group.start_soon(count_turns)
        id = await launch(board, stubborn, on_cancel="notify")
        if why == "abandoned":
            await board.cancel(id, grace=0)
            await until(lambda: board.statistics().held == 0)
            abandoned.set()
    assert starved == []
    assert max(depths) < 20
