"""A task with no request behind it: it was resumed, or started by another process or the board."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from mcp.server.auth.middleware.auth_context import auth_context_var
from mcp.types import InputRequiredResult

from callboard_statemachine.events import NULL, Json

from ..._core.config import Limits, TaskConfig
from ..._core.protocol import Handler, InputRequired, Result, Round, log
from ..._core.values import Returns, Stored, from_json, to_json
from .channel import unanswered_resolver
from .components import Component
from .runs import Attempt, Call, Run
from .tasks import Tasks
from .wire import REVISION_2026, Origin, origin_of

# Takes recorded arguments to the function with no request, and returns the MCP result.
Resume = Callable[[Run, dict[str, Any]], Awaitable[Any]]


def outlives(config: TaskConfig) -> bool:
    """Whether its tasks are meant to run with no request behind them."""
    return bool(config.resume or config.retries or config.queue or config.on_cancel == "unwind")


def register(tasks: Tasks, component: Component, resume: Resume) -> None:
    """Give the board a handler, with which any process can run the component's tasks."""

    async def body(attempt: Attempt) -> object:
        return await ResumedRun(tasks, component, attempt).body(resume)

    name, config = component.handler_name, component.config
    tasks.register(
        Handler(
            name, config, component.check, body, component.threaded, component.fn, returns=_Reply()
        )
    )


class _Reply(Returns):
    """MCP has a tool's value twice, as text and as structured content. Each may be as large."""

    def __init__(self) -> None: ...

    def dump(self, value: Any, limits: Limits) -> Stored:
        parts = {key: to_json(part, "The result", limits) for key, part in value.items()}
        return Stored(Json(msgspec.json.encode(parts)))

    def load(self, stored: Stored) -> Any:
        return from_json(stored.json)


class _AnotherRound(BaseException):
    """Leaves the server's conversion of results, which has no part in a round of questions."""


class ResumedRun(Run):
    """The chain is the server's own part alone, and runs in the handler's job, once per attempt."""

    def __init__(self, tasks: Tasks, component: Component, attempt: Attempt) -> None:
        origin = origin_of(attempt.state) or Origin(
            component.method, REVISION_2026, wrapped=component.wrapped
        )
        super().__init__(tasks, component, origin, None)
        self._attempt = attempt
        self._returned = False
        self._round: Round | InputRequired | None = None

    async def enter(self, call: Call) -> Any:
        self.entered = True
        try:
            value = await self._call(self._attempt, call)
        except Exception as error:
            self._raise_in_chain(error)
        if isinstance(value, Round | InputRequired):
            self._round = value
            raise _AnotherRound
        self._returned = True
        return value

    async def body(self, resume: Resume) -> object:
        if (result := self.origin.result) is not None:
            return Result(result, meta=result.get("_meta"))
        auth_context_var.set(None)  # the board may have been opened by some caller's connection
        state = self._attempt.state
        if state.spec.origin != NULL and self.component.has_middleware:
            log(logging.WARNING, state, "runs with no middleware or interceptors.")
        await self._run_chain(lambda: resume(self, from_json(state.spec.arguments)))
        if self._round is not None:
            return self._round
        if not self.entered and isinstance(self._output, InputRequiredResult):
            raise unanswered_resolver()
        return self._outcome(final=self._returned)  # as in a first run
