"""The extension with which the SDK's own `Client` uses the tasks of MCP 2026-07-28."""

import contextlib
import contextvars
import dataclasses
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypeVar

import anyio
from mcp import (
    Client,
    ClientSession,
    ConnectionClosedError,
    InputRequiredRoundsExceededError,
    MCPError,
    types,
)
from mcp.client.context import ClientRequestContext
from mcp.client.extension import ClaimContext, ClientExtension, NotificationBinding, ResultClaim
from pydantic import BaseModel, ConfigDict, TypeAdapter

from .. import CallboardError, InvalidInput, Status, TaskError
from .._api.protocol import logger
from ._protocol.groups import ungrouped
from ._protocol.methods import CANCEL, GET, UPDATE, Anything, TaskParams, UpdateParams
from ._protocol.wire import EXTENSION, JOINABLE, KEY, JsonObject, cancelled_error, dump, text_of

MOST_STREAMS = 32  # each takes a connection over HTTP, and polls and answers need some too
POLL_WHILE_PUSHED = 30.0  # a notification can be dropped, so polling never quite stops
CANCEL_TIMEOUT = 5.0
OUTAGE_TIMEOUT = 60.0
OUTAGE_RETRY = 0.25  # the first pause, which doubles
LONGEST_PAUSE = 8.0

T = TypeVar("T")

_QUESTION: TypeAdapter[types.InputRequest] = TypeAdapter(types.InputRequest)
# The session, because a server in this process inherits the variable, and may have its own clients.
_just_start: contextvars.ContextVar[ClientSession | None]
_just_start = contextvars.ContextVar("just_start", default=None)


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class RemoteTask:
    """A task as its server shows it. A tool's crash shows as `completed`, with an error result.

    Attributes:
        id: With this alone, a later process can get, answer, cancel or await the task.
        status: Where it stands.
        message: What it is doing, or why it failed.
        questions: The open questions, by key.
        result: The tool's result, once it has completed.
        error: Why it failed.
        meta: The `_meta` of the server's reply.
        poll_interval: The seconds that the server would like between two looks.
        created_at: When it was started.
        updated_at: When it last changed.
    """

    id: str
    status: Status
    message: str | None
    questions: dict[str, Any]
    result: types.CallToolResult | None
    error: TaskError | None
    meta: dict[str, Any] | None
    poll_interval: float
    created_at: datetime
    updated_at: datetime


class NotATask(CallboardError):
    """The server replied at once instead of starting a task. Its reply is in `result`."""

    def __init__(self, result: types.CallToolResult) -> None:
        super().__init__(f"The server started no task. It replied: {text_of(dump(result))}")
        self.result = result


def _remote_task(shown: JsonObject) -> RemoteTask:
    result, error = shown.get("result"), shown.get("error")
    return RemoteTask(
        id=shown["taskId"],
        status=Status(shown["status"]),
        message=shown.get("statusMessage"),
        questions=shown.get("inputRequests") or {},
        result=None if result is None else types.CallToolResult.model_validate(result),
        error=error and TaskError(error["code"], error["message"], error.get("data")),
        meta=shown.get("_meta") or None,
        poll_interval=(shown.get("pollIntervalMs") or 1000) / 1000,
        created_at=datetime.fromisoformat(shown["createdAt"]),
        updated_at=datetime.fromisoformat(shown["lastUpdatedAt"]),
    )


def _is_live(task: RemoteTask) -> bool:
    return task.status in (Status.WORKING, Status.INPUT_REQUIRED)


def _same(one: RemoteTask, other: RemoteTask) -> bool:
    """The poll interval grows by itself, and `_meta` differs between a push and a poll."""
    return dataclasses.replace(one, poll_interval=other.poll_interval, meta=other.meta) == other


def _shown(model: types.Result | types.NotificationParams) -> JsonObject:
    return {**(model.model_extra or {}), "_meta": model.meta}


class _NewTask(Anything):
    result_type: Literal["task"]


class _Pushed(types.NotificationParams):
    model_config = ConfigDict(extra="allow")


class _JustStarted(Exception):
    """Carries a new task out of `Client.call_tool`, which has done any rounds that came first."""

    def __init__(self, task: RemoteTask) -> None:
        self.task = task


class _Follower:
    """The newest state that the server has pushed for one call that follows a task."""

    def __init__(self) -> None:
        self.task: RemoteTask | None = None
        self.changed = anyio.Event()
        self.listening = False


