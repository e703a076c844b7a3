"""Reading a recorded value of which the task's state has only a stub."""

import contextvars
import logging

from callboard_statemachine.events import Json
from callboard_statemachine.outlines import stub_of
from callboard_storage.errors import LogDamaged, LogError

from .._engine import telemetry
from .._engine.router import RETRY_AFTER
from .._errors import failure
from .journal.calls import Scope


async def read_whole(scope: Scope, value: Json) -> Json:
    """The call has had its turn, so neither a later one nor a timeout may overtake it now."""
    if stub_of(value) is None:
        return value
    attempt, found = scope.calls.attempt, list[Json]()
    done = attempt.host.waiter()

    async def read() -> None:
        try:
            while attempt.is_current and not found:
                try:
                    found.append(await scope.calls.large_values.whole(value))
                except LogDamaged as error:
                    return telemetry.log(logging.ERROR, attempt.state, "cannot go on: %s", error)
                except LogError:
                    await attempt.host.sleep(RETRY_AFTER)
        finally:
            done.set()

    with scope.replay.at_store(always=True):
        attempt.host.spawn(read, contextvars.Context())
        await attempt.host.wait_shielded(done)
    if not found:
        attempt.check_current()
        raise attempt.fail(
            failure("changed", "A recorded value can no longer be read from the log.")
        )
    return found.pop()
