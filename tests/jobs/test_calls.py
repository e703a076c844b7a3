"""Starting a task by its function, taking its result, and answering with plain values."""

import dataclasses
from datetime import date
from functools import partial

import fastapi
import httpx2
import pydantic
import pytest

from callboard import (
    Declined,
    InvalidInput,
    Result,
    Task,
    TaskCancelled,
    TaskConfig,
    TaskContext,
    TaskFailed,
    UnknownTask,
)
from tests.core.rig import asked, count_events, launch, logged


@dataclasses.dataclass
class Receipt:
    order: int
    due: date


class Review(pydantic.BaseModel):
    approve: bool
    note: str = ""


async def fulfil(order: int, task: TaskContext, day: int = 1) -> Receipt:
    return Receipt(order, date(2030, 1, day))


def fulfil_in_thread(task: TaskContext, order: int, day: int = 1) -> Result[Receipt]:
    return Result(Receipt(order, date(2030, 1, day)), meta={"a": 1})


async def obey(task: TaskContext, order: int = 0):
    if (await task.receive("fail", bool)).value:
        raise TaskFailed("As told.", code=7, data={"a": 1})


@pytest.mark.parametrize("handler", [fulfil, fulfil_in_thread])
async def test_function_or_partial_starts_a_task_whose_result_has_its_type(rig, handler):
    async with rig.board(handler) as board:
        for call in [
            (handler, {"order": 7, "day": 2}),
            (partial(handler, 7, 2),),
            (partial(partial(handler, 7), day=2),),
            (partial(handler, day=2), {"order": 7}),
        ]:
            task = await board.start(*call)
            assert await board.result(task) == Receipt(7, date(2030, 1, 2))
    async with rig.board(handler, run=False) as later, rig.board(run=False) as stranger:
        assert await later.result(task.id) == Receipt(7, date(2030, 1, 2))
        assert await stranger.result(task.id) == {"order": 7, "due": "2030-01-02"}


async def test_handler_is_found_under_another_name_or_as_a_registered_partial(board):
    board.task(name="renamed")(fulfil)
    board.task(name="bound")(bound := partial(fulfil_in_thread, day=5))
    assert (await board.start(partial(fulfil, 1))).name == "renamed"
    assert (await board.result(await board.start(bound, {"order": 1}))).due.day == 5


async def test_start_says_what_is_wrong_with_a_function_and_writes_nothing(rig, board):
    board.task(fulfil)
    board.task(name="one")(board.task(name="two")(obey))
    coroutine = fulfil(1, None)
    for call, message in [
        ((partial(fulfil_in_thread, 1),), "no handler of this board"),
        ((obey,), "several handlers"),
        ((partial(fulfil, 1, 2, 3),), "too many positional"),
        ((partial(fulfil, ordre=1),), "ordre"),
        ((partial(fulfil, "seven"),), "order"),
        ((partial(fulfil, 1), {"order": 1}), "multiple values"),
        ((partial(fulfil, 1), [2]), "mapping"),
        ((fulfil,), "order"),
        ((coroutine,), r"partial\("),
    ]:
        with pytest.raises(InvalidInput, match=message):
            await board.start(*call)
    coroutine.close()
    assert count_events(rig.log) == 0


async def test_result_raises_how_the_task_ended(rig):
    async with rig.board(obey) as board:
        failing, cancelled = await board.start(obey, owner="ann"), await board.start(obey)
        await board.send(failing.id, "fail", True)
        with pytest.raises(TaskFailed, match="As told") as caught:
            await board.result(failing)
        assert (caught.value.code, caught.value.data) == (7, {"a": 1})
        with pytest.raises(UnknownTask):
            await board.result(failing, owner="bob")
        await board.cancel(cancelled.id)
        with pytest.raises(TaskCancelled):
            await board.result(cancelled)


async def test_cancelled_child_fails_its_parent_rather_than_cancel_it(rig):
    async def parent():
        child = await board.start(obey)
        await board.cancel(child.id)
        await board.result(child)

    async with rig.board(obey, parent) as board:
        task = await board.wait((await board.start(parent)).id)
        assert (task.status, task.error.data) == ("failed", {"reason": "cancelled"})


async def test_detached_task_outlives_its_starter_and_is_found_again_by_its_key(rig):
    async def starter(task: TaskContext):
        await task.emit((await board.start(obey, key="k", detached=True)).id)
        await task.receive("never", bool)

    async with rig.board(obey, starter) as board:
        for _ in range(2):
            id = (await board.start(starter, owner="ann")).id
            await logged(board, id, "waiting")
            await board.cancel(id, grace=0)
        [task] = await board.list(name="obey")
        assert (task.parent, task.owner) == (None, "ann")
        await board.send(task.id, "fail", False)
        await board.result(task)


@pytest.mark.parametrize("ending", ["completed", "failed", "cancelled"])
async def test_start_key_joins_a_task_unless_it_came_to_nothing(rig, ending):
    config = TaskConfig(start_key=lambda arguments: f"order {arguments.get('order')}")
    async with rig.board(obey, config=config) as board:
        start = partial(board.start, partial(obey, 1))
        first = (await start()).id
        assert (await start()).id == first
        assert first != (await start(key="own")).id != (await start(owner="ann")).id != first
        if ending == "cancelled":
            await board.cancel(first)
        else:
            await board.send(first, "fail", ending == "failed")
        await board.wait(first)
        second = await start()
        assert (second.id == first, second.retry_of) == (ending == "completed", None)
        assert (await start()).id == second.id


@pytest.mark.parametrize(
    ("kind", "answer", "expected"),
    [
        (bool, False, False),
        (str, "action", "action"),
        (int, {"action": "accept", "content": {"value": 3}}, 3),
        (Review, Review(approve=True, note="ok"), Review(approve=True, note="ok")),
        (Review, {"approve": True}, Review(approve=True)),
        (Review, {"action": "decline"}, "declined"),
    ],
)
async def test_plain_value_or_model_answers_a_form(board, kind, answer, expected):
    got = []

    async def review(task: TaskContext):
        try:
            got.append(await task.ask("Well?", kind, key="q"))
        except Declined:
            got.append("declined")

    id = await launch(board, review)
    await asked(board, id)
    assert await board.answer(id, {"q": answer}) == ["q"]
    await board.wait(id)
    assert got == [expected]


async def test_plain_value_that_does_not_fit_or_has_another_key_is_refused(board):
    async def review(task: TaskContext):
        return await task.ask("How many?", int, key="q")

    id = await launch(board, review)
    await asked(board, id)
    for responses in {"q": "three"}, {"q": None}, {"other": 3}, {"q": 3, "other": 3}:
        with pytest.raises(InvalidInput):
            await board.answer(id, responses)
    assert list((await board.get(id)).questions) == ["q"]


@pytest.mark.parametrize("annotation", [Task, Task[Receipt]])
async def test_fastapi_returns_a_task_and_describes_it(board, annotation):
    board.task(fulfil)
    app = fastapi.FastAPI()

    @app.post("/")
    async def start() -> annotation:
        return await board.wait((await board.start(partial(fulfil, 7))).id)

    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as client:
        assert (await client.post("http://app/")).json()["result"]["order"] == 7
    assert "retry_of" in str(app.openapi()["components"])
