"""Starting a task, or finding the one that has its key."""

import contextvars
import functools
import inspect
import math
import weakref
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from typing import Any, Literal, TypeAlias, TypedDict, get_args

import anyio
from msgspec import Struct
from msgspec.structs import replace

from callboard_statemachine import commands as c
from callboard_statemachine.events import NULL, Created, Earlier, Json, Record
from callboard_statemachine.fold import fold
from callboard_statemachine.state import State, Status
from callboard_storage.store import Cursor, Key, Load, Store

from .._config import Duration, Limits, Preparation, exceeded, policy_of
from .._engine import telemetry
from .._engine.actor import Body, Handler, Launch
from .._engine.actors import Actors
from .._engine.attempt import Attempt, current, running_on
from .._engine.router import Envelope, LostRace, Router
from .._engine.shutdown import Shutdown
from .._errors import BoardClosed, InvalidInput, quoted
from .._handler import children
from .._handler.journal import calls
from .._handler.journal.calls import calls_of
from .._values import Stored, canonical, masked, meta_to_json, to_name
from .callers import Owner, caller_name, holder_for, through_outages

EXACT_COUNT = 64  # fewer live tasks than this are counted anew at every start
MOST_SEARCHED = 32  # tasks with one key, for the one that a handler began before its restart

IfExists: TypeAlias = Literal["join", "join_live", "replace"]
_IF_EXISTS = get_args(IfExists)


class StartOptions(TypedDict, total=False):
    """The keywords of `Board.start`, for its overloads."""

    owner: Owner
    ttl: Duration | None
    key: str | None
    meta: Mapping[str, Any] | None
    at: datetime | Duration | None
    priority: int
    detached: bool
    connection: object
    if_exists: IfExists


class StartRequest(Struct, frozen=True, kw_only=True):
    """A request for a new task, with its arguments checked."""

    handler: Handler
    arguments: Json
    checked: dict[str, Any]
    types: Json = NULL
    owner: Owner = ...
    ttl: float | None = None
    key: str | None = None
    if_exists: IfExists = "join"
    meta: Mapping[str, Any] | None = None
    at: float | None = None
    priority: int = 0
    detached: bool = False
    connection: object = None
    accepts: tuple[str, ...] | None = None
    origin: Json = NULL
    body: Body | None = None
    close: Callable[[], None] | None = None
    moves: Callable[[str], Cursor] | None = (
        None  # given the task's id; raises `LostRace` if it cannot
    )
    by: str | None = None  # for a schedule's task


class LiveCount:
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
        self.limits = limits
        self._read = read
        self.now = now
        self._live_count = LiveCount(store, now)
        self.new_id = new_id
        self._turns = weakref.WeakValueDictionary[Key, anyio.Lock]()

    async def start(self, request: StartRequest) -> State:
        new = _NewTask(self, request, caller := running_on(self._router))
        if (
            caller is not None
            and caller.is_current
            and not (scope := calls_of(caller).scope).closed
        ):
            return await children.start(scope, new)
        if not new.keyed:
            return await new.create(spared=False)
        if request.if_exists != "replace":
            return await new.find_by_key() or await new.create(spared=False)
        # Only one start can replace a given task, so a crowd would take quadratic time to race.
        async with self._turns.setdefault(new.key, anyio.Lock()):
            return await new.find_by_key() or await new.create(spared=False)

    async def start_alone(self, request: StartRequest) -> State:
        """With no key, and as if no handler had asked."""
        return await _NewTask(self, request, None).create(spared=False)

    def spec_of(self, request: StartRequest) -> Created:
        return _NewTask(self, request, None)._spec(None, spared=False)

    async def read(self, task: str | None) -> State | None:
        caller = running_on(self._router)
        state = None if task is None else await through_outages(caller, lambda: self._read(task))
        return state if state is not None and state.seq else None

    async def find(self, key: Key) -> State | None:
        return await self.read(
            await through_outages(running_on(self._router), lambda: self._store.find(key))
        )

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
        self._live_count.started()
        permitted, committed = False, None
        if self._actors.can_run(spec.name) and not (spec.at or spec.queue or spec.behind):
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
        try:
            if not spec.behind:
                return (await self._router.send(order)).state
            # These go into the same commit. Should one miss it, recovery sends it again.
            cancels = [Envelope(each, c.Cancel(), by, None, holder) for each in spec.behind]
            created, *_ = await self._router.send_all([order, *cancels])
        finally:
            order.stop_resending()
        if isinstance(created, Exception):
            raise created
        return await self.read(task) or created.state

    async def from_earlier_parent(self, key: Key, parent: State) -> State | None:
        """A retry finds the completed children of the tasks before it, and adopts the live ones."""
        until = math.inf
        for earlier, cut_at in reversed((parent.spec.lineage or {}).items()):
            until = min(until, cut_at)
            if (child := await self.find(key._replace(parent=earlier))) is None:
                continue
            if child.parent == parent.id:  # an earlier attempt adopted it
                return child
            if child.live and not child.cancelling and child.created_at < until:
                adopt = Envelope(child.id, c.Adopt(parent.id), "parent", None, parent.holder)
                child = (await self._router.send(adopt)).state
            usable = not (_came_to_nothing(child) or _is_of_past_round(child, parent))
            return child if child.created_at < until and usable else None
        return None

    async def check_room(self, owner: str | None, *, waits: bool, is_child: bool = False) -> None:
        # A handler that is using its last seconds may still start children, for the next holder.
        if self._shutdown.begun and not is_child:
            raise BoardClosed(
                "The board is shutting down and takes no new tasks. Try again shortly."
            )
        limits, actors = self.limits, self._actors
        if actors.runs and not waits:
            limit = _passed(limits, False, (len(actors), actors.owned.get(owner, 0), 0))
        else:
            passed = functools.partial(_passed, limits, waits)
            count = functools.partial(self._live_count.estimate, None if waits else owner, passed)
            limit = passed(await through_outages(running_on(self._router), count))
        if limit:
            raise exceeded(limits, *limit)


