"""Django's ORM in the handlers of a plain board."""

import asyncio
import contextvars

import anyio
import pytest
from asgiref.sync import ThreadSensitiveContext, async_to_sync, sync_to_async
from django.db import connection, connections, transaction

from callboard import Board, TaskContext

from .depot.models import Parcel

tenant = contextvars.ContextVar("tenant")


@pytest.fixture
async def board(database, tmp_path):
    async with Board(tmp_path / "tasks.db") as board:
        with anyio.fail_after(30):
            yield board
    await sync_to_async(connections.close_all)()


def end_connections(database):
    others = "pg_stat_activity WHERE pid <> pg_backend_pid() AND backend_type = 'client backend'"
    assert database.query(f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")


@pytest.mark.parametrize("view", ["async", "sync", "async under sync", "sync, shared thread"])
async def test_task_outlives_the_request_that_started_it(board, view):
    @board.task
    async def count(task: TaskContext) -> tuple[str, int]:
        await task.receive("go", bool)
        return tenant.get(), await Parcel.objects.acount()

    async def async_view():
        return await board.start(count)

    async def request():
        tenant.set("ann")
        if view == "sync, shared thread":
            return await sync_to_async(board.blocking.start)(count)
        async with ThreadSensitiveContext():
            if view == "sync":
                return await sync_to_async(board.blocking.start)(count)
            if view == "async under sync":
                return await sync_to_async(lambda: async_to_sync(async_view)())()
            return await async_view()

    task = await asyncio.create_task(request())
    await board.send(task.id, "go", True)
    assert await board.result(task) == ("ann", 0)


@pytest.mark.parametrize("name", ["sync_handler", "sync_step", "async_handler"])
async def test_dead_connection_fails_no_later_task(board, database, name):
    @board.task
    def sync_handler() -> int:
        return Parcel.objects.count()

    @board.task
    async def sync_step(task: TaskContext) -> int:
        return await task.step("count", Parcel.objects.count)

    @board.task
    async def async_handler() -> int:
        return await Parcel.objects.acount()

    for _ in range(3):
        assert await board.result(await board.start(name)) == 0
        end_connections(database)


@pytest.mark.parametrize("name", ["in_thread", "on_loop"])
async def test_step_after_a_wait_gets_a_connection_that_works(board, database, name):
    @board.task
    def in_thread(task: TaskContext) -> int:
        Parcel.objects.count()
        task.blocking.ask("Go on?", bool)
        return task.blocking.step("count", Parcel.objects.count)

    @board.task
    async def on_loop(task: TaskContext) -> int:
        await Parcel.objects.acount()
        await task.ask("Go on?", bool)
        return await task.step("count", Parcel.objects.acount)

    task = await board.wait((await board.start(name)).id, until="input_required")
    end_connections(database)
    await board.answer(task.id, {"q1": True})
    assert await board.result(task) == 0


async def test_steps_spare_an_open_cursor_or_transaction_and_the_end_closes(board, monkeypatch):
    monkeypatch.setitem(connections.settings["default"], "CONN_MAX_AGE", 0)
    used = []

    @board.task
    def relabel(task: TaskContext) -> list[str]:
        connection.close()  # this thread may have one from when they were kept
        with transaction.atomic():
            for label in "abc":
                task.blocking.step(label, lambda: Parcel.objects.create(label=label).id)  # noqa: B023
        used.append(connection.connection)
        parcels = Parcel.objects.order_by("id").iterator(chunk_size=1)
        return [task.blocking.step(f"read {each.id}", each.label.upper) for each in parcels]

    assert await board.result(await board.start(relabel)) == ["A", "B", "C"]
    assert used[0].closed
