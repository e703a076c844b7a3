"""A handler's parameters: their defaults, their annotations, and when two starts are the same."""

import functools
import math
import sys
from dataclasses import dataclass
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field

from callboard import Board, InputRequired, InvalidInput, TaskContext
from tests.values.trips import unique

UNSET = object()


@dataclass
class Cat:
    name: str


@dataclass
class Dog:
    name: str


class Tagged(BaseModel):
    tags: set[int]


def joins(trips, handler, first, second):
    """Whether a second start with the first one's key is taken to mean the same."""
    calls, key = trips.board.blocking, str(uuid4())
    task = calls.start(handler, first, key=key)
    try:
        return calls.start(handler, second, key=key).id == task.id
    except InvalidInput as error:
        if "other arguments" not in str(error):
            raise
        return False


def test_default_that_is_not_json_applies(trips):
    got = []

    def job(a: float = math.inf, b=UNSET, c: str = None, d: int = Field(3, gt=0), e: int = 1):  # noqa: RUF013
        got.append({"a": a, "b": b, "c": c, "d": d, "e": e})

    expected = {"a": math.inf, "b": UNSET, "c": None, "d": 3, "e": 1}
    for arguments in ({}, expected):
        trips.run(job, **arguments)
        assert got.pop() == expected
        assert trips.shown()[0].data["arguments"] == {"d": 3, "e": 1}
    with pytest.raises(InvalidInput, match="greater than 0"):
        trips.run(job, d=0)


def test_default_from_a_factory_is_made_once_and_does_not_change_the_start(trips):
    made = Field(default_factory=uuid4)

    def job(id: UUID = made):
        return str(id)

    assert trips.run(job) == trips.shown()[0].data["arguments"]["id"]
    assert joins(trips, job, {}, {})
    assert not joins(trips, job, {}, {"id": uuid4()})


def test_each_attempt_gets_its_own_copy(trips):
    def job(given: list[int], task: TaskContext, default: list[int] = []):  # noqa: B006
        given.append(2)
        default.append(2)
        if task.attempt == 1:
            return InputRequired({"q1": {"method": "roots/list"}})
        return [given, default]

    trips.board.task(unique(job))
    calls = trips.board.blocking
    task = calls.wait(calls.start(job, {"given": [1]}).id, until="input_required")
    calls.answer(task.id, {"q1": {"roots": []}})
    assert calls.result(task) == [[1, 2], [2]]


def test_parameter_without_an_annotation_gets_plain_json_and_a_warning(trips, caplog):
    def job(pet):
        return repr(pet)

    assert trips.run(job, pet=Cat("Tom")) == "{'name': 'Tom'}"
    assert f"'pet' of {job.__name__!r} arrives as plain JSON" in caplog.text


def test_class_based_decorator_keeps_the_annotations(trips):
    class Counted:
        def __init__(self, fn):
            functools.update_wrapper(self, fn)

        async def __call__(self, **keywords):
            return await self.__wrapped__(**keywords)

    @Counted
    async def job(pet: Cat, task: TaskContext):
        return [pet.name, task.id]

    assert trips.run(job, pet={"name": "Tom"}) == ["Tom", trips.task.id]


def test_context_that_is_imported_only_for_checkers_is_injected(trips):
    def job(task: "callboard.TaskContext"):  # noqa: F821
        return task.id

    assert trips.run(job) == trips.task.id


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_unquoted_forward_references_work(trips):
    def step(other: OnlyForCheckers) -> Later:  # noqa: F821
        return {"name": other.name}

    @trips.board.task
    async def early(pet: Later, other: OnlyForCheckers, task: TaskContext):  # noqa: F821
        return [pet, other, await task.step("name", step, other)] == expected

    @dataclass
    class Later:
        name: str

    expected, calls = [Later("Tom"), Dog("Rex"), Later("Rex")], trips.board.blocking
    assert calls.result(calls.start(early, {"pet": {"name": "Tom"}, "other": Dog("Rex")}))


def test_start_is_the_same_after_the_handler_gained_a_default(log):
    def before(n: int): ...

    def after(n: int, rush: bool = False, budget: float = math.inf):
        return [n, rush, budget == math.inf]

    old, new = Board(log, run=False), Board(log)
    old.task(name="job")(before)
    new.task(name="job")(after)
    with old.blocking:
        task = old.blocking.start("job", {"n": 1}, key="k")
    with new.blocking:
        assert new.blocking.result(task.id) == [1, False, True]
        assert new.blocking.start("job", {"n": 1}, key="k").id == task.id
        for other in ({"n": 2}, {"n": 1, "rush": True}, {"n": 1, "budget": 2.0}):
            with pytest.raises(InvalidInput, match="other arguments"):
                new.blocking.start("job", other, key="k")


def test_start_is_the_same_whatever_order_a_set_was_in(trips):
    @trips.board.task
    def sets(a: set[int], b, c: Tagged, d: list[int]): ...

    def start(order, d):
        return {"a": set(order), "b": [set(order)], "c": Tagged(tags=order), "d": d}

    first, second = start([0, 8], [1, 2]), start([8, 0], [1, 2])
    assert list(first["a"]) != list(second["a"])
    assert joins(trips, sets, first, second)
    assert joins(trips, sets, first | {"b": [[0, 8]]}, second)  # with no types, as 1.0 stored it
    assert not joins(trips, sets, first, start([0, 8], [2, 1]))
    assert not joins(trips, sets, first, start([0, 9], [1, 2]))


def test_start_with_another_class_is_another_start(trips):
    @trips.board.task
    def adopt(pet: object): ...

    assert not joins(trips, adopt, {"pet": Cat("a")}, {"pet": Dog("a")})


def test_arguments_of_a_partial_are_named(trips):
    @trips.board.task
    def add(task: TaskContext, a: int, b: int = 0, *, c: int = 0):
        return [a, b, c]

    calls = trips.board.blocking
    assert calls.result(calls.start(functools.partial(add, 1, 2, c=3))) == [1, 2, 3]
    for args, keywords in [((1, 2, 3), {}), ((1,), {"a": 1}), ((), {"task": None})]:
        with pytest.raises(InvalidInput, match="do not fit 'add'"):
            calls.start(functools.partial(add, *args, **keywords))
