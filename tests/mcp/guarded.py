"""One shop on each kind of server, with a tool behind each guard, and its callers."""

import contextlib
import itertools
import json
from dataclasses import replace

import anyio
import fastmcp
import httpx2
from fastmcp.exceptions import ToolError
from fastmcp.server import auth, dependencies
from fastmcp.server.middleware import Middleware
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.mcpserver import exceptions

import callboard
import callboard.fastmcp
from callboard.mcp import TaskServer, add_tasks
from tests.mcp.adapters import AUTH
from tests.mcp.clients import over_http

CARD, ORDER = "4111-1111", "order 1042"
KINDS = ["TaskServer", "low-level", "FastMCP", "mounted"]
GUARDS = ["scope", "key", "allowlist", "redaction", "redacted_error", "masking", "masked_protocol"]

# All are one user, and so one owner. `weak` lacks each right that `full` has.
TOKENS = {
    "full": {"scopes": ["orders", "cards"], "claims": {"role": "clerk", "jti": "1"}},
    "refreshed": {"scopes": ["cards", "orders"], "claims": {"role": "clerk", "jti": "2"}},
    "weak": {"scopes": [], "claims": {"role": "intern"}},
    "intern": {"scopes": ["orders", "cards"], "claims": {"role": "intern"}},
}
CALLERS = {name: (name, "sesame") for name in TOKENS} | {"keyless": ("full", None)}


class Verifier(auth.TokenVerifier):
    async def verify_token(self, token):
        return auth.AccessToken(token=token, client_id="app", subject="ada", **TOKENS[token])


def refusal(tool, token, headers):
    guard = tool.removeprefix("plain_")
    allowed = {
        "scope": "orders" in token.scopes,
        "key": headers.get("x-api-key") == "sesame",
        "allowlist": token.claims["role"] == "clerk",
    }
    return None if allowed.get(guard, True) else f"Refused: {guard}"


def redacted(text, tool, token):
    return text.replace(CARD, "****") if "redact" in tool and "cards" not in token.scopes else text


async def sdk_guards(ctx, call_next):
    if ctx.method != "tools/call":
        return await call_next(ctx)
    tool, token = ctx.params["name"], get_access_token()
    if why := refusal(tool, token, ctx.request.headers):
        raise MCPError(-32001, why)
    if "ticket" in (arguments := ctx.params["arguments"]):  # a delivery needs it again
        arguments = {"order": arguments["ticket"]}
    elif "task_id" not in arguments:
        raise MCPError(-32001, "No ticket.")
    result = await call_next(replace(ctx, params={**ctx.params, "arguments": arguments}))
    return json.loads(redacted(json.dumps(result), tool, token))


class FastMCPGuards(Middleware):
    async def on_call_tool(self, context, call_next):
        tool, token = context.message.name, dependencies.get_access_token()
        if why := refusal(tool, token, dependencies.get_http_headers()):
            raise ToolError(why)
        context.message.arguments = {"order": context.message.arguments["ticket"]}
        try:
            result = await call_next(context)
        except ToolError as error:
            raise ToolError(redacted(str(error), tool, token)) from None
        return fastmcp.tools.ToolResult(redacted(result.content[0].text, tool, token))


