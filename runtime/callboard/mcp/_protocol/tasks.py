"""The board as MCP uses it: a request sees its owner's tasks, and errors are fit for the wire.

This is the only module of the protocol layer that reaches into an open board.
"""

import contextlib
import contextvars
import functools
import hmac
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Self, TypeVar

import anyio
import attrs
import msgspec
from mcp import MCPError
from mcp.server.request_state import AESGCMRequestStateCodec, InvalidRequestState
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS, SERVER_INFO_META_KEY, Implementation

from ... import (
    Board,
    BoardClosed,
    CallboardError,
    Chunk,
    InvalidInput,
    LimitExceeded,
    Limits,
    LogError,
    TaskFailed,
    UnknownTask,
)
from ..._api import tasks as core
from ..._api.protocol import (
    NULL,
    Body,
    Decision,
    Duration,
    Handler,
    Host,
    Job,
    Selection,
    State,
    add_handler,
    from_json,
    logger,
    optional_seconds,
    poll_interval,
    setup_of,
    tasks_of,
    to_json,
    without,
)
from ..._api.tasks import Watch
from .callers import OwnerOf, Request, owner_of, rights_of
from .components import Component, params_of
from .delivery import Delivery
from .wire import JsonObject, Origin, TaskEnd, dump, origin_of, stored_ending, to_stored

OUTCOME_TIMEOUT = 0.05
GIVE_UP_DELAY = 0.25
STDIO_GRACE = 1.0  # a client that has closed stdin may kill its server two seconds later
_NO_FUNCTION: dict[str, Any] = {"prepare": None, "start_key": None, "queue": None}

T = TypeVar("T")


def as_mcp_error(error: CallboardError) -> MCPError:
    match error:
        case TaskFailed():
            return MCPError(error.code, error.message, error.data)
        case UnknownTask() | InvalidInput():
            return MCPError(INVALID_PARAMS, str(error))
        case LogError():  # its text names the server's files
            logger.warning("A request was refused: %s", error)
            message = "The server cannot use its task log at the moment. Try again later."
            return MCPError(INTERNAL_ERROR, message, {"reason": "log"})
    reason = "limit" if isinstance(error, LimitExceeded) else "closed"
    return MCPError(INTERNAL_ERROR, str(error), {"reason": reason})


@functools.lru_cache(maxsize=8)
def _codec(secret: bytes) -> AESGCMRequestStateCodec:
    return AESGCMRequestStateCodec([secret])


