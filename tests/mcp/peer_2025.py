"""A client of 2025-11-25 that speaks bare JSON-RPC. The SDK's own has no tasks in that revision."""

import contextlib
import itertools
import math

import anyio
from mcp import MCPError, types
from mcp.client._memory import InMemoryTransport
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server
from mcp.server.mcpserver import MCPServer
from mcp.shared.message import SessionMessage

RELATED = "io.modelcontextprotocol/related-task"


class Peer:
    def __init__(self, write):
        self._write = write
        self._ids = itertools.count(1)
        self._replies = {}
        self._incoming, self.incoming = anyio.create_memory_object_stream(math.inf)

    async def send(self, **message):
        parsed = types.jsonrpc_message_adapter.validate_python({"jsonrpc": "2.0", **message})
        await self._write.send(SessionMessage(parsed))

    async def _read(self, read):
        with self._incoming, self.incoming:
            async for each in read:
                message = each.message.model_dump(by_alias=True, exclude_unset=True)
                if "method" in message:
                    self._incoming.send_nowait(message)
                else:
                    self._replies[message["id"]][1].append(message)
                    self._replies[message["id"]][0].set()

    async def begin(self, method, **params):
        id = next(self._ids)
        self._replies[id] = anyio.Event(), []
        await self.send(id=id, method=method, params=params)
        return id

    async def reply_to(self, id):
        await self._replies[id][0].wait()
        [reply] = self._replies[id][1]
        if "error" in reply:
            raise MCPError(**reply["error"])
        return reply["result"]

    async def request(self, method, **params):
        return await self.reply_to(await self.begin(method, **params))

    async def start(self, name, arguments=None, **task):
        created = await self.request("tools/call", name=name, arguments=arguments or {}, task=task)
        return created["task"]["taskId"]

    async def next(self, method):
        while (message := await self.incoming.receive())["method"] != method:
            pass
        return message

    async def respond(self, request, result):
        await self.send(id=request["id"], result=result)


@contextlib.asynccontextmanager
async def peer(server, *, capabilities=None, http=None, version="2025-11-25"):
    if isinstance(server, str):
        transport = streamable_http_client(server, http_client=http)
    else:
        transport = InMemoryTransport(server) if isinstance(server, MCPServer | Server) else server
    async with transport as (read, write), anyio.create_task_group() as group:
        client = Peer(write)
        group.start_soon(client._read, read)
        client.hello = await client.request(
            "initialize",
            protocolVersion=version,
            capabilities={"elicitation": {}} if capabilities is None else capabilities,
            clientInfo={"name": "peer", "version": "1"},
        )
        await client.send(method="notifications/initialized")
        yield client
        group.cancel_scope.cancel()