class Shop:
    """Each guard has a task tool and a plain one. The task tools wait until `go` is set."""

    def __init__(self, kind, board, **config):
        self.kind, self.board, self.go, self.began = kind, board, anyio.Event(), []
        self.prefix = "shop_" if kind == "mounted" else ""
        self.functions = {
            name: self._function(name) for guard in GUARDS for name in (guard, f"plain_{guard}")
        }
        {"TaskServer": self._task_server, "low-level": self._low_level}.get(kind, self._fastmcp)(
            config
        )

    def _function(self, name):
        async def work(order: str) -> str:
            if not name.startswith("plain_"):
                self.began.append(name)
                await self.go.wait()
            text = f"{order} is paid by {CARD}"
            if name.endswith("masking"):
                raise ConnectionError(text)
            if name.endswith("masked_protocol") and self.kind in ("FastMCP", "mounted"):
                raise MCPError(-32603, text)
            return self._error(text) if name.endswith("redacted_error") else text

        return work

    def _error(self, text):
        if self.kind == "low-level":
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
        raise (exceptions.ToolError if self.kind == "TaskServer" else ToolError)(text)

    def _task_server(self, config):
        server = TaskServer(
            "shop",
            board=self.board,
            auth=AUTH,
            token_verifier=Verifier(),
            middleware=[sdk_guards],
            fallback_after=60,
            log_level=None,
        )
        for name, fn in self.functions.items():
            task = name in GUARDS and callboard.TaskConfig(**config)
            server.add_tool(fn, name, task=task, structured_output=False)
        self.streamable_http_app, self.disable = server.streamable_http_app, server.remove_tool

    def _low_level(self, config):
        async def call_tool(ctx, params):
            try:
                result = await self.functions[params.name](**params.arguments)
            except ConnectionError:
                if params.name in GUARDS:
                    raise
                raise MCPError(-32603, "Hidden.") from None
            text = isinstance(result, str)
            return (
                types.CallToolResult(content=[types.TextContent(text=result)]) if text else result
            )

        server = Server("shop", on_call_tool=call_tool)
        server.middleware.append(sdk_guards)
        add_tasks(server, self.board, tools=dict.fromkeys(GUARDS, callboard.TaskConfig(**config)))
        self.streamable_http_app = lambda: server.streamable_http_app(
            auth=AUTH, token_verifier=Verifier()
        )

    def _fastmcp(self, config):
        root = own = fastmcp.FastMCP("shop", auth=Verifier(), mask_error_details=True)
        root.add_extension(callboard.fastmcp.TasksExtension(self.board))
        if self.kind == "mounted":
            root.mount(own := fastmcp.FastMCP("own", mask_error_details=True), namespace="shop")
        own.add_middleware(FastMCPGuards())
        shared = callboard.fastmcp.TaskConfig(**config)
        for name, fn in self.functions.items():
            needs = auth.require_scopes("orders") if name.endswith("scope") else None
            own.tool(fn, name=name, task=name in GUARDS and shared, auth=needs, output_schema=None)
        self.streamable_http_app = root.http_app
        self.disable = lambda name: own.disable(names={name})

    @contextlib.asynccontextmanager
    async def serving(self):
        """Yields each caller by name."""
        async with over_http(self) as url, contextlib.AsyncExitStack() as stack:
            yield {
                name: await stack.enter_async_context(calling(url, *each, self.prefix))
                for name, each in CALLERS.items()
            }


@contextlib.asynccontextmanager
async def calling(url, token=None, key=None, prefix=""):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    headers |= {"X-API-Key": key} if key else {}
    async with httpx2.AsyncClient(headers=headers, verify=False) as http:  # loads no certificates
        yield Caller(url, http, prefix)


class Caller:
    """Each request returns what came over the wire, a refusal too."""

    def __init__(self, url, http, prefix):
        self._url, self._http, self._prefix = url, http, prefix
        self._ids = itertools.count()
        self._session = {}

    async def _post(self, message, headers):
        """A subscription returns its first push, if its task is acknowledged."""
        headers = headers | {"Accept": "application/json, text/event-stream"}
        sent = {"jsonrpc": "2.0", **message}
        async with self._http.stream("POST", self._url, json=sent, headers=headers) as response:
            if session := response.headers.get("mcp-session-id"):
                self._session = {"Mcp-Session-Id": session, "MCP-Protocol-Version": "2025-11-25"}
            reply = None
            async for line in response.aiter_lines(max_line_length=2**26):
                if (line := line.removeprefix("data:").strip()).startswith("{"):
                    reply = json.loads(line)
                    listens = message["method"] == "subscriptions/listen"
                    if listens and not reply["params"].get("notifications", {}).get("taskIds"):
                        break
        return reply and reply.get("result", reply)

    async def new(self, method, *, tasks=True, meta=None, **params):
        """Under 2026-07-28."""
        extensions = {"io.modelcontextprotocol/tasks": {}} if tasks else {}
        params["_meta"] = (meta or {}) | {
            types.PROTOCOL_VERSION_META_KEY: "2026-07-28",
            types.CLIENT_CAPABILITIES_META_KEY: {"extensions": extensions, "elicitation": {}},
        }
        headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method}
        if name := params.get("taskId") or params.get("name") or params.get("uri"):
            headers["Mcp-Name"] = name
        return await self._post(
            {"id": next(self._ids), "method": method, "params": params}, headers
        )

    async def old(self, method, **params):
        """Under 2025-11-25."""
        if not self._session:
            client = {"name": "test", "version": "1"}
            hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
            await self._post({"id": "hello", "method": "initialize", "params": hello}, {})
            await self._post({"method": "notifications/initialized"}, self._session)
        message = {"id": next(self._ids), "method": method, "params": params}
        return await self._post(message, self._session)

    def call(self, tool, ticket=ORDER, **options):
        name, arguments = self._prefix + tool, {"ticket": ticket}
        return self.new("tools/call", name=name, arguments=arguments, **options)

    def call_2025(self, tool, ticket=ORDER, **params):
        name, arguments = self._prefix + tool, {"ticket": ticket}
        return self.old("tools/call", name=name, arguments=arguments, **params)

    async def listed(self, task):
        tasks = (await self.old("tasks/list"))["tasks"]
        return [each for each in tasks if each["taskId"] == task]

    def pushed(self, task):
        return self.new("subscriptions/listen", notifications={"taskIds": [task]})
