"""Forms that MCP allows, and plain values as their answers."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Literal
from uuid import UUID

import mcp.types
import pydantic
import pytest

from callboard import InvalidInput, TaskContext, TaskFailed
from tests.values.trips import unique


@dataclass
class Address:
    street: str
    number: int


def asking(trips, ask):
    """A task that waits at its question, and a list that will get the answer."""
    got = []

    @trips.board.task
    @unique
    async def job(task: TaskContext):
        got.append(await ask(task))

    calls = trips.board.blocking
    return calls.wait(calls.start(job).id, until="input_required"), got


def answered(trips, annotation, value):
    task, got = asking(trips, lambda task: task.ask("Which?", annotation))
    trips.board.blocking.answer(task.id, {"q1": value})
    trips.board.blocking.result(task)
    return got[0]


@pytest.mark.parametrize("in_a_model", [False, True])
@pytest.mark.parametrize(
    ("annotation", "right", "wrong"),
    [
        (UUID, UUID(int=7), "seven"),
        (Decimal, Decimal("1.50"), "much"),
        (timedelta, timedelta(hours=1), "an hour"),
        (Literal[1, 3], 3, 2),
    ],
)
def test_form_is_one_that_mcp_allows_and_refuses_wrong_answers(
    trips, annotation, right, wrong, in_a_model
):
    if in_a_model:
        annotation = pydantic.create_model("Asked", value=(annotation, ...))
    task, _ = asking(trips, lambda task: task.ask("Which?", annotation))
    field = task.questions["q1"]["params"]["requestedSchema"]["properties"]["value"]
    assert not {"format", "enum"} & field.keys()
    assert field["description"]
    assert answered(trips, annotation, right) == (annotation(value=right) if in_a_model else right)
    with pytest.raises(InvalidInput, match="does not fit its question"):
        answered(trips, annotation, wrong)


@pytest.mark.parametrize("answer", [Address("High", 1), {"street": "High", "number": 1}])
def test_record_or_mapping_answers_a_form(trips, answer):
    assert answered(trips, Address, answer) == Address("High", 1)


@pytest.mark.parametrize(
    "response", [{"action": "decline"}, mcp.types.ElicitResult(action="cancel")]
)
def test_whole_response_is_not_taken_for_a_value(trips, response):
    with pytest.raises(TaskFailed) as failure:
        answered(trips, bool, response)
    assert failure.value.data["reason"] == "declined"


def test_one_value_does_not_answer_two_fields(trips):
    with pytest.raises(InvalidInput, match="a plain value answers an open form with one field"):
        answered(trips, Address, "High")


@pytest.mark.parametrize("late", [False, "no", None, {"action": "decline"}])
def test_late_answer_is_ignored_in_any_form(trips, late):
    task, _ = asking(trips, lambda task: task.ask("Go?", bool))
    assert trips.board.blocking.answer(task.id, {"q1": True}) == ["q1"]
    assert trips.board.blocking.answer(task.id, {"q1": late}) == []
    trips.board.blocking.result(task)
    assert trips.board.blocking.answer(task.id, {"q1": late}) == []


def test_answer_to_what_is_no_form_is_left_alone(trips):
    task, got = asking(trips, lambda task: task.require_input({"q1": {"method": "roots/list"}}))
    trips.board.blocking.answer(task.id, {"q1": {"roots": []}})
    trips.board.blocking.result(task)
    assert got == [{"q1": {"roots": []}}]


def test_answer_that_its_class_would_change_again_is_refused(trips):
    @dataclass
    class Price:
        cents: int

        def __post_init__(self):
            self.cents *= 100

    with pytest.raises(InvalidInput, match=r"`Price\.cents`"):
        answered(trips, Price, Price(2))
