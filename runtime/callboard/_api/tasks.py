"""The one door to an open board's tasks, for `Board`, the protocols and the tools."""

import contextlib
import functools
import importlib
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar, TypeVarTuple

import attrs
from msgspec.structs import replace

from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.state import State, in_round
from callboard_statemachine.table import Decision, Refuse
from callboard_storage.errors import LogDamaged, LogError
from callboard_storage.large_values import LargeValues
from callboard_storage.store import Key, Selection, Store

from .._config import Limits, exceeded
from .._engine.actor import Body, Handler
from .._engine.actors import Actors
from .._engine.attempt import Attempt, running_on
from .._engine.dispatch.queues import Queues
from .._engine.dispatch.recovery import Recovery
from .._engine.loops.hosts import Host
from .._engine.outcomes import OnError
from .._engine.router import Envelope, LostRace, Router
from .._engine.shutdown import Shutdown
from .._engine.states import States
from .._engine.telemetry import FaultLog
from .._errors import InvalidInput, UnknownTask, failure
from .._handler import children
from .._handler.journal.calls import calls_of
from .._snapshots import Chunk, Task, task_of
from .._values import check_response, dump_message, from_json, storable, to_json, to_name
from .callers import Owner as Owner
from .callers import at_store, caller_name, holder_for, through_outages
from .retrying import successor
from .starting import Starter
from .starting import StartRequest as StartRequest
from .transactions import start_in_transaction
from .watching import Watch as Watch
from .watching import Watches

T = TypeVar("T")
Args = TypeVarTuple("Args")

EVENTS_PER_PAGE = 32  # of a stream, which holds no more than this however slow its reader
HISTORY_PER_PAGE = 1000


