"""Questions and answers, from a running handler and from one that returns them."""

import contextlib
import enum
from dataclasses import dataclass
from datetime import date
from typing import Literal

import anyio
import pydantic
import pytest

from callboard import Declined, InputRequired, InvalidInput, TaskConfig, TaskContext
from tests.builders import accept, form
from tests.core.rig import (
    HOUR,
    asked,
    count_events,
    finish,
    kinds,
    launch,
    logged,
    reason,
    settle,
    until,
)


async def two_questions(task: TaskContext):
    requests = {"a": form(value="integer"), "b": form(value="string")}
    return await task.require_input(requests, message="Two things")


async def test_question_stops_the_task_until_it_is_answered(board):
    async def confirm(task: TaskContext):
        return await task.require_input({"ok": form()}, message="Waiting for you")

    id = await launch(board, confirm)
    task = await asked(board, id)
    assert (task.questions, task.message) == ({"ok": form()}, "Waiting for you")
    assert await board.answer(id, {"ok": accept()}, by="ann") == ["ok"]
    task = await board.wait(id)
    assert (task.result, task.questions) == ({"ok": accept()}, {})
    assert [(event.kind, event.by) for event in await board.history(id)][2:] == [
        ("asked", "handler"),
        ("answered", "ann"),
        ("completed", "handler"),
    ]


async def test_answers_may_come_in_parts(board):
    id = await launch(board, two_questions)
    await asked(board, id)
    assert await board.answer(id, {"b": accept("x"), "stray": accept()}) == ["b"]
    task = await board.get(id)
    assert (task.status, list(task.questions)) == ("input_required", ["a"])
    assert await board.answer(id, {"b": accept("again"), "a": accept(1)}) == ["a"]
    assert (await board.wait(id)).result == {"a": accept(1), "b": accept("x")}
    assert await board.answer(id, {"a": accept(2)}) == []


async def test_answer_that_does_not_fit_refuses_the_whole_call(board, log):
    id = await launch(board, two_questions)
    before, events = await asked(board, id), count_events(log)
    for misfit, complaint in [
        (accept(5), "5 is not of type 'string'"),
        ({"action": "accept"}, "'value' is a required property"),
        ({"action": "accept", "content": [1]}, "must be an object"),
        ({"action": "maybe"}, '"action"'),
        (5, "5 is not of type 'string'"),
        (None, '"action"'),
        (accept(object()), "cannot be written as JSON"),
    ]:
        with pytest.raises(InvalidInput, match=f"'b'.*{complaint}"):
            await board.answer(id, {"a": accept(1), "b": misfit})
    with pytest.raises(InvalidInput, match="mapping"):
        await board.answer(id, [accept(1)])
    assert (await board.get(id), count_events(log)) == (before, events)


async def test_only_one_of_two_racing_answers_is_accepted(board):
    async def pick(task: TaskContext):
        return await task.ask("Which?", int)

    id, winners = await launch(board, pick), []
    await asked(board, id)

    async def answer(value):
        if await board.answer(id, {"q1": accept(value)}):
            winners.append(value)

    async with anyio.create_task_group() as people:
        for value in range(5):
            people.start_soon(answer, value)
    assert winners == [(await board.wait(id)).result]


async def test_answer_between_park_and_wait_is_not_lost(board):
    answered = anyio.Event()

    async def confirm(task: TaskContext):
        pending = await task.park_input({"ok": form()})
        await answered.wait()
        return await pending.wait()

    id = await launch(board, confirm)
    await asked(board, id)
    await board.answer(id, {"ok": accept()})
    await settle()
    answered.set()
    assert (await board.wait(id)).result == {"ok": accept()}


@pytest.mark.parametrize("on_cancel", ["interrupt", "notify"])
async def test_cancel_between_park_and_wait_is_not_lost(board, on_cancel):
    cancelled, reached = anyio.Event(), []

    async def confirm(task: TaskContext):
        pending = await task.park_input({"ok": form()})
        # Stay in the gap, even when the interruption lands in it.
        with anyio.CancelScope(shield=True), contextlib.suppress(anyio.get_cancelled_exc_class()):
            await cancelled.wait()
        reached.append("wait")
        await pending.wait()
        reached.append("past the wait")

    id = await launch(board, confirm, on_cancel=on_cancel, cancel_grace=HOUR)
    await asked(board, id)
    await board.cancel(id)
    await settle()
    cancelled.set()
    assert ((await board.wait(id)).status, reached) == ("cancelled", ["wait"])


async def test_two_open_questions_answered_in_the_other_order_get_their_own_answers(board):
    async def both(task: TaskContext):
        answers = {}

        async def ask(name):
            answers[name] = await task.ask(name, str)

        async with anyio.create_task_group() as group:
            group.start_soon(ask, "colour")
            group.start_soon(ask, "shape")
        return answers

    id = await launch(board, both)
    await logged(board, id, "asked", 2)
    for key, question in reversed((await board.get(id)).questions.items()):
        await board.answer(id, {key: accept(f"the {question['params']['message']}")})
    assert (await board.wait(id)).result == {"colour": "the colour", "shape": "the shape"}


