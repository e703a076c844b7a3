"""Loading events. What callers ask for at about the same time goes in one statement."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

import attrs

from ..errors import LogDamaged, LogError
from ..rows import sound_record
from ..store import Loaded, Waiter, Waits
from . import calls
from .connection import Connection

TASKS_AT_ONCE = 128  # which bounds how long one reply holds up the loop

_Event = tuple[int, float, str, str, int | None]


class _Row(NamedTuple):
    place: int
    newest: int
    event: _Event | None


@attrs.define
class _Batch:
    done: Waiter
    asked: list[tuple[str, int, int | None, bool, bool]] = attrs.Factory(list)
    events: dict[int, list[_Event]] = attrs.Factory(dict)  # by their place in `asked`
    error: Exception | None = None


class Loader:
    """A task with fewer events than its caller has seen is reported as gone, after `on_loss`."""

    def __init__(
        self,
        name: str,
        connection: Connection,
        waits: Waits,
        on_loss: Callable[[], Awaitable[None]],
    ) -> None:
        self._on_loss = on_loss
        self._name = name
        self._connection = connection
        self._waits = waits
        self._filling: _Batch | None = None

    async def load(
        self, after: Mapping[str, int], limit: int | None, outlined: bool, newest: bool
    ) -> dict[str, Loaded]:
        self._connection.check_open()  # since the loop that would run `_fetch` may be gone
        asked = [(task, seq, limit, outlined, newest) for task, seq in after.items()]
        calls.stored(asked)  # text that cannot be sent fails its own caller, and not the batch
        if (batch := self._filling) is None or len(batch.asked) >= TASKS_AT_ONCE:
            batch = self._filling = _Batch(self._waits.waiter())
            self._waits.spawn_on_trio(lambda: self._fetch(batch))
        first = len(batch.asked)
        batch.asked += asked
        await batch.done.wait()
        if batch.error is not None:
            raise LogError(str(batch.error))
        return {
            task: self._records(task, batch.events.get(place))
            for place, task in enumerate(after, first)
        }

    async def _fetch(self, batch: _Batch) -> None:
        if self._filling is batch:  # a later caller must see commits that this query may not
            self._filling = None
        try:
            lost = False
            for place, newest, event in await self._connection.call(_Row, "load", batch.asked):
                if newest < batch.asked[place][1]:
                    lost = True
                else:
                    batch.events.setdefault(place, []).extend([event] if event else [])
            if lost:
                await self._on_loss()
        except Exception as error:
            batch.error = error
        batch.done.set()

    def _records(self, task: str, events: list[_Event] | None) -> Loaded:
        if events is None:
            return None
        try:
            return [
                sound_record(self._name, task, seq, at, by.encode(), data.encode(), checksum)
                for seq, at, by, data, checksum in events
            ]
        except LogDamaged as error:
            return error
