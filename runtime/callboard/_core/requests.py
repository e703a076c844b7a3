"""What callers ask of an open board, directly or over MCP: start, answer, cancel and list."""

import contextvars
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

from msgspec import Struct

from callboard_statemachine import commands as c
from callboard_statemachine.events import NULL, Answered, Created, Json
from callboard_statemachine.state import State
from callboard_statemachine.table import Decision
from callboard_storage.errors import LogDamaged, LogError

from . import steps, telemetry
from .attempt import current, running_on
from .config import Preparation, exceeded
from .engine import Engine, Owner
from .errors import BoardClosed, InvalidInput, UnknownTask
from .handlers import Body, Handler, Launch
from .router import KeyTaken
from .values import canonical, check_response, meta_to_json, storable, to_name


class Start(Struct, frozen=True, kw_only=True):
    """A request for a new task, with its arguments checked."""

    handler: Handler
    arguments: Json
    checked: dict[str, Any]
    owner: Owner = ...
    ttl: float | None = None
    key: str | None = None
    meta: Mapping[str, Any] | None = None
    accepts: tuple[str, ...] | None = None
    origin: Json = NULL
    body: Body | None = None
    close: Callable[[], None] | None = None


class error_policy:  # not a generator, since it surrounds every call
    """Let `on_error` choose what a caller sees of trouble with the log."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, LogError) and (replacement := self._engine.on_error(error, None)):
            raise replacement from error


def _caller(engine: Engine, owner: Owner, by: str | None = None) -> str:
    """Who to name in the log."""
    if by is not None:
        return to_name(by, "`by`", engine.limits)
    if owner is ...:
        return "operator" if running_on(engine) is None else "handler"
    return "client"


async def start(engine: Engine, request: Start) -> State:
    """Commit a new task, or find the one that has the same key."""
    handler, limits, config = request.handler, engine.limits, request.handler.config
    parent = running_on(engine)
    owner = request.owner
    if owner is ...:
        owner = None if parent is None else parent.state.spec.owner
    elif owner is not None:
        owner = to_name(owner, "The owner", limits)
    key = None if request.key is None else to_name(request.key, "The key", limits)
    parent_id = None if parent is None else parent.state.id
    meta = meta_to_json(request.meta, "The metadata", limits)

    if key and (earlier := await _with_key(engine, request, key, owner, parent_id)):
        return earlier
    _check_room(engine, owner, is_child=parent is not None)
    task, preparation = engine.setup.world.new_id(), None
    if config.prepare is not None:
        preparation = await _prepare(config.prepare(task, request.checked))
        if preparation.meta:
            meta = meta_to_json(
                {**(request.meta or {}), **preparation.meta}, "The metadata", limits
            )
        _check_room(engine, owner, is_child=parent is not None)
    if parent is not None:
        parent.check_current()
        if key is None and parent.state.crashes:
            parent.unkeyed_children[task] = None

    holds = engine.can_run(handler.name)
    spec = Created(
        name=handler.name,
        arguments=request.arguments,
        timeout=config.timeout,
        ttl=config.ttl if request.ttl is None else request.ttl,
        grace=config.cancel_grace,
        resume=config.resume,
        retries=config.retries,
        owner=owner,
        parent=parent_id,
        key=key,
        holder=engine.holder if holds else None,
        meta=meta,
        accepts=request.accepts,
        origin=request.origin,
        trace=telemetry.traceparent(),
    )
    by = "parent" if parent is not None else _caller(engine, request.owner)
    while True:
        state = preparation and preparation.state
        launch = Launch(_callers_context(), state, request.body, request.close)
        try:
            return await _create(engine, task, spec, by, launch if holds else None)
        except KeyTaken:
            if key and (earlier := await _with_key(engine, request, key, owner, parent_id)):
                return earlier


def _callers_context() -> contextvars.Context:
    """The caller's variables, less those by which a child would keep all its ancestors alive."""
    context = contextvars.copy_context()
    if current.get() is not None:
        context.run(current.set, None)
        context.run(steps.inside.set, None)
    return context


async def _create(
    engine: Engine, task: str, spec: Created, by: str, launch: Launch | None
) -> State:
    if launch is None:
        return (await engine.router.send(task, c.Create(spec), by)).state
    # The actor is there before the commit, so the task runs even if its caller is cancelled now.
    actor = engine.add_actor(State(task), spec, launch)
    create = c.Create(spec, start=engine.places.try_take(actor.ticket, actor.gates))
    return (await engine.router.send(task, create, by, failed=actor.stillborn)).state


