"""The upstream as one kind of client has it: started when needed, with its messages passed back."""

import collections
import contextlib
import itertools
import math
import typing
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Any

import anyio
import attrs
from anyio.abc import TaskGroup
from anyio.streams.memory import MemoryObjectSendStream
from mcp import ConnectionClosedError, MCPError, SessionNotFoundError, types
from mcp.server.subscriptions import SUBSCRIPTION_ID_META_KEY, SubscriptionBus
from mcp.shared.subscriptions import event_from_wire
from pydantic import ValidationError

from ..._api.protocol import logger
from .._protocol.callers import Request
from .._protocol.channel import ask_client, notify_client
from .._protocol.groups import ungrouped
from .._protocol.wire import JsonObject, is_modern
from .connection import Connection, UpstreamError

T = typing.TypeVar("T")
Ask = Callable[[list[JsonObject]], Awaitable[list[JsonObject]]]  # from questions to responses

LEVELS = typing.get_args(types.LoggingLevel)
PAUSE = 1.0  # before the upstream is started again, or listened to again, with no call waiting
_LISTS = {"toolsListChanged": True, "promptsListChanged": True, "resourcesListChanged": True}


@attrs.define(eq=False)
class _Question:
    """A request from an upstream before 2026-07-28, which does not say what call it is for."""

    request: JsonObject
    reply: JsonObject | MCPError | None = None
    asking: anyio.CancelScope | None = None
    settled: anyio.Event = attrs.Factory(anyio.Event)  # answered, or its call ended first

    async def put(self, ask: Ask) -> None:
        try:
            with anyio.CancelScope() as self.asking:
                if not self.settled.is_set():
                    [self.reply] = await ask([self.request])
        except MCPError as error:
            self.reply = error
        finally:
            self.settled.set()


@attrs.define(eq=False)
class _Call:
    """A request that the upstream is working on."""

    ask: Ask | None
    inbox: MemoryObjectSendStream[_Question | tuple[str, JsonObject]]
    questions: list[_Question] = attrs.Factory(list)


