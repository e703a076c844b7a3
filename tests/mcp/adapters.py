"""The three kinds of server behind one face, so that one tool and one test serve for all."""

import contextvars
import functools
import inspect

import anyio
import fastmcp.exceptions
import fastmcp.server.auth
import fastmcp.server.dependencies
import fastmcp.tools
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.stdio import stdio_server
from pydantic import BaseModel

from callboard import Board, Result, TaskConfig
from callboard import fastmcp as for_fastmcp
from callboard.mcp import TaskServer, add_tasks

AUTH = AuthSettings(issuer_url="https://idp.example", resource_server_url=None)
_context = contextvars.ContextVar("context")


class Text(BaseModel):
    value: str


class Adapter:
    """`tools` maps an async function that returns text to the options of its `TaskConfig`.

    `verify` is a function from a bearer token to an `AccessToken`.
    """

    def __init__(self, board, tools, verify=None, *, lifespan=None, **options):
        self.board = board if isinstance(board, Board) else Board(board)
        self._verify = verify
        self._lifespan = {} if lifespan is None else {"lifespan": lifespan}
        self._options = options
        self.build(tools)

    def run_http(self, port):
        uvicorn.run(self.streamable_http_app(), port=port, log_level="warning")

    async def verify_token(self, token):
        return self._verify(token)


class OnTaskServer(Adapter):
    def build(self, tools):
        auth = {"auth": AUTH, "token_verifier": self} if self._verify else {}
        self.server = TaskServer(
            "test", board=self.board, log_level=None, **self._options, **auth, **self._lifespan
        )
        self.streamable_http_app = self.server.streamable_http_app
        self.run_stdio = self.server.run_stdio_async
        for fn, options in tools.items():
            self.server.add_tool(self._with_context(fn), task=TaskConfig(**options))

    def _with_context(self, fn):
        @functools.wraps(fn)
        async def tool(ctx, **arguments):
            _context.set(ctx)
            return await fn(**arguments)

        own = inspect.signature(fn).parameters.values()
        ctx = inspect.Parameter("ctx", inspect.Parameter.KEYWORD_ONLY, annotation=Context)
        tool.__signature__ = inspect.signature(fn).replace(parameters=[*own, ctx])
        return tool

    @staticmethod
    async def elicit(message):
        return (await _context.get().elicit(message, Text)).data.value

    @staticmethod
    async def progress(done, total):
        await _context.get().report_progress(done, total)

    @staticmethod
    def inputs():
        return _context.get().input_responses, _context.get().request_state

    @staticmethod
    def with_meta(text, meta):
        return Result(text, meta=meta)

    @staticmethod
    def refuse(text):
        raise ToolError(text)


class OnLowLevel(Adapter):
    def build(self, tools):
        functions = {fn.__name__: fn for fn in tools}

        async def list_tools(ctx, params):
            listed = [types.Tool(name=name, input_schema={"type": "object"}) for name in functions]
            return types.ListToolsResult(tools=listed)

        async def call_tool(ctx, params):
            _context.set((ctx, params))
            result = await functions[params.name](**params.arguments or {})
            return self.with_meta(result, None) if isinstance(result, str) else result

        self.server = Server(
            "test", on_list_tools=list_tools, on_call_tool=call_tool, **self._lifespan
        )
        configs = {fn.__name__: TaskConfig(**options) for fn, options in tools.items()}
        add_tasks(self.server, self.board, tools=configs, **self._options)

    def streamable_http_app(self):
        auth = {"auth": AUTH, "token_verifier": self} if self._verify else {}
        return self.server.streamable_http_app(**auth)

    async def run_stdio(self):
        async with stdio_server() as streams:
            await self.server.run(*streams, self.server.create_initialization_options())

    @staticmethod
    async def elicit(message):
        session = _context.get()[0].session
        return (await session.elicit(message, Text.model_json_schema())).content["value"]

    @staticmethod
    async def progress(done, total):
        await _context.get()[0].session.report_progress(done, total)

    @staticmethod
    def inputs():
        return _context.get()[1].input_responses, _context.get()[1].request_state

    @staticmethod
    def with_meta(text, meta):
        return types.CallToolResult(content=[types.TextContent(text=text)], _meta=meta)

    @staticmethod
    def refuse(text):
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


class OnFastMCP(Adapter):
    def build(self, tools):
        auth = None
        if self._verify:
            auth = fastmcp.server.auth.TokenVerifier()
            auth.verify_token = self.verify_token
        mcp = self.mcp = fastmcp.FastMCP(
            "test", auth=auth, mask_error_details=True, **self._lifespan
        )
        mcp.add_extension(for_fastmcp.TasksExtension(self.board, **self._options))
        self.server = mcp._mcp_server  # what the SDK's client can connect to
        self.streamable_http_app = mcp.http_app
        self.run_stdio = functools.partial(mcp.run_stdio_async, show_banner=False)
        for fn, options in tools.items():
            mcp.tool(fn, task=for_fastmcp.TaskConfig(**options))

    def run_http(self, port):
        self.mcp.run("http", port=port, show_banner=False)

    @staticmethod
    async def elicit(message):
        return (await fastmcp.server.dependencies.get_context().elicit(message, str)).data

    @staticmethod
    async def progress(done, total):
        await fastmcp.server.dependencies.get_context().report_progress(done, total)

    @staticmethod
    def inputs():
        context = fastmcp.server.dependencies.get_context()
        return context.input_responses, context.request_state

    @staticmethod
    def with_meta(text, meta):
        return fastmcp.tools.ToolResult(text, meta=meta)

    @staticmethod
    def refuse(text):
        raise fastmcp.exceptions.ToolError(text)


ADAPTERS = {"TaskServer": OnTaskServer, "low-level": OnLowLevel, "FastMCP": OnFastMCP}


def text(result):
    return result.content[0].text


async def until(board, status):
    """The board's only task, once it exists and has this status."""
    while not (tasks := await board.list()):
        await anyio.sleep(0.005)
    return await board.wait(tasks[0].id, until=status)


def token_of(user):
    """The common kind of verifier that names the user only in the claims."""
    return AccessToken(token=user, client_id="app", scopes=[], claims={"sub": user})
