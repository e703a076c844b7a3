"""A task's output. Whatever is emitted during one commit shares an event in the next."""

from callboard_statemachine import commands as c
from callboard_statemachine.events import Emitted, Json

from ..config import exceeded
from ..router import Outcome
from ..values import to_json
from .calls import Call, Calls

EVENT_BYTES = 2**18
UNSAVED_BYTES = 2**20  # past this, `emit` waits for the disk after all
BETWEEN_TURNS = 64  # values that a tight loop may emit before it lets others run


class Output:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._attempt = calls.attempt
        before = calls.attempt.state.output
        self._count, self._size = before.count, before.size
        self._to_skip = before.outside_steps
        self._attempts: dict[str, tuple[object, int]] = {}
        self._values: list[Json] = []
        self._source: tuple[int, str | None] = 0, None
        self._bytes = self._unsaved = self._events = 0
        calls.attempt.before_outcome = self.flush

    async def emit(self, value: object) -> None:
        attempt, limits, step = self._attempt, self._attempt.limits, self._calls.current_step
        attempt.check_current()
        encoded = to_json(value, "The output", limits)
        if step is None and self._to_skip:
            self._to_skip -= 1
            if self._to_skip % BETWEEN_TURNS == 0:
                await attempt.host.checkpoint()
            return
        if step is not None and self._has_timed_out(step):
            return
        if self._size + len(encoded) > limits.output_size:
            raise exceeded(limits, "output_size", "The task has emitted too much")
        source = (attempt.number, None) if step is None else self._source_of(step)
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

    def _has_timed_out(self, step: Call) -> bool:
        """Its thread runs on, and what that emits must not pass for the next try's."""
        stopped = (self._attempt.step_threads or {}).get(step.name.removeprefix("step:"))
        return stopped is not None and not stopped.is_set()

    def _source_of(self, step: Call) -> tuple[int, str]:
        """Each run of a step gets a higher `attempt` than the last, within an attempt too."""
        attempt, name = self._attempt, step.name.removeprefix("step:")
        run = attempt.state.tries_of(name).failed
        last_run, number = self._attempts.get(
            name, (None, attempt.state.output.attempts.get(name, 0))
        )
        if last_run != run:
            number = max(attempt.number, number + 1)
            self._attempts[name] = run, number
        return number, name

    def flush(self) -> None:
        """Send what is held, so that it is committed no later than the attempt's next command."""
        if not self._values:
            return
        attempt, size = self._attempt, self._bytes
        emitted = Emitted(self._count - len(self._values) + 1, tuple(self._values), *self._source)
        self._values, self._bytes = [], 0
        self._events += 1
        self._unsaved += size

        def saved(outcome: Outcome) -> None:
            self._events -= 1
            self._unsaved -= size
            if not self._events:
                self.flush()
            attempt.wake()

        attempt.submit(c.Emit(attempt.number, emitted), saved)
