"""What a handler can do to its own task."""

import copy
import functools
import operator
import uuid
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from datetime import datetime
from typing import Any, TypeAlias, TypeVar, TypeVarTuple, cast, overload

from callboard_statemachine import commands as c
from callboard_statemachine.events import Json, StatusSet, encode
from callboard_storage.errors import CallboardError

from .._checks import Backoff, Duration, Timeout, check_text, check_type, time_left, wake_time
from .._engine.attempt import Attempt, current
from .._errors import (
    InvalidInput,
    LimitExceeded,
    ShuttingDown,
    TaskCancelled,
    TaskFailed,
    as_failure,
)
from .._snapshots import moment
from .._values import (
    Rejected,
    check_requests,
    form_for,
    from_json,
    refusal_in,
    spellings,
    to_json,
    to_message,
    to_name,
)
from . import markers, messages, sleeps
from .awaiting import must_be_awaited
from .blocking import BlockingContext
from .journal.calls import Calls, Scope, calls_of, first_start
from .messages import Message
from .output import Emitter
from .questions import DefaultKeys, PendingInput, Position
from .status import StatusMessages
from .steps import PLAIN, PLAIN_OPTIONS, Policy, RetryOn, Runner, Step

T = TypeVar("T")
Args = TypeVarTuple("Args")
Call = TypeVar("Call", bound=Callable[..., Awaitable[Any]])

TRIES_TO_ANSWER = 5


def _yields_before_refusing(call: Call) -> Call:
    """A handler that catches refusals and tries again must not keep the event loop to itself."""

    @functools.wraps(call)
    async def yielding(self: "TaskContext", /, *args: Any, **kwargs: Any) -> Any:
        made = (choices := calls_of(self._attempt).choices).calls
        try:
            if self._attempt.fault is not None:
                raise copy.copy(self._attempt.fault)  # its own traceback would grow at each raise
            return await call(self, *args, **kwargs)
        except (CallboardError, ShuttingDown) as error:
            # A call's outcome has had its wait, and a cancellation must not take its place now.
            if choices.calls == made or not isinstance(error, TaskFailed | TaskCancelled):
                await self._attempt.host.checkpoint()
            raise

    return cast(Call, yielding)


