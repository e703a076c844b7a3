"""Checked by `make lint`, and never run. An `ignore` that is not needed is an error too."""

from dataclasses import dataclass
from functools import partial
from typing import Any, assert_type

from callboard import Board, Chunk, InputRequired, Message, Result, Task, TaskConfig, TaskContext

board = Board("tasks.db")


@dataclass
class Receipt:
    order: int


@board.task
async def fulfil(order: int, task: TaskContext) -> Receipt:
    assert_type(await task.receive("paid", Receipt), Message[Receipt])
    assert_type((await task.receive("lines", list[int], timeout=0)).value, list[int])
    assert_type(task.first_id, str)
    return Receipt(order)


@board.task(config=TaskConfig(resume=True))
def in_thread(order: int, task: TaskContext) -> Receipt:
    assert_type(task.blocking.receive("paid", Receipt), Message[Receipt])
    return Receipt(order)


@board.task
async def with_meta() -> Result[int]:
    return Result(1)


@board.task
def with_meta_in_thread() -> Result[int] | InputRequired:
    return Result(1)


@board.task
async def asking() -> str | InputRequired:
    return ""


@board.task
async def nothing() -> None:
    pass


async def from_async_code() -> None:
    task = await board.start(partial(fulfil, order=7), key="7", detached=True)
    assert_type(task, Task[Receipt])
    assert_type(await board.result(task), Receipt)
    assert_type(await board.result(task.id), Any)
    assert_type(await board.start(fulfil, {"order": 7}), Task[Receipt])
    assert_type(await board.start(partial(in_thread, 7)), Task[Receipt])
    assert_type(await board.start(with_meta), Task[int])
    assert_type(await board.start(with_meta_in_thread), Task[int])
    assert_type(await board.start(asking), Task[str])
    assert_type(await board.start(nothing), Task[None])
    assert_type(await board.start("fulfil", {"order": 7}), Task)
    plain: list[Task] = [task, await board.get(task.id)]
    assert_type(plain[0].result, Any)

    await board.start(partial(fulfil, order="seven"))  # type: ignore[arg-type]
    await board.start(partial(fulfil, ordre=7))  # type: ignore[call-arg, arg-type]
    await board.start(nothing, key=7)  # type: ignore[call-overload]


def from_sync_code() -> None:
    with board.blocking as calls:
        task = calls.start(partial(fulfil, order=7), key="7")
    assert_type(task, Task[Receipt])
    assert_type(board.blocking.result(task), Receipt)
    assert_type(board.blocking.start(partial(in_thread, 7)), Task[Receipt])
    assert_type(board.blocking.start(with_meta), Task[int])
    assert_type(board.blocking.start(with_meta_in_thread), Task[int])
    assert_type(board.blocking.start(asking), Task[str])
    assert_type(board.blocking.start("fulfil"), Task)
    assert_type(board.blocking.wait(task.id, until="input_required"), Task)
    assert_type(board.blocking.list(key="7"), list[Task])
    assert_type(next(board.blocking.stream(task.id, after=3)), Chunk)

    board.blocking.start(partial(fulfil, order="seven"))  # type: ignore[arg-type]
    board.blocking.cancel(task.id, grace="soon")  # type: ignore[arg-type]
    board.blocking.send(task.id, "paid")  # type: ignore[call-arg]
    board.blocking.stream(task.id, after="3")  # type: ignore[arg-type]
