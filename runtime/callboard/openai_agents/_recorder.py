"""Steps for the application's code, which keep what it changed in the run's context and usage."""

import copy
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

import pydantic
import pydantic_core
from agents import RunContextWrapper, Usage

from .._agents import Run
from ._context import Changes

Work: TypeAlias = Callable[[], Awaitable[Any]]

USAGE = pydantic.TypeAdapter(Usage)


class Recorder:
    run: Run  # once nothing has been refused

    def __init__(self, changes: Changes) -> None:
        self._changes = changes

    async def record(
        self, step: Callable[[Work], Awaitable[Any]], wrapper: RunContextWrapper[Any], work: Work
    ) -> Any:
        """Do `work` in `step`. `wrapper` is the one that it uses, and that nothing else does."""
        usage, replayed = wrapper.usage, True

        async def work_and_effects() -> dict[str, Any]:
            nonlocal replayed
            replayed, meter = False, _Meter(usage)
            wrapper.usage = meter
            try:
                record = {"output": await work()}
            finally:
                wrapper.usage = usage
            if changes := self._changes.take():
                record["context"] = changes
            if meter.added != Usage():
                record["usage"] = USAGE.dump_python(meter.added, mode="json")
            return record

        record = await step(work_and_effects)
        if replayed and "context" in record:
            self._changes.apply(record["context"])
        if "usage" in record:
            usage.add(USAGE.validate_python(record["usage"]))
        return record["output"]

    async def call(
        self, what: str, fn: Callable[..., Any], wrapper: RunContextWrapper[Any], *args: Any
    ) -> Any:
        """A callback as a step. Those for a tool call are named after it, since calls overlap."""
        if call_id := getattr(wrapper, "tool_call_id", None):
            what = f"{what} {call_id}"
        step = functools.partial(self.run.task.step, self.run.step_name(what))
        own = copy.copy(wrapper)
        return await self.record(step, own, lambda: result_of(fn, own, *args))


async def result_of(fn: Callable[..., Any], *args: Any) -> Any:
    result = fn(*args)
    return await result if inspect.isawaitable(result) else result


def recordable(value: object) -> object:
    """A value with no JSON form becomes the text that the SDK would have given the model."""
    try:
        pydantic_core.to_json(value, bytes_mode="base64")
    except ValueError:
        return str(value)
    return value


class _Meter(Usage):
    """Reads as the run's usage, and knows how much one step has added to that."""

    def __init__(self, usage: Usage) -> None:
        vars(self).update(vars(usage), request_usage_entries=list(usage.request_usage_entries))
        self.added = Usage()

    def add(self, other: Usage) -> None:
        super().add(other)
        self.added.add(other)
