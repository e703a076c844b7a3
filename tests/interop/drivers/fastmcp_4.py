"""FastMCP 4. Styles: `tasks` (with `fastmcp_tasks` imported) and `plain`."""

import asyncio
from functools import partial

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from scenario import STYLE, TARGET, URL, answer, cancel_call, outcome, poll, report, run

if STYLE == "tasks":
    from fastmcp_tasks import call_tool_task  # The import turns tasks on for every client.


async def on_question(message, response_type, params, context):
    return answer(message)


async def cancel_task(client):
    task = await call_tool_task(client, "bake")
    working = await poll(task.status, lambda seen: seen.status_message)
    await task.cancel()
    return {"message": working.status_message, "status": (await task.wait()).status}


async def main():
    transport = URL or StdioTransport(TARGET[0], TARGET[1:], keep_alive=False)
    async with Client(transport, elicitation_handler=on_question) as client:
        call = partial(client.call_tool, raise_on_error=False)
        if STYLE == "tasks":
            await run(call, partial(cancel_task, client))
        else:
            await run(call, lambda: cancel_call(lambda on: call("bake", progress_handler=on)))
        report(oven=await outcome(call("oven")))

        if not await client.list_prompts():
            return
        prompt = await client.get_prompt("recipe", {"bread": "rye"})
        [hours] = await client.read_resource("bakery://hours")
        [price] = await client.read_resource("bakery://prices/rye")
        report(prompt=prompt.messages[0].content.text, resources=[hours.text, price.text])


asyncio.run(main())
