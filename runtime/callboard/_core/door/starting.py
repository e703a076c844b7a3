"""Starting a task, or finding the one that has its key."""

import contextvars
import functools
import inspect
import math
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from typing import Any, TypedDict

from msgspec import Struct
from msgspec.structs import replace

from callboard_statemachine import commands as c
from callboard_statemachine.events import NULL, Created, Earlier, Json
from callboard_statemachine.state import State, Status
from callboard_storage.store import Cursor, Key, Load, Store

from .. import telemetry
from ..config import Duration, Limits, Preparation, exceeded, policy_of
from ..errors import BoardClosed, InvalidInput, quoted
from ..execution.actor import Body, Handler, Launch
from ..execution.actors import Actors
from ..execution.attempt import Attempt, current, running_on
from ..execution.shutdown import Shutdown
from ..handler import calls
from ..router import Envelope, LostRace, Router
from ..values import Stored, canonical, meta_to_json, to_name
from .callers import Owner, caller_name, holder_for, patiently

EXACT_COUNT = 64  # fewer live tasks than this are counted anew at every start


class StartOptions(TypedDict, total=False):
    """The keywords of `Board.start`, for its overloads."""

    owner: Owner
    ttl: Duration | None
    key: str | None
    meta: Mapping[str, Any] | None
    at: datetime | Duration | None
    priority: int
    detached: bool


class Start(Struct, frozen=True, kw_only=True):
    """A request for a new task, with its arguments checked."""

    handler: Handler
    arguments: Json
    checked: dict[str, Any]
    types: Json = NULL
    owner: Owner = ...
    ttl: float | None = None
    key: str | None = None
    meta: Mapping[str, Any] | None = None
    at: float | None = None
    priority: int = 0
    detached: bool = False
    accepts: tuple[str, ...] | None = None
    origin: Json = NULL
    body: Body | None = None
    close: Callable[[], None] | None = None
    moves: Callable[[str], Cursor] | None = (
        None  # given the task's id; raises `LostRace` if it cannot
    )


class Census:
    """How many tasks the log has live. Counting them at each start would take quadratic time."""

    def __init__(self, store: Store, now: Callable[[], float]) -> None:
        self._store = store
        self._now = now
        self._counted: dict[str | None, tuple[Load, int, float]] = {}
        self._starts = 0

    async def estimate(self, owner: str | None, is_full: Callable[[Load], object]) -> Load:
        """Never too low by this board's starts. It misses others' for a second or two."""
        load, starts, at = self._counted.get(owner, (Load(0, 0, 0), 0, -math.inf))
        since, age = self._starts - starts, abs(self._now() - at)
        bound = Load(*(count + since for count in load))
        size = load.active + load.waiting
        if size < EXACT_COUNT or age > 1 or since > size // 4 or (since and is_full(bound)):
            if len(self._counted) > 10_000:
                self._counted.clear()
            if age < 2 and not is_full(bound):  # so that the starts beside this one need not count
                self._counted[owner] = bound, self._starts, self._now()
            starts, bound = self._starts, await self._store.count(owner)
            self._counted[owner] = bound, starts, self._now()
        return bound

    def started(self) -> None:
        self._starts += 1


