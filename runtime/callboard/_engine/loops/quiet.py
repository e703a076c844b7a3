"""Waiting until some of a loop's tasks have all blocked.

No loop says that, but we can see what each is asked to run next, and in whose context. Tasks have
blocked once the loop has run all that it had, and none of that asked to run anything of theirs.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

import trio

Noticed: TypeAlias = Callable[[contextvars.Context], None]
Listen: TypeAlias = Callable[[Noticed], Callable[[], None]]  # returns what stops it
OwnerOf: TypeAlias = Callable[[contextvars.Context], object]

RUN_ON = 0.005  # how long all who are waited for may together run on, with no turn of the loop


class Quiet:
    """It listens only while someone waits. `turns` is how many the loop needs to run all it has."""

    def __init__(
        self,
        listen: Listen,
        turn: Callable[[], Awaitable[None]],
        clock: Callable[[], float],
        turns: int,
    ) -> None:
        self._listen = listen
        self._turn = turn
        self._clock = clock
        self._turns = turns
        self._woken: dict[object, int] = {}  # how often, since the wait for that owner began
        self._runs_on_until: dict[object, float] = {}
        self._stop: Callable[[], None] = lambda: None

    async def wait(self, owner: object, owner_of: OwnerOf, most_turns: int) -> bool:
        """For the tasks whose context has this owner. False if they kept running all along."""
        woken, still = self._woken, 0

        def noticed(context: contextvars.Context) -> None:
            if (whose := owner_of(context)) in woken:
                woken[whose] += 1

        if not woken:
            self._stop = self._listen(noticed)
        woken[owner] = 0
        try:
            for _ in range(most_turns):
                before = woken[owner]
                await self._turn()
                if (still := still + 1 if woken[owner] == before else 0) == self._turns:
                    return True
            return False
        finally:
            del woken[owner]
            self._runs_on_until.pop(owner, None)
            if not woken:
                self._stop()

    def may_run_on(self, owner: object) -> bool:
        """Whether none of its tasks has been woken during this wait, and the loop has time."""
        if self._woken.get(owner) != 0:
            return False
        now = self._clock()
        return now <= self._runs_on_until.setdefault(owner, now + RUN_ON / len(self._woken))


class _TrioListener(trio.abc.Instrument):
    def __init__(self, noticed: Noticed) -> None:
        self._noticed = noticed

    def task_scheduled(self, task: trio.lowlevel.Task) -> None:
        self._noticed(task.context)


def listen_to_trio(noticed: Noticed) -> Callable[[], None]:
    trio.lowlevel.add_instrument(listener := _TrioListener(noticed))
    return lambda: trio.lowlevel.remove_instrument(listener)


def listen_to_asyncio(noticed: Noticed) -> Callable[[], None]:
    """Tasks and futures go on only through `call_soon`, and asyncio has no hook for it.

    So we stand in front of that method for the moment, which works on uvloop too.
    """
    loop = asyncio.get_running_loop()
    call_soon, anothers = loop.call_soon, vars(loop).get("call_soon")

    def listening(*call: Any, context: contextvars.Context | None = None) -> asyncio.Handle:
        noticed(contextvars.copy_context() if context is None else context)
        return call_soon(*call, context=context)

    def stop() -> None:
        if vars(loop).pop("call_soon", None) and anothers is not None:
            vars(loop)["call_soon"] = anothers

    vars(loop)["call_soon"] = listening
    return stop
