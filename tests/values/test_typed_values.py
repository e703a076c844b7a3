"""Arguments and step results reach a handler as the values that they were, or not at all."""

import dataclasses
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, computed_field
from typing_extensions import TypeAliasType

from callboard import InvalidInput, TaskContext
from tests.core.rig import finish

Positive = Annotated[int, Field(gt=0)]


class Renamed(BaseModel, extra="forbid"):
    count: int = Field(default=0, serialization_alias="Count")

    @computed_field
    def double(self) -> int:
        return 2 * self.count


class Aliased(BaseModel):
    count: int = Field(default=0, alias="Count")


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