async def test_each_wait_returns_only_its_own_keys(board):
    async def twice(task: TaskContext):
        first = await task.park_input({"a": form()})
        second = await task.park_input({"b": form()})
        return [list(await second.wait()), list(await first.wait()), sorted(task.answers)]

    id = await launch(board, twice)
    await logged(board, id, "asked", 2)
    await board.answer(id, {"a": accept(), "b": accept()})
    assert (await board.wait(id)).result == [["b"], ["a"], ["a", "b"]]


async def test_answer_sent_before_its_question_is_ignored(board):
    async def twice(task: TaskContext):
        return [await task.ask("First?", int), await task.ask("Second?", int)]

    id = await launch(board, twice)
    await asked(board, id)
    assert await board.answer(id, {"q1": accept(1), "q2": accept(99)}) == ["q1"]
    assert list((await asked(board, id)).questions) == ["q2"]
    await board.answer(id, {"q1": accept(99), "q2": accept(2)})
    assert (await board.wait(id)).result == [1, 2]


async def test_wrong_use_of_questions_is_an_error_in_the_handler(board):
    async def misuse(task: TaskContext):
        pending = await task.park_input({"spent": form()})
        await pending.wait()
        with pytest.raises(InvalidInput, match="waited for already"):
            await pending.wait()
        for requests, complaint in [
            ({}, "at least one"),
            ({"spent": form()}, "'spent' has been used"),
            ({"": form()}, "not empty"),
            ({"k": "Go on?"}, "not an input request"),
            ({"k": {"method": "elicitation/create"}}, "requestedSchema"),
            ([form()], "mapping"),
        ]:
            with pytest.raises(InvalidInput, match=complaint):
                await task.require_input(requests)
        for kind in (list[int], dict[str, int], object, int | str):
            with pytest.raises(InvalidInput, match="cannot be asked in a form"):
                await task.ask("What?", kind)
        with pytest.raises(InvalidInput, match=r"type is a type, .* not \[1, 2\]"):
            await task.ask("What?", [1, 2])
        return "all refused"

    id = await launch(board, misuse)
    await asked(board, id)
    await board.answer(id, {"spent": accept()})
    assert (await board.wait(id)).result == "all refused"
    assert (await kinds(board, id)).count("asked") == 1


async def test_url_sampling_and_roots_questions_take_their_own_answers(board):
    link = {"mode": "url", "url": "https://example.com/", "message": "Sign in"}
    requests = {
        "url": {"method": "elicitation/create", "params": link},
        "text": {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 9}},
        "roots": {"method": "roots/list"},
    }
    responses = {
        "url": {"action": "accept"},
        "text": {"role": "assistant", "content": {"type": "text", "text": "hi"}, "model": "m"},
        "roots": {"roots": [{"uri": "file:///tmp"}]},
    }

    async def everything(task: TaskContext):
        return await task.require_input(requests)

    id = await launch(board, everything)
    await asked(board, id)
    for key in requests:
        for other in responses.keys() - {key}:
            with pytest.raises(InvalidInput):
                await board.answer(id, {key: responses[other]})
    await board.answer(id, responses)
    assert (await board.wait(id)).result == responses


async def test_wait_that_is_given_up_withdraws_its_questions(board):
    go = anyio.Event()

    async def impatient(task: TaskContext):
        pending = await task.park_input({"ok": form()})
        with anyio.move_on_after(0.001):
            await pending.wait()
        await go.wait()

    id = await launch(board, impatient)
    await logged(board, id, "withdrawn")
    task = await board.get(id)
    assert (task.status, task.questions) == ("working", {})
    assert await board.answer(id, {"ok": accept()}) == []


async def test_question_that_times_out_raises_and_closes(rig, board):
    async def patient(task: TaskContext):
        with pytest.raises(TimeoutError, match="'q1'"):
            await task.ask("Go on?", bool, timeout=HOUR)
        return await task.ask("Still there?", bool)

    id = await launch(board, patient)
    await asked(board, id)
    rig.jump(HOUR)
    await logged(board, id, "asked", 2)
    assert await board.answer(id, {"q1": accept(True), "q2": accept(False)}) == ["q2"]
    assert (await board.wait(id)).result is False


async def test_question_timeout_holds_across_a_restart(rig):
    async def patient(task: TaskContext):
        try:
            return await task.ask("Go on?", bool, timeout=HOUR)
        except TimeoutError:
            return "too late"

    async with rig.board(patient, config=TaskConfig(resume=True)) as board:
        id = (await board.start("patient")).id
        await asked(board, id)
    rig.jump(HOUR)
    async with rig.board(run=False) as script:
        assert await script.answer(id, {"q1": accept()}) == []
    async with board:
        assert (await board.wait(id)).result == "too late"


async def test_questions_left_open_close_when_the_handler_ends(board):
    async def forgetful(task: TaskContext):
        await task.park_input({"ok": form()})
        return "done"

    task = await finish(board, forgetful)
    assert (task.result, task.questions) == ("done", {})