@attrs.define
class Tasks:
    """Each call takes an `owner`, to whom anyone else's task is exactly as unknown as no task."""

    _store: Store
    _states: States
    _router: Router
    _actors: Actors
    _recovery: Recovery
    _queues: Queues
    _starter: Starter
    _watches: Watches
    _on_error: OnError
    handlers: Mapping[str, Handler]
    limits: Limits
    host: Host
    shutdown: Shutdown
    now: Callable[[], float]

    @property
    def secret(self) -> bytes:
        return self._store.secret

    @property
    def subscriptions(self) -> int:
        return self._watches.subscriptions

    @property
    def caller(self) -> Attempt | None:
        """The attempt that the calling code is part of, if it is one of this board's."""
        return running_on(self._router)

    def apart(self, fn: Callable[[], Any]) -> Any:
        """Call `fn` with no caller's context variables, as a resumed handler is."""
        return self._actors.context.copy().run(fn)

    def __enter__(self) -> None:
        """Around a request, so that `on_error` chooses what its caller sees of a `LogError`."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, LogError):
            self._states.check_open()  # a close that overtakes a request is not the log's fault
            if replacement := self._on_error(error, None):
                raise replacement from error

    # Reading

    async def find(self, task: str, owner: Owner) -> State:
        """The task's newest state."""
        if not isinstance(task, str):
            hint = " Pass task.id." * hasattr(task, "id")
            raise InvalidInput(f"A task's id is a string, not {type(task).__name__}.{hint}")
        if storable(task) == task and "\0" not in task:
            state = await through_outages(self.caller, lambda: self._states.read(task))
            if state.seq and (owner is ... or owner == state.spec.owner):
                return state
        raise UnknownTask

    async def read(self, task: str, owner: Owner) -> State:
        """Like `find`, but first take the task over if its holder has died."""
        return await self.recovered(await self.find(task, owner))

    async def read_to_join(self, task: str, owner: Owner) -> State:
        """A task that runs here is followed anyway, so a wait for its end need not read it."""
        if (
            type(task) is str
            and (state := self._at_hand(task))
            and owner in (..., state.spec.owner)
        ):
            return state
        try:
            return await self.read(task, owner)
        except UnknownTask:
            if (attempt := self.caller) is not None and task in calls_of(attempt).started:
                why = f"The handler needs the detached task {task} again, which is past its ttl."
                raise attempt.fail(failure("changed", why)) from None
            raise

    def _at_hand(self, task: str) -> State | None:
        if (actor := self._actors.get(task)) is not None:
            return actor.state if actor.holds else None
        # An end is final, and a child is not pruned while its parent lives.
        child, caller = self._states.ended_children.pop(task, None), self.caller
        return child if child and caller and child.parent == caller.state.id else None

    async def shown(self, state: State) -> Task:
        """To a handler, its child's failure is one that it may act on, however it learns of it."""
        if state.end is not None and not isinstance(state.end, e.Completed):
            attempt = self.caller
            if attempt is not None and state.id in calls_of(attempt).started:
                await self.join(state)
        return task_of(state)

    async def recovered(self, state: State) -> State:
        if self._recovery.may_need_recovery(state) and not self._router.failing:
            with at_store(self.caller):
                state = (await self._recovery.recover([state])).get(state.id, state)
            if not state.seq:
                raise UnknownTask
        return state

    async def records(
        self, task: str, after: int = 0, limit: int | None = None, *, outlined: bool = False
    ) -> list[e.Record]:
        """The events of a task that the caller has been allowed to read."""
        found: list[e.Record] = []
        while True:
            wanted = limit or HISTORY_PER_PAGE
            page = (await self._query(self._store.load, {task: after}, wanted, outlined))[
                task
            ] or []
            if isinstance(page, LogDamaged):
                raise page
            found += page
            if limit or len(page) < wanted:
                return found
            after = page[-1].seq
            await self.host.checkpoint()

    async def page(
        self,
        which: Selection,
        after: str | None,
        limit: int,
        keep: Callable[[State], bool] = lambda state: True,
    ) -> list[State]:
        """Up to `limit` tasks, oldest first. A page is short only if it is the last."""
        texts = [text for text in (*which, after) if isinstance(text, str)]
        if any(storable(text) != text or "\0" in text for text in texts):
            return []
        states: list[State] = []
        while len(states) < limit:
            wanted = limit - len(states)
            tasks = await self._query(self._store.page, which, after, wanted)
            await self.host.checkpoint()  # for a cancel that the query outlasted
            for state in await self._query(self._states.read_sound, tasks, FaultLog()):
                if state.seq and state.status in (which.statuses or [state.status]) and keep(state):
                    states.append(state)
            if len(tasks) < wanted:
                break
            after = tasks[-1]
        return states

    async def _query(self, read: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
        return await through_outages(self.caller, lambda: read(*args))

    # Following

    def watch(self, states: Iterable[State]) -> Watch:
        """Follow tasks that the caller has read, however long ago."""
        return Watch(self._watches, states, self.caller, self._queues.awaiting)

    async def join(self, state: State) -> State:
        """Wait for a task to end. In a handler, that is a call like any other."""
        if (attempt := running_on(self._router)) is None:
            return await self._watches.end_of(state) if state.live else state
        if not attempt.is_current or (scope := calls_of(attempt).scope).closed:
            if state.live:  # or it needs no subscription
                with self.watch([state]) as watch:
                    while (state := await watch.next()).live:
                        pass
            return state
        self._watches.subscribe(live := int(state.live))
        try:
            with self._queues.awaiting(attempt, state):
                return await children.join(scope, self._states, state)
        finally:
            self._watches.subscribe(-live)

    async def stream(self, state: State, after: int) -> AsyncGenerator[Chunk, None]:
        """The task's output past the position `after`, until the task ends."""
        seq = 0
        with self.watch([state]) as watch:
            while (state := await watch.next()).seq:
                async for chunk in self.output(state, after, seq):
                    after = chunk.position
                    yield chunk
                if not state.live:
                    return
                seq = state.seq
        raise UnknownTask

    async def output(self, state: State, after: int, seq: int = 0) -> AsyncIterator[Chunk]:
        """What it had emitted by `state`, past `after`, none of which is in events up to `seq`.

        What a step emitted in a run that another has replaced is left out.
        """
        large = LargeValues(self._store, state.id)
        while after < state.output.count and seq < state.seq:
            if not (records := await self.records(state.id, seq, EVENTS_PER_PAGE, outlined=True)):
                raise UnknownTask  # it was pruned
            seq = records[-1].seq
            for event in (record.event for record in records if record.seq <= state.seq):
                if isinstance(event, e.Continued):  # the output before it may have been pruned
                    after = max(after, event.emitted)
                if isinstance(event, e.Emitted):
                    step = in_round("/".join(event.path), event.round) if event.path else None
                    replaced = event.round == state.spec.round and state.output.is_replaced(event)
                    values = () if replaced else event.values
                    for position, value in enumerate(values, event.first):
                        if position > after:
                            whole = await self._query(large.whole, value)
                            yield Chunk(position, from_json(whole), step, event.attempt)
                    after = max(after, event.first + len(event.values) - 1)
            if after < state.output.count:
                await self.host.checkpoint()

    def ends_soon(self, task: str) -> bool:
        """Whether its handler has stopped here, and the outcome is on its way to the disk."""
        actor = self._actors.get(task)
        return bool(actor and actor.attempt and actor.attempt.outcome)

    def will_run(self, task: str, body: Body) -> bool:
        """False if a key found an earlier task, or if the task starts from the log."""
        launch = self._actors.launch_of(task)
        return launch is not None and launch.body == body

    # Changing

    async def start(self, request: StartRequest) -> State:
        """Commit a new task, or find the one that has the same key."""
        if request.connection is not None:
            return await start_in_transaction(self._starter, self._store, request, self.caller)
        return await self._starter.start(request)

    async def answer(
        self,
        task: str,
        responses: Mapping[str, Any] | Callable[[State], Mapping[str, Any]],
        owner: Owner,
        by: str | None = None,
    ) -> list[str]:
        """Commit the answers to open questions, and return their keys."""
        if "jsonschema" not in sys.modules:  # it checks answers, and is slow to load
            with at_store(self.caller):
                await self.host.in_thread(functools.partial(importlib.import_module, "jsonschema"))
        state = await self.read(task, owner)
        if callable(responses):
            responses = responses(state)
        if not isinstance(responses, Mapping):
            raise InvalidInput("Answers are a mapping from key to response.")
        # A key's question never changes, so an answer that fits now still fits at the commit.
        checked = {
            key: check_response(key, state.questions[key].request, responses[key], self.limits)
            for key in responses
            if isinstance(key, str) and key in state.open
        }
        if (size := sum(map(len, checked.values()))) > self.limits.value_size:
            raise exceeded(self.limits, "value_size", f"The answers take {size} bytes together")
        by = caller_name(self.caller, owner, by, self.limits)
        answer = c.Answer(checked, from_owner=owner is not ...)
        records = (await self._send(state, answer, by)).records if checked else []
        return [
            key for r in records if isinstance(r.event, e.Answered) for key in r.event.responses
        ]

    async def refuse(self, state: State, key: str, refusal: Mapping[str, Any]) -> None:
        """Close a question with a client's error reply, which is raised in the handler."""
        encoded = to_json(refusal, f"The reply to {key!r}", self.limits)
        await self._send(state, c.Answer({key: encoded}, from_owner=True), "client")

    async def send(
        self, task: str, name: str, value: object, key: str | None, owner: Owner, by: str | None
    ) -> State:
        """Commit a message, unless one with that key has come."""
        limits = self.limits
        name = to_name(name, "A message's name", limits)
        key = None if key is None else to_name(key, "The key", limits)
        encoded, types = dump_message(value, limits)
        message = e.Sent(name, encoded, key, types)
        by, state = caller_name(self.caller, owner, by, limits), await self.read(task, owner)
        if state.live and not state.inbox.is_repeat(message):
            if state.seq - state.unasked + state.inbox.unread >= limits.events_per_task:
                raise exceeded(limits, "events_per_task", "The task has too many events")
            decision = await self._send(state, c.Send(message, limits.unread_messages), by)
            if not (state := decision.state).seq:
                raise UnknownTask
            if decision.records:
                return state
            if isinstance(decision.row.then, Refuse):
                raise exceeded(limits, "unread_messages", "The task has too many unread messages")
        if key not in state.inbox.keys:
            raise InvalidInput(f"Task {task} has ended ({state.status}), and takes no message.")
        return state

    async def cancel(
        self, task: str, grace: float | None, owner: Owner, by: str | None = None
    ) -> Decision:
        """Commit a request to cancel. The decision has no records if there was nothing to do."""
        # No takeover first: that could start the handler of a task that is about to be cancelled.
        state, by = await self.find(task, owner), caller_name(self.caller, owner, by, self.limits)
        return await self._send(state, c.Cancel(grace), by)

    def give_up(self, task: str) -> None:
        """Cancel a task whose client has gone, without waiting."""
        self._router.submit(Envelope(task, c.Cancel(), "client", None, self._store.holder))

    async def _send(self, state: State, command: c.Command, by: str) -> Decision:
        """After the sleeps that are due and that no running handler is there to end."""
        goes_on = state.spec.unwind or not isinstance(command, c.Cancel)
        if goes_on and state.waits and not self._runs_here(state) and state.sleeps_due(self.now()):
            self._router.submit(Envelope(state.id, c.Wake(), "board"))
        repeatable = not isinstance(command, c.Send) or command.message.key is not None
        holder = holder_for(self.caller) if repeatable else None
        with at_store(self.caller):
            return await self._router.send(
                Envelope(state.id, command, by, None, holder, seen=state)
            )

    def _runs_here(self, state: State) -> bool:
        actor = self._actors.get(state.id)
        return actor is not None and actor.attempt is not None

    async def _of_round(self, state: State) -> list[e.Record]:
        """The events of its newest round, with the large messages that this began with."""
        records = await self.records(state.id, state.round.seq - 1)
        if records and isinstance(first := records[0].event, e.Continued):
            large, unread = LargeValues(self._store, state.id), []
            for each in first.unread:
                assert isinstance(each.event, e.Sent)
                value = await self._query(large.whole, each.event.value)
                unread.append(replace(each, event=replace(each.event, value=value)))
            records[0] = replace(records[0], event=replace(first, unread=tuple(unread)))
        return records

    async def retry(self, task: str, from_step: str | None, owner: Owner, by: str | None) -> State:
        """Start a task that carries on from one that failed or was cancelled, or find that task."""
        old = await self.read(task, owner)
        spec, by = old.spec, caller_name(self.caller, owner, by, self.limits)
        key = Key(spec.owner, spec.name, spec.parent, spec.key, replaces=old.id)
        while (found := await self._query(self._store.find, key)) is None:
            if spec.key is not None:  # the task that replaced it may have been pruned since
                newest = await self._query(self._store.find, key._replace(replaces=None))
                if newest not in (None, old.id):
                    found = await self._query(self._store.find, key) or newest
                    break
            handler = self.handlers.get(spec.name)
            config = None if handler is None else handler.config
            records = await self._of_round(old)
            make = functools.partial(successor, old, records, from_step, config)
            is_long = len(records) > HISTORY_PER_PAGE  # and would hold up the loop
            new, inherits = await self.host.in_thread(make) if is_long else make()
            if (
                new.parent is not None
                and (await self._query(self._states.read, new.parent)).cancelling
            ):
                new = replace(new, spared=True)
            await self._starter.check_room(spec.owner, waits=new.queue is not None)
            with contextlib.suppress(LostRace):
                return await self._starter.create(self._starter.new_id(), new, by, None, inherits)
        later = await self.read(found, ...)
        if later.spec.replaces != old.id:  # if it was pruned meanwhile, a stranger may have its key
            await self.find(old.id, owner)
        is_other = later.spec.if_exists != "join" or later.spec.parents_round != spec.parents_round
        if is_other and old.id not in (later.spec.lineage or {}):
            raise InvalidInput(f"Task {old.id} cannot be retried: {found} has replaced it.")
        return later
