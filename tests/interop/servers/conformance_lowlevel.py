"""The tools of conformance.py, on the SDK's low-level server."""

import anyio
from conformance import Confirmation, Person, form
from mcp import types
from mcp.server import Server

from callboard import TaskConfig, TaskFailed, current_task
from callboard.mcp import add_tasks

TASKS = {
    "slow_compute": TaskConfig(),
    "failing_job": TaskConfig(mode="required"),
    "protocol_error_job": TaskConfig(),
    "confirm_delete": TaskConfig(),
    "multi_input": TaskConfig(),
    "test_tool_with_task": TaskConfig(mode="required"),
}


def result(text, is_error=False):
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)


async def list_tools(ctx, params):
    tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in ["greet", *TASKS]]
    return types.ListToolsResult(tools=tools)


async def call_tool(ctx, params):
    arguments = params.arguments or {}
    match params.name:
        case "greet":
            return result(f"Hello, {arguments['name']}!")
        case "slow_compute":
            await anyio.sleep(arguments["seconds"])
            return result(f"Computed {arguments.get('label', '')}")
        case "failing_job":
            return result("The job failed.", is_error=True)
        case "protocol_error_job":
            raise TaskFailed("The job broke.")
        case "confirm_delete":
            name = arguments["filename"]
            answer = await current_task().ask(f"Delete {name}?", Confirmation)
            return result(f"Deleted {name}" if answer.confirm else f"Kept {name}")
        case "multi_input":
            answers = await current_task().require_input(
                {"who": form("Who are you?", Person), "sure": form("Are you sure?", Confirmation)}
            )
            who, sure = (answers[key]["content"] for key in ("who", "sure"))
            return result(f"{who['name']} said {sure['confirm']}")
        case "test_tool_with_task":
            return result(f"Hello, {params.input_responses['user_name'].content['name']}!")


async def ask_first(ctx, call_next):
    """The suite wants this question before the task exists, and a tool's own would come after."""
    params = ctx.params or {}
    if params.get("name") != "test_tool_with_task" or params.get("inputResponses"):
        return await call_next(ctx)
    asked = {"user_name": form("What is your name?", Person)}
    return {"resultType": "input_required", "inputRequests": asked}


def build(log):
    server = Server("conformance", on_list_tools=list_tools, on_call_tool=call_tool)
    server.middleware.append(ask_first)
    add_tasks(server, log, tools=TASKS)
    return server
