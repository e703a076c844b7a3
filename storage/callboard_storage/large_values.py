"""Reading the values that a task's state has only stubs for."""

from callboard_statemachine.events import Json
from callboard_statemachine.outlines import large_values, stub_of

from .errors import LogDamaged, damaged
from .store import Store


class LargeValues:
    """One task's. An event may hold many, so those that were read with another wait here."""

    def __init__(self, store: Store, task: str) -> None:
        self._store = store
        self._task = task
        self._unasked: dict[tuple[int, int], Json] = {}

    async def whole(self, value: Json) -> Json:
        """The value that a stub stands for. Any other is returned with no wait."""
        if (stub := stub_of(value)) is None:
            return value
        if stub[:2] not in self._unasked:
            records = (await self._store.load({self._task: stub.seq - 1}, 1))[self._task]
            if isinstance(records, LogDamaged):
                raise records
            values = large_values(records[0].event) if records else []
            if stub.place >= len(values):
                raise damaged(self._store.name, f"event {stub.seq} has gone", self._task)
            if len(values) == 1:
                return values[0]
            self._unasked |= {(stub.seq, place): each.copy() for place, each in enumerate(values)}
        return self._unasked.pop(stub[:2])
