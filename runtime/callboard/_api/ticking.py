"""Starting a schedule's task."""

from collections.abc import Callable, Mapping

import attrs
from msgspec.structs import replace

from callboard_statemachine.events import Created
from callboard_statemachine.state import State
from callboard_storage.store import Cursor

from .._config import without
from .._engine.actor import Handler
from .._engine.dispatch.schedules import Schedule
from .starting import Starter, StartRequest


@attrs.frozen
class Ticker:
    """The task is nobody's child and has no owner, even if a handler triggers it."""

    _starter: Starter
    _handlers: Mapping[str, Handler]

    def spec_of(self, schedule: Schedule) -> Created:
        return replace(self._starter.spec_of(self._request(schedule, None)), trace=None)

    async def start(
        self, what: Schedule | Created, moves: Callable[[str], Cursor], by: str
    ) -> State:
        starter = self._starter
        if isinstance(what, Schedule):
            return await starter.start_alone(replace(self._request(what, moves), by=by))
        await starter.check_room(None, waits=what.queue is not None)
        task = starter.new_id()
        return await starter.create(task, what, by, None, moves=moves(task))

    def _request(self, schedule: Schedule, moves: Callable[[str], Cursor] | None) -> StartRequest:
        handler = self._handlers[schedule.handler]
        handler = attrs.evolve(handler, config=without(handler.config, "start_key"))
        (arguments, types), checked = handler.check(schedule.arguments, self._starter.limits)
        return StartRequest(
            handler=handler, arguments=arguments, types=types, checked=checked, moves=moves
        )
