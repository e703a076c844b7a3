"""A task's output as a resource, which its owner can read and subscribe to under any revision."""

import contextlib
import dataclasses
import json
import re
from typing import Self

from mcp import MCPError
from mcp.types import INVALID_PARAMS

from ... import CallboardError, UnknownTask
from ..._api.protocol import Job, State, exceeded
from . import wire
from .callers import Request
from .channel import notify_client
from .components import RESOURCE
from .delivery import Delivery
from .tasks import ServedTasks
from .wire import JsonObject, TaskEnd

PAGE_SIZE = 2**20  # characters, past which a read leaves the rest for the next one

_URI = re.compile(r"callboard://tasks/([^/?]+)/output(?:\?(.*))?")
_QUERY = re.compile(r"after=([0-9]{1,18})(?:&seq=([0-9]{1,18}))?")
_SUBSCRIBE, _UNSUBSCRIBE = "resources/subscribe", "resources/unsubscribe"


def _match(uri: object) -> re.Match[str] | None:
    return _URI.fullmatch(uri) if isinstance(uri, str) else None


class Listener:
    """Tells one client when a task has emitted more, and when it has ended."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._announced: dict[str, tuple[int, bool]] = {}
        self._uris: dict[str, dict[str, None]] = {}  # by which the client knows each task
        self.states: dict[str, State] = {}

    @classmethod
    async def of(cls, tasks: ServedTasks, request: Request, uris: object) -> Self:
        """URIs of other resources, and of tasks that the caller may not see, are passed over."""
        listener = cls(request)
        found = [match for uri in uris if (match := _match(uri))] if isinstance(uris, list) else []
        if len(found) > tasks.limits.subscriptions:
            raise exceeded(tasks.limits, "subscriptions", "Too many tasks are asked for")
        for match in found:
            with contextlib.suppress(UnknownTask, MCPError):
                await tasks.admit(request, state := await tasks.read(request, match[1]))
                listener.states[state.id] = state
                listener._uris.setdefault(state.id, {})[match[0]] = None
        return listener

    async def tell(self, state: State, meta: JsonObject | None = None) -> None:
        """With `meta`, on the stream of the request."""
        now = state.output.count, state.live
        if state.id in self._uris and now != self._announced.get(state.id, (0, True)):
            self._announced[state.id] = now
            for uri in self._uris[state.id]:
                params = wire.with_meta({"uri": uri}, meta)
                method = "notifications/resources/updated"
                await notify_client(self._request, method, params, related=meta is not None)


class Resources:
    """Serves the requests for these resources. No server knows of them, so none lists them."""

    def __init__(self, tasks: ServedTasks) -> None:
        self._tasks = tasks
        self._subscriptions: dict[tuple[int, str], Job] = {}

    def serves(self, request: Request) -> bool:
        older = () if wire.is_modern(request.protocol_version) else (_SUBSCRIBE, _UNSUBSCRIBE)
        return request.method in (RESOURCE, *older) and bool(self._uri(request))

    @staticmethod
    def _uri(request: Request) -> re.Match[str] | None:
        return _match((request.params or {}).get("uri"))

    async def serve(self, request: Request) -> JsonObject:
        uri = self._uri(request)
        assert uri is not None
        state = await self._tasks.read(request, uri[1])
        await self._tasks.admit(request, state)
        page = TaskEnd(await self._page(state, uri)) if request.method == RESOURCE else None
        read = Delivery(self._tasks, state.id, RESOURCE, uri[0], {"uri": uri[0]}, page)
        result = await read.send()
        if page is not None:
            contents = [each | {"uri": uri[0]} for each in result.get("contents", ())]
            # Without the server's cache hints, which are not meant for one owner's live output.
            result = wire.with_meta({"contents": contents}, result.get("_meta"))
            return wire.in_revision(result, request.protocol_version, self._tasks.stamp)
        # A connection has one such object, and the subscription keeps it alive.
        key = id(request.session.client_params), uri[0]
        if request.method == _UNSUBSCRIBE and (job := self._subscriptions.pop(key, None)):
            job.cancel()
        elif request.method == _SUBSCRIBE and key not in self._subscriptions:
            await self._subscribe(request, key)
        return {}

    async def _page(self, state: State, uri: re.Match[str]) -> JsonObject:
        if (query := _QUERY.fullmatch(uri[2] or "after=0")) is None:
            raise MCPError(INVALID_PARAMS, "Read the URI in `next`, or ?after= a chunk's position.")
        after, seq, chunks, size = int(query[1]), int(query[2] or 0), [], 0
        async for chunk in self._tasks.output(state, after, seq):
            chunks.append(json.dumps(dataclasses.asdict(chunk), ensure_ascii=False))
            after, size = chunk.position, size + len(chunks[-1])
            if size > PAGE_SIZE:
                break
        else:  # the last chunks may have been replaced or pruned
            after = max(after, state.output.count)
        later: str | None = f"{wire.output_uri(state.id)}?after={after}"
        if after >= state.output.count:  # the next read need not go through these events again
            later = f"{later}&seq={state.seq}" if state.live else None
        text = f'{{"chunks": [{", ".join(chunks)}], "next": {json.dumps(later)}}}'
        return {"contents": [{"uri": uri[0], "mimeType": "application/json", "text": text}]}

    async def _subscribe(self, request: Request, key: tuple[int, str]) -> None:
        tasks = self._tasks
        if not tasks.has_spare_subscriptions:
            raise exceeded(tasks.limits, "subscriptions", "Half of the subscriptions are in use")
        listener = await Listener.of(tasks, request, [key[1]])

        async def follow() -> None:
            # The SDK gives no sign when a client has gone, so this lasts as long as the task does.
            with (
                contextlib.suppress(CallboardError),
                tasks.watch(listener.states.values()) as watch,
            ):
                while (state := await watch.next()).live:
                    await listener.tell(state)
                await listener.tell(state)
            self._subscriptions.pop(key, None)

        self._subscriptions[key] = tasks.spawn(follow)
