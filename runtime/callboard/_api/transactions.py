"""`start(connection=)`: a task that exists only once the application's own transaction commits."""

import inspect
import weakref
from typing import Any

from msgspec.structs import replace

from callboard_statemachine.commands import Create
from callboard_statemachine.events import Created
from callboard_statemachine.fold import fold
from callboard_statemachine.state import State
from callboard_statemachine.table import decide
from callboard_storage.errors import LogError, WrongConnection
from callboard_storage.store import Append, Key, Store, Transaction

from .._engine.attempt import Attempt, current
from .._errors import InvalidInput
from .starting import Starter, StartRequest


class UnfitConnection(InvalidInput, LogError):
    """Both, so that a caller can tell it from bad arguments, and start after its commit instead."""


def unwrapped(given: Any) -> Any:
    """The driver's connection inside Django's or SQLAlchemy's. Theirs go by the calling thread."""
    if hasattr(given, "ensure_connection"):  # Django's
        given.ensure_connection()
        return given.connection
    if hasattr(given, "get_bind") and not inspect.iscoroutinefunction(given.connection):
        given = given.connection()  # a session's
    if hasattr(given, "exec_driver_sql") and not hasattr(given, "sync_connection"):
        if not given.in_transaction():  # or SQLAlchemy would see nothing to commit
            given.begin()
        return given.connection.driver_connection
    return given


async def _driver_connection(given: Any) -> Any:
    if hasattr(given := unwrapped(given), "get_bind"):  # SQLAlchemy's async session
        given = await given.connection()
    return await given.run_sync(unwrapped) if hasattr(given, "sync_connection") else given


async def start_in_transaction(
    starter: Starter, store: Store, request: StartRequest, caller: Attempt | None
) -> State:
    """A handler's start is no child and is not recorded, since it may yet be rolled back."""
    if caller is not None:
        caller.check_current()
        if request.owner is ...:
            request = replace(request, owner=caller.state.spec.owner)
    try:
        transaction = await store.transaction(await _driver_connection(request.connection))
    except WrongConnection as error:
        raise UnfitConnection(str(error)) from None
    token = current.set(None)
    try:
        return await _InTransaction(starter, transaction).start(request)
    finally:
        current.reset(token)


class _InTransaction(Starter):
    """The board's starter, but with its keys found and its task written through the transaction."""

    def __init__(self, starter: Starter, transaction: Transaction) -> None:
        vars(self).update(vars(starter))
        self._transaction = transaction
        self._turns = weakref.WeakValueDictionary()  # the database gives these, and sees deadlocks

    async def find(self, key: Key) -> State | None:
        return await self.read(await self._transaction.find(key))

    async def read(self, task: str | None) -> State | None:
        if task is None:
            return None
        return await super().read(task) or await self._uncommitted(task)

    async def _uncommitted(self, task: str) -> State | None:
        records = await self._transaction.load(task)
        return fold(task, records) if records else None

    async def create(self, task: str, spec: Created, by: str, *_: Any, **__: Any) -> State:
        """Nobody holds it. The board that finds it also cancels those that it replaces."""
        self._live_count.started()
        decision = decide(State(task), Create(spec, False), self.now(), by)
        await self._transaction.create(Append(decision.records, decision.state))
        return decision.state
