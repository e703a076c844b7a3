"""The two tools with which a model can follow a task when its client has no Tasks support."""

from collections.abc import Callable
from typing import Any

from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult

from .... import UnknownTask
from ..._protocol.components import TOOL
from ..._protocol.tasks import ServedTasks
from ..._protocol.waiting import wait_in_call
from ..._protocol.wire import origin_of


def fallback_tools(tasks: ServedTasks) -> tuple[Callable[..., Any], Callable[..., Any]]:
    async def wait_for_task(
        task_id: str, ctx: Context[Any, Any]
    ) -> CallToolResult | InputRequiredResult:
        """Wait for a running task and return its result. Call it again if it still runs."""
        with tasks.errors():
            try:
                origin = origin_of(await tasks.read(ctx.request_context, task_id))
                if origin is not None and origin.method != TOOL:
                    raise ToolError(f"Task {task_id} is not a call of a tool.")
                reply = await wait_in_call(
                    tasks, ctx.request_context, task_id, tasks.fallback_after
                )
            except UnknownTask as error:
                raise ToolError(str(error)) from None
        if reply.get("resultType") == "input_required":
            return InputRequiredResult.model_validate(reply)
        return CallToolResult.model_validate(reply)

    async def cancel_task(task_id: str, ctx: Context[Any, Any]) -> CallToolResult:
        """Ask a running task to stop."""
        with tasks.errors():
            try:
                found = await tasks.find(ctx.request_context, task_id)
                state = (await tasks.cancel(ctx.request_context, found)).state
            except UnknownTask as error:
                raise ToolError(str(error)) from None
        text = "The task was asked to stop." if state.live else f"The task is {state.status}."
        return CallToolResult.model_validate({"content": [{"type": "text", "text": text}]})

    return wait_for_task, cancel_task
