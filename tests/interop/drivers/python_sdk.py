"""The SDK's own `Client`. Styles: `tasks` (with `TasksClient`), `plain` and `legacy`."""

import asyncio
from functools import partial

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult
from scenario import STYLE, TARGET, URL, answer, cancel_call, outcome, poll, report, run

from callboard.mcp import TasksClient


async def on_question(context, params):
    return ElicitResult(action="accept", content=answer(params.message))


async def cancel_task(tasks):
    get = partial(tasks.get, (task := await tasks.start("bake", {})).id)
    working = await poll(get, lambda seen: seen.message)
    await tasks.cancel(task.id)
    ended = await poll(get, lambda seen: seen.status != "working")
    return {"message": working.message, "status": ended.status}


async def main():
    async with Client(
        URL or StdioServerParameters(command=TARGET[0], args=TARGET[1:]),
        mode="legacy" if STYLE == "legacy" else "auto",
        extensions=[TasksClient()] if STYLE == "tasks" else None,
        elicitation_callback=on_question,
    ) as client:
        call = client.call_tool
        if STYLE == "tasks":
            await run(call, partial(cancel_task, client.extension(TasksClient)))
        else:
            await run(call, lambda: cancel_call(lambda on: call("bake", progress_callback=on)))
        report(oven=await outcome(call("oven")))


asyncio.run(main())
