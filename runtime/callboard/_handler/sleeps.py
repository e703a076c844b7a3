"""Waiting for a time that is on record."""

import functools

from callboard_statemachine import events as e

from .journal.calls import Scope


async def sleep(scope: Scope, name: str, until: float) -> None:
    attempt = scope.calls.attempt
    with scope.call(scope.named("sleep", name)) as call:
        await call.replay()
        if call.open and call.entry.began is None:
            await attempt.commit(e.SleepBegun(name, until, scope.path))
        is_over = False
        if call.open:
            until = call.entry.wakes_at or 0.0
            wake = functools.partial(call.end_in_turn, e.Woke((call.id,)), until)
            if is_over := (timer := call.at(until, wake)).passed:
                attempt.services.deadlines.cancel(timer)
                wake()
        await call.wait(parks=not is_over)
        scope.saw(call.entry.wakes_at or until)
