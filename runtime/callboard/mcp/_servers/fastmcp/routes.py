"""The way from the server that is run, through mounted ones, to the server that has a tool.

FastMCP's extensions hop at the first server. So each server on the way gets a `Hook`, a transform
that sees every look-up of a tool. That comes after the server's middleware, and what it finds is
run inside the server's masking of errors.
"""

import contextvars
import dataclasses
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fastmcp import FastMCP
from fastmcp.resources import Resource, TextResource
from fastmcp.server.transforms import GetResourceNext, GetToolNext, Visibility
from fastmcp.tools import Tool
from fastmcp.utilities.tasks import TaskConfig
from fastmcp.utilities.versions import VersionSpec

from ..._protocol.components import RESOURCE
from ..._protocol.delivery import current_delivery

_tracing = contextvars.ContextVar("tracing", default=False)


class Hop(NamedTuple):
    """A tool as one server on its route has it."""

    server: FastMCP[Any]
    tool: Tool


Route = tuple[Hop, ...]  # the tool's own server is the first, and the one that is run the last
OnLookup = Callable[[FastMCP[Any], str, Tool | None], Awaitable[Tool | None]]


@dataclasses.dataclass
class _Traced(TaskConfig):
    """Mounts and transforms copy a tool but hand on its configuration, so that takes the route."""

    route: Route = ()


class Hook(Visibility):
    """It hides nothing. It is a `Visibility` since adding any other transform empties a cache."""

    def __init__(self, server: FastMCP[Any], on_lookup: OnLookup) -> None:
        super().__init__(True)
        self._server = server
        self._on_lookup = on_lookup

    @classmethod
    def put_last(cls, server: FastMCP[Any], on_lookup: OnLookup) -> None:
        """Each `disable` adds a transform, and none can be moved. An earlier hook does nothing."""
        if not any(isinstance(last, cls) for last in server.transforms[-1:]):
            server.add_transform(cls(server, on_lookup))

    @property
    def _is_newest(self) -> bool:
        return [each for each in self._server.transforms if isinstance(each, Hook)][-1] is self

    async def list_tools(self, tools: Sequence[Tool]) -> Sequence[Tool]:
        if not (_tracing.get() and self._is_newest):
            return tools
        return [self._traced(tool) if tool.task_config.supports_tasks() else tool for tool in tools]

    def _traced(self, tool: Tool) -> Tool:
        route = (*getattr(tool.task_config, "route", ()), Hop(self._server, tool))
        return tool.model_copy(update={"task_config": _Traced(route=route)})

    async def get_tool(
        self, name: str, call_next: GetToolNext, *, version: VersionSpec | None = None
    ) -> Tool | None:
        tool = await call_next(name, version=version)
        return await self._on_lookup(self._server, name, tool) if self._is_newest else tool

    async def get_resource(
        self, uri: str, call_next: GetResourceNext, *, version: VersionSpec | None = None
    ) -> Resource | None:
        """A task's output, while that is being delivered."""
        delivery = current_delivery.get()
        if delivery is None or delivery.method != RESOURCE or not delivery.is_for(uri):
            return await call_next(uri, version=version)

        async def read() -> str:
            return str(delivery.arrive()["contents"][0]["text"])

        output = TextResource.model_validate({"uri": uri, "name": "output", "text": ""})
        return output.model_copy(update={"read": read, "mime_type": "application/json"})


def servers_of(server: FastMCP[Any]) -> Iterator[FastMCP[Any]]:
    """The server, and all that are mounted on it."""
    yield server
    for provider in server.providers:
        # No public name leads from a mount with a namespace to its server.
        for mounted in provider._served_servers():
            yield from servers_of(mounted)


async def trace(root: FastMCP[Any], on_lookup: OnLookup) -> list[tuple[Tool, Route]]:
    """The tools that have `task=`, disabled or not. One that middleware injects has no route."""
    for server in servers_of(root):
        Hook.put_last(server, on_lookup)
    token = _tracing.set(True)
    try:
        found = await root.get_tasks()
    finally:
        _tracing.reset(token)
    tools = [each for each in found if isinstance(each, Tool)]
    return [(tool, getattr(tool.task_config, "route", ())) for tool in tools]
