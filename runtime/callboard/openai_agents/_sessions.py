"""A session whose reads are recorded, and whose writes happen once."""

import copy
import inspect
import itertools
import json
import operator
import weakref
from typing import Any

from agents import Session, TResponseInputItem

from .. import TaskContext
from .._agents import enclosing_step
from ._recorder import Recorder

EVERYTHING = 2**31 - 1  # with no limit, a session may apply its own

# What each session held when the handler itself last read it.
_histories = weakref.WeakKeyDictionary[TaskContext, dict[str, list[Any]]]()


class RecordedSession:
    def __init__(self, session: Session, recorder: Recorder) -> None:
        self._session, self._recorder = session, recorder
        self.session_id = session.session_id
        self.session_settings = getattr(session, "session_settings", None)

    async def get_items(self, limit: int | None = None, *, wrapper: Any = None) -> list[Any]:
        """It records only what is new since the last read, or each run would log all before it."""
        task = self._recorder.run.task
        # A step that has ended is not replayed, so nothing can build on a read inside one.
        histories = {} if limit or enclosing_step(task) else _histories.setdefault(task, {})
        known = histories.get(self.session_id, [])

        async def read() -> tuple[int, list[Any]]:
            items = await self._call("get_items", wrapper, limit)
            same = sum(itertools.takewhile(bool, map(operator.eq, known, items)))
            return same, items[same:]

        same, new = await self._step("read", read)
        histories[self.session_id] = [*known[:same], *new]
        return copy.deepcopy(histories[self.session_id])

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Any = None) -> None:
        async def write() -> None:
            before, held = await self._before_and_now(wrapper)
            since = iter(held[before:])  # another writer's items may lie between these
            found = (item in since for item in json.loads(json.dumps(items)))
            if missing := items[sum(itertools.takewhile(bool, found)) :]:
                await self._call("add_items", wrapper, missing)

        await self._step("write", write)

    async def pop_item(self, *, wrapper: Any = None) -> Any:
        async def pop() -> Any:
            before, held = await self._before_and_now(wrapper)
            return await self._call("pop_item", wrapper) if len(held) >= before else None

        return await self._step("pop", pop)

    async def clear_session(self, *, wrapper: Any = None) -> None:
        await self._step("clear", lambda: self._call("clear_session", wrapper))

    async def _before_and_now(self, wrapper: Any) -> tuple[int, list[Any]]:
        """How many items there were before this step's first run, and those that there are."""
        held = await self._call("get_items", wrapper, EVERYTHING)

        async def length() -> int:
            return len(held)

        return await self._recorder.run.task.step("length", length), held

    async def _step(self, what: str, fn: Any) -> Any:
        run = self._recorder.run
        return await run.task.step(run.step_name(f"session {what}"), fn)

    async def _call(self, name: str, wrapper: Any, *args: Any) -> Any:
        method = getattr(self._session, name)
        takes_it = "wrapper" in inspect.signature(method).parameters
        return await method(*args, **{"wrapper": wrapper} if takes_it else {})