class _NewTask:
    """One request on its way: the task that has its key is found, or else a new one is made."""

    def __init__(self, starter: Starter, request: StartRequest, caller: Attempt | None) -> None:
        self._starter = starter
        self._request = request
        self._caller = caller
        self._parent = None if request.detached else caller
        self._replaces: str | None = None
        self._behind: tuple[str, ...] = ()
        self._call: str | None = None
        self._forgotten: str | None = None
        limits, owner, key = starter.limits, request.owner, request.key
        if owner is ...:
            owner = None if caller is None else caller.state.spec.owner
        elif owner is not None:
            owner = to_name(owner, "The owner", limits)
        if key is None and (start_key := request.handler.config.start_key) is not None:
            key = start_key(request.checked)
        key = None if key is None else to_name(key, "The key", limits)
        if request.if_exists not in _IF_EXISTS:
            raise InvalidInput(
                f"if_exists is 'join', 'join_live' or 'replace', not {quoted(request.if_exists)}."
            )
        if key is None and request.if_exists != "join":
            raise InvalidInput(f"if_exists={request.if_exists!r} needs a key.")
        self._meta = (
            NULL if request.meta is None else meta_to_json(request.meta, "The metadata", limits)
        )
        self.handler, self.keyed = request.handler.name, key is not None
        self.detached = request.detached
        self._key = Key(owner, self.handler, self._parent.state.id if self._parent else None, key)

    @property
    def key(self) -> Key:
        return self._key

    # For a handler's start

    def likeness(self) -> object:
        request, key = self._request, self._key
        if self.keyed:
            return key.owner, request.detached, key.key
        shown = masked(request.arguments, request.types)  # a digest could give a secret away
        return key.owner, request.detached, Json(canonical(shown)), None

    async def read(self, task: str, at: float) -> State:
        state = await self._starter.read(task)
        return state or fold(task, [Record(task, 1, at, "handler", self._spec(None, spared=False))])

    async def find(self, unkeyed_as: str, forgotten: str | None) -> State | None:
        caller = self._caller
        assert caller is not None
        spec = caller.state.spec
        whose = f" of {spec.first or caller.state.id}" if self._parent is None else ""
        call, self._forgotten = caller.state.in_round(f"start {unkeyed_as}{whose}"), forgotten
        if not self.keyed:
            self._key = self._key._replace(key=call)
        elif self._request.if_exists != "join":
            self._call = call
            return await self.find_by_key()
        is_first = caller.number == 1 and not (caller.state.spec.lineage or forgotten)
        is_own = self._parent is not None and self._request.handler.config.prepare is None
        if is_first and (
            is_own or not self.keyed
        ):  # if the key is used after all, `create` finds out
            return None
        return await self.find_by_key()

    def has_arguments_of(self, task: State) -> bool:
        request, spec = self._request, task.spec
        first = spec.started_with or (spec.arguments, spec.types)
        if (parameters := request.handler.parameters) is None:
            return canonical(first[0]) == canonical(request.arguments)
        return parameters.same(Stored(*first), Stored(request.arguments, request.types))

    # For any start

    async def find_by_key(self) -> State | None:
        key, parent = self._key, self._parent
        if key.key is None:
            return None
        state = await self._starter.find(key)
        if state is None and parent is not None and parent.state.spec.lineage:
            state = await self._starter.from_earlier_parent(key, parent.state)
        if state is None:
            self._replaces, self._behind = None, ()
            return None
        if self._request.if_exists != "join":
            return await self._begun_by_this_call(state) or await self._join_or_follow(state)
        if self._is_past(state) or (_came_to_nothing(state) and self._is_free_of(state)):
            self._replaces = state.id
            return None
        if not self.has_arguments_of(state):
            raise InvalidInput(
                f"The key {quoted(key.key)} already started a task of {key.name!r} with"
                " other arguments. Use a new key for new work."
            )
        return state

    async def _join_or_follow(self, last: State) -> State | None:
        """The task to join, or else None, with the new one set to follow all that are live."""
        if last.live and self._request.if_exists == "join_live":
            return last
        # If the last never got to run, those that it waited for may still be stopping.
        waited_for = last.spec.behind if last.waiting == "earlier" else ()
        earlier = [*[await self._starter.read(each) for each in waited_for], last]
        self._replaces = last.id
        self._behind = tuple(each.id for each in earlier if each is not None and each.live)
        return None

    async def _begun_by_this_call(self, last: State) -> State | None:
        """A handler may have been cut off after its start, and before it had recorded that."""
        caller, state = self._caller, last
        if caller is None or self._call is None:
            return None
        is_first = caller.number == 1 and not caller.state.spec.lineage
        for _ in range(1 if is_first else MOST_SEARCHED):
            if state.id == self._forgotten or state.id in calls_of(caller).started:
                break
            if state.spec.call == self._call:
                is_for_retry = state is last and state.created_at < caller.state.created_at
                return None if is_for_retry and _came_to_nothing(state) else state
            if is_first or (earlier := await self._starter.read(state.spec.replaces)) is None:
                break
            state = earlier
        return None

    def _is_past(self, child: State) -> bool:
        parent = self._parent
        if parent is None or child.id in calls_of(parent).started:
            return False
        return _is_of_past_round(child, parent.state)

    def _is_free_of(self, failed: State) -> bool:
        """A key that the caller gave stays with its task. One that we made is free for a retry."""
        if self.keyed or self._caller is None:
            return self._request.key is None
        return failed.id == self._forgotten or failed.created_at < self._caller.state.created_at

    async def create(self, *, spared: bool) -> State:
        starter, request, caller = self._starter, self._request, self._caller
        config, owner = request.handler.config, self._key.owner
        at = request.at if request.at is not None and request.at > starter.now() else None
        waits = at is not None or config.queue is not None
        await starter.check_room(owner, waits=waits, is_child=caller is not None)
        task, prepared = starter.new_id(), None
        if config.prepare is not None:
            preparation = await _prepare(config.prepare(task, request.checked))
            if preparation.meta:
                meta = {**(request.meta or {}), **preparation.meta}
                self._meta = meta_to_json(meta, "The metadata", starter.limits)
            prepared = preparation.state
            await starter.check_room(owner, waits=waits, is_child=caller is not None)
        if caller is not None:
            caller.check_current()
        by = "parent" if self._parent else caller_name(caller, request.owner, None, starter.limits)
        moves = request.moves and request.moves(task)
        while True:
            launch = Launch(_callers_context(), prepared, request.body, request.close)
            try:
                spec = self._spec(at, spared=spared)
                return await starter.create(task, spec, request.by or by, launch, moves=moves)
            except LostRace:
                if self._key.key is None or moves:
                    raise
            if (earlier := await self.find_by_key()) is not None:
                return earlier

    def _spec(self, at: float | None, *, spared: bool) -> Created:
        request, key = self._request, self._key
        config, group = request.handler.config, None
        if config.queue is not None:
            group = key.owner if config.queue.group is None else config.queue.group(request.checked)
        return Created(
            name=key.name,
            arguments=request.arguments,
            **policy_of(config),
            ttl=config.ttl if request.ttl is None else request.ttl,
            owner=key.owner,
            parent=key.parent,
            key=key.key,
            meta=self._meta,
            accepts=request.accepts,
            origin=request.origin,
            trace=telemetry.traceparent(),
            types=request.types,
            spared=spared and key.parent is not None,
            at=at,
            group=""
            if group in (None, "")
            else to_name(str(group), "The group", self._starter.limits),
            priority=request.priority,
            replaces=self._replaces,
            if_exists=request.if_exists,
            behind=self._behind,
            call=self._call,
            format=3,
            unkeyed=key.key is not None and not self.keyed,
            parents_round=self._parent.state.spec.round if self._parent else 0,
        )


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


def _is_of_past_round(child: State, parent: State) -> bool:
    """Only while it lives can a later round find it by its key."""
    return child.spec.parents_round != parent.spec.round and not child.live


def _came_to_nothing(state: State) -> bool:
    return state.status is Status.FAILED or (state.cancelling and state.status != Status.COMPLETED)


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