class Link:
    """It outlives its connections, and tells each new one what its clients had asked for."""

    def __init__(
        self,
        connection: Callable[[], Connection],
        modern: bool,
        group: TaskGroup,
        bus: SubscriptionBus,
    ) -> None:
        self._new_connection = connection
        self._modern_first = modern
        self._group = group
        self._bus = bus
        self._connecting = anyio.Lock(fast_acquire=True)
        self._connection: Connection | None = None
        self._calls: dict[str, _Call] = {}  # by progress token, oldest first
        self._tokens = map("callboard-{}".format, itertools.count())
        self._held: list[_Question] = []  # until there is a way to the client
        self._subscribers: dict[str, set[Hashable]] = collections.defaultdict(set)
        self._streams: dict[str | None, anyio.CancelScope] = {}  # by URI; None for the lists
        self.sessions: dict[str | None, Request] = {}  # of clients before 2026-07-28
        self.level: str | None = None

    # Connecting

    async def connection(self) -> Connection:
        """Raises `UpstreamError`."""
        async with self._connecting:
            if self._connection is None or not self._connection.is_open:
                self._connection = await self._group.start(self._run)
                self._streams = {}
                with contextlib.suppress(MCPError):
                    await self._restore(self._connection)
            assert self._connection is not None
            return self._connection

    async def connected(self, use: Callable[[Connection], Awaitable[T]]) -> T:
        """Once more if the upstream has forgotten the session, and so did nothing."""
        try:
            return await use(await self.connection())
        except SessionNotFoundError:
            return await use(await self.connection())

    async def tool(self, name: str) -> JsonObject | None:
        return await self.connected(lambda connection: connection.tool(name))

    async def _run(self, task_status: anyio.abc.TaskStatus[Connection]) -> None:
        while True:
            connection = self._new_connection()
            try:
                await connection.run(self._modern_first, self._asked, self._notified, task_status)
                break
            except UpstreamError:
                if not (self._modern_first and connection.died_at_discovery):
                    raise
                self._modern_first = False
        if not connection.scope.cancel_called:
            logger.warning("%s It is started again when it is needed.", connection.end)
            await anyio.sleep(PAUSE)
            if self._subscribers:  # who wait for news, and would make no request
                with contextlib.suppress(UpstreamError):
                    await self.connection()

    async def _restore(self, connection: Connection) -> None:
        if connection.is_modern:
            self._listen(connection, None)
        elif self.level is not None:
            await connection.request("logging/setLevel", {"level": self.level})
        for uri in list(self._subscribers):
            await self._subscribe(connection, uri)

    @property
    def is_idle(self) -> bool:
        return not (self._calls or self._subscribers or self._connecting.locked())

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    async def notify(self, method: str) -> None:
        if self._connection and self._connection.is_open and not self._connection.is_modern:
            await self._connection.notify(method)

    # Requests

    async def send(
        self,
        request: Request,
        ask: Ask | None,
        send: Callable[[Connection, JsonObject], Awaitable[JsonObject]],
        connection: Connection,
    ) -> JsonObject:
        """Call `send` with the `_meta` for it, and bring the client what comes meanwhile."""
        inbox, arrivals = anyio.create_memory_object_stream[Any](math.inf)
        token, outcome = next(self._tokens), list[JsonObject | Exception]()
        meta = self._meta_for(connection, request) | {"progressToken": token}

        async def exchange() -> None:
            with inbox:
                try:
                    outcome.append(await send(connection, meta))
                except Exception as error:
                    outcome.append(error)

        while ask and self._held:  # first, since the roots may say what this request may touch
            await self._held.pop(0).put(ask)
        call = self._calls[token] = _Call(ask, inbox)
        try:
            with inbox, arrivals, ungrouped():
                async with anyio.create_task_group() as group:
                    group.start_soon(exchange)
                    async for each in arrivals:
                        if isinstance(each, _Question) and ask:
                            group.start_soon(each.put, ask)
                        else:
                            await _tell(request, *each)
                    group.cancel_scope.cancel()
        finally:
            del self._calls[token]
            for question in call.questions:
                question.settled.set()
        if isinstance(outcome[0], Exception):
            raise outcome.pop()  # type: ignore[misc]
        return outcome[0]

    def _meta_for(self, connection: Connection, request: Request) -> JsonObject:
        sent = (request.params or {}).get("_meta") or {}
        ours = "io.modelcontextprotocol/", "modelcontextprotocol.io/task", "callboard/"
        meta = {key: value for key, value in sent.items() if not key.startswith(ours)}
        level = sent.get(types.LOG_LEVEL_META_KEY)
        level = level if is_modern(request.protocol_version) else self.level or LEVELS[0]
        return meta | ({types.LOG_LEVEL_META_KEY: level} if level and connection.is_modern else {})

    # From the upstream

    async def _asked(self, _: object, method: str, params: Mapping[str, Any] | None) -> JsonObject:
        if method == "ping":
            return {}
        params = dict(params or {})
        params.pop("_meta", None)  # its task ids and progress tokens mean nothing to the client
        while True:  # if the call that carries it ends first, it was another's
            question = _Question({"method": method, "params": params})
            try:
                self._route(question)
                await question.settled.wait()
            finally:
                question.settled.set()
                if question.asking is not None:
                    question.asking.cancel()
            if isinstance(question.reply, MCPError):
                raise question.reply
            if question.reply is not None:
                return question.reply

    def _route(self, question: _Question) -> None:
        """Through a call if one must be the asker, so that its task has the answer on record."""
        calls = [call for call in reversed(self._calls.values()) if call.ask and _is_open(call)]
        is_roots = question.request["method"] == "roots/list"
        session = next(reversed(self.sessions.values()), None)
        # Over HTTP, a client need not keep a stream open for what belongs to no request.
        is_sure = session is not None and session.request is None
        if calls and not (is_sure and (is_roots or len(calls) > 1)):
            call = min(calls, key=lambda call: sum(not q.settled.is_set() for q in call.questions))
            call.questions.append(question)
            call.inbox.send_nowait(question)
        elif session is not None and (is_sure or not is_roots):
            self._group.start_soon(question.put, asking(session))
        elif is_roots:
            self._held.append(question)
        else:
            raise MCPError(types.INVALID_REQUEST, "The client can be asked only in a tool call.")

    def greet(self, id: str | None, session: Request) -> None:
        """A client before 2026-07-28 has finished its handshake."""
        self.sessions[id] = session
        held, self._held = self._held, []
        for question in held:
            self._route(question)

    def _notified(self, method: str, params: JsonObject) -> None:
        params.get("_meta", {}).pop(SUBSCRIPTION_ID_META_KEY, None)
        calls = [call for call in self._calls.values() if _is_open(call)]
        if method == "notifications/progress":
            if (call := self._calls.get(str(params.get("progressToken")))) in calls:
                call.inbox.send_nowait((method, params))
        elif method == "notifications/message" and len(calls) == 1:
            calls[0].inbox.send_nowait((method, params))
        elif method == "notifications/message" and not self.sessions:
            for call in calls[-1:]:
                call.inbox.send_nowait((method, params))
        elif not any(word in method for word in ("/cancelled", "/tasks", "/subscriptions/")):
            self._group.start_soon(self._announce, method, params)

    async def _announce(self, method: str, params: JsonObject) -> None:
        if (event := event_from_wire(method, params)) is not None:
            await self._bus.publish(event)
        for id, session in list(self.sessions.items()):
            if "uri" not in params or any(id in each for each in self._subscribers.values()):
                with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    await notify_client(session, method, params or None, related=False)

    # Subscriptions

    async def subscribe(self, uri: str, who: Hashable) -> None:
        if uri not in self._subscribers:
            await self.connected(lambda connection: self._subscribe(connection, uri))
        self._subscribers[uri].add(who)

    async def _subscribe(self, connection: Connection, uri: str) -> None:
        if connection.is_modern:
            self._listen(connection, uri)
        else:
            await connection.request("resources/subscribe", {"uri": uri})

    def unsubscribe(self, who: Hashable, only: str | None = None) -> None:
        for uri in [uri for uri in self._subscribers if only in (None, uri)]:
            self._subscribers[uri].discard(who)
            if not self._subscribers[uri]:
                del self._subscribers[uri]
                if uri in self._streams:
                    self._streams.pop(uri).cancel()
                elif self._connection is not None:
                    self._group.start_soon(_unsubscribe, self._connection, uri)

    def _listen(self, connection: Connection, uri: str | None) -> None:
        wanted = _LISTS if uri is None else {"resourceSubscriptions": [uri]}
        scope = self._streams[uri] = anyio.CancelScope()

        async def listen() -> None:
            with scope, contextlib.suppress(MCPError):
                while connection.is_open:
                    with contextlib.suppress(ConnectionClosedError):
                        await connection.request("subscriptions/listen", {"notifications": wanted})
                    await anyio.sleep(PAUSE)

        self._group.start_soon(listen)


