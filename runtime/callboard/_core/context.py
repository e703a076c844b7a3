"""What a handler can do to its own task."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, TypeVarTuple, cast, overload

from callboard_statemachine import commands as c
from callboard_statemachine.events import Json, StatusSet
from callboard_statemachine.state import Phase
from callboard_storage.errors import CallboardError

from . import steps
from .awaiting import must_be_awaited
from .blocking import BlockingContext
from .config import Duration, optional_seconds, seconds
from .errors import BoardClosed, InvalidInput, LimitExceeded, ShuttingDown, Unanswered, failure
from .outcomes import as_failure
from .values import (
    Refused,
    Rejected,
    check_requests,
    form_for,
    from_json,
    refusal_in,
    spellings,
    to_message,
    to_name,
)

if TYPE_CHECKING:
    from .attempt import Attempt

T = TypeVar("T")
Args = TypeVarTuple("Args")
Call = TypeVar("Call", bound=Callable[..., Awaitable[Any]])

TRIES_TO_ANSWER = 5


def _yields_before_refusing(call: Call) -> Call:
    """A handler that catches refusals and tries again must not keep the event loop to itself."""

    @functools.wraps(call)
    async def yielding(self: TaskContext, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if self._attempt.fault is not None:
                raise copy.copy(self._attempt.fault)  # its own traceback would grow at each raise
            return await call(self, *args, **kwargs)
        except (CallboardError, ShuttingDown):
            await self._attempt.engine.host.checkpoint()
            raise

    return cast(Call, yielding)


class TaskContext:
    """A handler's hold on its task. A parameter with this annotation gets it."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._used: set[tuple[str, str]] = set()
        self._asks = 0

    @property
    def id(self) -> str:
        """The task's id."""
        return self._attempt.state.id

    @property
    def owner(self) -> str | None:
        """The task's owner."""
        return self._attempt.state.spec.owner

    @property
    def attempt(self) -> int:
        """How many times the handler has been called, this time included."""
        return self._attempt.number

    @property
    def state(self) -> Any:
        """What `prepare` handed over. `None` after a restart."""
        launch = self._attempt.actor.launch
        return None if launch is None else launch.state

    @property
    def answers(self) -> dict[str, Any]:
        """Every answer that the task has had so far, by key."""
        questions = self._attempt.state.questions.items()
        responses = {key: from_json(q.response) for key, q in questions if q.closed == "answered"}
        return {key: each for key, each in responses.items() if refusal_in(each) is None}

    @property
    def is_cancelled(self) -> bool:
        """Whether a cancel or the timeout has asked the task to stop. A shutdown is neither."""
        return self._attempt.state.stop_by is not None

    @property
    def blocking(self) -> BlockingContext:
        """The same calls for a sync handler."""
        return BlockingContext(self, self._attempt)

    @must_be_awaited
    async def cancelled(self) -> None:
        """Wait until `is_cancelled`."""
        attempt = self._attempt
        await attempt.until(lambda: attempt.told is not None)
        if not self.is_cancelled:
            await attempt.raise_stop()

    @must_be_awaited
    @_yields_before_refusing
    async def working(self, message: str) -> None:
        """Set the status message. In a flood of calls, only the newest now and then is kept."""
        await self._attempt.progress.say(self._attempt, StatusSet(self._message(message)))

    @must_be_awaited
    async def require_input(
        self,
        requests: Mapping[str, Any],
        *,
        message: str | None = None,
        timeout: Duration | None = None,
    ) -> dict[str, Any]:
        """Ask `{key: request}`, and return `{key: response}` once all are answered.

        Raises `TimeoutError` after `timeout`, which holds across restarts.
        """
        pending = await self.park_input(requests, message=message, timeout=timeout)
        return await pending.wait()

    @must_be_awaited
    @_yields_before_refusing
    async def park_input(
        self,
        requests: Mapping[str, Any],
        *,
        message: str | None = None,
        timeout: Duration | None = None,
    ) -> PendingInput:
        """Open the questions and return. An answer that comes before `wait` is not lost."""
        attempt = self._attempt
        try:
            checked = check_requests(requests, attempt.state.spec.accepts, attempt.engine.limits)
        except LimitExceeded as error:
            raise attempt.fail(as_failure(error)) from None
        if not checked:
            raise InvalidInput("There must be at least one question.")
        message = None if message is None else self._message(message)
        timeout = optional_seconds(timeout)
        self._use("key", *checked)
        keys = {key: self._logged_key(key, request) for key, request in checked.items()}
        pending = PendingInput(attempt, keys)
        new = {keys[key]: checked[key] for key in keys if keys[key] not in attempt.state.questions}
        if new and not self.is_cancelled:
            attempt.progress.drop()
            try:
                await attempt.send(c.Ask(attempt.number, new, message, timeout))
            except BaseException:
                pending._give_up()
                raise
        if not new.keys() <= attempt.state.questions.keys():
            await attempt.raise_stop()
        return pending

    @overload
    async def ask(
        self, message: str, type: type[T], *, key: str | None = ..., timeout: Duration | None = ...
    ) -> T: ...

    @overload
    async def ask(
        self, message: str, type: Any, *, key: str | None = ..., timeout: Duration | None = ...
    ) -> Any: ...

    @must_be_awaited
    @_yields_before_refusing
    async def ask(
        self, message: str, type: Any, *, key: str | None = None, timeout: Duration | None = None
    ) -> Any:
        """Ask one form, and return the answer as a `type`. Raises `Declined`.

        `type` is `bool`, `str`, a number, a `Literal`, an enum, or a flat dataclass or model. The
        key defaults to the order of asking: `q1`, `q2` and so on.
        """
        form = form_for(type)
        key = first = self._next_key() if key is None else key
        text, tries = self._message(message), 1
        while True:
            request = {key: form.request(text)}
            responses = await self.require_input(request, message=text, timeout=timeout)
            try:
                return form.value(responses[key])
            except Rejected as why:  # by code that the process which took the answer may not have
                if (tries := tries + 1) > TRIES_TO_ANSWER:
                    raise as_failure(why) from None
                text = self._message(f"{message}\n\nThat was not accepted. {str(why)[:500]}")
                key = next(each for each in spellings(first) if ("key", each) not in self._used)

    @overload
    async def step(
        self, name: str, fn: Callable[[*Args], Awaitable[T]], *args: *Args, once: bool = ...
    ) -> T: ...

    @overload
    async def step(
        self, name: str, fn: Callable[[*Args], T], *args: *Args, once: bool = ...
    ) -> T: ...

    @must_be_awaited
    async def step(
        self, name: str, fn: Callable[..., Any], *args: *Args, once: bool = False
    ) -> Any:
        """Run `fn(*args)` and record its result, which a later attempt gets instead.

        The result is decoded by `fn`'s return annotation; without one it must be plain JSON. A sync
        `fn` runs in a thread. A step that did not finish runs again in the next attempt, or with
        `once` raises `StepInterrupted`.
        """
        with self._attempt.in_step():
            step = await self._new_step(name, fn, once)
            return await step.run(args)

    @must_be_awaited
    @_yields_before_refusing
    async def sleep(self, name: str, duration: Duration) -> None:
        """Sleep until a recorded deadline, so that a later attempt waits only for what is left."""
        attempt, duration = self._attempt, seconds(duration)
        self._use("sleep name", to_name(name, "A sleep's name", attempt.engine.limits))
        if name not in attempt.state.sleeps:
            await attempt.send(c.Sleep(attempt.number, name, duration))
        alarms, until = attempt.actor.alarms, attempt.state.sleeps[name]
        if not alarms.passed(until):
            await attempt.park(attempt.until(lambda: bool(attempt.told) or alarms.passed(until)))
        if not alarms.passed(until):
            await attempt.raise_stop()

    @_yields_before_refusing
    async def _new_step(self, name: str, fn: Callable[..., Any], once: bool) -> steps.Step:
        attempt = self._attempt
        self._use("step name", to_name(name, "A step's name", attempt.engine.limits))
        step = steps.Step(attempt, name, fn, once)
        await attempt.engine.host.checkpoint()  # an interrupted handler starts no new work
        if attempt.told == "shutdown":
            await attempt.raise_stop()
        return step

    def _next_key(self) -> str:
        self._asks += 1
        return f"q{self._asks}"

    def _message(self, message: str) -> str:
        try:
            return to_message(message, "The message", self._attempt.engine.limits)
        except LimitExceeded as error:
            raise self._attempt.fail(as_failure(error)) from None

    def _use(self, kind: str, *names: str) -> None:
        """Claim names that the log will know things by."""
        self._attempt.check_current()
        step = steps.inside.get()
        if step is not None and step.attempt is self._attempt:
            raise InvalidInput(
                f"The step {step.name!r} cannot ask, sleep or run another step: an attempt that"
                " finds it recorded would skip that too."
            )
        for name in names:
            if (kind, name) in self._used:
                raise InvalidInput(f"The {kind} {name!r} has been used already in this attempt.")
        self._used.update((kind, name) for name in names)

    def _logged_key(self, key: str, request: Json) -> str:
        """The key under which this question is in the log, or will be.

        A question that an earlier attempt gave up on is asked again, and that takes a fresh key.
        """
        questions = self._attempt.state.questions
        for logged in spellings(key):
            recorded = questions.get(logged)
            if recorded is None or recorded.closed != "given_up":
                break
        if logged != key:
            self._use("key", logged)
        if recorded is not None and from_json(recorded.request) != from_json(request):
            changed = (
                f"The handler now asks a different question under the key {key!r} than the one on"
                " record. Its code has changed, or it is not deterministic."
            )
            raise self._attempt.fail(failure("changed", changed))
        return logged