class TasksClient(ClientExtension):
    """Pass one in `Client(extensions=[…])`, and `call_tool` follows tasks to their results.

    Questions go to the client's own callbacks, and cancelling the call cancels the task. For
    tasks by id, use `client.extension(TasksClient)`, which is a `RemoteTasks`.
    """

    identifier = EXTENSION

    def __init__(self) -> None:
        self._followers: dict[str, list[_Follower]] = {}
        self._streams = 0

    def claims(self) -> Sequence[ResultClaim[Any]]:
        """For the SDK."""
        return [ResultClaim(result_type="task", model=_NewTask, resolve=self._resolve)]

    def notifications(self) -> Sequence[NotificationBinding[Any]]:
        """For the SDK."""
        method = "notifications/tasks"
        return [NotificationBinding(method=method, params_type=_Pushed, handler=self._pushed)]

    def bind(self, client: Client) -> "RemoteTasks":
        """For the SDK."""
        return RemoteTasks(self, client)

    async def _pushed(self, params: _Pushed) -> None:
        task = _remote_task(_shown(params))
        for follower in self._followers.get(task.id, ()):
            held = follower.task  # notifications may be handled out of order
            if held is None or (_is_live(held) and held.updated_at <= task.updated_at):
                follower.task = task
            follower.listening = True
            follower.changed.set()

    async def _resolve(self, created: _NewTask, context: ClaimContext) -> types.CallToolResult:
        task = _remote_task(_shown(created))
        if _just_start.get() is context.session:
            raise _JustStarted(task)
        tasks = RemoteTasks(self, _calling_client(context.session), context.read_timeout_seconds)
        try:
            return await tasks._result(task.id, task)
        except (anyio.get_cancelled_exc_class(), _Unanswerable) as error:
            # A task with a start key is for a later call to join, so only a refusal ends it.
            if (task.meta or {}).get(JOINABLE) and not isinstance(error, _Unanswerable):
                raise
            cancelled = False
            with anyio.move_on_after(CANCEL_TIMEOUT, shield=True), contextlib.suppress(Exception):
                await tasks.cancel(task.id)
                cancelled = True
            if (
                not cancelled
            ):  # a transport that fails cancels its callers, and raises somewhere else
                logger.warning("%s", _left_running(task.id))
            if isinstance(error, _Unanswerable):
                raise error.cause from None
            raise


def _calling_client(session: ClientSession) -> Client:
    """The limit on rounds is the client's, and only the stack leads from a session to its client.

    The SDK hands an extension the client only in `bind`, which `call_tool` never calls.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(client := frame.f_locals.get("self"), Client) and client.session is session:
            return client
        frame = frame.f_back
    raise InvalidInput("TasksClient follows tasks only within Client.call_tool.")


def _left_running(id: str) -> str:
    return f"Task {id} may still be running. Pass its id to client.extension(TasksClient).wait."


def _is_outage(error: Exception) -> bool:
    """Whether the same request may well succeed later."""
    if isinstance(error, ConnectionClosedError):
        # The SDK gives a cause only to the errors that `keep_open_on_network_error` survives.
        return error.__cause__ is not None
    if not isinstance(error, MCPError) or error.data == {"reason": "limit"}:
        return False
    # The SDK reports an HTTP status such as 503 or 429 as an internal error, and rate limiters
    # that speak JSON-RPC use the code of a closed connection.
    return error.code in (types.INTERNAL_ERROR, types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT)


async def _through_outages(request: Callable[[], Awaitable[T]]) -> T:
    """Repeat a request for a while, with longer and longer pauses."""
    deadline, pause = anyio.current_time() + OUTAGE_TIMEOUT, OUTAGE_RETRY
    while True:
        try:
            return await request()
        except Exception as error:
            if not _is_outage(error) or anyio.current_time() >= deadline:
                raise
        await anyio.sleep(pause)
        pause = min(pause * 2, LONGEST_PAUSE)


class _Unanswerable(Exception):
    """A question got no answer that the server took, so the task would wait for nothing."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause


