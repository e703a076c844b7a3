"""A request that waits for a task, and brings its progress and questions to the client."""

import contextlib
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from mcp import MCPError
from mcp.types import INVALID_PARAMS, INVALID_REQUEST

from ... import BoardClosed, LimitExceeded, UnknownTask
from ..._api.protocol import Phase, State, StatusSet, kind_of, open_questions
from ..._api.tasks import Watch
from . import wire
from .callers import Request, question_kinds
from .channel import ask_client, notify_client, refusal
from .groups import ungrouped
from .tasks import ServedTasks
from .wire import JsonObject

_RESUME = "callboard:task:"  # begins a `requestState` of ours

WAIT_TOOL = "wait_for_task"
CANCEL_TOOL = "cancel_task"

T = TypeVar("T")


class ProgressRelay:
    """Status messages as progress notifications, whose numbers must only go up.

    A message with no higher number goes up by a hair, which leaves room for the tool's next one.
    """

    def __init__(
        self, request: Request, *, related: bool = True, meta: JsonObject | None = None
    ) -> None:
        self._request = request
        self._token = (request.meta or {}).get("progress_token")
        self._related = related
        self._meta = meta
        self._said: StatusSet | None = None
        self._last = -math.inf
        self._total: float | None = None

    async def send(self, state: State) -> None:
        said = state.said
        if said is None or said == self._said:
            return
        self._said = said
        if said.progress is not None and said.progress > self._last:
            self._last = said.progress
        elif self._last < 0:
            self._last = 0
        else:
            self._last = max(round(self._last + 0.001, 3), math.nextafter(self._last, math.inf))
        if said.progress is not None:
            self._total = said.total
        total = self._total if self._total is not None and self._total >= self._last else None
        if self._meta is None:
            await self._request.session.report_progress(self._last, total, said.message)
        elif self._token is not None:  # the SDK's own call has no place for `_meta`
            params: JsonObject = {
                "progressToken": self._token,
                "progress": self._last,
                "message": said.message,
            }
            params |= {"_meta": self._meta} | ({} if total is None else {"total": total})
            method = "notifications/progress"
            await notify_client(self._request, method, params, related=self._related)


async def attend(
    tasks: ServedTasks,
    request: Request,
    task: str,
    *,
    timeout: float | None,
    meta: JsonObject | None = None,
) -> State:
    """Wait until the task ends, or `timeout` does. `meta` goes on every message to the client.

    Under 2026-07-28 a server cannot ask within a request, so a question ends the wait too.
    """
    progress = ProgressRelay(request, meta=meta)
    state = await tasks.read(request, task)
    if not state.live:  # a read needs no subscription, so it works also when they have run out
        return state
    await tasks.admit(request, state)
    try:
        with tasks.watch([state]) as watch:
            if wire.is_modern(request.protocol_version):
                with anyio.move_on_after(timeout):
                    while (state := await watch.next()).live and not _askable(request, state):
                        await progress.send(state)
            else:
                state = await _attend_asking(tasks, request, watch, progress, timeout, meta)
    except BoardClosed:
        again = "do its work twice" if state.spec.key is None else "join it"
        raise BoardClosed(
            f"The server is shutting down, and task {task} has not ended. It goes on after the"
            f" restart, and a new call would {again}."
        ) from None
    if not state.seq:
        raise UnknownTask
    return state


async def briefly(tasks: ServedTasks, state: State, timeout: float) -> State:
    """Wait for a new task to end. Whatever stands in the way, the client just gets the task."""
    with (
        contextlib.suppress(BoardClosed, LimitExceeded),
        anyio.move_on_after(timeout),
        tasks.watch([state]) as watch,
    ):
        while state.live and not state.open and (newer := await watch.next()).seq:
            state = newer
    return state


