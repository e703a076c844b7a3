"""A field that was never set stays unset, so a PATCH changes only what it names."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import msgspec
import pytest
from pydantic import BaseModel, Field, RootModel

from callboard import Board, InvalidInput, TaskConfig, TaskContext
from callboard.mcp import TaskServer
from callboard.testing import Sandbox


class Patch(BaseModel, frozen=True):
    name: str | None = None
    email: str | None = Field(None, alias="Email")
    phone: str | None = "unknown"
    active: bool = True


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Order(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    note: str = None
    tags: list[str] = []
    pet: Annotated[Cat | Dog, Field(discriminator="kind")] | None = None
    patches: dict[int, list[Patch]] = {}


class Change(msgspec.Struct):
    name: str | msgspec.UnsetType | None = msgspec.UNSET
    email: str | msgspec.UnsetType | None = msgspec.field(default=msgspec.UNSET, name="Email")
    phone: str | msgspec.UnsetType | None = msgspec.UNSET


@dataclass
class Batch:
    patch: Patch
    change: Change


class Twin(BaseModel):
    name: str | None = None
    email: str | None = Field(None, alias="Email")
    phone: str | None = None


PATCH = Patch(name="Ann", phone=None)
ORDER = Order(pet=Cat(), patches={1: [PATCH, Patch()]})
ORDER.tags.append("changed, and still unset")


def spelled(value):
    match value:
        case BaseModel():
            return type(value), value.model_dump(), value.model_dump(exclude_unset=True)
        case Batch():
            return spelled(value.patch), value.change
        case list() | frozenset():
            return sorted(map(str, map(spelled, value)))
    return value


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (Patch, PATCH, PATCH),
        (Any, PATCH, PATCH),
        (Patch, {"name": "Ann", "phone": None}, PATCH),
        (Order, ORDER, ORDER),
        (list[Patch], (PATCH, Patch()), [PATCH, Patch()]),
        (frozenset[Patch], *[frozenset({PATCH, Patch(), Patch(active=False)})] * 2),
        (RootModel[list[Patch]], *[RootModel[list[Patch]]([PATCH])] * 2),
        (Batch, *[Batch(PATCH, Change(phone=None))] * 2),
        (Twin, PATCH, Twin(name="Ann", phone=None)),
        (Change, PATCH, Change(name="Ann", phone=None)),
        (dict, PATCH, {"name": "Ann", "phone": None, "active": True}),
    ],
)
async def test_unset_fields_stay_unset_every_way_and_after_a_restart(annotation, sent, expected):
    board, seen = Board("unused.db"), []

    async def load() -> annotation:
        return sent

    @board.task(config=TaskConfig(resume=True))
    async def update(argument: annotation, task: TaskContext) -> annotation:
        message = await task.receive("patch", annotation)
        seen.extend([argument, message.value, await task.step("load", load)])
        await task.ask("Apply?", bool)
        return sent

    async with Sandbox(board) as sandbox:
        task = await board.start(update, {"argument": sent})
        await board.send(task.id, "patch", sent)
        await board.wait(task.id, until="input_required")
        await sandbox.restart()
        await board.answer(task.id, {"q1": True})
        seen.append(await board.result(task))
    assert list(map(spelled, seen)) == [spelled(expected)] * 7


@pytest.mark.parametrize("answer", [PATCH, {"name": "Ann", "phone": None}])
async def test_answer_keeps_a_null_and_an_unset_field_apart(board, answer):
    @board.task
    async def update(task: TaskContext):
        return (await task.ask("What changes?", Patch)).model_dump(exclude_unset=True)

    task = await board.start(update)
    await board.wait(task.id, until="input_required")
    await board.answer(task.id, {"q1": answer})
    assert await board.result(task) == {"name": "Ann", "phone": None}


async def test_tool_that_the_board_starts_gets_only_what_was_set(log):
    server, seen = TaskServer("shop", board=Board(log)), []

    @server.tool(task=True)
    async def update(order: Order) -> None:
        seen.append(order)

    async with server.board as board:
        await board.result(await board.start("update", {"order": ORDER}))
    [order] = seen
    assert order.model_dump() == ORDER.model_dump()
    assert "note" not in order.model_fields_set
    assert list(map(spelled, order.patches[1])) == [spelled(PATCH), spelled(Patch())]


async def test_key_tells_a_null_from_an_unset_field(board):
    @board.task
    async def update(patch: Patch): ...

    first = await board.start(update, {"patch": Patch(name="Ann")}, key="k")
    assert (await board.start(update, {"patch": {"name": "Ann"}}, key="k")).id == first.id
    with pytest.raises(InvalidInput, match="other arguments"):
        await board.start(update, {"patch": Patch(name="Ann", Email=None)}, key="k")