class PendingInput:
    """Questions that are open, and that the handler has not yet waited for."""

    def __init__(self, attempt: Attempt, keys: dict[str, str]) -> None:
        self._attempt = attempt
        self._keys = keys  # the handler's key for each question, and the log's
        self._waited = False

    async def wait(self) -> dict[str, Any]:
        """Return `{key: response}` once all are answered. It works once.

        A wait that is given up, by a timeout of the handler's own for one, withdraws the questions.
        """
        attempt = self._attempt
        if self._waited:
            raise InvalidInput("These questions have been waited for already.")
        self._waited = True
        if not self._closed():
            await attempt.park(self._until_closed())
        questions = {key: attempt.state.questions[logged] for key, logged in self._keys.items()}
        if late := [key for key, question in questions.items() if question.closed == "timeout"]:
            raise Unanswered(
                f"The question {late[0]!r} was not answered in time.", data={"reason": "unanswered"}
            )
        if any(question.closed != "answered" for question in questions.values()):
            await attempt.raise_stop()
        responses = {key: from_json(question.response) for key, question in questions.items()}
        for response in responses.values():
            if (error := refusal_in(response)) is not None:
                raise Refused(error)
        return responses

    async def _until_closed(self) -> None:
        try:
            await self._attempt.until(lambda: bool(self._attempt.told) or self._closed())
        except BaseException:
            self._give_up()
            raise

    def _closed(self) -> bool:
        return not any(key in self._attempt.state.open for key in self._keys.values())

    def _give_up(self) -> None:
        attempt = self._attempt
        # At a shutdown the questions stay open for the next attempt, and a cancel has closed them.
        if attempt.told is None and attempt.state.phase is not Phase.STOPPING:
            withdraw = c.Withdraw(attempt.number, tuple(self._keys.values()), "given_up")
            with contextlib.suppress(BoardClosed):
                attempt.engine.router.submit(attempt.state.id, withdraw, "handler")
