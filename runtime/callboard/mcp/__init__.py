"""Tasks for servers and clients of the official MCP SDK."""

from ._client import NotATask, RemoteTask, RemoteTasks, TasksClient
from ._servers.mcpserver.server import TaskOptions, TaskServer

__all__ = ["NotATask", "RemoteTask", "RemoteTasks", "TaskOptions", "TaskServer", "TasksClient"]
