"""Any kind of server: `python -m tests.processes.mcp_adapter_server LOG ADAPTER [PORT]`."""

import sys

import anyio

from callboard import Board, current_task
from tests.mcp.adapters import ADAPTERS

from .journal import Journal

log, name, *port = sys.argv[1:]
adapter, journal = ADAPTERS[name], Journal(log)


async def order():
    task = current_task()
    await task.step("charge", journal.note, task, "charged")
    return f"{await adapter.elicit('Bread?')} with {await adapter.elicit('Topping?')}"


async def work():
    journal.note(current_task(), "began")
    while not journal.released():
        await anyio.sleep(0.01)
    return "done"


served = adapter(
    Board(log, shutdown_grace=0 if port else 60), {tool: {"resume": True} for tool in (order, work)}
)
if port:
    served.run_http(int(*port))
else:
    anyio.run(served.run_stdio)
