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

from callboard_statemachine.events import NULL
from callboard_statemachine.state import State
from callboard_statemachine.table import Decision
from callboard_storage.errors import CallboardError, LogError
from callboard_storage.store import Selection

from ..._core import tasks as core
from ..._core.board import Board, add_handler, setup_of, tasks_of
from ..._core.config import Limits, poll_interval
from ..._core.errors import BoardClosed, InvalidInput, LimitExceeded, TaskFailed, UnknownTask
from ..._core.protocol import Body, Handler, Host, Job, logger
from ..._core.tasks import Watch as Watch
from ..._core.values import secrets_in, to_json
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

    # Starting

    async def start(
        self,
        name: str,
        arguments: Mapping[str, Any] | None,
        checked: dict[str, Any],
        origin: Origin,
        **options: Any,
    ) -> State:
        """Commit a task. `options` are the other fields of `core.Start`."""
        tasks = self._open
        handler = tasks.handlers[name]
        if origin.result is not None:  # the function will not be called, so nothing is prepared
            handler = attrs.evolve(handler, config=attrs.evolve(handler.config, prepare=None))
        with tasks:
            stored = to_json(arguments, "The input", self.limits)
            start = core.Start(
                handler=handler,
                arguments=stored,
                types=secrets_in(checked, stored),
                checked=checked,
                origin=to_json(msgspec.to_builtins(origin), "The request", self.limits),
                **options,
            )
            return await tasks.start(start)

    def will_run(self, task: str, body: Body) -> bool:
        """False if a key found an earlier task, or if another process will run it."""
        return self._open.will_run(task, body)

    def give_up(self, task: str) -> None:
        """Cancel a task whose caller has gone, without waiting. A shutdown gives up nothing."""
        with contextlib.suppress(BoardClosed):
            if not self._open.shutdown.begun and not self.input_closed:
                self._open.give_up(task)

    # As the owner of a request

    async def read(self, request: Request, task: str) -> State:
        state = await self._open.read(task, owner_of(request))
        if not _is_visible(state):
            raise UnknownTask
        return state

    async def get(self, request: Request, task: str) -> State:
        """Like `read`, but wait a moment for an outcome that is already on its way to the disk.

        To reply `working` now would only cost the client another poll.
        """
        tasks, state = self._open, await self.read(request, task)
        if state.live and tasks.ends_soon(task):
            with contextlib.suppress(LimitExceeded), tasks.watch([state]) as watch:
                with anyio.move_on_after(OUTCOME_PATIENCE):
                    state = await watch.next()
                    state = await watch.next() if tasks.ends_soon(task) else state
        return state

    async def page(self, request: Request, after: str | None, limit: int) -> list[State]:
        return await self._open.page(Selection(owner_of(request)), after, limit, _is_visible)

    async def answer(self, request: Request, task: str, responses: Mapping[str, Any]) -> None:
        await self._find(request, task)
        await self._open.answer(task, responses, owner_of(request))

    async def refuse(self, request: Request, task: str, key: str, refusal: JsonObject) -> None:
        """Close a question with the client's error reply, which is raised in the handler."""
        await self._open.refuse(await self._find(request, task), key, refusal)

    async def cancel(self, request: Request, task: str, grace: float | None = None) -> Decision:
        await self._find(request, task)
        return await self._open.cancel(task, grace, owner_of(request))

    async def _find(self, request: Request, task: str) -> State:
        """With no takeover, which could start the handler of a task about to be cancelled."""
        if not _is_visible(state := await self._open.find(task, owner_of(request))):
            raise UnknownTask
        return state

    @contextlib.asynccontextmanager
    async def watch(self, tasks: Iterable[str]) -> AsyncIterator[Watch]:
        """Follow tasks that the caller has been allowed to read."""
        with self._open.watch(await self._open.newest(tasks)) as watch:
            yield watch
