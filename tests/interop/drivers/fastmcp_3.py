"""FastMCP 3. Styles: `tasks` (`task=True`) and `plain`."""

import asyncio
from functools import partial

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from scenario import STYLE, TARGET, URL, answer, cancel_call, outcome, poll, report, run


async def on_question(message, response_type, params, context):
    return answer(message)


async def call_as_task(client, name, arguments):
    task = await client.call_tool(name, arguments, task=True, raise_on_error=False)
    if (await task.wait()).status == "input_required":
        # Awaiting the task only polls, and questions are sent during `tasks/result`.
        await client.get_task_result(task.task_id)
    return await task


async def cancel_task(client):
    task = await client.call_tool("bake", task=True)
    get = partial(client.get_task_status, task.task_id)
    working = await poll(get, lambda seen: seen.statusMessage)
    await task.cancel()
    return {"message": working.statusMessage, "status": (await get()).status}


async def cancel_plain_call(client):
    # Giving up a call tells the server nothing here, and `cancel` needs an id that no call returns.
    request_id = client.session._request_id
    seen = await cancel_call(lambda on: client.call_tool("bake", progress_handler=on))
    await client.cancel(request_id)
    return seen


async def read(start):
    """What a prompt or a resource gives, when it is asked for in this style."""
    if STYLE == "plain":
        return await start()
    task = await start(task=True)
    assert not task.returned_immediately
    return await task


async def main():
    transport = URL or StdioTransport(TARGET[0], TARGET[1:], keep_alive=False)
    async with Client(transport, elicitation_handler=on_question) as client:
        call = partial(client.call_tool, raise_on_error=False)
        if STYLE == "tasks":
            await run(partial(call_as_task, client), partial(cancel_task, client))
        else:
            await run(call, partial(cancel_plain_call, client))
        report(oven=await outcome(call("oven")))

        if not await client.list_prompts():
            return
        prompt = await read(partial(client.get_prompt, "recipe", {"bread": "rye"}))
        [hours] = await read(partial(client.read_resource, "bakery://hours"))
        [price] = await read(partial(client.read_resource, "bakery://prices/rye"))
        report(prompt=prompt.messages[0].content.text, resources=[hours.text, price.text])


asyncio.run(main())
