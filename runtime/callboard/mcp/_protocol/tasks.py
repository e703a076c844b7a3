"""The board as MCP uses it: a request sees its owner's tasks, and errors are fit for the wire.

This is the only module of the protocol layer that reaches into an open board.
"""

import contextlib
import contextvars
import hmac
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any

import anyio
import attrs
import msgspec
from mcp import MCPError
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS

from callboard_statemachine.commands import Answer, Cancel
from callboard_statemachine.events import NULL
from callboard_statemachine.state import State
from callboard_statemachine.table import Decision
from callboard_storage.errors import CallboardError, LogError

from ..._core import requests
from ..._core.board import Board, add_handler, engine_of, setup_of
from ..._core.config import Limits, poll_interval
from ..._core.engine import Engine
from ..._core.errors import BoardClosed, InvalidInput, LimitExceeded, TaskFailed, UnknownTask
from ..._core.handlers import Body, Handler
from ..._core.hosts import Host, Job
from ..._core.telemetry import logger
from ..._core.values import to_json
from ..._core.watching import Watch as Watch
from .callers import Request, owner_of
from .wire import JsonObject, Origin

OUTCOME_PATIENCE = 0.05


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


def _is_visible(state: State) -> bool:
    """Tasks that the application started on the board are its own business."""
    return state.spec.origin != NULL


@attrs.define
class Tasks:
    board: Board
    stamp: JsonObject = attrs.Factory(dict)  # the `_meta` that the SDK adds to every modern result
    fallback_after: float | None = None
    input_closed: bool = False  # requests are being cancelled because stdin ended, not by a client

    # Open or not

    @property
    def limits(self) -> Limits:
        return setup_of(self.board).limits

    def register(self, handler: Handler) -> None:
        add_handler(self.board, handler)

    def unregister(self, name: str) -> None:
        del setup_of(self.board).handlers[name]

    # The open board

    @property
    def _engine(self) -> Engine:
        return engine_of(self.board)

    @property
    def host(self) -> Host:
        return self._engine.host

    @property
    def secret(self) -> bytes:
        return self._engine.log.secret

    @property
    def has_spare_subscriptions(self) -> bool:
        """Optional pushes must leave subscriptions for the requests that wait."""
        return self._engine.subscriptions < self.limits.subscriptions // 2

    def spawn(self, job: Callable[[], Awaitable[None]]) -> Job:
        return self.host.spawn(job, contextvars.copy_context())

    def begin_shutdown(self, *, hurry: bool = False) -> None:
        self._engine.begin_shutdown(hurry=hurry)

    def drained(self) -> Awaitable[None]:
        """Wait until a shutdown has stopped the handlers."""
        return self._engine.drained.wait()

    def sign(self, purpose: str, task: str) -> str:
        """A task's id with a signature, which holds in every process and after a restart."""
        signature = hmac.digest(self.secret, f"{purpose}:{task}".encode(), "sha256")
        return f"{task}.{signature[:8].hex()}"

    def verify(self, purpose: str, signed: str) -> str | None:
        """The id that `sign` was given, or None if it did not make this."""
        task = signed.partition(".")[0]
        fits = signed.isascii() and hmac.compare_digest(signed, self.sign(purpose, task))
        return task if fits else None

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        try:
            with requests.error_policy(self._engine):
                yield
        except CallboardError as error:
            raise as_mcp_error(error) from error

    def poll(self, state: State) -> float:
        engine = self._engine
        handler = engine.handlers.get(state.spec.name)
        config = None if handler is None else handler.config
        return poll_interval(config, engine.now() - state.created_at)

    # Starting

    async def start(
        self,
        name: str,
        arguments: Mapping[str, Any] | None,
        checked: dict[str, Any],
        origin: Origin,
        **options: Any,
    ) -> State:
        """Commit a task. `options` are the other fields of `requests.Start`."""
        engine = self._engine
        handler = engine.handlers[name]
        if origin.result is not None:  # the function will not be called, so nothing is prepared
            handler = attrs.evolve(handler, config=attrs.evolve(handler.config, prepare=None))
        with requests.error_policy(engine):
            start = requests.Start(
                handler=handler,
                arguments=to_json(arguments, "The input", self.limits),
                checked=checked,
                origin=to_json(msgspec.to_builtins(origin), "The request", self.limits),
                **options,
            )
            return await requests.start(engine, start)

    def will_run(self, task: str, body: Body) -> bool:
        """False if a key found an earlier task, or if another process will run it."""
        actor = self._engine.actors.get(task)
        return actor is not None and actor.launch is not None and actor.launch.body == body

    def give_up(self, task: str) -> None:
        """Cancel a task whose caller has gone, without waiting. A shutdown gives up nothing."""
        with contextlib.suppress(BoardClosed):
            if self._engine.shutdown is None and not self.input_closed:
                self._engine.router.submit(task, Cancel(), "client")

    # As the owner of a request

    async def read(self, request: Request, task: str) -> State:
        state = await self._engine.read(task, owner_of(request))
        if not _is_visible(state):
            raise UnknownTask
        return state

    async def get(self, request: Request, task: str) -> State:
        """Like `read`, but wait a moment for an outcome that is already on its way to the disk.

        To reply `working` now would only cost the client another poll.
        """
        engine, state = self._engine, await self.read(request, task)
        actor = engine.actors.get(task)
        if not (state.live and actor and actor.attempt and actor.attempt.outcome):
            return state
        newest, changed = [state], engine.host.waiter()

        def observer(state: State) -> None:
            newest[0] = state
            changed.set()

        engine.router.observe(state, observer)
        try:
            with anyio.move_on_after(OUTCOME_PATIENCE):
                await changed.wait()
        finally:
            engine.router.forget(task, observer)
        return newest[0]

    async def page(self, request: Request, after: str | None, limit: int) -> list[State]:
        owner = owner_of(request)
        return await requests.page(self._engine, owner, None, None, after, limit, _is_visible)

    async def answer(self, request: Request, task: str, responses: Mapping[str, Any]) -> None:
        self._find(request, task)
        await requests.answer(self._engine, task, responses, owner_of(request))

    async def refuse(self, request: Request, task: str, key: str, refusal: JsonObject) -> None:
        """Close a question with the client's error reply, which is raised in the handler."""
        self._find(request, task)
        encoded = to_json(refusal, f"The reply to {key!r}", self.limits)
        await self._engine.router.send(task, Answer({key: encoded}), "client")

    async def cancel(self, request: Request, task: str, grace: float | None = None) -> Decision:
        self._find(request, task)
        return await requests.cancel(self._engine, task, grace, owner_of(request))

    def _find(self, request: Request, task: str) -> None:
        """With no takeover, which could start the handler of a task about to be cancelled."""
        if not _is_visible(self._engine.find(task, owner_of(request))):
            raise UnknownTask

    @contextlib.asynccontextmanager
    async def watch(self, tasks: Iterable[str]) -> AsyncIterator[Watch]:
        """Follow tasks that the caller has been allowed to read."""
        engine = self._engine
        with Watch(engine, [engine.router.read(task) for task in tasks]) as watch:
            yield watch