# Typed forms


class Level(enum.Enum):
    LOW = "low"
    HIGH = "high"


@dataclass
class Order:
    count: int
    size: Literal["small", "medium", "large"] = "small"
    note: str | None = None


class Address(pydantic.BaseModel):
    city: str = pydantic.Field(min_length=2)
    level: Level = Level.LOW


async def test_ask_returns_a_typed_value_and_refuses_any_other(board):
    cases = [
        (bool, {"value": "yes"}, {"value": False}, False),
        (str, {"value": 1}, {"value": "hi"}, "hi"),
        (int, {"value": 1.5}, {"value": 3.0}, 3),
        (float, {"value": True}, {"value": 2}, 2.0),
        (date, {"value": "tomorrow"}, {"value": "2030-01-02"}, date(2030, 1, 2)),
        (Literal["a", "b"], {"value": "c"}, {"value": "b"}, "b"),
        (Level, {"value": "HIGH"}, {"value": "high"}, Level.HIGH),
        (list[Level], {"value": ["x"]}, {"value": ["low"]}, [Level.LOW]),
        (Order, {"size": "large"}, {"count": 2}, Order(2)),
        (Address, {"city": "X"}, {"city": "Oslo"}, Address(city="Oslo")),
    ]
    values = []

    async def survey(task: TaskContext):
        for kind, *_ in cases:
            values.append(await task.ask("Well?", kind))

    id = await launch(board, survey)
    for _, wrong, right, _ in cases:
        [key] = (await asked(board, id)).questions
        with pytest.raises(InvalidInput):
            await board.answer(id, {key: {"action": "accept", "content": wrong}})
        await board.answer(id, {key: {"action": "accept", "content": right}})
    await board.wait(id)
    assert [(type(v), v) for v in values] == [(type(case[-1]), case[-1]) for case in cases]


async def test_choices_are_shown_in_the_order_that_they_were_written(board):
    kinds = [Literal["z", "a"], Literal["a", "z"], Level, list[Level], Order]

    async def survey(task: TaskContext):
        async with anyio.create_task_group() as group:
            for number, kind in enumerate(kinds):
                group.start_soon(lambda n=number, k=kind: task.ask("Well?", k, key=str(n)))

    id = await launch(board, survey)
    await logged(board, id, "asked", len(kinds))
    questions = sorted((await board.get(id)).questions.items())
    fields = [question["params"]["requestedSchema"]["properties"] for _, question in questions]
    assert fields[0]["value"] == {"type": "string", "enum": ["z", "a"]}
    assert fields[1]["value"]["enum"] == ["a", "z"]
    assert fields[2]["value"]["enum"] == fields[3]["value"]["items"]["enum"] == ["low", "high"]
    assert fields[4]["size"]["enum"] == ["small", "medium", "large"]
    assert fields[4]["note"] == {"type": "string"}


@pytest.mark.parametrize("action", ["decline", "cancel"])
async def test_declined_question_raises_in_the_handler(board, action):
    async def confirm(task: TaskContext):
        try:
            await task.ask("Go on?", bool, key="go")
        except Declined as declined:
            return declined.action

    id = await launch(board, confirm)
    await asked(board, id)
    await board.answer(id, {"go": {"action": action}})
    assert (await board.wait(id)).result == action


# Handlers that return their questions


async def interview(task: TaskContext):
    for key in ("name", "city"):
        if key not in task.answers:
            return InputRequired({key: form(value="string")}, message=f"Your {key}?")
    return [task.attempt, *(answer["content"]["value"] for answer in task.answers.values())]


async def test_handler_that_returns_questions_holds_nothing_and_is_called_again(board):
    id = await launch(board, interview)
    assert (await asked(board, id)).message == "Your name?"
    await until(lambda: board.statistics().running == 0)
    await board.answer(id, {"name": accept("Ann")})
    await asked(board, id)
    await board.answer(id, {"city": accept("Oslo")})
    assert (await board.wait(id)).result == [3, "Ann", "Oslo"]


async def test_returned_questions_outlive_a_crash_without_resume(rig):
    async with rig.board(interview) as board:
        id = (await board.start("interview")).id
        await asked(board, id)
        rig.crash()
    async with rig.board(interview) as board:
        await board.answer(id, {"name": accept("Ann")})
        await asked(board, id)
        await board.answer(id, {"city": accept("Oslo")})
        assert (await board.wait(id)).result == [3, "Ann", "Oslo"]


async def test_returning_a_spent_key_or_no_question_fails_the_task(board):
    async def repeats():
        return InputRequired({"ok": form()})

    async def asks_nothing():
        return InputRequired({})

    id = await launch(board, repeats)
    await asked(board, id)
    await board.answer(id, {"ok": accept()})
    task = await board.wait(id)
    assert (reason(task), task.message) == ("invalid", "The key 'ok' has been asked already.")
    assert reason(await finish(board, asks_nothing)) == "invalid"
