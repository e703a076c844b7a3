"""How a kind of task runs, and how much a board takes on."""

import copy
import math
from collections.abc import Awaitable, Callable, Mapping
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import attrs
from attrs import validators

from ._checks import DAY as DAY
from ._checks import Backoff, checked_backoff, flag, whole
from ._checks import Duration as Duration
from ._checks import optional_seconds as optional_seconds
from ._checks import seconds as seconds
from ._errors import InvalidInput, LimitExceeded, quoted

DEFAULT_TIMEOUT = 7 * DAY


_Validator: TypeAlias = Callable[[object, "attrs.Attribute[Any]", Any], None]


def _whole(least: int, most: float = math.inf) -> _Validator:
    def check(instance: object, field: "attrs.Attribute[Any]", value: object) -> None:
        whole(value, field.name, least, most)

    return check


def _timeout(duration: Duration | EllipsisType | None) -> float | EllipsisType | None:
    return ... if duration is ... else optional_seconds(duration)


def _resume(value: object) -> bool:
    return flag(value, "resume")


def _function(instance: object, field: "attrs.Attribute[Any]", value: object) -> None:
    if value is not None and not callable(value):
        raise InvalidInput(f"{field.name} is a function, not {quoted(value)}.")


def _one_of(*choices: object) -> _Validator:
    def check(instance: object, field: "attrs.Attribute[Any]", value: object) -> None:
        if value not in choices:
            raise InvalidInput(f"{field.name} is one of {choices}, not {quoted(value)}.")

    return check


@attrs.frozen(kw_only=True)
class Preparation:
    """What `prepare` hands over: `meta` for every view of the task, `state` for its handler.

    `state` is never stored. The handler finds it as `task.state` until its process ends.
    """

    meta: Mapping[str, Any] | None = None
    state: Any = None


Prepare: TypeAlias = Callable[
    [str, dict[str, Any]], Preparation | Awaitable[Preparation | None] | None
]


def _queue_name(instance: object, field: "attrs.Attribute[Any]", value: object) -> None:
    if not (isinstance(value, str) and 0 < len(value) <= 200 and value.isprintable()):
        raise InvalidInput(f"A queue's name is text of 1 to 200 characters, not {quoted(value)}.")


def _rate(rate: tuple[int, Duration] | None) -> tuple[int, float] | None:
    match rate:
        case None:
            return None
        case (int(starts), period) if starts is not True and starts > 0 and seconds(period):
            return starts, seconds(period)
    raise InvalidInput(f"rate is (starts, seconds), both above zero, not {quoted(rate)}.")


@attrs.frozen
class Queue:
    """Limits that hold over the whole log. Several handlers may share one.

    A task counts from its first start to its end, waits and restarts included, and for as long as
    a thread that it left behind still runs.

    Attributes:
        name: What the log knows it by.
        concurrency: How many tasks count at once.
        rate: `(starts, seconds)`: how many tasks start in any period of that length. An attempt
            after a failure counts as a start.
        group: Makes a task's group from its checked arguments. By default that is its owner.
            Groups take turns.
        per_group: How many tasks of one group count at once.
    """

    name: str = attrs.field(validator=_queue_name)
    concurrency: int | None = attrs.field(default=None, validator=validators.optional(_whole(1)))
    rate: tuple[int, float] | None = attrs.field(default=None, converter=_rate)
    group: Callable[[dict[str, Any]], object] | None = attrs.field(
        default=None, validator=_function
    )
    per_group: int | None = attrs.field(default=None, validator=validators.optional(_whole(1)))


def _queue(instance: object, field: "attrs.Attribute[Any]", value: object) -> None:
    if not isinstance(value, Queue | None):
        raise InvalidInput(f"queue is a Queue, such as Queue('vendor'), not {quoted(value)}.")


