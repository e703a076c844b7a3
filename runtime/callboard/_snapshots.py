"""What a board hands out. Each snapshot owns its values, so changing them changes no task.

They are dataclasses, which web frameworks and serializers take as they are.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Generic

from msgspec.structs import replace

from callboard_statemachine import events
from callboard_statemachine.events import NULL
from callboard_statemachine.maps import EMPTY
from callboard_statemachine.state import State, Status

from ._errors import InvalidInput, TaskCancelled, TaskFailed, UnknownTask, quoted
from ._values import (
    MASK,
    Returns,
    Stored,
    from_json,
    masked,
    secret_fields,
    shown_error,
    shown_types,
    with_secret_keys,
)

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    R = TypeVar("R", covariant=True, default=Any)
else:
    from typing import TypeVar

    R = TypeVar("R", covariant=True)

E = TypeVar("E", events.Record, events.Earlier)


@dataclass(frozen=True, slots=True)
class TaskError:
    """Why a task failed, in the shape of a JSON-RPC error."""

    code: int
    message: str
    data: Any = None


@dataclass(frozen=True, kw_only=True)
class Task(Generic[R]):
    """A task at one moment. Its values are plain JSON, and its times are in UTC.

    `Task[T]` is one whose handler returns a `T`, which `board.result` gives back.

    Attributes:
        id: Unguessable, and in order of creation when sorted.
        name: The name of its handler.
        owner: Whose it is. `None` is the anonymous owner.
        parent: The id of the task whose handler started it.
        status: Where it stands.
        message: The handler's status, or else `waiting_for`. At the end, why it did not complete.
        questions: The open questions, by key.
        result: What the handler returned, once it has completed.
        result_meta: The metadata that came with the result.
        error: Why it failed.
        meta: The metadata that it was started with.
        cancel_requested: Whether anyone has asked it to stop.
        created_at: When it was started.
        updated_at: When it last changed.
        retry_of: The id of the task that it is a retry of.
        waiting_for: What it waits for, in words.
        published: What its handler last gave `publish`.
        key: Its start key.
    """

    id: str
    name: str
    owner: str | None
    parent: str | None
    status: Status
    message: str | None
    questions: dict[str, Any]
    result: Any
    result_meta: dict[str, Any] | None
    error: TaskError | None
    meta: dict[str, Any] | None
    cancel_requested: bool
    created_at: datetime
    updated_at: datetime
    retry_of: str | None = None
    waiting_for: str | None = None
    published: Any = None
    key: str | None = None


@dataclass(frozen=True, slots=True)
class Chunk:
    """One value of a task's output.

    Attributes:
        position: Its number, from 1, after which a reader can resume.
        value: What was emitted, as plain JSON.
        step: The step that emitted it, if any. After a `Continue` it ends in `@` and the round.
        attempt: The run that emitted it. It replaces the same step's chunks with a lower one.
    """

    position: int
    value: Any
    step: str | None
    attempt: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """One event of a task's history.

    Attributes:
        seq: Its number within the task, from 1.
        at: When it happened.
        by: Who caused it.
        kind: What happened, such as `asked`.
        data: The rest, which depends on the kind.
    """

    seq: int
    at: datetime
    by: str
    kind: str
    data: dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Statistics:
    """A board's load now, and its writes since it opened.

    Attributes:
        held: Live tasks that the board holds.
        running: Handlers at work.
        queued: Tasks that wait for a permit.
        threads: Threads that run handlers or steps.
        subscriptions: Watches and waits.
        commits: Transactions committed.
        events: Events in those transactions.
        commit_seconds: The time that they spent waiting for the disk.
    """

    held: int
    running: int
    queued: int
    threads: int
    subscriptions: int
    commits: int
    events: int
    commit_seconds: float


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def status_named(given: object) -> Status:
    if isinstance(given, str) and (name := given.strip().lower()) in list(Status):
        return Status(name)
    raise InvalidInput(f"{quoted(given)} is not a status. The statuses are {', '.join(Status)}.")


def task_of(state: State) -> Task:
    spec, end, waiting_for = state.spec, state.end, state.waiting_for
    completed = end if type(end) is events.Completed else None
    why = end.error if type(end) is events.Failed else None
    task: Task = object.__new__(Task)
    vars(task).update(  # in a third of the time that a frozen class's `__init__` takes
        id=state.id,
        name=spec.name,
        owner=spec.owner,
        parent=state.parent,
        status=state.status,
        message=waiting_for if end is None and state.said is None else state.message,
        questions={} if state.open is EMPTY else _questions(state),
        result=from_json(completed.result) if completed else None,
        result_meta=from_json(completed.meta) if completed else None,
        error=TaskError(why.code, why.message, from_json(why.data)) if why else None,
        meta=None if spec.meta is NULL else from_json(spec.meta),
        cancel_requested=state.cancel_requested,
        created_at=(created_at := moment(state.created_at)),
        updated_at=created_at if state.updated_at == state.created_at else moment(state.updated_at),
        retry_of=next(reversed(spec.lineage)) if spec.lineage else None,
        waiting_for=waiting_for,
        published=None if state.published is NULL else from_json(state.published),
        key=None if spec.unkeyed else spec.key,
    )
    return task


def _questions(state: State) -> dict[str, Any]:
    return {key: from_json(state.questions[key].request) for key in state.open}


class Secrets:
    """What one task's events say of the secrets in its messages and answers.

    Those may come as plain JSON, and only the type that receives them says what is secret. With
    `typed`, masked events keep the classes of their values, which a rerun needs.
    """

    def __init__(self, records: Iterable[events.Record] = (), *, typed: bool = False) -> None:
        self._typed = typed
        self._messages: dict[str, set[str]] = {}  # the secret keys, by the message's name
        self._questions: dict[str, events.Json] = {}
        for record in records:
            self.learn(record.event)

    def learn(self, event: events.Event) -> None:
        match event:
            case events.Continued(spec):
                self.learn(spec)
            case events.Waiting() | events.Received() | events.Created():
                for name, keys in (event.secrets or {}).items():
                    self._messages.setdefault(name, set()).update(keys)
            case events.Asked(requests):
                self._questions |= requests
            case events.Inherited(earlier):
                for each in earlier:
                    self.learn(each.event)

    def marked(self, sent: events.Sent) -> events.Sent:
        """The message, with the places of its secrets in its own `types`."""
        keys = self._messages.get(sent.name, ())
        return replace(sent, types=with_secret_keys(sent.value, sent.types, keys))

    def masked(self, record: E) -> E:
        """An event as people may see it, without its secrets and what rebuilds its values."""
        event: Any = record.event
        match event:
            case events.Created():
                event = self._spec(event)
            case events.Continued():
                unread = tuple(map(self.masked, event.unread))
                event = replace(event, spec=self._spec(event.spec), unread=unread)
            case events.StepRecorded() | events.Completed() if event.types != NULL:
                result = masked(event.result, event.types)
                event = replace(event, result=result, types=self._types(event.types))
            case events.StepFailed():
                event = replace(event, error=shown_error(event.error, typed=self._typed))
            case events.Sent():
                value = masked(event.value, self.marked(event).types)
                event = replace(event, value=value, types=self._types(event.types))
            case events.Answered(responses):
                asked = self._questions
                event = events.Answered(
                    {key: _answer(asked.get(key, NULL), responses[key]) for key in responses}
                )
            case events.Inherited(earlier):
                event = events.Inherited(tuple(map(self.masked, earlier)))
            case _:
                return record
        return replace(record, event=event)

    def _types(self, types: events.Json) -> events.Json:
        return shown_types(types) if self._typed else NULL

    def _spec(self, spec: events.Created) -> events.Created:
        """A message's digest could give a short secret away."""
        keys = spec.read_keys and dict.fromkeys(spec.read_keys, b"")
        first = spec.started_with if self._typed else None
        first = first and (masked(*first), self._types(first[1]))
        shown, types = masked(spec.arguments, spec.types), self._types(spec.types)
        spec = replace(spec, arguments=shown, types=types, started_with=first, read_keys=keys)
        return spec if spec.origin == NULL else replace(spec, origin=_origin(spec.origin))


