"""One connection to the upstream, in whichever revision it speaks. Messages pass as plain JSON."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import anyio
from anyio.abc import TaskStatus
from mcp import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError, types
from mcp.shared import inbound
from mcp.shared.dispatcher import CallOptions, OnRequest
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

from ... import CallboardError
from ..._api.protocol import sole_cause
from .._protocol.wire import REVISION_2025, REVISION_2026, JsonObject, is_modern
from .transports import Remains, Target

TIME_TO_DISCOVER = 5.0  # some older servers never reply to a method that they do not know
MOST_PAGES = 1000


class UpstreamError(CallboardError):
    """The upstream could not be started or reached. The text is not for the log."""


class Connection:
    """`hello` has the `capabilities` and `clientInfo` to declare. `run` it before anything else."""

    def __init__(self, target: Target, hello: JsonObject, timeout: float) -> None:
        self._target = target
        self._hello = hello
        self._timeout = timeout
        self._remains = Remains()
        self._tools: dict[str, JsonObject] | None = None
        self._changes = 0  # of the list of tools
        self.scope = anyio.CancelScope()
        self.is_open = False
        self.declared: JsonObject = hello["capabilities"]
        self.died_at_discovery = False  # as some older servers do of a method that they do not know
        self.end = ""  # in words
        self.version = ""
        self.info: JsonObject = {}  # as in the result of `initialize`

    @property
    def is_modern(self) -> bool:
        return is_modern(self.version)

    async def run(
        self,
        modern_first: bool,
        on_request: OnRequest,
        on_notification: Callable[[str, JsonObject], None],
        task_status: TaskStatus["Connection"],
    ) -> None:
        """Until either side closes. Raises `UpstreamError` if the handshake fails."""

        def notified(method: str, params: Mapping[str, Any] | None) -> bool:
            if method == "notifications/tools/list_changed":
                self._tools, self._changes = None, self._changes + 1
            on_notification(method, dict(params or {}))
            return True  # here they are seen in order, and before the result that follows them

        async def dispatch(task_status: TaskStatus[None]) -> None:
            await self._dispatcher.run(on_request, _ignore, notified, task_status=task_status)
            self.is_open = False
            group.cancel_scope.cancel()

        problem, started = "closed the connection", False
        try:
            with self.scope:
                async with self._target.open(self._remains) as streams:
                    self._dispatcher: JSONRPCDispatcher[Any] = JSONRPCDispatcher(*streams)
                    async with anyio.create_task_group() as group:
                        await group.start(dispatch)
                        with anyio.fail_after(self._timeout):
                            await self._shake_hands(modern_first)
                        self.is_open = started = True
                        task_status.started(self)
        except Exception as error:
            problem = self._in_words(sole_cause(error))
        finally:
            self.is_open = False
        self.end = f"The server {self._target.label!r} {problem}. {self._remains}".strip()
        if not started:
            self.died_at_discovery = modern_first and self._remains.status is not None
            raise UpstreamError(self.end)

    def _in_words(self, error: BaseException) -> str:
        """Not the text of any error, since an HTTP client's may quote the URL."""
        match error:
            case TimeoutError():
                return f"gave no answer in {self._timeout:g} s"
            case ConnectionClosedError():
                return "closed the connection"
            case MCPError():
                return f"refused the handshake: {error.message}"
            case OSError(strerror=str(reason)):
                return f"could not be started: {reason}"
        return f"could not be reached ({type(error).__name__})"

    async def _shake_hands(self, modern_first: bool) -> None:
        """A server that has both revisions gets the client's, as it would with no proxy."""
        if modern_first:
            with contextlib.suppress(MCPError), anyio.move_on_after(TIME_TO_DISCOVER):
                await self._discover()
                return
        try:
            self.version = ""
            params = {"protocolVersion": REVISION_2025, **self._hello}
            self.info = await self.request("initialize", params, cancel_on_abandon=False)
        except MCPError as refusal:
            with contextlib.suppress(MCPError):
                await self._discover()
                return
            raise refusal
        self.version = str(self.info.get("protocolVersion"))
        await self.notify("notifications/initialized")

    async def _discover(self) -> None:
        self.version = REVISION_2026
        found = await self.request("server/discover", {}, cancel_on_abandon=False)
        if REVISION_2026 not in (found.get("supportedVersions") or ()):
            raise MCPError(types.UNSUPPORTED_PROTOCOL_VERSION, "No revision in common")
        self.info = found | {"serverInfo": found.get("_meta", {}).get(types.SERVER_INFO_META_KEY)}

    async def request(self, method: str, params: JsonObject, **options: Any) -> JsonObject:
        """Raises `MCPError`, and `ConnectionClosedError` if the upstream goes away meanwhile."""
        if self.is_modern:
            envelope = {
                types.PROTOCOL_VERSION_META_KEY: self.version,
                types.CLIENT_INFO_META_KEY: self._hello["clientInfo"],
                types.CLIENT_CAPABILITIES_META_KEY: self.declared,
            }
            params = params | {"_meta": envelope | params.get("_meta", {})}
        opts: Any = {"headers": self._headers(method, params), **options}
        try:
            return await self._dispatcher.send_raw_request(method, params, opts)
        except SessionNotFoundError:  # an HTTP server has restarted, and did not act on this
            self.close()
            raise

    def close(self) -> None:
        self.is_open = False
        self.scope.cancel()

    async def notify(self, method: str) -> None:
        await self._dispatcher.notify(method, None, CallOptions(headers=self._headers(method, {})))

    def _headers(self, method: str, params: JsonObject) -> dict[str, str]:
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: self.version} if self.version else {}
        if not (self.is_modern and self._target.is_url):
            return headers
        headers[inbound.MCP_METHOD_HEADER] = method
        if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method, "taskId")), str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            if method == "tools/call" and (tool := (self._tools or {}).get(name)):
                mirrored = inbound.x_mcp_header_map(tool.get("inputSchema"))
                headers |= inbound.mcp_param_headers(mirrored, params.get("arguments") or {})
        return headers

    async def tool(self, name: str) -> JsonObject | None:
        """As the upstream lists it. A server may have tools that it does not list."""
        if self._tools is not None and name in self._tools:
            return self._tools[name]
        return (await self.tools()).get(name)

    async def tools(self) -> dict[str, JsonObject]:
        tools: dict[str, JsonObject] = {}
        params, changes = JsonObject(), self._changes
        for _ in range(MOST_PAGES):
            try:
                page = await self.request("tools/list", params, timeout=self._timeout)
            except RequestTimeoutError:
                late = f"The server {self._target.label!r} did not list its tools in time."
                raise UpstreamError(f"{late} {self._remains}".strip()) from None
            except (ConnectionClosedError, SessionNotFoundError):
                raise
            except MCPError:
                break
            tools |= {each["name"]: each for each in page.get("tools", ())}
            if not (params := {"cursor": page.get("nextCursor")})["cursor"]:
                break
        self._tools = tools if changes == self._changes else None
        return tools


async def _ignore(*_: object) -> None:
    pass
