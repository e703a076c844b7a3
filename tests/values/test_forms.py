"""Forms that MCP allows, and plain values as their answers."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Literal
from uuid import UUID

import mcp.types
import pydantic
import pytest

from callboard import InvalidInput
from callboard._core.values import as_response, check_response, form_for, from_json, to_json
from tests.values.trips import LIMITS


@dataclass
class Address:
    street: str
    number: int


def request(annotation):
    return to_json(form_for(annotation).request("Which?"), "The question", LIMITS)


def answered(annotation, value):
    question = request(annotation)
    response = check_response("q1", question, as_response(question, value), LIMITS)
    return form_for(annotation).value(from_json(response))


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
    annotation, right, wrong, in_a_model
):
    if in_a_model:
        annotation = pydantic.create_model("Asked", value=(annotation, ...))
    field = form_for(annotation).schema["properties"]["value"]
    assert not {"format", "enum"} & field.keys()
    assert field["description"]
    assert answered(annotation, right) == (annotation(value=right) if in_a_model else right)
    with pytest.raises(InvalidInput, match="does not fit its question"):
        answered(annotation, wrong)


@pytest.mark.parametrize("answer", [Address("High", 1), {"street": "High", "number": 1}])
def test_record_or_mapping_answers_a_form(answer):
    assert answered(Address, answer) == Address("High", 1)


def test_whole_response_and_answer_to_no_form_are_left_alone():
    roots = to_json({"method": "roots/list"}, "The question", LIMITS)
    for question, response in [
        (request(bool), {"action": "decline"}),
        (request(bool), mcp.types.ElicitResult(action="cancel")),
        (request(Address), "one value for two fields"),
        (roots, {"roots": []}),
    ]:
        assert as_response(question, response) is response


def test_answer_that_its_class_would_change_again_is_refused():
    @dataclass
    class Price:
        cents: int

        def __post_init__(self):
            self.cents *= 100

    with pytest.raises(InvalidInput, match=r"`Price\.cents`"):
        answered(Price, Price(2))
