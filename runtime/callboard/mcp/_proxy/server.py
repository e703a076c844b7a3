"""The server that the proxy's clients see."""

import contextlib
import functools
from collections.abc import AsyncIterator, Iterator
from typing import Any

import anyio
from mcp import ConnectionClosedError, MCPError, types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult
from mcp.server.subscriptions import ListenHandler

from ... import InvalidInput
from ..._api.protocol import logger
from .._protocol.callers import Request
from .._protocol.components import TOOL
from .._protocol.fallback import DESCRIPTIONS
from .._protocol.tasks import ServedTasks
from .._protocol.wire import EXTENSION, JsonObject, dump, is_modern
from .._servers.lifespans import Lifespans
from .._servers.lowlevel import install
from .calls import ProxiedTool, Rules, call_tool, matches
from .connection import UpstreamError
from .links import Link, asking
from .upstream import Upstream, exchange, session_of

MOST_UNLISTED = 1000  # names of tools that clients have called, and the upstream does not list

_LISTS = "tools/list", "prompts/list", "resources/list", "resources/templates/list"
_CACHEABLE = *_LISTS, "resources/read"
_PASSED = *_LISTS, "prompts/get", "completion/complete"


class Proxy:
    def __init__(self, upstream: Upstream, tasks: ServedTasks, rules: Rules) -> None:
        self.upstream = upstream
        self.tasks = tasks
        self._rules = rules
        self._unlisted = 0
        self.tried = False  # to reach the upstream
        self.failure: UpstreamError | None = None  # of the first try
        self.failed = anyio.Event()
        self._info: JsonObject | None = None
        tasks.suffix = f"@{upstream.target.digest}"

        self.server = server = Server[Any]("proxy", get_tool_input_schema=lambda name: None)
        self._call = functools.partial(call_tool, upstream, rules)
        self._listen_to_bus = ListenHandler(upstream.bus)
        add = server.add_request_handler
        add(TOOL, types.CallToolRequestParams, self._call)
        for method in _PASSED:
            add(method, types.PaginatedRequestParams, self._pass)
        add("resources/read", types.ReadResourceRequestParams, self._pass)
        add("resources/subscribe", types.SubscribeRequestParams, self._subscribe)
        add("resources/unsubscribe", types.UnsubscribeRequestParams, self._unsubscribe)
        add("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen)
        add("logging/setLevel", types.SetLevelRequestParams, self._set_level)
        self._lifespans = Lifespans(tasks.board, None)
        install(server, tasks, self._lifespans, self._find)
        server.middleware.insert(0, self._outermost)
        opening = server.lifespan

        @contextlib.asynccontextmanager
        async def lifespan(_: object) -> AsyncIterator[Any]:
            async with opening(server) as state:
                await self._take_up_tasks()
                yield state

        server.lifespan = lifespan

    async def check(self) -> None:
        """Find out whether the upstream works, unless a client has. Raises `UpstreamError`."""
        if not self.tried:
            await self._meet(link := self.upstream.link_for(False, {}))
            if not link.sessions:
                link.close()
        if self.failure is not None:
            raise self.failure

    async def _meet(self, link: Link) -> JsonObject:
        """What the upstream says of itself. The proxy goes by its name."""
        self.tried = True
        try:
            connection = await link.connection()
            if self._info is None:
                self._info = connection.info
                said = connection.info.get("serverInfo") or {}
                info = types.Implementation.model_validate({"name": "proxy", "version": ""} | said)
                for field in types.Implementation.model_fields:
                    setattr(self.server, field, getattr(info, field))
                self.tasks.identify(info)
        except UpstreamError as error:
            if self._info is None:
                self.failure = error
                self.failed.set()
            raise
        return connection.info

    # Tools

    async def _take_up_tasks(self) -> None:
        """A task that an earlier run left needs its handler, whether or not a client comes."""
        for name in await self.tasks.names_of_live_tasks():
            self._tool(name.removesuffix(self.tasks.suffix), None)

    def _tool(self, name: str, listed: JsonObject | None) -> ProxiedTool:
        config, tasks = self._rules.config(name, listed), self.tasks
        tool = tasks.components.get(name + tasks.suffix)
        if not isinstance(tool, ProxiedTool) or tool.config is not config:
            tool = ProxiedTool(name, config, self.server, self._call, self._lifespans, ())
            tool.handler_name += tasks.suffix
            tool.needs_approval = self._rules.needs_approval(name)
            tool.register(tasks)
        tool.schema = (listed or {}).get("inputSchema") or tool.schema
        return tool

    async def _find(self, request: Request, method: str, name: str) -> ProxiedTool | None:
        if self.tasks.fallback_after is not None and name in DESCRIPTIONS:
            return None
        known = self.tasks.components.get(name + self.tasks.suffix)
        if request.method != TOOL:  # a list, whose tools `_pass` has just seen
            return known if isinstance(known, ProxiedTool) else None
        listed = await self.upstream.link(request).tool(name)
        if listed is None:
            self._unlisted += known is None
            # An unlisted name may be another for a tool that needs approval.
            if self._rules.approve or (known is None and self._unlisted > MOST_UNLISTED):
                raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {name}")
        try:
            return self._tool(name, listed)
        except InvalidInput as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None

    # All else

    async def _outermost(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        with _as_protocol_errors():
            if ctx.request_id is None:
                await call_next(ctx)
                await self._notified(ctx)
                return None
            if ctx.method in ("initialize", "server/discover"):
                return await self._introduce(ctx, call_next)
            if self._info is None and ctx.method != "ping":
                await self._meet(self.upstream.link(ctx))
            if self.server.get_request_handler(ctx.method) is None:
                return await self._pass(ctx, None)
            return await call_next(ctx)

    async def _notified(self, request: Request) -> None:
        if request.method == "notifications/initialized":
            self.upstream.link(request).greet(session_of(request), request)
        elif request.method == "notifications/roots/list_changed":
            await self.upstream.link(request).notify(request.method)

    async def _introduce(self, request: Request, call_next: CallNext) -> JsonObject:
        if request.request is not None:  # over HTTP, a client has no session yet to be known by
            info = self._info or {}
        elif request.method == "initialize":
            hello = types.InitializeRequestParams.model_validate(request.params or {})
            said = dump(hello.capabilities), dump(hello.client_info)
            info = await self._meet(self.upstream.link_for(False, *said))
        else:
            info = await self._meet(self.upstream.link(request))
        result = dump(await call_next(request))
        theirs, ours = dict(info.get("capabilities") or {}), result["capabilities"]
        theirs.pop("tasks", None)
        if request.method == "initialize":
            result["serverInfo"] = dump(self.server.server_info)
            theirs |= {"tasks": ours["tasks"]} if "tasks" in ours else {}
        else:
            theirs["extensions"] = {**theirs.get("extensions", {}), EXTENSION: {}}
        result |= {"instructions": info["instructions"]} if info.get("instructions") else {}
        return result | {"capabilities": theirs}

    async def _pass(self, request: Request, _: object) -> JsonObject:
        modern, params = is_modern(request.protocol_version), dict(request.params or {})
        ask = None if modern else asking(request)
        result = await exchange(self.upstream.link(request), request, params, ask)
        if request.method == "tools/list":
            is_paged = params.get("cursor") or result.get("nextCursor")
            self._note_tools(result, is_whole=not is_paged)
        if modern and request.method in _CACHEABLE and "resultType" not in result:
            result = {"ttlMs": 0, "cacheScope": "private", **result}
        return {"resultType": "complete", **result} if modern else result

    def _note_tools(self, page: JsonObject, *, is_whole: bool) -> None:
        names = [self._tool(each["name"], each).name for each in page.get("tools", ())]
        for glob in self._rules.approve if is_whole else ():
            if not any(matches(name, glob) for name in names):
                logger.warning("--approve %r matches none of: %s.", glob, ", ".join(names))

    async def _set_level(self, request: Request, params: types.SetLevelRequestParams) -> JsonObject:
        link = self.upstream.link(request)
        if not (await link.connection()).is_modern:
            await self._pass(request, params)
        link.level = params.level
        return {}

    async def _subscribe(self, request: Request, params: Any) -> JsonObject:
        await self.upstream.link(request).subscribe(str(params.uri), session_of(request))
        return {}

    async def _unsubscribe(self, request: Request, params: Any) -> JsonObject:
        self.upstream.link(request).unsubscribe(session_of(request), str(params.uri))
        return {}

    async def _listen(self, request: Request, params: Any) -> HandlerResult:
        link, stream = self.upstream.link(request), object()
        try:
            for uri in params.notifications.resource_subscriptions or ():
                with contextlib.suppress(MCPError):  # a stream has no way to refuse one of them
                    await link.subscribe(uri, stream)
            return await self._listen_to_bus(request, params)
        finally:
            link.unsubscribe(stream)


@contextlib.contextmanager
def _as_protocol_errors() -> Iterator[None]:
    try:
        yield
    except UpstreamError as error:
        raise MCPError(types.INTERNAL_ERROR, str(error), {"reason": "unavailable"}) from None
    except ConnectionClosedError:  # which a client would take for the end of its own connection
        message = "The server stopped during this request. The next starts it again."
        raise MCPError(types.INTERNAL_ERROR, message, {"reason": "interrupted"}) from None
