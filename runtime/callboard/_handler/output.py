"""A task's output. Whatever is emitted during one commit shares an event in the next."""

from callboard_statemachine.calls import Path
from callboard_statemachine.events import Emitted, Json

from .._config import exceeded
from .._engine.router import Outcome
from .._values import to_json
from .journal.calls import Calls, Scope

EVENT_BYTES = 2**18
UNSAVED_BYTES = 2**20  # past this, `emit` waits for the disk after all
BETWEEN_TURNS = 64  # values that a tight loop may emit before it lets others run


class Emitter:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._attempt = calls.attempt
        before = calls.attempt.state.output
        self._count, self._size = before.count, before.size
        self._to_skip = before.outside_steps
        self._values: list[Json] = []
        self._source: tuple[int, Path] = 0, ()
        self._bytes = self._unsaved = self._events = 0
        calls.attempt.flush_output = self.flush

    async def emit(self, value: object) -> None:
        attempt, limits, scope = self._attempt, self._attempt.limits, self._calls.scope
        attempt.check_current()
        encoded = to_json(value, "The output", limits)
        if scope.step is None and self._to_skip:
            self._to_skip -= 1
            if self._to_skip % BETWEEN_TURNS == 0:
                await attempt.host.checkpoint()
            return
        if scope.closed and scope.step is not None and scope.step.entry.result is None:
            return  # from a try that timed out, and it must not pass for the next one's
        if self._size + len(encoded) > limits.output_size:
            raise exceeded(limits, "output_size", "The task has emitted too much")
        source = self._run_of(scope), scope.path
        if source != self._source or self._bytes > EVENT_BYTES:
            self.flush()
        self._source = source
        self._values.append(encoded)
        self._count += 1
        self._size += len(encoded)
        self._bytes += len(encoded)
        if not self._events:
            self.flush()
        if self._unsaved > UNSAVED_BYTES or self._count % BETWEEN_TURNS == 0:
            await attempt.until(lambda: self._unsaved <= UNSAVED_BYTES)

    def _run_of(self, scope: Scope) -> int:
        """Each run of a step gets a higher `attempt` than the last, within an attempt too."""
        if scope.output_run is None:
            last = self._attempt.state.output.last_run(scope.path)
            scope.output_run = max(self._attempt.number, last + 1)
        return scope.output_run

    def flush(self) -> None:
        """Send what is held, so that it is committed no later than the attempt's next command."""
        if not self._values:
            return
        attempt, size = self._attempt, self._bytes
        first, (run, path) = self._count - len(self._values) + 1, self._source
        round = attempt.state.spec.round
        emitted = Emitted(
            first, tuple(self._values), run, path[-1] if path else None, path[:-1], round
        )
        self._values, self._bytes = [], 0
        self._events += 1
        self._unsaved += size

        def saved(outcome: Outcome) -> None:
            self._events -= 1
            self._unsaved -= size
            if not self._events:
                self.flush()
            attempt.wake()

        attempt.record(emitted, saved)
