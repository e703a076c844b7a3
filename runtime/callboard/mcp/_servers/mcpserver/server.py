"""`TaskServer`: the SDK's server, with `task=` on its tools, prompts and resources."""

from __future__ import annotations

import base64
import contextlib
import functools
import os
import warnings
from collections.abc import (
    AsyncIterator,
    Callable,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

import attrs
from mcp import types
from mcp.server.auth.provider import AccessToken, OAuthAuthorizationServerProvider, TokenVerifier
from mcp.server.auth.settings import AuthSettings
from mcp.server.caching import CacheableMethod, CacheHint
from mcp.server.context import LifespanContextT, ServerMiddleware
from mcp.server.lowlevel.helper_types import ReadResourceContents
from mcp.server.mcpserver import (
    DEFAULT_RESOURCE_SECURITY,
    Context,
    Extension,
    MCPServer,
    MethodBinding,
    RequestStateSecurity,
    ResourceSecurity,
)
from mcp.server.mcpserver.resources import Resource
from mcp.server.mcpserver.tools import Tool
from mcp.server.subscriptions import InMemorySubscriptionBus, SubscriptionBus
from mcp.server.transport_security import DEFAULT_MAX_REQUEST_BODY_SIZE, TransportSecuritySettings
from pydantic import AnyUrl
from starlette.applications import Starlette

from .... import Board, InvalidInput, Task, TaskConfig
from ...._api.protocol import (
    Duration,
    calling_attempt,
    collecting_rarely,
    optional_seconds,
    task_of,
)
from ..._protocol import fallback
from ..._protocol.components import PROMPT, RESOURCE, TOOL
from ..._protocol.delivery import delivery_for
from ..._protocol.methods import bindings
from ..._protocol.middleware import TaskMiddleware
from ..._protocol.tasks import ServedTasks
from ..._protocol.wire import EXTENSION, JsonObject
from ..lifespans import Lifespans
from . import children
from .functions import ServerParts
from .registry import Registry
from .stdio import closing_on_signals

F = TypeVar("F", bound=Callable[..., Any])


@attrs.frozen(kw_only=True)
class TaskOptions:
    """For one `call_tool(task=…)`. The fields mean what they do in `Board.start`."""

    ttl: float | None = attrs.field(default=None, converter=optional_seconds)
    key: str | None = None
    meta: Mapping[str, Any] | None = None


class _Methods(Extension):
    identifier = EXTENSION

    def __init__(self, tasks: ServedTasks) -> None:
        self._tasks = tasks

    def methods(self) -> Sequence[MethodBinding]:
        return [
            method.server_binding(serve, protocol_versions=versions)
            for method, serve, versions in bindings(self._tasks)
        ]


class TaskServer(MCPServer[LifespanContextT]):
    """An `MCPServer` that can run its tools, prompts and resources as durable tasks.

    It takes every argument of `MCPServer`, and opens its board inside the application's lifespan.
    By default `requestState` is sealed with a key kept with the log, so a multi-round-trip call can
    move to another worker or outlive a restart, for as long as its question is open. While `run()`
    serves, the garbage collector runs less often.

    Args:
        board: The path of the log, or a `Board`. Several servers may share one, if the names of
            their task tools differ.
        fallback_after: For clients with no Tasks support. A call that takes longer than this
            returns a short text instead, and two tools are listed to wait for it and to cancel it.
        owner: Names the owner of a caller's tasks. By default that is the token's issuer, client
            and user, or the token itself if it names no user.
    """

    def __init__(
        self,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        instructions: str | None = None,
        website_url: str | None = None,
        icons: list[types.Icon] | None = None,
        version: str = "",
        auth_server_provider: OAuthAuthorizationServerProvider[Any, Any, Any] | None = None,
        token_verifier: TokenVerifier | None = None,
        *,
        board: Board | str | os.PathLike[str],
        fallback_after: Duration | None = None,
        tools: list[Tool] | None = None,
        resources: list[Resource] | None = None,
        extensions: Sequence[Extension] | None = None,
        debug: bool = False,
        log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"] | None = "INFO",
        warn_on_duplicate_resources: bool = True,
        warn_on_duplicate_tools: bool = True,
        warn_on_duplicate_prompts: bool = True,
        dependencies: list[str] | None = None,
        lifespan: (
            Callable[[TaskServer[LifespanContextT]], AbstractAsyncContextManager[LifespanContextT]]
            | None
        ) = None,
        auth: AuthSettings | None = None,
        resource_security: ResourceSecurity = DEFAULT_RESOURCE_SECURITY,
        request_state_security: RequestStateSecurity | None = None,
        cache_hints: Mapping[CacheableMethod, CacheHint] | None = None,
        subscriptions: SubscriptionBus | Literal[False] | None = None,
        middleware: Sequence[ServerMiddleware[Any]] | None = None,
        owner: Callable[[AccessToken], str] | None = None,
    ) -> None:
        self._tasks = ServedTasks.of(board, owner, fallback_after)
        self._tasks.sees_stdin = True
        self.board: Board = self._tasks.board

        entering = None if lifespan is None else functools.partial(lifespan, self)
        self._lifespans = Lifespans(self.board, entering)
        # The bus is made here because a resumed tool's `Context` needs it too.
        bus = subscriptions or InMemorySubscriptionBus()
        parts = ServerParts(self, self._tasks, self._lifespans, bus)
        self._functions = Registry(parts)
        if request_state_security is None:
            # The SDK's own key lasts only as long as its process.
            audience = name or "mcp-server"
            request_state_security = RequestStateSecurity(codec=self._tasks, audience=audience)
        super().__init__(
            name,
            title,
            description,
            instructions,
            website_url,
            icons,
            version,
            auth_server_provider,
            token_verifier,
            tools=tools,
            resources=resources,
            extensions=[_Methods(self._tasks), *(extensions or ())],
            debug=debug,
            log_level=log_level,
            warn_on_duplicate_resources=warn_on_duplicate_resources,
            warn_on_duplicate_tools=warn_on_duplicate_tools,
            warn_on_duplicate_prompts=warn_on_duplicate_prompts,
            dependencies=dependencies,
            lifespan=self._lifespan,
            auth=auth,
            resource_security=resource_security,
            request_state_security=request_state_security,
            cache_hints=cache_hints,
            subscriptions=False if subscriptions is False else bus,
            middleware=middleware,
        )
        methods = TOOL, PROMPT, RESOURCE
        outermost = TaskMiddleware(self._tasks, self._functions.find, self._lifespans.hold, methods)
        outermost.install(self.middleware)
        identity = ("name", "title", "description", "version", "website_url", "icons")
        info = types.Implementation(**{field: getattr(self, field) for field in identity})
        self._tasks.identify(info)
        if fallback_after is not None:
            for each in fallback.DESCRIPTIONS:
                self._add_fallback_tool(each)

    def _add_fallback_tool(self, name: str) -> None:
        async def tool(task_id: str, ctx: Context[Any, Any]) -> Any:
            reply = await fallback.call(self._tasks, ctx.request_context, name, task_id)
            asks = reply.get("resultType") == "input_required"
            return (types.InputRequiredResult if asks else types.CallToolResult)(**reply)

        tool.__name__ = name
        self.add_tool(tool, description=fallback.DESCRIPTIONS[name], structured_output=False)

    # Registering

    def add_tool(
        self,
        fn: Callable[..., Any],
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        annotations: types.ToolAnnotations | None = None,
        icons: list[types.Icon] | None = None,
        meta: dict[str, Any] | None = None,
        structured_output: bool | None = None,
        *,
        task: bool | TaskConfig = False,
    ) -> None:
        """Add a tool. With `task`, each call of it is a task."""
        name = name or fn.__name__
        with self._functions.adding(TOOL, name, fn, task) as function:
            fn = fn if function is None else function.stand_in
            super().add_tool(
                fn, name, title, description, annotations, icons, meta, structured_output
            )
            if function is not None:
                with warnings.catch_warnings(action="ignore"):  # the SDK has just given them
                    function.tool = Tool.from_function(
                        fn, "tool", structured_output=structured_output
                    )

    def tool(
        self,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        annotations: types.ToolAnnotations | None = None,
        icons: list[types.Icon] | None = None,
        meta: dict[str, Any] | None = None,
        structured_output: bool | None = None,
        *,
        task: bool | TaskConfig = False,
    ) -> Callable[[F], F]:
        """Register a tool, as `MCPServer.tool` does. With `task`, each call of it is a task."""
        options = name, title, description, annotations, icons, meta, structured_output
        super().tool(*options)  # for its check of the arguments

        def decorate(fn: F) -> F:
            self.add_tool(fn, *options, task=task)
            return fn

        return decorate

    def prompt(
        self,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        icons: list[types.Icon] | None = None,
        meta: dict[str, Any] | None = None,
        *,
        task: bool | TaskConfig = False,
    ) -> Callable[[F], F]:
        """Register a prompt. With `task`, clients of 2025-11-25 may get it as a task."""
        sdk = super().prompt(name, title, description, icons, meta)
        return self._decorator(PROMPT, name, task, sdk)

    def resource(
        self,
        uri: str,
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        mime_type: str | None = None,
        icons: list[types.Icon] | None = None,
        annotations: types.Annotations | None = None,
        meta: dict[str, Any] | None = None,
        security: ResourceSecurity | None = None,
        task: bool | TaskConfig = False,
    ) -> Callable[[F], F]:
        """Register a resource. With `task`, clients of 2025-11-25 may read it as a task."""
        sdk = super().resource(
            uri,
            name=name,
            title=title,
            description=description,
            mime_type=mime_type,
            icons=icons,
            annotations=annotations,
            meta=meta,
            security=security,
        )
        return self._decorator(RESOURCE, uri, task, sdk)

    def remove_tool(self, name: str) -> None:
        """Remove a tool. Its running tasks go on, but none begins another attempt."""
        super().remove_tool(name)
        self._functions.remove(TOOL, name)

    def remove_prompt(self, name: str) -> None:
        """Remove a prompt. Its running tasks go on, but none begins another attempt."""
        super().remove_prompt(name)
        self._functions.remove(PROMPT, name)

    def _decorator(
        self, method: str, name: str | None, task: bool | TaskConfig, sdk: Callable[[Any], Any]
    ) -> Callable[[F], F]:
        def decorate(fn: F) -> F:
            with self._functions.adding(method, name or fn.__name__, fn, task) as function:
                sdk(fn if function is None else function.stand_in)
            return fn

        return decorate

    # Calling

    @overload
    async def call_tool(
        self,
        name: str,
        arguments: dict[str, Any],
        context: Context[Any, Any] | None = None,
        *,
        task: Literal[False] = False,
    ) -> types.CallToolResult | types.InputRequiredResult: ...

    @overload
    async def call_tool(
        self,
        name: str,
        arguments: dict[str, Any],
        context: Context[Any, Any] | None = None,
        *,
        task: Literal[True] | TaskOptions,
    ) -> Task: ...

    @overload
    async def call_tool(
        self,
        name: str,
        arguments: dict[str, Any],
        context: Context[Any, Any] | None = None,
        *,
        task: bool | TaskOptions,
    ) -> types.CallToolResult | types.InputRequiredResult | Task: ...

    async def call_tool(
        self,
        name: str,
        arguments: dict[str, Any],
        context: Context[Any, Any] | None = None,
        *,
        task: bool | TaskOptions = False,
    ) -> types.CallToolResult | types.InputRequiredResult | Task:
        """Call a tool and return its result, or with `task` start it and return the `Task`.

        Started from within a task on the same board, it is that task's child. On another board it
        has the owner and no parent. Like the SDK's own `call_tool`, this passes through no
        middleware. Bad arguments raise `ToolError`. Starting a tool that has no `task=`, or has a
        resolver that asks, raises `InvalidInput`.

        Without `task`, a tool that takes a `TaskContext` shares the caller's task, or gets its own
        if the caller has none.
        """
        if not isinstance(task, bool | TaskOptions):
            raise InvalidInput(f"task= takes True or a TaskOptions here, not {task!r}.")
        if not task and (stored := self._delivered(TOOL, name)) is not None:
            return types.CallToolResult.model_validate(stored)
        function = self._functions.get(TOOL, name)
        if task:
            if function is None:
                raise InvalidInput(f"There is no tool named {name!r} with task= on this server.")
            options = attrs.asdict(TaskOptions() if task is True else task, recurse=False)
            return task_of(await children.start(function, arguments, context, options))
        call = functools.partial(super().call_tool, name, arguments, context)
        if function is None:
            return await call()
        if function.needs_task and calling_attempt() is None and function.awaiting_run() is None:
            return await children.run_to_the_end(function, arguments, context)
        return await function.around(call, arguments, context)

    async def get_prompt(
        self,
        name: str,
        arguments: dict[str, Any] | None = None,
        context: Context[Any, Any] | None = None,
    ) -> types.GetPromptResult | types.InputRequiredResult:
        """Get a prompt, as `MCPServer.get_prompt` does."""
        if (stored := self._delivered(PROMPT, name)) is not None:
            return types.GetPromptResult.model_validate(stored)
        call = functools.partial(super().get_prompt, name, arguments, context)
        if (function := self._functions.get(PROMPT, name)) is None:
            return await call()
        return await function.around(call, arguments or {}, context)

    async def read_resource(
        self, uri: AnyUrl | str, context: Context[Any, Any] | None = None
    ) -> Iterable[ReadResourceContents] | types.InputRequiredResult:
        """Read a resource, as `MCPServer.read_resource` does."""
        if (stored := self._delivered(RESOURCE, str(uri))) is not None:
            return [_contents(each) for each in stored["contents"]]
        call = functools.partial(super().read_resource, uri, context)
        if (function := self._functions.get(RESOURCE, str(uri))) is None:
            return await call()
        return await function.around(call, {"uri": str(uri)}, context)

    def _delivered(self, method: str, name: str) -> JsonObject | None:
        """The stored result, if this call only delivers one."""
        if (delivery := delivery_for(self._tasks, method)) is None:
            return None
        if delivery.is_for(name):
            return delivery.arrive()
        if self._functions.get(method, name) is not None:
            raise delivery.withheld()
        return None

    # Running

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[Any]:
        tasks = self._tasks
        async with tasks.serving(self._lifespans.enter(), lambda: tasks.input_closed) as state:
            yield state

    if not TYPE_CHECKING:  # type checkers keep the SDK's overloads

        @functools.wraps(MCPServer.run)
        def run(self, *args, **options):
            with collecting_rarely():  # here, and only here, the process is the server's
                super().run(*args, **options)

    async def run_stdio_async(self) -> None:
        """Serve over stdio until stdin closes, or SIGTERM or Ctrl-C arrives."""
        async with closing_on_signals(self._tasks):
            await super().run_stdio_async()

    def sse_app(
        self,
        *,
        sse_path: str = "/sse",
        message_path: str = "/messages/",
        max_request_body_size: int = DEFAULT_MAX_REQUEST_BODY_SIZE,
        transport_security: TransportSecuritySettings | None = None,
        host: str = "127.0.0.1",
    ) -> Starlette:
        """The SDK's SSE app, which keeps the board open between connections."""

        @contextlib.asynccontextmanager
        async def board_open(_: object) -> AsyncIterator[None]:
            async with self.board:
                yield

        app = super().sse_app(
            sse_path=sse_path,
            message_path=message_path,
            max_request_body_size=max_request_body_size,
            transport_security=transport_security,
            host=host,
        )
        app.router.lifespan_context = board_open
        return app


def _contents(stored: JsonObject) -> ReadResourceContents:
    content = stored["text"] if "text" in stored else base64.b64decode(stored["blob"])
    return ReadResourceContents(content, stored.get("mimeType"), stored.get("_meta"))