def _origin(json: events.Json) -> events.Json:
    """It has what an MCP client answered before the task began.

    Of answers that came in the request itself the log lacks the questions, so any may be secret.
    """
    origin = from_json(json)
    if not isinstance(origin, dict) or {"replies", "input_responses"}.isdisjoint(origin):
        return json
    for pair in origin.get("replies", ()):
        pair[1] = from_json(_answer(*(events.Json(events.encode(part)) for part in pair)))
    for response in (origin.get("input_responses") or {}).values():
        if response.get("action") == "accept" and response.get("content"):
            response["content"] = dict.fromkeys(response["content"], MASK)
    if "input_responses" in origin and "request_state" in origin:  # it has the earlier ones
        origin["request_state"] = MASK
    return events.Json(events.encode(origin))


def _answer(request: events.Json, response: events.Json) -> events.Json:
    return masked(response, with_secret_keys(response, NULL, secret_fields(request)))


def without_secrets(records: list[events.Record]) -> list[events.Record]:
    """All of one task's events, as people may see them."""
    return list(map(Secrets(records).masked, records))


def event_of(record: events.Record) -> Event:
    """Of a record that has been through `without_secrets`."""
    data = from_json(events.encode(record.event))
    return Event(
        seq=record.seq, at=moment(record.at), by=record.by, kind=data.pop("kind"), data=data
    )


def result_of(state: State, returns: Returns | None, *, in_handler: bool) -> Any:
    """The value of a task that has ended, or else its error raised."""
    if type(end := state.end) is events.Completed:
        try:
            return returns.load(Stored(end.result, end.types)) if returns else from_json(end.result)
        except ValueError as error:
            raise InvalidInput(f"The result of task {state.id} no longer fits: {error}") from None
    match end:
        case events.Failed(why):
            raise TaskFailed(why.message, code=why.code, data=from_json(why.data))
        case events.Cancelled() if in_handler:
            raise TaskFailed(f"Task {state.id} was cancelled.", data={"reason": "cancelled"})
        case events.Cancelled(message):
            raise TaskCancelled(message)
    raise UnknownTask
