"""The calls that wait for nothing: `publish` and `patched`."""

import sys

from callboard_statemachine import events as e
from callboard_statemachine.journal import is_new
from callboard_statemachine.outlines import digest

from .journal.calls import Scope


async def publish(scope: Scope, value: e.Json) -> None:
    """It is found again by its value, and the table drops it if nothing new has come since."""
    attempt, replay = scope.calls.attempt, scope.replay
    call = scope.numbered("publish", digest(value).hex())
    if scope.step is not None and scope.step.entry.tries:  # this try does not repeat the last
        scope.published = attempt.state.seq
    after = max(replay.seen if replay.seen > replay.start else -sys.maxsize, scope.published)
    if replay.behind or not is_new(attempt.state, e.Published(call, value, after)):
        await attempt.host.checkpoint()
        return
    with replay.at_store(always=True):
        event = e.Published(call, value, max(after, 0))
        scope.published = (await attempt.commit(event)).state.seq


async def patched(scope: Scope, name: str) -> bool:
    attempt = scope.calls.attempt
    asked = e.Patched(name, applies=not scope.replay.goes_on)
    if not isinstance(answer := attempt.state.entry(asked.call).began, e.Patched):
        with scope.replay.at_store(always=True):  # another branch may have asked just before
            answer = (await attempt.commit(asked)).state.entry(asked.call).began
    return isinstance(answer, e.Patched) and answer.applies
