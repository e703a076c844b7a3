"""How much a task has emitted. The values themselves stay in the log."""

from msgspec import Struct
from msgspec.structs import replace

from .calls import CallId, Path
from .events import Emitted
from .maps import EMPTY, Map
from .outlines import size


class _OfStep(Struct, frozen=True, gc=False):
    run: int  # the `attempt` of its newest values
    attempt: int  # the task's, when those came
    replaced: bool = False  # the step has been set to run again since


class Output(Struct, frozen=True, gc=False):
    count: int = 0
    size: int = 0
    outside_steps: int = 0  # on the path that the next attempt takes again, and so skips
    at_failures: Map[CallId, int] = EMPTY  # that number when each call failed or was given up
    steps: Map[Path, _OfStep] = EMPTY

    def last_run(self, step: Path) -> int:
        return self.steps[step].run if step in self.steps else 0

    def is_replaced(self, event: Emitted) -> bool:
        """For an event of this round: whether its step has run again, or is to."""
        newest = self.steps.get(event.path)
        return newest is not None and (newest.replaced or event.attempt < newest.run)

    def with_more(self, event: Emitted, attempt: int) -> "Output":
        count, path = len(event.values), event.path
        return replace(
            self,
            count=self.count + count,
            size=self.size + sum(map(size, event.values)),
            outside_steps=self.outside_steps + (0 if path else count),
            steps=self.steps.set(path, _OfStep(event.attempt, attempt)) if path else self.steps,
        )

    def with_failure(self, call: CallId) -> "Output":
        if call.inside:
            return self
        return replace(self, at_failures=self.at_failures.set(call, self.outside_steps))

    def with_replaced(self, step: CallId, *, unless_from: int | None = None) -> "Output":
        """What the step emitted no longer counts, unless that was in the given attempt."""
        newest = self.steps.get(step.path) if step.kind == "step" else None
        if newest is None or newest.attempt == unless_from:
            return self
        return replace(self, steps=self.steps.set(step.path, replace(newest, replaced=True)))

    def without_what_followed(self, call: CallId) -> "Output":
        before = self.at_failures.get(call, self.outside_steps)
        return replace(self.with_replaced(call), outside_steps=min(before, self.outside_steps))