def asking(request: Request) -> Ask:
    """A client before 2026-07-28 can be asked with no task."""

    async def ask(questions: list[JsonObject]) -> list[JsonObject]:
        try:
            return [await ask_client(request, each) for each in questions]
        except ValidationError:
            raise MCPError(types.INVALID_PARAMS, "The client's answer is not valid.") from None

    return ask


def _is_open(call: _Call) -> bool:
    return call.inbox.statistics().open_send_streams > 0


async def _unsubscribe(connection: Connection, uri: str) -> None:
    with contextlib.suppress(MCPError):
        await connection.request("resources/unsubscribe", {"uri": uri})


async def _tell(request: Request, method: str, params: JsonObject) -> None:
    match params:
        case {"progressToken": _, "progress": int() | float() as progress}:
            total, message = params.get("total"), params.get("message")
            total = total if isinstance(total, int | float) else None
            await request.session.report_progress(progress, total, message and str(message))
        case {"level": level} if level in LEVELS:
            wanted = LEVELS[0]
            if is_modern(request.protocol_version):  # where a client opts in with each request
                wanted = dict(request.meta or {}).get(types.LOG_LEVEL_META_KEY)
            if wanted in LEVELS[: LEVELS.index(level) + 1]:
                await notify_client(request, method, params, related=True)