@attrs.define(eq=False)
class ServedTasks:
    board: Board
    owner_of: OwnerOf | None = None
    components: dict[str, Component] = attrs.Factory(dict)  # by the name of their handler
    name: str = ""  # the server's
    stamp: JsonObject = attrs.Factory(dict)  # the `_meta` that the SDK adds to every modern result
    suffix: str = ""  # of its handlers' names. It knows no task of any other
    fallback_after: float | None = None
    without_http: bool = False  # the latest request came over stdio, or from this process
    sees_stdin: bool = False  # its adapter sets the next field
    input_closed: bool = False  # requests are being cancelled because stdin ended, not by a client

    @classmethod
    def of(
        cls,
        board: Board | str | os.PathLike[str],
        owner: OwnerOf | None,
        fallback_after: Duration | None,
    ) -> Self:
        if owner is not None and not callable(owner):
            raise InvalidInput(f"owner is a function of the AccessToken, not {owner!r}.")
        board = board if isinstance(board, Board) else Board(board)
        return cls(board, owner, fallback_after=optional_seconds(fallback_after))

    # Open or not

    def identify(self, server: Implementation) -> None:
        self.name, self.stamp = server.name, {SERVER_INFO_META_KEY: dump(server)}

    @contextlib.asynccontextmanager
    async def serving(
        self, lifespan: AbstractAsyncContextManager[T], over_stdio: Callable[[], bool]
    ) -> AsyncIterator[T]:
        """Enter a lifespan that opens the board. Over stdio, leave it before the client kills us.

        To be killed would count as a crash of the tasks that are still at work.
        """

        async def hurry() -> None:
            await anyio.sleep(STDIO_GRACE)
            with contextlib.suppress(BoardClosed):
                self.begin_shutdown(hurry=True)

        with contextlib.ExitStack() as afterwards:
            async with lifespan as state:
                try:
                    yield state
                finally:
                    with contextlib.suppress(BoardClosed):
                        if over_stdio():
                            afterwards.callback(self.spawn(hurry).cancel)

    @property
    def limits(self) -> Limits:
        return setup_of(self.board).limits

    def register(self, component: Component, handler: Handler) -> None:
        add_handler(self.board, handler)
        self.components[handler.name] = component

    def unregister(self, name: str) -> None:
        del setup_of(self.board).handlers[name], self.components[name]

    # The open board

    @property
    def _open(self) -> core.Tasks:
        return tasks_of(self.board)

    @property
    def host(self) -> Host:
        return self._open.host

    @property
    def secret(self) -> bytes:
        return self._open.secret

    @property
    def has_spare_subscriptions(self) -> bool:
        """Optional pushes must leave subscriptions for the requests that wait."""
        return self._open.subscriptions < self.limits.subscriptions // 2

    def spawn(self, job: Callable[[], Awaitable[None]]) -> Job:
        return self.host.spawn(job, contextvars.copy_context())

    def begin_shutdown(self, *, hurry: bool = False) -> None:
        self._open.shutdown.begin(hurry=hurry)

    def drained(self) -> Awaitable[None]:
        """Wait until a shutdown has stopped the handlers."""
        return self._open.shutdown.drained.wait()

    def sign(self, purpose: str, task: str) -> str:
        """A task's id with a signature, which holds in every process and after a restart."""
        signature = hmac.digest(self.secret, f"{purpose}:{task}".encode(), "sha256")
        return f"{task}.{signature[:8].hex()}"

    def verify(self, purpose: str, signed: str) -> str | None:
        """The id that `sign` was given, or None if it did not make this."""
        task = signed.partition(".")[0]
        fits = signed.isascii() and hmac.compare_digest(signed, self.sign(purpose, task))
        return task if fits else None

    def seal(self, payload: bytes) -> str:
        """Encrypt with the log's secret, which every process has, also after a restart."""
        return _codec(self.secret).seal(payload)

    def unseal(self, token: str) -> bytes:
        return _codec(self.secret).unseal(token)

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        try:
            with self._open:
                yield
        except CallboardError as error:
            raise as_mcp_error(error) from error

    def poll(self, state: State) -> float:
        tasks = self._open
        handler = tasks.handlers.get(state.spec.name)
        config = None if handler is None else handler.config
        return poll_interval(config, tasks.now() - state.created_at)

    async def names_of_live_tasks(self) -> set[str]:
        live, names, after = Selection(statuses=["working", "input_required"]), set(), None
        while page := await self._open.page(live, after, 1000, self._is_visible):
            names |= {state.spec.name for state in page}
            after = page[-1].id
        return names

    # Starting

    async def start(
        self,
        component: Component,
        arguments: Mapping[str, Any] | None,
        checked: dict[str, Any],
        origin: Origin,
        **options: Any,
    ) -> State:
        """Commit a task. `options` are the other fields of `core.StartRequest`."""
        tasks = self._open
        handler = tasks.handlers[component.handler_name]
        origin.protocol, origin.server = "mcp", self.name
        if origin.result is not None:  # the function will not be called, so nothing is prepared
            handler = attrs.evolve(handler, config=without(handler.config, *_NO_FUNCTION))
        with tasks:
            stored = to_json(arguments, "The input", self.limits, to_rebuild=True)
            start = core.StartRequest(
                handler=handler,
                arguments=stored,
                types=component.secrets(checked, stored),
                checked=checked,
                origin=to_json(msgspec.to_builtins(origin), "The request", self.limits),
                **options,
            )
            return await tasks.start(start)

    def will_run(self, task: str, body: Body) -> bool:
        """False if a key found an earlier task, or if another process will run it."""
        return self._open.will_run(task, body)

    def give_up(self, state: State) -> None:
        """Cancel a task whose caller has gone, unless a start key lets that caller come back.

        A shutdown gives up nothing.
        """

        def cancel() -> None:
            with contextlib.suppress(BoardClosed):
                if not (self._open.shutdown.begun or self.input_closed):
                    self._open.give_up(state.id)

        async def cancel_later() -> None:
            await anyio.sleep(GIVE_UP_DELAY)
            cancel()

        if state.spec.key is not None:
            return
        if self.sees_stdin or not self.without_http:
            cancel()
        else:  # the end of stdin cancels requests as a client does, a moment before the shutdown
            with contextlib.suppress(BoardClosed):
                self.spawn(cancel_later)

    # As the owner of a request

    def owner(self, request: Request | None) -> str | None:
        return owner_of(request, self.owner_of)

    def rights(self, request: Request) -> str:
        return rights_of(request, self.secret)

    def _is_visible(self, state: State) -> bool:
        """Tasks that the application started on the board are its own business."""
        return state.spec.origin != NULL and state.spec.name.endswith(self.suffix)

    async def read(self, request: Request, task: str) -> State:
        """The owner's task. Nothing of it may go to the client but through `admit` or `show`."""
        state = await self._open.read(task, self.owner(request))
        if not self._is_visible(state):
            raise UnknownTask
        return state

    async def get(self, request: Request, task: str) -> State:
        """Like `read`, but wait a moment for an outcome that is already on its way to the disk.

        To reply `working` now would only cost the client another poll.
        """
        tasks, state = self._open, await self.read(request, task)
        if state.live and tasks.ends_soon(task):
            with contextlib.suppress(LimitExceeded), tasks.watch([state]) as watch:
                with anyio.move_on_after(OUTCOME_TIMEOUT):
                    state = await watch.next()
                    state = await watch.next() if tasks.ends_soon(task) else state
        return state

    def output(self, state: State, after: int, seq: int) -> AsyncIterator[Chunk]:
        """What a task had emitted by `state`, past the position `after` and the event `seq`."""
        return self._open.output(state, after, seq)

    async def page(self, request: Request, after: str | None, limit: int) -> list[State]:
        return await self._open.page(Selection(self.owner(request)), after, limit, self._is_visible)

    async def answer(self, request: Request, task: str, responses: Mapping[str, Any]) -> None:
        await self.find(request, task)
        await self._open.answer(task, responses, self.owner(request))

    async def refuse(self, request: Request, task: str, key: str, refusal: JsonObject) -> None:
        """Close a question with the client's error reply, which is raised in the handler."""
        await self._open.refuse(await self.find(request, task), key, refusal)

    async def cancel(self, request: Request, found: State, grace: float | None = None) -> Decision:
        return await self._open.cancel(found.id, grace, self.owner(request))

    async def find(self, request: Request, task: str) -> State:
        """For a change. With no takeover, which could start a task about to be cancelled."""
        if not self._is_visible(state := await self._open.find(task, self.owner(request))):
            raise UnknownTask
        await self.admit(request, state)
        return state

    def watch(self, states: Iterable[State]) -> Watch:
        """Follow tasks that the caller has read, however long ago."""
        return self._open.watch(states)

    # Past the guards of the plain call

    async def admit(self, request: Request, state: State) -> None:
        """Raise what the plain call would, unless the task's owner may make that call."""
        await self._through_guards(request, state, None)

    async def show(self, request: Request, state: State, *, result: bool = True) -> TaskEnd | None:
        """The one way out for a result or an error's text. Without `result`, only for the text."""
        ending = stored_ending(state)
        if ending and not result and ending.failure is None:
            ending = None
        return await self._through_guards(request, state, ending)

    async def _through_guards(
        self, request: Request, state: State, ending: TaskEnd | None
    ) -> TaskEnd | None:
        origin, component = origin_of(state), self.components.get(state.spec.name)
        assert origin is not None
        if component is not None and not await component.allows(request):
            raise UnknownTask
        if origin.rights == self.rights(request) and (ending is None or ending.filtered):
            return ending
        if component is None and origin.server not in (None, self.name):
            raise UnknownTask  # its guards are those of another server on this log
        arguments = from_json((state.spec.started_with or [state.spec.arguments])[0])
        params = params_of(origin.method, state.spec.name.removesuffix(self.suffix), arguments)
        params = params if component is None else component.params(arguments)
        name = params.get("name") or params.get("uri")
        with contextlib.suppress(InvalidRequestState):  # a copy of the log has another secret
            params |= json.loads(self.unseal(origin.sent)) if origin.sent else {}
        name = name or params.get("uri", "")
        delivery = Delivery(self, state.id, origin.method, name, params, ending, component)
        try:
            output = await delivery.send()
        except MCPError as error:
            if delivery.arrived and ending and ending.failure is not None:
                return TaskEnd(error=dump(error.error))
            raise
        version = request.protocol_version
        return ending and TaskEnd(to_stored(output, version, origin.wrapped, self.stamp))
