"""Waiting for time, for a message, and for another task."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.state import State

from .. import telemetry
from ..errors import InvalidInput, Unanswered
from ..snapshots import moment
from ..states import States
from ..values import Receiver, Stored, from_json
from .calls import Call, Calls

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Message(Generic[T]):
    """What `board.send` sent.

    Attributes:
        value: The value, as the type that was asked for.
        by: Who sent it.
        at: When.
    """

    value: T
    by: str
    at: datetime


async def sleep(calls: Calls, name: str, duration: float) -> None:
    attempt = calls.attempt
    with calls.make(f"sleep:{name}") as call:
        await call.replay()
        if call.open and name not in attempt.state.sleeps:
            await attempt.send(c.Sleep(attempt.number, name, duration))
        if call.open:
            until = attempt.state.sleeps[name]

            def wake() -> None:
                call.record_end(c.EndSleep(attempt.number, name), until)

            if (timer := call.at(until, wake)).passed:
                attempt.services.deadlines.cancel(timer)
                wake()
                await call.wait(parks=False)
                return
        await call.wait()


async def receive(calls: Calls, name: str, type: Any, timeout: float | None) -> Message[Any]:
    attempt = calls.attempt
    try:
        receiver = Receiver(type)
    except TypeError as error:
        raise InvalidInput(f"The message {name!r} cannot be received: {error}.") from None
    now = max(attempt.services.deadlines.now(), attempt.state.updated_at)
    deadline = None if timeout is None else now + timeout
    while True:
        with calls.make(calls.numbered(f"message:{name}")) as call:
            await call.replay()
            if call.open:
                await _listen(call, name, deadline, receiver.secrets)
            ending = await call.wait()
        assert ending is not None
        assert isinstance(ending.event, e.Received)
        if (letter := ending.letter) is None:
            message = f"The message {name!r} did not come in time."
            call.failed(late := Unanswered(message, data={"reason": "unanswered"}))
            raise late
        call.heard()
        deadline = ending.event.deadline
        if attempt.state.ended[call.name].passed_over:
            continue
        whole = await call.whole(letter.value)
        try:
            value = receiver.load(Stored(whole, letter.types))
            return Message(value, letter.by, moment(letter.at))
        except ValueError as error:
            text = "passes over a message %r from %r that does not fit: %.500s"
            telemetry.log(logging.WARNING, attempt.state, text, name, letter.by, error)
            await attempt.send(c.PassOver(attempt.number, call.name), asked=False)


async def _listen(call: Call, name: str, deadline: float | None, secrets: tuple[str, ...]) -> None:
    attempt = call.calls.attempt
    if (waiting := attempt.state.waits.get(call.name)) is not None:
        deadline = waiting.deadline

    def command() -> c.Receive:
        expired = bool(timer and timer.passed)
        return c.Receive(attempt.number, call.name, name, deadline, expired, secrets)

    def look() -> None:
        if call.open:
            attempt.submit(command())

    timer = None if deadline is None else call.at(deadline, look)
    call.calls.listen(call, look)
    await attempt.send(command())


async def join(calls: Calls, states: States, state: State) -> State:
    """Wait for another task to end, and return it. Blank if it was pruned first."""
    attempt, task = calls.attempt, state.id
    found_again = calls.unkeyed_children.get(task, True)
    with calls.make(calls.numbered(f"task:{task}"), stops=False, recorded=found_again) as call:
        await call.replay()
        said = attempt.state.waits.get(call.name, e.Waiting(call.name))

        def changed(newer: State, records: Sequence[e.Record] = ()) -> None:
            nonlocal state, said
            state = newer
            if said != (waiting := e.Waiting(call.name, _waits_for(newer))) and call.open:
                attempt.submit(c.Wait(attempt.number, said := waiting))
            if not newer.live and found_again:
                failed = not isinstance(newer.end, e.Completed)
                join = c.Join(attempt.number, call.name, failed)
                call.record_end(join, newer.updated_at, always=failed)
            elif not newer.live:
                call.end(None)

        changed(states.observe(state, changed))
        try:
            await call.wait(left_off=found_again, parks=state.live)
        finally:
            states.forget(task, changed)
            if said.message is not None and attempt.counts and attempt.told is None:
                attempt.submit(c.Wait(attempt.number, e.Waiting(call.name)))
        if not isinstance(state.end, e.Completed):
            call.failed(None)
    return state


def _waits_for(child: State) -> str | None:
    """What a parent says while its child is held up by something that people must see to."""
    whose = f"Waiting for the task {child.id} ({child.spec.name})"
    if child.waiting == "turn" and child.live and child.spec.queue:
        return f"{whose}, which waits its turn in the queue {child.spec.queue!r}."
    if child.open:
        key = child.open.first()
        question = from_json(child.questions[key].request).get("params", {}).get("message", key)
        return f"{whose}, which asks: {question!s:.500}"
    return None
