"""The two tools with which a model can follow a task when its client has no Tasks support."""

from ... import UnknownTask
from . import wire
from .callers import Request
from .components import TOOL
from .tasks import ServedTasks
from .waiting import CANCEL_TOOL, WAIT_TOOL, wait_in_call
from .wire import JsonObject

DESCRIPTIONS = {
    WAIT_TOOL: "Wait for a running task and return its result. Call it again if it still runs.",
    CANCEL_TOOL: "Ask a running task to stop.",
}
SCHEMA = {"type": "object", "properties": {"task_id": {"type": "string"}}, "required": ["task_id"]}


async def call(tasks: ServedTasks, request: Request, name: str, task: object) -> JsonObject:
    """The result of one of the two, or the questions of the task that it waits for."""

    def saying(text: str, *, failed: bool = True) -> JsonObject:
        result = {"content": [{"type": "text", "text": text}], "isError": failed}
        return wire.in_revision(result, request.protocol_version, {})

    if not isinstance(task, str):
        return saying("task_id must be the id of a task.")
    with tasks.errors():
        try:
            if name == CANCEL_TOOL:
                state = (await tasks.cancel(request, await tasks.find(request, task))).state
                said = "was asked to stop" if state.live else f"is {state.status}"
                return saying(f"The task {said}.", failed=False)
            origin = wire.origin_of(await tasks.read(request, task))
            if origin is not None and origin.method != TOOL:
                return saying(f"Task {task} is not a call of a tool.")
            return await wait_in_call(tasks, request, task, tasks.fallback_after)
        except UnknownTask as error:
            return saying(str(error))
