"""What the adapters for agent libraries share. Like them, it uses Callboard's public names alone.

A run is no step itself. Its steps are `RUN/begin`, `RUN/turn N` and `RUN/tool NAME ID`. RUN is the
agent's name, with `#2`, `#3` and so on for its later runs.
"""

import collections
import contextlib
import dataclasses
import datetime
import decimal
import email.utils
import enum
import hashlib
import json
import random
import time
import uuid
import weakref
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
import attrs
import pydantic
import trio

from . import Declined, InvalidInput, TaskContext, TaskFailed, current_task

if TYPE_CHECKING:
    from .mcp import RemoteTasks

T = TypeVar("T")

INTERRUPTED = (
    "This call was interrupted by a restart, and was not run again. It may or may not have had its"
    " effect. Check before you repeat it."
)
DENIED = "This call was not approved, and did not run."

MODEL_RETRIES = 8
LONGEST_BACKOFF = 60.0
LONGEST_RETRY_AFTER = 24 * 3600.0
REMOTE_CANCEL_TIMEOUT = 2.0
SHOWN_ARGUMENTS = 8000  # characters in a question, which leaves room below `message_length`


def task_or_none() -> TaskContext | None:
    try:
        return current_task()
    except InvalidInput:
        return None


def tool_names(repeatable: Collection[str]) -> frozenset[str]:
    """Check what a user gave as `repeatable`."""
    if isinstance(repeatable, str) or not all(isinstance(each, str) for each in repeatable):
        raise InvalidInput('repeatable is a set of tools\' names, such as {"search"}.')
    return frozenset(repeatable)


class Run:
    """One run of an agent. `begin` makes it."""

    def __init__(self, task: TaskContext, name: str, repeatable: Collection[str]) -> None:
        self.task = task
        self.name = name
        self.repeatable = repeatable
        self._turns = 0
        self._uses = collections.Counter[str]()

    def step_name(self, what: str) -> str:
        """A name that this run has not used. Models do give two calls the same id."""
        self._uses[what] += 1
        return _numbered(f"{self.name}/{what}", self._uses[what])

    async def turn(self, request: Callable[[], Awaitable[T]], *, retry: bool = True) -> T:
        """The next request to the model. Text that `request` emits is replaced by a later try's."""
        self._turns += 1
        return await self.ask_model(f"turn {self._turns}", request, retry=retry)

    async def ask_model(
        self, what: str, request: Callable[[], Awaitable[T]], *, retry: bool = True
    ) -> T:
        return await self.task.step(
            self.step_name(what),
            request,
            retries=MODEL_RETRIES if retry else 0,
            retry_on=is_transient,
            backoff=_backoff,
        )

    async def tool(
        self, name: str, call_id: str, call: Callable[[], Awaitable[T]], *, is_remote: bool = False
    ) -> T:
        """Raises `StepInterrupted` if it was cut short: give the model `INTERRUPTED` then.

        `is_remote` says that `call` does its work through `call_remote`, and so may run again.
        """
        step = self.step_name(f"tool {name} {call_id}")
        return await self.task.step(step, call, once=not (is_remote or name in self.repeatable))

    async def call_remote(
        self,
        tasks: "RemoteTasks",
        name: str,
        arguments: Any,
        *,
        step: str = "start",
        **options: Any,
    ) -> Any:
        """Inside a tool's step: the `CallToolResult` of one remote task, however often we restart.

        The start itself is `once`, since the server may run the tool at once, or ignore the key.
        """
        from mcp.types import CallToolResult

        from .mcp import NotATask

        task = self.task

        async def start() -> Any:
            try:
                return (await tasks.start(name, arguments, key=task.idempotency_key, **options)).id
            except NotATask as replied:
                return replied.result.model_dump(mode="json", by_alias=True, exclude_none=True)

        started = await task.step(step, start, once=name not in self.repeatable)
        if not isinstance(started, str):
            return CallToolResult.model_validate(started)
        try:
            return await tasks.wait(started)
        finally:
            if task.is_cancelled:
                with (
                    anyio.move_on_after(REMOTE_CANCEL_TIMEOUT, shield=True),
                    contextlib.suppress(Exception),
                ):
                    await tasks.cancel(started)

    async def approves(self, name: str, call_id: str, arguments: Mapping[str, Any]) -> bool:
        """Ask whether the call may run. If not, give the model `DENIED`."""
        key = self.step_name(f"approve {name} {call_id}")
        if step := enclosing_step(self.task):  # keys, unlike steps' names, are the whole task's
            key = f"{key} in {_digest(step)[:8]}"
        try:
            return await self.task.ask(f"Allow {name}({_shown(arguments)})?", bool, key=key)
        except (Declined, TimeoutError):
            return False


# Finding a run again


@attrs.define
class _Starts:
    """The `begin` steps of one agent that the handler, or one try of a step, has come to."""

    lock: anyio.Lock = attrs.Factory(anyio.Lock)
    count: int = 0
    unclaimed: dict[str, list[str]] = attrs.Factory(dict)  # runs' names, by their input's digest


_starts = weakref.WeakKeyDictionary[TaskContext, dict[tuple[str, str], _Starts]]()


