"""A handler's parameters: their defaults, their annotations, and when two starts are the same."""

import functools
import math
import sys
from dataclasses import dataclass
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field

from callboard import InvalidInput, TaskContext
from callboard._core.values import Returns, Stored, from_json
from callboard_statemachine.events import Json
from tests.values.trips import LIMITS, parameters

UNSET = object()


@dataclass
class Cat:
    name: str


@dataclass
class Dog:
    name: str


class Tagged(BaseModel):
    tags: set[int]


def stored(fn, **arguments):
    return parameters(fn).check(arguments, LIMITS)[0]


def test_default_that_is_not_json_applies():
    def job(a: float = math.inf, b=UNSET, c: str = None, d: int = Field(3, gt=0), e: int = 1): ...  # noqa: RUF013

    expected = {"a": math.inf, "b": UNSET, "c": None, "d": 3, "e": 1}
    for arguments in ({}, expected):
        record, checked = parameters(job).check(arguments, LIMITS)
        assert checked == parameters(job).load(record) == expected
        assert from_json(record.json) == {"d": 3, "e": 1}
    with pytest.raises(InvalidInput, match="greater than 0"):
        stored(job, d=0)


def test_default_from_a_factory_is_made_once_and_does_not_change_the_start():
    made = Field(default_factory=uuid4)

    def job(id: UUID = made): ...

    first = stored(job)
    assert parameters(job).load(first) == parameters(job).load(first)
    assert parameters(job).same(first, stored(job))
    assert not parameters(job).same(first, stored(job, id=uuid4()))


def test_each_attempt_gets_its_own_copy():
    def job(given: list[int], default: list[int] = []): ...  # noqa: B006

    record = stored(job, given=[1])
    for copy in parameters(job).load(record).values():
        copy.append(2)
    assert parameters(job).load(record) == {"given": [1], "default": []}


def test_parameter_without_an_annotation_gets_plain_json_and_a_warning(caplog):
    def job(pet): ...

    record, checked = parameters(job).check({"pet": Cat("Tom")}, LIMITS)
    assert checked == parameters(job).load(record) == {"pet": {"name": "Tom"}}
    assert "'pet' of 'job' arrives as plain JSON" in caplog.text


def test_class_based_decorator_keeps_the_annotations():
    class Counted:
        def __init__(self, fn):
            functools.update_wrapper(self, fn)

        async def __call__(self, *args, **keywords): ...

    @Counted
    async def job(pet: Cat, task: TaskContext): ...

    assert parameters(job).injected == ("task",)
    assert parameters(job).load(stored(job, pet={"name": "Tom"})) == {"pet": Cat("Tom")}


def test_context_that_is_imported_only_for_checkers_is_injected():
    def job(task: "callboard.TaskContext"): ...  # noqa: F821

    assert parameters(job).injected == ("task",)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_unquoted_forward_references_work():
    def job(pet: Later, other: OnlyForCheckers, task: TaskContext): ...  # noqa: F821

    def step(other: OnlyForCheckers) -> Later: ...  # noqa: F821

    early = parameters(job)

    @dataclass
    class Later:
        name: str

    record, _ = early.check({"pet": {"name": "Tom"}, "other": Dog("Rex")}, LIMITS)
    assert early.load(record) == {"pet": Later("Tom"), "other": Dog("Rex")}
    assert Returns(step, "It").load(Stored(Json(b'{"name":"Tom"}'))) == Later("Tom")


def test_start_is_the_same_after_the_handler_gained_a_default():
    def before(n: int): ...

    def after(n: int, rush: bool = False, budget: float = math.inf): ...

    record = stored(before, n=1)
    assert parameters(after).load(record) == {"n": 1, "rush": False, "budget": math.inf}
    assert parameters(after).same(record, stored(after, n=1))
    for other in ({"n": 2}, {"n": 1, "rush": True}, {"n": 1, "budget": 2.0}):
        assert not parameters(after).same(record, stored(after, **other))


def test_start_is_the_same_whatever_order_a_set_was_in():
    def job(a: set[int], b, c: Tagged, d: list[int]): ...

    def start(order, d):
        return stored(job, a=set(order), b=[set(order)], c=Tagged(tags=order), d=d)

    first, second = start([0, 8], [1, 2]), start([8, 0], [1, 2])
    assert first.json != second.json
    assert parameters(job).same(first, second)
    assert parameters(job).same(Stored(first.json), second)  # as 1.0 stored it
    assert not parameters(job).same(first, start([0, 8], [2, 1]))
    assert not parameters(job).same(first, start([0, 9], [1, 2]))


def test_start_with_another_class_is_another_start():
    def job(pet: object): ...

    assert not parameters(job).same(stored(job, pet=Cat("a")), stored(job, pet=Dog("a")))


def test_arguments_of_a_partial_are_named():
    def job(task: TaskContext, a: int, b: int = 0, *, c: int = 0): ...

    assert parameters(job).named((1, 2), {"c": 3}) == {"a": 1, "b": 2, "c": 3}
    for args, keywords in [((1, 2, 3), {}), ((1,), {"a": 1}), ((), {"task": None})]:
        with pytest.raises(InvalidInput, match="do not fit 'job'"):
            parameters(job).named(args, keywords)