@attrs.frozen(kw_only=True)
class TaskConfig:
    """How tasks of one kind run. Durations are given as seconds or a `timedelta`.

    Attributes:
        mode: Whether MCP clients may, must or must not call it as a task.
        poll_interval: The hint sent to MCP clients. By default it is a tenth of the task's age,
            from 0.1 to 5 s.
        timeout: Counted from creation or `at`, waits included. Then the task stops and fails.
            Left out, it is 7 days: for a task that resumes, of work with nothing recorded.
        ttl: How long the task is kept after it ends.
        resume: Whether to run the handler again after a crash or a shutdown.
        retries: How often to run it again after an unexpected exception. Implies `resume`.
        max_running: How many of its handlers work at once in this process. Others queue in order.
            One that waits for an answer, a message, a sleep or a child is not counted.
        on_cancel: Whether a cancel interrupts the handler, only tells it, or unwinds it:
            raises `TaskCancelled` in its calls, also after a restart, which implies `resume`.
        cancel_grace: How long a handler has to stop before it is abandoned.
        prepare: Called with the task's id and checked arguments before the task exists. Sync or
            async, it runs on the event loop.
        queue: The queue in which its tasks wait their turn, in whichever process.
        start_key: Makes the start key from the checked arguments, for calls that bring none. It
            never joins a task that failed or was cancelled.
        inline_within: Under MCP 2026-07-28, a task that ends this soon is answered by its call.
        backoff: The wait before each retry: a duration, or a function of the number of tries so
            far and the exception. By default it doubles from about 1 s to about 5 minutes.
    """

    mode: Literal["optional", "required", "forbidden"] = attrs.field(
        default="optional", validator=_one_of("optional", "required", "forbidden")
    )
    poll_interval: float | None = attrs.field(default=None, converter=optional_seconds)
    timeout: float | EllipsisType | None = attrs.field(default=..., converter=_timeout)
    ttl: float = attrs.field(default=7 * DAY, converter=seconds)
    resume: bool = attrs.field(default=False, converter=_resume)
    retries: int = attrs.field(default=0, validator=_whole(0))
    max_running: int | None = attrs.field(default=None, validator=validators.optional(_whole(1)))
    on_cancel: Literal["interrupt", "notify", "unwind"] = attrs.field(
        default="interrupt", validator=_one_of("interrupt", "notify", "unwind")
    )
    cancel_grace: float = attrs.field(default=30.0, converter=seconds)
    prepare: Prepare | None = attrs.field(default=None, validator=_function)
    queue: Queue | None = attrs.field(default=None, validator=_queue)
    start_key: Callable[[dict[str, Any]], str | None] | None = attrs.field(
        default=None, validator=_function
    )
    inline_within: float | None = attrs.field(default=None, converter=optional_seconds)
    backoff: Backoff | None = attrs.field(default=None, converter=checked_backoff)

    if not TYPE_CHECKING:  # type checkers would take any name for a field

        def __getattr__(self, name):
            # FastMCP calls this on whatever `task=` is given, and offers no earlier hook.
            if name == "validate_function":
                raise InvalidInput("For FastMCP, import TaskConfig from callboard.fastmcp.")
            return object.__getattribute__(self, name)


@attrs.frozen(kw_only=True)
class Limits:
    """The bounds of one board.

    Attributes:
        value_size: Bytes of JSON in arguments, a question, an answer, metadata or any result.
        value_depth: Levels of nesting in any of those.
        message_length: Characters in a status message, an error message, a name or a key.
        events_per_task: Events in one task's history.
        live_tasks: Unfinished tasks that the board holds.
        live_tasks_per_owner: The same for one owner. Anonymous callers count as one.
        running_handlers: Handlers at work at once. Others queue.
        threads: Threads for sync handlers. Sync steps, each generation of children and each queue
            get as many.
        subscriptions: Watches and waits at once, those of MCP clients included.
        waiting_tasks: Tasks in the log that wait their turn or their time.
        unread_messages: Messages that one task has not yet received.
        output_size: Bytes of JSON in all that one task emits.
    """

    # Past these two ceilings, SQLite could not store an event or Python could not read it back.
    value_size: int = attrs.field(default=64 * 2**20, validator=_whole(1, 256 * 2**20))
    value_depth: int = attrs.field(default=100, validator=_whole(1, 200))
    message_length: int = attrs.field(default=10_000, validator=_whole(1))
    events_per_task: int = attrs.field(default=50_000, validator=_whole(1))
    live_tasks: int = attrs.field(default=200_000, validator=_whole(1))
    live_tasks_per_owner: int = attrs.field(default=100_000, validator=_whole(1))
    running_handlers: int = attrs.field(default=10_000, validator=_whole(1))
    threads: int = attrs.field(default=200, validator=_whole(1))
    subscriptions: int = attrs.field(default=100_000, validator=_whole(1))
    waiting_tasks: int = attrs.field(default=1_000_000, validator=_whole(1))
    unread_messages: int = attrs.field(default=1_000, validator=_whole(1))
    output_size: int = attrs.field(default=64 * 2**20, validator=_whole(1))


def policy_of(config: TaskConfig) -> dict[str, Any]:
    """The fields of a task's first event that come from its handler's config."""
    unwind, timeout, idle = config.on_cancel == "unwind", config.timeout, None
    if timeout is ...:
        resumes = config.resume or config.retries or unwind
        timeout, idle = None if resumes else DEFAULT_TIMEOUT, DEFAULT_TIMEOUT
    return {
        "timeout": timeout,
        "idle": idle,
        "grace": config.cancel_grace,
        "resume": config.resume,
        "retries": config.retries,
        "unwind": unwind,
        "queue": None if config.queue is None else config.queue.name,
    }


def without(config: TaskConfig, *names: str) -> TaskConfig:
    """A copy with these fields unset. `attrs.evolve` would take a long `ttl` for a timestamp."""
    config = copy.copy(config)
    for name in names:
        object.__setattr__(config, name, None)
    return config


def exceeded(limits: Limits, name: str, what: str) -> LimitExceeded:
    return LimitExceeded(f"{what}: the limit is {getattr(limits, name)} (Limits.{name}).")


def poll_interval(config: TaskConfig | None, age: float) -> float:
    """How long a client should wait between two looks at a task of this age."""
    if config is not None and config.poll_interval is not None:
        return config.poll_interval
    return min(max(age / 10, 0.1), 5.0)
