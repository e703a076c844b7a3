"""The board as MCP clients may use it: always as an owner, and with errors fit for the wire."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import anyio
import attrs
from mcp import MCPError
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS

from callboard_statemachine.commands import Answer
from callboard_statemachine.events import NULL
from callboard_statemachine.state import State
from callboard_statemachine.table import Decision
from callboard_storage.errors import CallboardError, LogError

from .._core import requests
from .._core.board import Board, engine_of
from .._core.config import poll_interval
from .._core.engine import Engine
from .._core.errors import InvalidInput, LimitExceeded, TaskFailed, UnknownTask
from .._core.telemetry import logger
from .._core.values import to_json
from ._callers import current_owner
from ._wire import JsonObject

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


def is_visible(state: State) -> bool:
    """Tasks that the application started on the board are its own business."""
    return state.spec.origin != NULL


@attrs.define
class Desk:
    board: Board
    stamp: JsonObject = attrs.Factory(dict)  # the `_meta` that the SDK adds to every modern result
    fallback_after: float | None = None
    input_closed: bool = False  # requests are being cancelled because stdin ended, not by a client

    @property
    def engine(self) -> Engine:
        return engine_of(self.board)

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        try:
            with requests.error_policy(self.engine):
                yield
        except CallboardError as error:
            raise as_mcp_error(error) from error

    def poll(self, state: State) -> float:
        engine = self.engine
        handler = engine.handlers.get(state.spec.name)
        config = None if handler is None else handler.config
        return poll_interval(config, engine.now() - state.created_at)

    async def read(self, task: str) -> State:
        state = await self.engine.read(task, current_owner())
        if not is_visible(state):
            raise UnknownTask
        return state

    async def get(self, task: str) -> State:
        """Like `read`, but wait a moment for an outcome that is already on its way to the disk.

        To reply `working` now would only cost the client another poll.
        """
        engine, state = self.engine, await self.read(task)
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

    def find(self, task: str) -> State:
        state = self.engine.find(task, current_owner())
        if not is_visible(state):
            raise UnknownTask
        return state

    async def answer(self, task: str, responses: Mapping[str, Any]) -> None:
        self.find(task)
        await requests.answer(self.engine, task, responses, current_owner())

    async def refuse(self, task: str, key: str, refusal: JsonObject) -> None:
        """Close a question with the client's error reply, which is raised in the handler."""
        self.find(task)
        encoded = to_json(refusal, f"The reply to {key!r}", self.engine.limits)
        await self.engine.router.send(task, Answer({key: encoded}), "client")

    async def cancel(self, task: str, grace: float | None = None) -> Decision:
        self.find(task)
        return await requests.cancel(self.engine, task, grace, current_owner())
