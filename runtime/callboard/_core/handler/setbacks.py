"""The failures and given-up waits that an attempt has met, and which of them a retry forgets."""

import math
from typing import NamedTuple

from callboard_statemachine.state import State

from ..errors import held_by


class _Setback(NamedTuple):
    error: BaseException
    calls_before: int
    given_up: bool


class Setbacks:
    """Calls are numbered as they are made, which tells what came of a setback and what did not."""

    __slots__ = ("_cleanups", "_met", "_progress", "calls")

    def __init__(self) -> None:
        self.calls = 0
        self._progress = 0  # the newest call that got anywhere
        self._met: dict[str, _Setback] = {}
        self._cleanups: list[tuple[BaseException, str]] = []

    def began(self, call: str, handling: BaseException | None) -> int:
        self.calls += 1
        if handling is not None and call.startswith("step:"):
            self._cleanups.append((handling, call))
        return self.calls

    def progressed(self, number: int | None = None) -> None:
        """Something is on record that may depend on the setbacks before that call, or so far."""
        self._progress = max(self._progress, self.calls + 1 if number is None else number)

    def add(self, call: str, error: BaseException, *, given_up: bool = False) -> None:
        self._met[call] = _Setback(error, self.calls, given_up)

    def to_forget(self, error: BaseException, state: State) -> tuple[str, ...]:
        """Those that `error` holds, what was given up for them, and those that nothing followed."""
        held = set(map(id, held_by(error)))
        blamed = [each.calls_before for each in self._met.values() if id(each.error) in held]
        first_blamed = min(blamed, default=math.inf)
        forgotten = tuple(
            call
            for call, each in self._met.items()
            if id(each.error) in held
            or each.calls_before >= self._progress
            or (each.given_up and each.calls_before >= first_blamed)
        )
        return forgotten or state.setbacks  # or the retry would only repeat this attempt

    def cleanup(self, error: BaseException, state: State) -> str | None:
        """A step that was run while `error` was on its way out."""
        held = set(map(id, held_by(error)))
        calls = (call for each, call in self._cleanups if id(each) in held and call in state.ended)
        return next((call.removeprefix("step:") for call in calls), None)