class Starter:
    def __init__(
        self,
        store: Store,
        router: Router,
        actors: Actors,
        shutdown: Shutdown,
        limits: Limits,
        read: Callable[[str], Awaitable[State]],
        now: Callable[[], float],
        new_id: Callable[[], str],
    ) -> None:
        self._store = store
        self._router = router
        self._actors = actors
        self._shutdown = shutdown
        self._limits = limits
        self._read = read
        self._now = now
        self._census = Census(store, now)
        self.new_id = new_id

    async def start(self, request: Start) -> State:
        handler, limits, config = request.handler, self._limits, request.handler.config
        caller = running_on(self._router)
        parent = None if request.detached else caller
        owner = request.owner
        if owner is ...:
            owner = None if caller is None else caller.state.spec.owner
        elif owner is not None:
            owner = to_name(owner, "The owner", limits)
        key = request.key
        if key is None and config.start_key is not None:
            key = config.start_key(request.checked)
        key = None if key is None else to_name(key, "The key", limits)
        meta = meta_to_json(request.meta, "The metadata", limits)
        scope = Key(owner, handler.name, None if parent is None else parent.state.id, key)
        if caller is not None:
            calls.calls_of(caller).starts_child(handler.name)

        earlier = await self._with_key(request, scope, parent) if key else None
        if earlier is not None and _joins(request, earlier):
            return earlier
        at = request.at if request.at is not None and request.at > self._now() else None
        waits = at is not None or config.queue is not None
        await self.check_room(owner, waits=waits, is_child=caller is not None)
        task, preparation = self.new_id(), None
        if config.prepare is not None:
            preparation = await _prepare(config.prepare(task, request.checked))
            if preparation.meta:
                meta = meta_to_json(
                    {**(request.meta or {}), **preparation.meta}, "The metadata", limits
                )
            await self.check_room(owner, waits=waits, is_child=caller is not None)
        spared = caller is not None and await _ready_to_start(caller, task if key is None else None)
        spec = Created(
            name=handler.name,
            arguments=request.arguments,
            **policy_of(config),
            ttl=config.ttl if request.ttl is None else request.ttl,
            owner=owner,
            parent=scope.parent,
            key=key,
            meta=meta,
            accepts=request.accepts,
            origin=request.origin,
            trace=telemetry.traceparent(),
            types=request.types,
            spared=spared and parent is not None,
            at=at,
            group=self._group(request, owner),
            priority=request.priority,
            format=3,
        )
        by = "parent" if parent is not None else caller_name(caller, request.owner, None, limits)
        moves = request.moves and request.moves(task)
        while True:
            if earlier is not None:
                spec = replace(spec, replaces=earlier.id)
            state = preparation and preparation.state
            launch = Launch(_callers_context(), state, request.body, request.close)
            try:
                return await self.create(task, spec, "board" if moves else by, launch, moves=moves)
            except LostRace:
                if key is None or moves:
                    raise
            earlier = await self._with_key(request, scope, parent)
            if earlier is not None and _joins(request, earlier):
                return earlier

    async def create(
        self,
        task: str,
        spec: Created,
        by: str,
        launch: Launch | None,
        inherits: tuple[Earlier, ...] = (),
        moves: Cursor | None = None,
    ) -> State:
        """Commit a task, which this board holds if it can. Raises `LostRace` for a used key."""
        self._census.started()
        permitted, committed = False, None
        if self._actors.can_run(spec.name) and not (spec.at or spec.queue):
            spec = replace(spec, holder=self._store.holder)
            permitted, committed = self._actors.reserve(State(task), spec, launch)
        elif self._actors.can_run(spec.name) and launch and launch.body:
            spec = replace(spec, kept_by=self._store.holder)
            committed = self._actors.keep(State(task), spec, launch)
        create = c.Create(spec, permitted, inherits)
        holder = holder_for(running_on(self._router))
        order = Envelope(
            task, create, by, committed, holder, None if moves is None else lambda _: moves
        )
        return (await self._router.send(order)).state

    def _group(self, request: Start, owner: str | None) -> str:
        if (queue := request.handler.config.queue) is None:
            return ""
        group = owner if queue.group is None else queue.group(request.checked)
        return to_name(str(group), "The group", self._limits) if group not in (None, "") else ""

    async def _with_key(self, request: Start, key: Key, parent: Attempt | None) -> State | None:
        state = await self._find(key)
        if state is None and parent is not None and parent.state.spec.lineage:
            state = await self._from_earlier_parent(key, parent.state)
        if state is not None and _joins(request, state) and not _same_arguments(request, state):
            raise InvalidInput(
                f"The key {quoted(key.key)} already started a task of {key.name!r} with"
                " other arguments. Use a new key for new work."
            )
        return state

    async def _find(self, key: Key) -> State | None:
        caller = running_on(self._router)
        task = await patiently(caller, lambda: self._store.find(key))
        state = None if task is None else await patiently(caller, lambda: self._read(task))
        return state if state is not None and state.seq else None  # or it was pruned this instant

    async def _from_earlier_parent(self, key: Key, parent: State) -> State | None:
        """A retry finds the completed children of the tasks before it, and adopts the live ones."""
        until = math.inf
        for earlier, cut_at in reversed((parent.spec.lineage or {}).items()):
            until = min(until, cut_at)
            if (child := await self._find(key._replace(parent=earlier))) is None:
                continue
            if child.parent == parent.id:  # an earlier attempt adopted it
                return child
            if child.live and not child.cancelling and child.created_at < until:
                adopt = Envelope(child.id, c.Adopt(parent.id), "parent", None, parent.holder)
                child = (await self._router.send(adopt)).state
            stands = f"task:{child.id}#1" in parent.kept or not _came_to_nothing(child)
            return child if child.created_at < until and stands else None
        return None

    async def check_room(self, owner: str | None, *, waits: bool, is_child: bool = False) -> None:
        # A handler that is using its last seconds may still start children, for the next holder.
        if self._shutdown.begun and not is_child:
            raise BoardClosed(
                "The board is shutting down and takes no new tasks. Try again shortly."
            )
        limits, actors = self._limits, self._actors
        if actors.runs and not waits:
            limit = _passed(limits, False, (len(actors), actors.owned.get(owner, 0), 0))
        else:
            passed = functools.partial(_passed, limits, waits)
            count = functools.partial(self._census.estimate, None if waits else owner, passed)
            limit = passed(await patiently(running_on(self._router), count))
        if limit:
            raise exceeded(limits, *limit)


