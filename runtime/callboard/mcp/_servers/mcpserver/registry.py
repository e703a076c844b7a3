"""Which of a server's tools, prompts and resources have `task=`."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from mcp import UriTemplate
from mcp.server.mcpserver import MCPServer

from .... import InvalidInput, TaskConfig, TaskContext
from ...._api.protocol import mentions
from ..._protocol.callers import Request
from ..._protocol.components import RESOURCE
from ..._protocol.resumed import register
from .functions import Function, ServerParts


class Registry:
    """Keeps the board's handlers in step with what the SDK has registered."""

    def __init__(self, parts: ServerParts) -> None:
        self._parts = parts
        self._functions: dict[tuple[str, str], Function] = {}
        self._templates: dict[str, UriTemplate] = {}  # also those with no task, which may hide one

    def __iter__(self) -> Iterator[Function]:
        return iter(self._functions.values())

    @contextlib.contextmanager
    def adding(
        self, method: str, name: str, fn: Callable[..., Any], task: bool | TaskConfig
    ) -> Iterator[Function | None]:
        """Put the handler on the board, unless the SDK refuses the function."""
        if not isinstance(task, bool | TaskConfig):
            raise InvalidInput(f"task= takes True or a TaskConfig, not {task!r}.")
        if method == RESOURCE:
            self._templates[name] = UriTemplate.parse(name)
        if task is False:
            if _takes_task_context(fn):
                raise InvalidInput(f"{name!r} takes a TaskContext, so add task=True to it.")
            yield None
            return
        function = Function(self._parts, method, name, fn, TaskConfig() if task is True else task)
        if (method, name) in self._functions:  # the SDK keeps the first, and warns
            yield function
            return
        register(self._parts.tasks, function, function.resume)
        self._functions[method, name] = function
        try:
            yield function
        except BaseException:
            self.remove(method, name)
            raise

    def remove(self, method: str, name: str) -> None:
        if function := self._functions.pop((method, name), None):
            self._parts.tasks.unregister(function.handler_name)

    def get(self, method: str, name: str) -> Function | None:
        if method == RESOURCE and (method, name) not in self._functions:
            matches = (uri for uri, t in self._templates.items() if t.match(name) is not None)
            return self._functions.get((method, next(matches, "")))
        return self._functions.get((method, name))

    async def find(self, request: Request, method: str, name: str) -> Function | None:
        """Like `get`, but as in the SDK, a resource of that very URI goes before a template."""
        function = self.get(method, name)
        if function is None or function.name == name:
            return function
        static = await MCPServer.list_resources(self._parts.server)
        return None if any(str(each.uri) == name for each in static) else function


def _takes_task_context(fn: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(fn, eval_str=True).parameters.values()
    except Exception:  # from an annotation, which is for the SDK to report
        return False
    return any(mentions(parameter.annotation, TaskContext) for parameter in parameters)