async def _attend_asking(
    tasks: ServedTasks,
    request: Request,
    watch: Watch,
    progress: ProgressRelay,
    timeout: float | None,
    meta: JsonObject | None,
) -> State:
    asking: dict[str, anyio.CancelScope] = {}
    deadline = math.inf if timeout is None else anyio.current_time() + timeout

    async def ask(state: State, key: str, scope: anyio.CancelScope) -> None:
        question = open_questions(state)[key]
        if (kind := kind_of(question)) not in question_kinds(request.session.client_capabilities):
            message = f"The task has a question of the kind '{kind}', which this client lacks."
            raise MCPError(INVALID_REQUEST, message)
        question["params"] = wire.with_meta(question.get("params") or {}, meta)
        if kind == "url":
            question["params"].setdefault("elicitationId", f"{state.id}:{key}")
        with scope:
            try:
                response = await ask_client(request, question)
            except MCPError as error:
                if state.phase is Phase.SUSPENDED:  # a round of questions has no place for errors
                    raise
                await tasks.refuse(request, state.id, key, refusal(error))
            else:
                response.pop("_meta", None)
                await tasks.answer(request, state.id, {key: response})

    state = await watch.next()
    with ungrouped():
        async with anyio.create_task_group() as group:
            while state.live:
                for key in asking.keys() - state.open:  # answered elsewhere, or withdrawn
                    asking.pop(key).cancel()
                for key in state.open_to_owner:
                    if key not in asking:
                        asking[key] = anyio.CancelScope()
                        group.start_soon(ask, state, key, asking[key])
                await progress.send(state)
                # A form that a person is filling in is not taken away from them.
                with anyio.CancelScope(deadline=math.inf if asking else deadline) as waiting:
                    state = await watch.next()
                if waiting.cancelled_caught:
                    break
            group.cancel_scope.cancel()
    return state


def _askable(request: Request, state: State) -> JsonObject:
    """The open questions of the kinds that this client has declared."""
    kinds = question_kinds(request.session.client_capabilities)
    return {key: each for key, each in open_questions(state).items() if kind_of(each) in kinds}


def request_state(tasks: ServedTasks, task: str) -> str:
    """With this a call comes back to its task. Unlike what the SDK seals, it does not expire."""
    return _RESUME + tasks.sign("call", task)


def resumed_task(tasks: ServedTasks, state: object) -> str | None:
    """The task that a call was waiting for when it went back to its client with questions."""
    if not (isinstance(state, str) and state.startswith(_RESUME)):
        return None
    if (task := tasks.verify("call", state.removeprefix(_RESUME))) is None:
        data = {"reason": "invalid_request_state"}
        raise MCPError(INVALID_PARAMS, "Invalid or expired requestState", data)
    return task


async def wait_in_call(
    tasks: ServedTasks, request: Request, task: str, timeout: float | None
) -> JsonObject:
    """The reply to a client with no Tasks support: the result, questions, or "still running"."""
    state = await attend(tasks, request, task, timeout=timeout)
    if not state.live:
        ending = await tasks.show(request, state)
        return wire.reply(state, ending, request.protocol_version, tasks.stamp)
    modern = wire.is_modern(request.protocol_version)
    if modern and (questions := _askable(request, state)):
        return {"resultType": "input_required", "inputRequests": questions, "_meta": tasks.stamp}
    doing = f" ({state.message})" if state.message else ""
    text = (
        f"Task {task} is still running{doing}. Do not start it again. Call {WAIT_TOOL} with"
        f' task_id="{task}" to get its result, or {CANCEL_TOOL} to stop it.'
    )
    result = {"content": [{"type": "text", "text": text}], "isError": False}
    return {**result, "resultType": "complete", "_meta": tasks.stamp} if modern else result


async def cancelling_if_given_up(
    tasks: ServedTasks, state: State, wait: Callable[[], Awaitable[T]]
) -> T:
    """A caller that never saw the task's id cannot come back for it, so it goes with the call."""
    try:
        return await wait()
    except UnknownTask:
        raise
    except BaseException:
        tasks.give_up(state)
        raise
