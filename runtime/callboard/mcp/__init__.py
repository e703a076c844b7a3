"""Tasks for servers and clients of the official MCP SDK."""

from .._requirements import require as _require

# The SDK's middleware API is provisional and may change with a minor release.
_require("callboard.mcp", "mcp", "2.4.1", "2.5", install="mcp>=2.4.1,<2.5")

from ._client import NotATask, RemoteTask, RemoteTasks, TasksClient
from ._servers.lowlevel import add_tasks
from ._servers.mcpserver.server import TaskOptions, TaskServer

__all__ = [
    "NotATask",
    "RemoteTask",
    "RemoteTasks",
    "TaskOptions",
    "TaskServer",
    "TasksClient",
    "add_tasks",
]