class TaskContext:
    """A handler's hold on its task. A parameter with this annotation gets it."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._output: Emitter | None = None
        self._status: StatusMessages | None = None

    @property
    def id(self) -> str:
        """The task's id."""
        return self._attempt.state.id

    @property
    def first_id(self) -> str:
        """The id of the first task in a chain of `board.retry`. Each round has its own."""
        return self._attempt.state.spec.first or self.id

    @property
    def idempotency_key(self) -> str:
        """In a step: a UUID that is the same in its every try, and no other step's or round's."""
        if self._attempt.calls is None or not (path := self._scope.path):
            raise InvalidInput("task.idempotency_key is a step's, so read it inside its function.")
        return str(uuid.uuid5(uuid.NAMESPACE_URL, encode([self.first_id, *path]).decode()))

    def now(self) -> datetime:
        """The time of the newest outcome that the handler has seen, the same in every run.

        At first it is when the task started. A sleep counts at its deadline. What happens inside a
        step counts only there, and a timeout of the handler's own does not move it.
        """
        attempt = self._attempt
        return moment(first_start(attempt) if attempt.calls is None else self._scope.now)

    @property
    def owner(self) -> str | None:
        """The task's owner."""
        return self._attempt.state.spec.owner

    @property
    def attempt(self) -> int:
        """How many times the handler has been called in this round, this time included."""
        return self._attempt.number - self._attempt.state.round.attempt

    @property
    def state(self) -> Any:
        """What `prepare` handed over. `None` after a restart."""
        return self._attempt.prepared

    @property
    def answers(self) -> dict[str, Any]:
        """Every answer that the task has had so far, by key."""
        state = self._attempt.state
        questions = ((state.as_given(key), each) for key, each in state.questions.items())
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
        unwinds = attempt.state.spec.unwind  # and then it is never told
        await attempt.until(
            lambda: attempt.stop_reason is not None or (unwinds and self.is_cancelled)
        )
        if not self.is_cancelled:
            await attempt.raise_stop()

    @must_be_awaited
    @_yields_before_refusing
    async def working(self, message: str) -> None:
        """Set the status message.

        The first 20 of an attempt are each committed. After that it is the newest every 0.25 s, or
        less often as the task ages.
        """
        await self._say(StatusSet(self._message(message)))

    @must_be_awaited
    @_yields_before_refusing
    async def emit(self, value: object) -> None:
        """Append a value to the task's output, which `board.stream` reads. It also works in a step.

        It does not wait for the disk. A resumed run does not repeat what it emitted outside steps.
        """
        self._output = self._output or Emitter(self._calls)
        await self._output.emit(value)

    @must_be_awaited
    @_yields_before_refusing
    async def publish(self, value: object) -> None:
        """Commit the value of `Task.published`, as plain JSON. A replay never takes it back."""
        (scope := self._scope).claim("value")
        await markers.publish(scope, to_json(value, "The published value", self._attempt.limits))

    @must_be_awaited
    @_yields_before_refusing
    async def patched(self, name: str) -> bool:
        """Whether this task takes the change of code that has this name.

        False if its record goes on past this point, since older code wrote that. The answer is
        recorded, and holds wherever the name is asked until the task ends or continues.
        """
        (scope := self._scope).claim("patch")
        return await markers.patched(scope, to_name(name, "A patch's name", self._attempt.limits))

    @must_be_awaited
    @_yields_before_refusing
    async def require_input(
        self,
        requests: Mapping[str, Any],
        *,
        message: str | None = None,
        timeout: Timeout = None,
    ) -> dict[str, Any]:
        """Ask `{key: request}`, and return `{key: response}` once all are answered.

        A request is MCP's `elicitation/create` (a form or a URL), `sampling/createMessage` or
        `roots/list`. Answers may come in parts and in any order. A decline is a response here:
        `Declined` is raised only if an MCP client replies with an error. Raises `TimeoutError`
        after `timeout`, which holds across restarts.
        """
        return await self._pending(self._checked(requests), message, timeout).wait()

    @must_be_awaited
    @_yields_before_refusing
    async def park_input(
        self,
        requests: Mapping[str, Any],
        *,
        message: str | None = None,
        timeout: Timeout = None,
    ) -> PendingInput:
        """Open the questions and return. An answer that comes before `wait` is not lost."""
        pending = self._pending(self._checked(requests), message, timeout)
        with self._scope.replay.at_store(always=True):
            await pending._open()
        return pending

    @overload
    async def ask(
        self, message: str, type: type[T], *, key: str | None = ..., timeout: Timeout = ...
    ) -> T: ...

    @overload
    async def ask(
        self, message: str, type: Any, *, key: str | None = ..., timeout: Timeout = ...
    ) -> Any: ...

    @must_be_awaited
    @_yields_before_refusing
    async def ask(
        self, message: str, type: Any, *, key: str | None = None, timeout: Timeout = None
    ) -> Any:
        """Ask one form, and return the answer as a `type`. Raises `Declined`.

        `type` is `bool`, `str`, a number, a `Literal`, an enum, or a flat dataclass or model. The
        key defaults to the order in which they were first asked: `q1`, `q2` and so on.
        """
        check_type(type)
        check_text(key=key)
        form = form_for(type)
        text, tries, first = self._message(message), 1, None
        while True:
            key, response = await self._ask_one(form.request(text), key, text, timeout)
            try:
                return form.value(response)
            except Rejected as why:  # by code that the process which took the answer may not have
                if (tries := tries + 1) > TRIES_TO_ANSWER:
                    raise as_failure(why) from None
                text = self._message(f"{message}\n\nThat was not accepted. {str(why)[:500]}")
                first = first or key
                key = next(
                    each for each in spellings(first) if ("key", each) not in self._scope.used
                )

    @overload
    async def receive(self, name: str, type: type[T], *, timeout: Timeout = ...) -> Message[T]: ...

    @overload
    async def receive(self, name: str, type: Any, *, timeout: Timeout = ...) -> Message[Any]: ...

    @must_be_awaited
    @_yields_before_refusing
    async def receive(self, name: str, type: Any, *, timeout: Timeout = None) -> Message[Any]:
        """The next message of that name from `board.send`, which may have come early.

        One that is no `type` is passed over with a warning. Raises `TimeoutError` after `timeout`,
        which holds across restarts; `timeout=0` only looks.
        """
        check_type(type)
        self._scope.claim("message")
        name = to_name(name, "A message's name", self._attempt.limits)
        return await messages.receive(self._scope, name, type, self._time_left(timeout))

    @overload
    async def step(
        self,
        name: str,
        fn: Callable[[*Args], Awaitable[T]],
        *args: *Args,
        once: bool = ...,
        retries: int = ...,
        retry_on: RetryOn = ...,
        timeout: Duration | None = ...,
        backoff: Backoff | None = ...,
    ) -> T: ...

    @overload
    async def step(
        self,
        name: str,
        fn: Callable[[*Args], T],
        *args: *Args,
        once: bool = ...,
        retries: int = ...,
        retry_on: RetryOn = ...,
        timeout: Duration | None = ...,
        backoff: Backoff | None = ...,
    ) -> T: ...

    @must_be_awaited
    async def step(
        self,
        name: str,
        fn: Callable[..., Any],
        *args: *Args,
        once: bool = False,
        retries: int = 0,
        retry_on: RetryOn = Exception,
        timeout: Duration | None = None,
        backoff: Backoff | None = None,
    ) -> Any:
        """Run `fn(*args)` and record its result or its exception, which a later attempt gets.

        `fn` may make calls of its own, which are recorded under its name. A sync `fn` runs in a
        thread. A step that did not finish runs again in the next attempt, or
        with `once` raises `StepInterrupted`. It is tried `retries` more times after an
        exception that `retry_on` matches: classes or a predicate. `backoff` is the wait between
        two, as in `TaskConfig`. `timeout` is for each try, and raises `TimeoutError`.
        """
        return await self._step(name, fn, args, (once, retries, retry_on, timeout, backoff))

    @must_be_awaited
    @_yields_before_refusing
    async def sleep(self, name: str, duration: Duration | datetime) -> None:
        """Sleep for a duration or until an aware time. A later attempt waits for what is left."""
        attempt = self._attempt
        until = wake_time(duration, attempt.services.deadlines.now())
        await sleeps.sleep(self._scope, to_name(name, "A sleep's name", attempt.limits), until)

    # For the rest of Callboard

    @_yields_before_refusing
    async def _step(
        self,
        name: str,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        options: tuple[bool, int, RetryOn, Duration | None, Backoff | None],
        runner: Runner | None = None,
    ) -> Any:
        name = to_name(name, "A step's name", self._attempt.limits)
        policy = PLAIN if all(map(operator.is_, options, PLAIN_OPTIONS)) else Policy.of(*options)
        return await Step(calls_of(self._attempt).scope, name, fn, args, policy, runner).run()

    async def _say(self, said: StatusSet) -> None:
        self._status = self._status or StatusMessages(self._attempt)
        await self._status.say(said, self._scope)

    async def _ask_one(
        self, request: Any, key: str | None, message: str | None, timeout: Timeout = None
    ) -> tuple[str, Any]:
        """Ask under `key`, or under a default one. Returns the key and the response."""
        [checked], where = (
            self._checked({"q1" if key is None else key: request}).values(),
            Position(),
        )
        if key is None:
            (scope := self._scope).claim("key")
            keys = scope.default_keys = scope.default_keys or DefaultKeys(scope)
            key, where = await keys.take(checked)
        return key, (await self._pending({key: checked}, message, timeout, where).wait())[key]

    @property
    def _calls(self) -> Calls:
        return calls_of(self._attempt)

    @property
    def _scope(self) -> Scope:
        return calls_of(self._attempt).scope

    def _checked(self, requests: Mapping[str, Any]) -> dict[str, Json]:
        attempt = self._attempt
        try:
            checked = check_requests(requests, attempt.state.spec.accepts, attempt.limits)
        except LimitExceeded as error:
            raise attempt.fail(as_failure(error)) from None
        if not checked:
            raise InvalidInput("There must be at least one question.")
        return checked

    def _pending(
        self,
        requests: dict[str, Json],
        message: str | None,
        timeout: Timeout,
        where: Position = Position(),  # noqa: B008
        *,
        for_operator: bool = False,
    ) -> PendingInput:
        text, wait = None if message is None else self._message(message), self._time_left(timeout)
        (scope := self._scope).claim("key", *requests)
        ask = c.Ask(self._attempt.number, requests, text, wait, *where, scope.path, for_operator)
        return PendingInput(scope, ask, self._drop_status)

    def _drop_status(self) -> None:
        if self._status is not None:
            self._status.drop()

    def _time_left(self, timeout: Timeout) -> float | None:
        return time_left(timeout, self._attempt.services.deadlines.now())

    def _message(self, message: str) -> str:
        try:
            return to_message(message, "The message", self._attempt.limits)
        except LimitExceeded as error:
            raise self._attempt.fail(as_failure(error)) from None


def context_of(attempt: Attempt) -> TaskContext:
    if attempt.context is None:
        attempt.context = TaskContext(attempt)
    return cast(TaskContext, attempt.context)


Around: TypeAlias = Callable[
    [TaskContext], AbstractContextManager[object] | AbstractAsyncContextManager[object]
]


def manager_for(around: Around, attempt: Attempt) -> object:
    return around(context_of(attempt))


def current_task() -> TaskContext:
    """The context of the task whose handler this code is part of. Raises `InvalidInput` if none."""
    attempt = current.get()
    if attempt is None or attempt.outcome is not None:
        raise InvalidInput("current_task() was called outside a task's handler.")
    return context_of(attempt)