async def begin(task: TaskContext, agent: str, given: object, repeatable: Collection[str]) -> Run:
    """Find a run as a child is found: by what it is `given`, and how often that has come.

    By position alone, runs that come in another order would swap their records. Only the
    `plain_data` of `given` counts, and the log gets its digest.
    """
    if not trio.lowlevel.in_trio_run():  # as it is on a board's own thread, under asyncio too
        raise InvalidInput(
            f"The agent {agent!r} runs on another event loop than its task, as run_sync does."
            " Await its run in an async handler or tool."
        )
    starts = _starts.setdefault(task, {}).setdefault((enclosing_step(task), agent), _Starts())
    digest = _digest(plain_data(given))

    async def new() -> str:
        if any(starts.unclaimed.values()):  # a new run would call the recorded one's tools again
            raise _changed(
                f"The agent {agent!r} is now run with other input than that on record. Build its"
                " prompt and context only from the handler's arguments, answers and steps' results."
            )
        return digest

    async def read(number: int) -> None:
        name = _numbered(agent, number)
        if number == 1:
            before, starts.unclaimed = starts.unclaimed, {}
        try:
            recorded = await task.step(f"{name}/begin", new)
        except InvalidInput:
            if number > 1 or not starts.count:
                raise
            starts.unclaimed = before
        else:
            starts.count = number
            starts.unclaimed.setdefault(recorded, []).append(name)

    async with starts.lock:
        # A step's next try counts from 1 again. Only that the first name is free shows it.
        await read(1)
        while not starts.unclaimed.get(digest):
            await read(starts.count + 1)
        name = starts.unclaimed[digest].pop(0)
        if not starts.unclaimed[digest]:
            del starts.unclaimed[digest]
    return Run(task, name, repeatable)


def enclosing_step(task: TaskContext) -> str:
    try:
        return task.idempotency_key
    except InvalidInput:
        return ""


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}#{number}"


def _digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=12).hexdigest()


def _changed(message: str) -> TaskFailed:
    return TaskFailed(message, data={"reason": "changed"})


# What a replay would lose

_SCALARS = (
    *(str, bytes, int, float, type(None), enum.Enum, decimal.Decimal, uuid.UUID),
    *(datetime.date, datetime.time, datetime.timedelta),
)


def plain_data(value: object, within: tuple[int, ...] = ()) -> object:
    """A copy of the data in `value`. A client, a secret or any other object is only its class."""
    if isinstance(value, _SCALARS):
        return repr(value)
    if id(value) in within:
        return ...
    within = (*within, id(value))
    if isinstance(value, dict):
        items = [(plain_data(k, within), plain_data(v, within)) for k, v in value.items()]
        return sorted(items, key=lambda item: repr(item[0]))
    if isinstance(value, list | tuple | collections.deque):
        return [plain_data(each, within) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(plain_data(each, within)) for each in value)
    if isinstance(value, pydantic.BaseModel):
        return plain_data(dict(value), within)
    if dataclasses.is_dataclass(type(value)) or attrs.has(type(value)):
        kind: Any = type(value)
        fields = attrs.fields(kind) if attrs.has(kind) else dataclasses.fields(kind)
        names = [each.name for each in fields if not each.name.startswith("_")]
        return plain_data({name: getattr(value, name, None) for name in names}, within)
    return type(value).__name__


def data_of(context: object) -> object:
    """The same for a run's `deps` or `context`, whose own attributes count whatever its class."""
    attributes = getattr(context, "__dict__", {})
    public = {name: each for name, each in attributes.items() if not name.startswith("_")}
    return plain_data(public or context)


@contextlib.contextmanager
def unchanged(context: object, what: str, tool: str) -> Iterator[None]:
    """Use it inside a tool's step, so that the failure is that step's outcome."""
    before = data_of(context)
    try:
        yield
    finally:
        if data_of(context) != before:
            raise _changed(
                f"The run's {what} changed while the tool {tool!r} ran. A resumed run does not call"
                " the tool again, and would lose that. Return the value, or keep it in a database."
            )


# Approvals


def _shown(arguments: Mapping[str, Any]) -> str:
    """A long argument is cut, and says so. It must not push the others out of sight."""
    texts = {
        name if name.isidentifier() else json.dumps(name): json.dumps(
            value, ensure_ascii=False, default=str
        )
        for name, value in arguments.items()
    }
    most = SHOWN_ARGUMENTS
    if sum(map(len, texts.values())) > most:
        most //= len(texts)
    return ", ".join(
        f"{name}={text[:most]}" + f"… ({len(text) - most:,} more characters)" * (len(text) > most)
        for name, text in texts.items()
    )


# Trying the model again

# By name, since each provider's package has classes of its own, and none need be installed.
_TRANSIENT = {
    *("TransportError", "APIConnectionError", "ConnectionError", "ModelConnectionError"),
    *("ModelRateLimitError", "ModelServerError", "ModelUnavailableError"),  # in mid-stream
}


def is_transient(error: Exception) -> bool:
    """Whether a model's client failed by a 408, a 429, a 5xx or a broken connection."""
    for each in _causes(error):
        if isinstance(status := getattr(each, "status_code", None), int) and status >= 400:
            return status in (408, 429) or status >= 500
        if any(kind.__name__ in _TRANSIENT for kind in type(each).__mro__):
            return True
    return False


def _backoff(tries: int, error: Exception) -> float:
    for each in _causes(error):
        headers = getattr(getattr(each, "response", each), "headers", None) or {}
        with contextlib.suppress(KeyError, ValueError):
            return max(0.0, min(LONGEST_RETRY_AFTER, _seconds(headers["retry-after"])))
    return min(2.0 ** (tries - 1), LONGEST_BACKOFF) * random.uniform(0.5, 1)


def _seconds(retry_after: str) -> float:
    try:
        return float(retry_after)
    except ValueError:
        return email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time()


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__
