"""A value that cannot be taken is refused at once, and in few words."""

import enum
from dataclasses import dataclass
from typing import Any, Literal

import pytest
from pydantic import BaseModel

from callboard import InvalidInput, LimitExceeded

LONG = "x" * 1_000_000


@dataclass
class Pair:
    left: Any
    right: Any


class Fork(BaseModel):
    left: Any
    right: Any


class Strict(BaseModel, extra="forbid"): ...


class Colour(enum.Enum):
    RED = "red"


@pytest.mark.parametrize(
    "join",
    [
        lambda part: [part, part],
        lambda part: {"a": part, "b": part},
        lambda part: Pair(part, part),
        lambda part: [part, *part[:1]],  # each is held at many depths
        lambda part: Fork(left=part, right=part),
    ],
)
async def test_value_whose_shared_parts_would_fill_the_memory_is_refused(board, join):
    @board.task
    async def job(given: Any): ...

    value = []
    for _ in range(45):
        value = join(value)
    with pytest.raises(LimitExceeded, match="value_size"):
        await board.start(job, {"given": value})
    with pytest.raises(LimitExceeded, match="value_size"):
        await board.start(job, {"given": [LONG] * 100_000})


async def test_value_that_holds_itself_is_refused(board):
    @board.task
    async def job(given: Any): ...

    fork = Fork(left=[], right=None)
    fork.left += [fork, fork]
    with pytest.raises(LimitExceeded, match="holds itself"):
        await board.start(job, {"given": fork})


@pytest.mark.parametrize(
    ("annotation", "arguments"),
    [
        (Colour, {"given": LONG}),
        (Literal["a"], {"given": LONG}),
        (Strict, {"given": {LONG: 1}}),
        (list[Fork], {"given": [{}] * 10_000}),
        (int, {"given": 1, LONG: 1}),
    ],
    ids=range(5),
)
async def test_refusal_quotes_little_of_its_input(board, annotation, arguments):
    @board.task
    async def job(given: annotation): ...

    with pytest.raises(InvalidInput) as refusal:
        await board.start(job, arguments)
    assert len(str(refusal.value)) < 500
