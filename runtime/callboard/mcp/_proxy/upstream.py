"""Which clients share an upstream, and requests that take more than one message."""

import contextlib
import functools
import json
from collections.abc import AsyncIterator

import anyio
from anyio.abc import TaskGroup
from mcp import ConnectionClosedError, MCPError, SessionNotFoundError, types
from mcp.server.subscriptions import InMemorySubscriptionBus

from .._protocol.callers import Request
from .._protocol.wire import EXTENSION, JsonObject, cancelled_error, dump, is_modern
from .connection import Connection, UpstreamError
from .links import Ask, Link
from .transports import Target

MOST_LINKS = 16
MOST_ROUNDS = 100
_QUESTIONS = {"elicitation", "sampling", "roots"}
_NAMELESS = {"name": "callboard-proxy", "version": "1"}


def session_of(request: Request) -> str | None:
    session: str | None = getattr(request.request, "headers", {}).get("mcp-session-id")
    return session


class Upstream:
    """A server's tools and conduct depend on what its client declares, so each kind gets its own.

    Over HTTP, so does each client that can be asked: no question may reach another client.
    """

    def __init__(self, target: Target, group: TaskGroup, over_http: bool, timeout: float) -> None:
        self.target = target
        self.bus = InMemorySubscriptionBus()
        self._group = group
        self._over_http = over_http
        self._timeout = timeout
        self._links: dict[tuple[bool, str, str | None], Link] = {}  # the least recently used first

    def link(self, request: Request) -> Link:
        said = request.session.client_params
        declared = dump(request.session.client_capabilities)
        info = dump(said.client_info) if said else _NAMELESS
        modern = is_modern(request.protocol_version)
        return self.link_for(modern, declared, info, session_of(request) or info["name"])

    def link_for(
        self, modern: bool, declared: JsonObject, info: JsonObject = _NAMELESS, client: str = ""
    ) -> Link:
        # Tasks are between the client and the proxy.
        declared = {key: value for key, value in declared.items() if key != "tasks"}
        others = {k: v for k, v in declared.pop("extensions", {}).items() if k != EXTENSION}
        declared |= {"extensions": others} if others else {}
        is_own = self._over_http and not _QUESTIONS.isdisjoint(declared)
        key = modern, json.dumps(declared, sort_keys=True), client if is_own else None
        if (link := self._links.pop(key, None)) is None:
            self._make_room()
            hello = {"capabilities": declared, "clientInfo": info}
            connection = functools.partial(Connection, self.target, hello, self._timeout)
            link = Link(connection, modern, self._group, self.bus)
        self._links[key] = link
        return link

    def _make_room(self) -> None:
        if len(self._links) < MOST_LINKS:
            return
        if (idle := next((key for key, link in self._links.items() if link.is_idle), None)) is None:
            raise UpstreamError(f"{MOST_LINKS} clients each keep a server busy. Try again later.")
        self._links.pop(idle).close()

    def forget(self, session: str) -> None:
        """An HTTP session has ended."""
        for key, link in list(self._links.items()):
            link.sessions.pop(session, None)
            link.unsubscribe(session)
            if key[2] == session and link.is_idle:
                self._links.pop(key).close()


async def exchange(
    link: Link, request: Request, params: JsonObject, ask: Ask | None, *, as_task: bool = False
) -> JsonObject:
    """Take a request to its result. With no `ask`, a round of questions is the result."""
    for _ in range(MOST_ROUNDS):
        send = functools.partial(_as_2025_task if as_task else _plainly, request.method, params)
        result = await link.connected(functools.partial(link.send, request, ask, send))
        if result.get("resultType") == "task" and ask:
            result = await _follow(await link.connection(), result, ask)
        if result.get("resultType") != "input_required" or ask is None:
            return result
        asked = result.get("inputRequests") or {}
        answers = dict(zip(asked, await ask(list(asked.values())), strict=True)) if asked else {}
        again = {"inputResponses": answers, "requestState": result.get("requestState")}
        params = {k: v for k, v in (params | again).items() if v or k not in again}
        await anyio.sleep(0 if asked else 0.25)
    raise MCPError(types.INTERNAL_ERROR, f"The server gave no result in {MOST_ROUNDS} rounds.")


async def _plainly(
    method: str, params: JsonObject, connection: Connection, meta: JsonObject
) -> JsonObject:
    try:
        return await connection.request(method, params | {"_meta": meta})
    except MCPError as error:
        lacking = error.code == types.MISSING_REQUIRED_CLIENT_CAPABILITY
        if not (lacking and method == "tools/call" and EXTENSION in str(error.data)):
            raise
    return await connection.request(method, params | {"_meta": meta | _with_tasks(connection)})


def _with_tasks(connection: Connection) -> JsonObject:
    declared = connection.declared
    extensions = {**declared.get("extensions", {}), EXTENSION: {}}
    return {types.CLIENT_CAPABILITIES_META_KEY: declared | {"extensions": extensions}}


async def _as_2025_task(
    method: str, params: JsonObject, connection: Connection, meta: JsonObject
) -> JsonObject:
    created = await connection.request(method, params | {"_meta": meta, "task": {}})
    if "task" not in created:
        return created
    task = {"taskId": created["task"]["taskId"]}
    async with _cancelling(connection, task):
        try:
            return await connection.request("tasks/result", task)
        except SessionNotFoundError as error:  # but the call was made
            raise ConnectionClosedError(types.CONNECTION_CLOSED, error.message) from None


async def _follow(connection: Connection, task: JsonObject, ask: Ask) -> JsonObject:
    """For a tool that runs only as a task of 2026-07-28."""
    params, answered = {"taskId": task["taskId"], "_meta": _with_tasks(connection)}, set()
    async with _cancelling(connection, params):
        while (task := await connection.request("tasks/get", params))["status"] != "completed":
            if task["status"] in ("failed", "cancelled"):
                raise MCPError(**task.get("error") or cancelled_error(task.get("statusMessage")))
            for key, question in (task.get("inputRequests") or {}).items():
                if key not in answered:
                    answered.add(key)
                    answer = {"inputResponses": {key: (await ask([question]))[0]}}
                    await connection.request("tasks/update", params | answer)
            await anyio.sleep((task.get("pollIntervalMs") or 1000) / 1000)
    result: JsonObject = task["result"]
    return result


@contextlib.asynccontextmanager
async def _cancelling(connection: Connection, task: JsonObject) -> AsyncIterator[None]:
    try:
        yield
    except anyio.get_cancelled_exc_class():
        with anyio.move_on_after(0.5, shield=True), contextlib.suppress(MCPError):
            await connection.request("tasks/cancel", task)
        raise