class RemoteTasks:
    """A server's tasks, by id. Get it from `client.extension(TasksClient)`."""

    def __init__(
        self, extension: TasksClient, client: Client, timeout: float | None = None
    ) -> None:
        self._extension = extension
        self._session = client.session
        self._client = client
        self._timeout = timeout

    async def start(
        self,
        name: str,
        arguments: dict[str, Any] | None = None,
        *,
        key: str | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> RemoteTask:
        """Start a tool's task and return at once. Raises `NotATask` if the server starts none.

        On a Callboard server, the same owner's second start with that `key` returns the first
        task, even if it failed. Other servers ignore the key. `meta` is the call's `_meta`.
        """
        sent: Any = meta if key is None else {**(meta or {}), KEY: key}
        token = _just_start.set(self._session)
        try:
            result = await self._client.call_tool(name, arguments, meta=sent)
        except _JustStarted as started:
            return started.task
        finally:
            _just_start.reset(token)
        raise NotATask(result)

    async def get(self, id: str) -> RemoteTask:
        """The task as it is now."""
        return _remote_task(_shown(await self._request(GET, TaskParams(task_id=id))))

    async def answer(self, id: str, responses: Mapping[str, Any]) -> None:
        """Answer some or all open questions, by key."""
        if not isinstance(responses, Mapping) or not all(
            isinstance(each, Mapping | BaseModel) for each in responses.values()
        ):
            raise InvalidInput(
                "Answers are a mapping from key to response, such as"
                ' {"q1": {"action": "accept", "content": {"value": True}}}.'
            )
        answers = {key: dump(response) for key, response in responses.items()}
        await self._request(UPDATE, UpdateParams(task_id=id, input_responses=answers))

    async def cancel(self, id: str) -> None:
        """Ask the task to stop."""
        await self._request(CANCEL, TaskParams(task_id=id))

    async def wait(self, id: str) -> types.CallToolResult:
        """Follow the task to its result, answering its questions through the client's callbacks.

        Raises `MCPError` if it fails or is cancelled. Giving up the wait leaves the task running.
        """
        try:
            return await self._result(id, None)
        except _Unanswerable as error:
            raise error.cause from None

    async def watch(self, id: str) -> AsyncIterator[RemoteTask]:
        """Yield the task now and after each change, until it ends."""
        task = await self.get(id)
        yield task
        while _is_live(task):
            task = await self._changed(task)
            yield task

    async def _changed(self, task: RemoteTask) -> RemoteTask:
        """Listens anew for each change, since a generator must not yield inside a task group."""
        before = task
        with self._follower(task.id) as follower, ungrouped():
            async with anyio.create_task_group() as group:
                group.start_soon(self._listen, task.id, follower)
                while _same(task, before):
                    task = await self._next(task, follower)
                group.cancel_scope.cancel()
        return task

    async def _request(self, method: Any, params: TaskParams) -> Anything:
        result: Anything = await self._session.request(
            method, params, read_timeout_seconds=self._timeout
        )
        return result

    async def _poll(self, id: str) -> RemoteTask:
        return await _through_outages(functools.partial(self.get, id))

    async def _result(self, id: str, seed: RemoteTask | None) -> types.CallToolResult:
        # The reply that creates a task carries neither questions nor a result.
        try:
            task = seed if seed and seed.status is Status.WORKING else await self._poll(id)
            if _is_live(task):
                with self._follower(id) as follower, ungrouped():
                    task = await self._follow(task, follower)
        except Exception as error:
            error.add_note(_left_running(id))
            raise
        if task.result is not None:
            return task.result
        if task.error is not None:
            raise MCPError(task.error.code, task.error.message, task.error.data)
        raise MCPError(**cancelled_error(task.message))

    @contextlib.contextmanager
    def _follower(self, id: str) -> Iterator[_Follower]:
        followers, follower = self._extension._followers, _Follower()
        followers.setdefault(id, []).append(follower)
        try:
            yield follower
        finally:
            followers[id].remove(follower)
            if not followers[id]:
                del followers[id]

    async def _follow(self, task: RemoteTask, follower: _Follower) -> RemoteTask:
        asking: dict[str, anyio.CancelScope] = {}  # keys are never reused, so each is asked once
        rounds, most = 0, self._client.input_required_max_rounds
        async with anyio.create_task_group() as group:
            group.start_soon(self._listen, task.id, follower)
            while _is_live(task):
                for key in asking.keys() - task.questions.keys():
                    asking[key].cancel()
                if task.questions.keys() - asking.keys() and (rounds := rounds + 1) > most:
                    raise _Unanswerable(InputRequiredRoundsExceededError(most))
                for key, question in task.questions.items():
                    if key not in asking:
                        asking[key] = anyio.CancelScope()
                        group.start_soon(self._ask, task.id, key, question, asking[key])
                task = await self._next(task, follower)
            group.cancel_scope.cancel()
        return task

    async def _next(self, task: RemoteTask, follower: _Follower) -> RemoteTask:
        with anyio.move_on_after(POLL_WHILE_PUSHED if follower.listening else task.poll_interval):
            await follower.changed.wait()
        pushed, follower.task, follower.changed = follower.task, None, anyio.Event()
        # Two changes within one tick of the server's clock cannot be put in order, so we ask.
        if pushed is not None and (_same(pushed, task) or pushed.updated_at > task.updated_at):
            return pushed
        if pushed is not None and not _is_live(pushed):
            return pushed
        return await self._poll(task.id)

    async def _listen(self, id: str, follower: _Follower) -> None:
        """Ask for pushes. If the server offers none, or the stream ends, polling takes over."""
        extension = self._extension
        if extension._streams >= MOST_STREAMS:
            return
        wanted = types.SubscriptionFilter.model_validate({"taskIds": [id]})
        params = types.SubscriptionsListenRequestParams(notifications=wanted)
        extension._streams += 1
        try:
            with contextlib.suppress(Exception):
                request = types.SubscriptionsListenRequest(params=params)
                await self._session.send_request(request, Anything)
        finally:
            extension._streams -= 1
        if follower.listening:
            follower.listening = False
            follower.changed.set()

    async def _ask(self, id: str, key: str, question: JsonObject, scope: anyio.CancelScope) -> None:
        try:
            with scope:
                request = _QUESTION.validate_python(question)
                meta = request.params.meta if request.params else None
                context = ClientRequestContext(session=self._session, request_id=key, meta=meta)
                response = await self._session.dispatch_input_request(context, request)
                if isinstance(response, types.ErrorData):
                    raise MCPError.from_error_data(response)
        except Exception as error:
            raise _Unanswerable(error) from error
        try:
            if not scope.cancel_called:
                await _through_outages(functools.partial(self.answer, id, {key: response}))
        except Exception as error:
            if _is_outage(error) or isinstance(error, ConnectionClosedError):
                raise  # the question is still open, for a later `wait`
            raise _Unanswerable(error) from error
