"""Arguments and step results reach a handler as the values that they were, or not at all."""

import dataclasses
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, SecretStr, computed_field, field_validator
from typing_extensions import TypeAliasType

from callboard import InvalidInput, TaskContext
from tests.core.rig import finish, reason

Positive = Annotated[int, Field(gt=0)]


class Renamed(BaseModel, extra="forbid"):
    count: int = Field(default=0, serialization_alias="Count")

    @computed_field
    def double(self) -> int:
        return 2 * self.count


class Aliased(BaseModel):
    count: int = Field(default=0, alias="Count")


class Login(BaseModel):
    passwords: list[SecretStr]


class Growing(BaseModel):
    text: str

    @field_validator("text")
    def exclaim(cls, text):
        return f"{text}!"


@dataclasses.dataclass
class Box:
    size: Positive
    inner: "Box | None" = None


@pytest.mark.parametrize("model", [Renamed(count=5), Aliased(Count=5)])
async def test_model_with_aliases_keeps_its_values(board, model):
    def copy() -> type(model):
        return model

    async def job(given: type(model), task: TaskContext):
        return [given.count, (await task.step("copy", copy)).count]

    assert (await finish(board, job, {"given": model})).result == [5, 5]


@pytest.mark.parametrize(
    ("model", "why"),
    [(Login(passwords=["abc"]), "holds a secret"), (Growing(text="a"), "does not read back")],
)
async def test_model_that_would_come_back_changed_is_refused(board, model, why):
    def make() -> type(model):
        return model

    async def job(task: TaskContext, given: type(model) | None = None):
        await task.step("make", make)

    task = await finish(board, job)
    assert reason(task) == "invalid"
    assert why in task.message
    with pytest.raises(InvalidInput, match=why):
        await board.start("job", {"given": model})


@pytest.mark.parametrize(
    ("annotation", "wrap"),
    [(TypeAliasType("Port", Positive), int), (Box, lambda n: {"size": 1, "inner": {"size": n}})],
)
async def test_constraint_inside_an_alias_or_a_dataclass_holds(board, annotation, wrap):
    async def job(given: annotation): ...

    assert (await finish(board, job, {"given": wrap(1)})).status == "completed"
    with pytest.raises(InvalidInput, match="greater than 0"):
        await board.start("job", {"given": wrap(-1)})


async def test_key_tells_true_from_one_but_not_one_order_from_another(board):
    @board.task()
    async def job(a, b): ...

    first = await board.start("job", {"a": 1, "b": 2}, key="k")
    assert (await board.start("job", {"b": 2, "a": 1}, key="k")).id == first.id
    with pytest.raises(InvalidInput, match="other arguments"):
        await board.start("job", {"a": True, "b": 2}, key="k")
