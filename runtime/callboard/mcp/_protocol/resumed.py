"""A task with no request behind it: it was resumed, or started by another process or the board."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from mcp.types import InputRequiredResult

from ... import Limits, Result
from ..._api.protocol import Again, Attempt, Handler, Json, Returns, Stored, from_json, to_json
from .callers import act_for
from .channel import unanswered_resolver
from .components import Component
from .runs import ChainRun, Invocation
from .tasks import ServedTasks
from .wire import REVISION_2026, Origin, TaskEnd, origin_of

# Takes recorded arguments to the function with no request, and returns the MCP result.
Resume = Callable[[ChainRun, dict[str, Any]], Awaitable[Any]]


def register(tasks: ServedTasks, component: Component, resume: Resume) -> None:
    """Give the board a handler, with which any process can run the component's tasks."""

    async def body(attempt: Attempt) -> object:
        return await ResumedRun(tasks, component, attempt).body(resume)

    name, config = component.handler_name, component.config
    check, threaded = component.check, component.threaded
    handler = Handler(name, config, check, body, threaded, component.fn, returns=_Reply())
    tasks.register(component, handler)


class _Reply(Returns):
    """MCP has a tool's value twice, as text and as structured content. Each may be as large."""

    def __init__(self) -> None: ...

    def dump(self, value: Any, limits: Limits) -> Stored:
        result = value.result or {}
        parts = {key: to_json(part, "The result", limits) for key, part in result.items()}
        marks = {name: True for name in ("filtered", "returned") if getattr(value, name)}
        return Stored(Json(msgspec.json.encode(parts)), to_json(marks or None, "Marks", limits))

    def load(self, stored: Stored) -> Any:
        return from_json(stored.json)


class _AnotherRound(BaseException):
    """Leaves the server's conversion of results, when the function is to be called again."""


class ResumedRun(ChainRun):
    """The chain is the server's own part alone, and runs in the handler's job, once per attempt."""

    def __init__(self, tasks: ServedTasks, component: Component, attempt: Attempt) -> None:
        origin = origin_of(attempt.state) or Origin(
            component.method, REVISION_2026, wrapped=component.wrapped
        )
        super().__init__(tasks, component, origin, None)
        self._attempt = attempt
        self._returned = False
        self._round: Again | None = None

    async def enter(self, call: Invocation) -> Any:
        self.entered = True
        try:
            value = await self._call(self._attempt, call)
        except Exception as error:
            self.raise_in_chain(error)
        if isinstance(value, Again):
            self._round = value
            raise _AnotherRound
        self._returned = True
        return value

    async def body(self, resume: Resume) -> object:
        if (result := self.origin.result) is not None:
            return Result(TaskEnd(result, filtered=True), meta=result.get("_meta"))
        state = self._attempt.state
        act_for(state.spec.owner)
        await self._run_chain(lambda: resume(self, from_json(state.spec.arguments)))
        if self._round is not None:
            return self._round
        if not self.entered and isinstance(self._output, InputRequiredResult):
            raise unanswered_resolver()
        return self._outcome(final=self._returned)  # as in a first run
