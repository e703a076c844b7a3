"""A real MCP server: `python -m tests.processes.mcp_server LOG HOW GRACE [PORT]`."""

import contextlib
import multiprocessing
import signal
import sys
import time
from types import SimpleNamespace
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, Resolve
from pydantic import BaseModel

from callboard import Board, Result, TaskConfig, TaskContext
from callboard.mcp import TaskServer

from .journal import Journal

log, how, grace, *port = sys.argv[1:]
journal = Journal(log)
LIFESPAN = SimpleNamespace(id="lifespan", attempt=0)
RESUME = TaskConfig(resume=True)


@contextlib.asynccontextmanager
async def lifespan(server):
    pool = SimpleNamespace(state="open")
    journal.note(LIFESPAN, "opened")
    try:
        yield pool
    finally:
        await anyio.sleep(0)  # cleanup that has been cancelled gets no further
        pool.state = "closed"
        journal.note(LIFESPAN, "closed")


board = Board(log, shutdown_grace=float(grace))
server = TaskServer("test", board=board, lifespan=lifespan, log_level="WARNING")


class Name(BaseModel):
    name: str


def who() -> Elicit[Name]:
    return Elicit("Who?", Name)


@server.tool(task=RESUME)
async def work(task: TaskContext, ctx: Context) -> str:
    journal.note(task, "began")
    try:
        while not journal.released():
            await anyio.sleep(0.01)
    except anyio.get_cancelled_exc_class():
        journal.note(task, f"unwound with the pool {ctx.request_context.lifespan_context.state}")
        raise
    return "done"


@server.tool(task=RESUME)
async def order(task: TaskContext) -> bool:
    await task.step("charge", journal.note, task, "charged")
    return await task.ask("Ship it?", bool)


@server.tool(task=RESUME)
async def introduce(first: Annotated[Name, Resolve(who)], ctx: Context) -> str:
    second = await ctx.elicit("To whom?", Name)
    pool = ctx.request_context.lifespan_context
    return f"{first.name} met {second.data.name} with the pool {pool.state}"


@server.tool(task=True)
async def receipt() -> str:
    return Result("paid", meta={"shop/receipt": {"lines": [1, None, "é"]}})


def idle(ready):
    # A handler in Python would miss a signal just before the sleep. Here it always does.
    if inherited := callable(signal.getsignal(signal.SIGTERM)):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    ready.set()
    time.sleep(0 if inherited else 120)


@server.tool(task=True)
def terminate_a_worker() -> int:
    forking = multiprocessing.get_context("fork")
    worker = forking.Process(target=idle, args=[ready := forking.Event()])
    worker.start()
    ready.wait()
    worker.terminate()
    worker.join()
    return worker.exitcode


async def serve_inside_the_board():
    async with board:
        await server.run_streamable_http_async(port=int(*port))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    match how:
        case "asyncio" | "trio":
            anyio.run(server.run_stdio_async, backend=how)
        case "inside the board":
            anyio.run(serve_inside_the_board)
        case _:
            server.run(how, port=int(*port))
