"""Where a task's time went: its attempts, its steps and their tries, and what it waited for."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

import attrs

from callboard_statemachine import events as e
from callboard_statemachine.state import HANDLED, Phase

from .timeline import Entry, short_id

Kind: TypeAlias = Literal[
    "delay", "queue", "attempt", "unwind", "step", "backoff", "question", "sleep", "message", "task"
]
Outcome: TypeAlias = Literal["failed", "timed out", "given up", "cancelled"]


@attrs.frozen
class Span:
    """A stretch of a task's life. `seq` is the event that tells of it; no `end` means not yet."""

    kind: Kind
    label: str
    start: float
    end: float | None
    seq: int
    outcome: Outcome | None = None


def spans(entries: Iterable[Entry]) -> list[Span]:
    """In the order in which they began. It takes time in proportion to the number of events."""
    found = _Spans()
    for entry in entries:
        found.follow(entry)
    return sorted(found.all, key=lambda span: (span.start, span.seq))


class _Spans:
    def __init__(self) -> None:
        self.all: list[Span] = []
        self._newest: dict[str, int] = {}  # by call, or else by kind: its place in `all`
        self._of_the_attempt: list[str] = []
        self._record: e.Record

    def follow(self, entry: Entry) -> None:
        self._record, before, after = entry.record, entry.before, entry.after
        self._follow_calls(entry.record.event)
        if before.waiting != after.waiting:
            self._end("start")
            if after.waiting == "time":
                self._begin("start", "delay", "until its start")
            elif after.waiting == "turn":
                self._begin("start", "queue", after.spec.queue or "")
        if before.open and not after.open:
            self._end(*(f"question:{key}" for key in before.open))
        if after.phase in HANDLED and before.phase is Phase.QUEUED:
            self._begin("attempt", "attempt", f"attempt {after.attempt}")
            self._of_the_attempt = ["attempt"]
        elif after.phase not in HANDLED:
            self._end(*self._of_the_attempt)
            self._of_the_attempt = []
        if not after.live:
            self._end(*self._newest)

    def _follow_calls(self, event: e.Event) -> None:
        match event:
            case e.StepBegun(name):
                self._begin(f"step:{name}", "step", name)
                self._of_the_attempt.append(f"step:{name}")
            case e.StepRecorded(name, began_at=began_at):
                self._step(name, began_at)
                self._end(f"step:{name}")
            case e.StepFailed(name, began_at=began_at, retry_at=retry_at):
                self._step(name, began_at)
                self._end(f"step:{name}", outcome="failed")
                if retry_at is not None:
                    self._begin(f"step:{name}", "backoff", name, end=retry_at)
            case e.SleepBegun(name, until):
                self._begin(f"sleep:{name}", "sleep", name, end=until)
            case e.Asked(requests):
                for key in requests:
                    self._begin(f"question:{key}", "question", key)
            case e.Answered(responses):
                self._end(*(f"question:{key}" for key in responses))
            case e.Withdrawn(keys, reason):
                calls = (f"question:{key}" for key in keys)
                self._end(*calls, outcome="timed out" if reason == "timeout" else "given up")
            case e.Waiting(call, str()) if not self._goes_on(call):
                kind, _, name = call.rpartition("#")[0].partition(":")
                if kind == "task":
                    self._begin(call, "task", short_id(name))
                else:
                    self._begin(call, "message", name)
            case e.Waiting(call, None) | e.Joined(call):
                self._end(call)
            case e.Received(call, missed=missed):
                self._end(call, outcome="timed out" if missed else None)
            case e.GaveUp(call):
                if call.startswith("step:") and not self._goes_on(call):  # its start is unrecorded
                    self._begin(call, "step", call.removeprefix("step:"))
                self._end(call, outcome="given up")
            case e.Unwound(calls):
                self._end(*calls, outcome="cancelled")
                if not self._goes_on("unwind"):
                    self._begin("unwind", "unwind", "after the stop")

    def _step(self, name: str, began_at: float) -> None:
        """Most steps have no event for their start."""
        call = f"step:{name}"
        if not (self._goes_on(call) and self.all[self._newest[call]].kind == "step"):
            self._begin(call, "step", name, start=began_at)

    def _goes_on(self, key: str) -> bool:
        if key not in self._newest:
            return False
        end = self.all[self._newest[key]].end
        return end is None or end > self._record.at

    def _begin(
        self, key: str, kind: Kind, label: str, start: float | None = None, end: float | None = None
    ) -> None:
        self._end(key)
        self._newest[key], record = len(self.all), self._record
        self.all.append(Span(kind, label, record.at if start is None else start, end, record.seq))

    def _end(self, *keys: str, outcome: Outcome | None = None) -> None:
        for key in filter(self._goes_on, keys):
            place = self._newest.pop(key)
            self.all[place] = attrs.evolve(self.all[place], end=self._record.at, outcome=outcome)