def _passed(limits: Limits, waits: bool, load: tuple[int, int, int]) -> tuple[str, str] | None:
    """The limit that one more task would pass, and what to say of it."""
    active, owned, waiting = load
    if waits:
        full = waiting >= limits.waiting_tasks
        return ("waiting_tasks", "Too many tasks wait their turn or time") if full else None
    if active >= limits.live_tasks:
        return "live_tasks", "Too many tasks are unfinished"
    if owned >= limits.live_tasks_per_owner:
        return "live_tasks_per_owner", "This owner has too many unfinished tasks"
    return None


def _came_to_nothing(state: State) -> bool:
    return state.status is Status.FAILED or (state.cancelling and state.status != Status.COMPLETED)


def _joins(request: Start, earlier: State) -> bool:
    """A key that the handler's `start_key` made is free again once its task has come to nothing."""
    return request.key is not None or not _came_to_nothing(earlier)


def _same_arguments(request: Start, earlier: State) -> bool:
    recorded, parameters = earlier.spec, request.handler.parameters
    if parameters is None:
        return canonical(recorded.arguments) == canonical(request.arguments)
    new = Stored(request.arguments, request.types)
    return parameters.same(Stored(recorded.arguments, recorded.types), new)


async def _ready_to_start(attempt: Attempt, unkeyed: str | None) -> bool:
    """Returns whether the task that a handler is about to start is part of its unwinding."""
    its_calls = calls.calls_of(attempt)
    await its_calls.caught_up()
    attempt.check_current()
    if unkeyed is not None:
        its_calls.started_unkeyed(unkeyed)
    return its_calls.is_unwinding


def _callers_context() -> contextvars.Context:
    """The caller's variables, less those by which a child would keep all its ancestors alive."""
    context = contextvars.copy_context()
    if current.get() is not None or calls.caller.get() is not None:
        context.run(current.set, None)
        context.run(calls.forget_caller)
    return context


async def _prepare(prepared: Any) -> Preparation:
    if inspect.isawaitable(prepared):
        prepared = await prepared
    if not isinstance(prepared, Preparation | None):
        raise InvalidInput(f"prepare must return a Preparation or None, not {quoted(prepared)}.")
    return prepared or Preparation()
