"""An MCP server on PostgreSQL: `python -m tests.postgres.processes.mcp_replica LOG PORT`."""

import os
import sys

from callboard import Board, TaskConfig, TaskContext
from callboard.mcp import TaskServer
from tests.processes.journal import Journal

log, port = sys.argv[1:]
journal = Journal(log)
board = Board(os.environ["TASKS_URL"], shutdown_grace=0.5)
server = TaskServer("test", board=board, log_level="WARNING")


@server.tool(task=TaskConfig(resume=True))
async def order(n: int, task: TaskContext) -> int:
    await task.step("charge", journal.note, task, "charged")
    more = await task.ask("How many more?", int)
    await task.sleep("pack", 0.05)
    return n + more


server.run("streamable-http", port=int(port))