async def _prepare(prepared: Any) -> Preparation:
    if inspect.isawaitable(prepared):
        prepared = await prepared
    if not isinstance(prepared, Preparation | None):
        raise InvalidInput(f"prepare must return a Preparation or None, not {prepared!r}.")
    return prepared or Preparation()


async def _with_key(
    engine: Engine, request: Start, key: str, owner: str | None, parent: str | None
) -> State | None:
    task = engine.log.reader.with_key(owner, request.handler.name, parent, key)
    if task is None:
        return None
    try:
        state = await engine.read(task, ...)
    except UnknownTask:  # it was pruned this instant
        return None
    if canonical(state.spec.arguments) != canonical(request.arguments):
        raise InvalidInput(
            f"The key {key!r} already started a task of {request.handler.name!r} with"
            " other arguments. Use a new key for new work."
        )
    return state


def _check_room(engine: Engine, owner: str | None, *, is_child: bool) -> None:
    # A handler that is using its last seconds may still start children, for the next holder.
    if engine.shutdown is not None and not is_child:
        raise BoardClosed("The board is shutting down and takes no new tasks. Try again shortly.")
    limits = engine.limits
    if engine.runs:
        everyone, own = len(engine.actors), engine.owned[owner]
    else:
        everyone, own = engine.log.reader.count_live(owner)
    if everyone >= limits.live_tasks:
        raise exceeded(limits, "live_tasks", "Too many tasks are unfinished")
    if own >= limits.live_tasks_per_owner:
        raise exceeded(limits, "live_tasks_per_owner", "This owner has too many unfinished tasks")


async def answer(
    engine: Engine, task: str, responses: Mapping[str, Any], owner: Owner, by: str | None = None
) -> list[str]:
    """Commit the answers to open questions, and return their keys."""
    if not isinstance(responses, Mapping):
        raise InvalidInput("Answers are a mapping from key to response.")
    if "jsonschema" not in sys.modules:  # it checks answers, and loading it would stall the loop
        await engine.host.in_thread(functools.partial(importlib.import_module, "jsonschema"))
    state = await engine.read(task, owner)
    # A key's question never changes, so an answer that fits now still fits at the commit.
    checked = {
        key: check_response(key, state.questions[key].request, responses[key], engine.limits)
        for key in responses
        if key in state.open
    }
    if (size := sum(map(len, checked.values()))) > engine.limits.value_size:
        raise exceeded(engine.limits, "value_size", f"The answers take {size} bytes together")
    by = _caller(engine, owner, by)
    if checked:
        for record in (await engine.router.send(task, c.Answer(checked), by)).records:
            if isinstance(record.event, Answered):
                return list(record.event.responses)
    return []


async def cancel(
    engine: Engine, task: str, grace: float | None, owner: Owner, by: str | None = None
) -> Decision:
    """Commit a request to cancel. The decision has no records if there was nothing to do."""
    # No takeover first: that could start the handler of a task that is about to be cancelled.
    engine.find(task, owner)
    return await engine.router.send(task, c.Cancel(grace), _caller(engine, owner, by))


async def page(
    engine: Engine,
    owner: Owner,
    statuses: Collection[str] | None,
    name: str | None,
    after: str | None,
    limit: int,
    keep: Callable[[State], bool] = lambda state: True,
) -> list[State]:
    """Up to `limit` tasks, oldest first. A page is short only if it is the last."""
    if any(isinstance(text, str) and storable(text) != text for text in (owner, name, after)):
        return []
    scan = functools.partial(engine.log.scanner.page, owner=owner, statuses=statuses, name=name)
    states: list[State] = []
    while len(states) < limit:
        wanted = limit - len(states)
        tasks = await engine.scan(functools.partial(scan, after=after, limit=wanted))
        for after in tasks:
            await engine.host.checkpoint()
            try:
                state = engine.router.read(after)
            except LogDamaged as error:
                telemetry.logger.error("%s", error)
                continue
            if state.seq and (statuses is None or state.status in statuses) and keep(state):
                states.append(state)
        if len(tasks) < wanted:
            break
    return states
