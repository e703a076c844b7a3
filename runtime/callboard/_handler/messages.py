"""Waiting for a message."""

import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.entries import Ending
from callboard_statemachine.inbox import sent_in

from .._engine import telemetry
from .._errors import InvalidInput, Unanswered
from .._snapshots import moment
from .._values import Receiver, Stored
from .journal.calls import Call, Scope
from .large import read_whole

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


async def receive(scope: Scope, name: str, type: Any, timeout: float | None) -> Message[Any]:
    attempt = scope.calls.attempt
    try:
        receiver = Receiver(type)
    except TypeError as error:
        raise InvalidInput(f"The message {name!r} cannot be received: {error}.") from None
    now = max(attempt.services.deadlines.now(), attempt.state.updated_at)
    deadline = None if timeout is None else now + timeout
    while True:
        with scope.call(scope.numbered("message", name)) as call:
            await call.replay()
            ending = await (_listen(call, deadline, receiver.secrets) if call.open else call.wait())
        assert ending is not None
        assert isinstance(ending.event, e.Received)
        if (message := call.entry.message) is None:
            text = f"The message {name!r} did not come in time."
            call.failed(late := Unanswered(text, data={"reason": "unanswered"}))
            raise late
        call.heard()
        deadline, sent = ending.event.deadline, sent_in(message)
        if call.entry.passed_over:
            continue
        value = await read_whole(scope, sent.value)
        try:
            return Message(receiver.load(Stored(value, sent.types)), message.by, moment(message.at))
        except ValueError as error:
            text = "passes over a message %r from %r that does not fit: %.500s"
            telemetry.log(logging.WARNING, attempt.state, text, name, message.by, error)
            await attempt.commit(e.PassedOver(call.id), asked=False)


async def _listen(call: Call, deadline: float | None, secrets: tuple[str, ...]) -> Ending | None:
    attempt, listening = call.attempt, call.scope.calls.listening
    if call.id in attempt.state.waits and isinstance(waiting := call.entry.began, e.Waiting):
        deadline = waiting.deadline

    def command() -> c.Receive:
        return c.Receive(attempt.number, call.id, deadline, bool(timer and timer.passed), secrets)

    def look() -> None:
        if call.open:
            attempt.submit(command())

    timer = None if deadline is None else call.at(deadline, look)
    (listeners := listening.setdefault(call.id.name, {}))[call] = look
    try:
        await attempt.send(command())
        return await call.wait()
    finally:
        del listeners[call]
        if not listeners:
            del listening[call.id.name]
