"""The program that wrote the pinned logs, and that takes their tasks over in the tests."""

import anyio
from mcp.server.mcpserver import Context
from pydantic import BaseModel

from callboard import Board, InputRequired, Result, TaskConfig, TaskContext, TaskFailed
from callboard.mcp import TaskServer

A_CENTURY = 100 * 365 * 86400
KEPT = {"timeout": None, "ttl": A_CENTURY}


class Colour(BaseModel):
    name: str


def open_shop(path):
    """The server, and a list of the steps that it runs."""
    board, steps = Board(path, shutdown_grace=0), []
    server = TaskServer("shop", board=board)

    async def charge(cents: int) -> str:
        steps.append("charge")
        return f"receipt for {cents}"

    @board.task(config=TaskConfig(resume=True, **KEPT))
    async def order(cents: int, task: TaskContext):
        receipt = await task.step("charge", charge, cents, once=True)
        await task.sleep("cool off", 0)
        ship = await task.ask("Ship it? ✈", bool, key="ship")
        return Result({"receipt": receipt, "shipped": ship}, meta={"shop/till": 1})

    @board.task(config=TaskConfig(**KEPT))
    async def engrave(task: TaskContext):
        if task.answers:
            return task.answers["text"]["content"]["value"]
        schema = {"type": "object", "properties": {"value": {"type": "string"}}}
        params = {"message": "Which text?", "requestedSchema": schema}
        return InputRequired({"text": {"method": "elicitation/create", "params": params}})

    @board.task(config=TaskConfig(max_running=1, on_cancel="notify", **KEPT))
    async def pack(forever: bool, task: TaskContext):
        await task.working("packing")
        if forever:
            await anyio.sleep_forever()
        return "packed"

    @board.task(config=TaskConfig(cancel_grace=A_CENTURY, on_cancel="notify", **KEPT))
    async def deliver(task: TaskContext):
        await task.working("on the road")
        await anyio.sleep_forever()

    @board.task(config=TaskConfig(retries=1, **KEPT))
    async def refund(task: TaskContext):
        if task.attempt == 1:
            raise ConnectionError("the bank is down")
        raise TaskFailed("No refunds.", code=4001, data={"policy": 7})

    @board.task(config=TaskConfig(timeout=0.5, ttl=A_CENTURY))
    async def survey(task: TaskContext):
        with anyio.move_on_after(0.1):
            await task.ask("How was it?", str)
        await anyio.sleep_forever()

    @server.tool(task=TaskConfig(resume=True, **KEPT))
    async def paint(thing: str, ctx: Context) -> str:
        answer = await ctx.elicit("Which colour?", Colour)
        return f"a {answer.data.name} {thing}"

    return server, steps
