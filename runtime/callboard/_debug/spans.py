"""Where a task's time went: its attempts, its steps and their tries, and what it waited for."""

import itertools
from collections.abc import Iterable
from typing import Literal, TypeAlias, cast

import attrs

from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId, Path
from callboard_statemachine.journal import calls_in
from callboard_statemachine.state import HANDLED, Phase, State

from .timeline import Moment, short_id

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
    path: Path = ()  # of its call


def spans(entries: Iterable[Moment]) -> list[Span]:
    """In the order in which they began, but with the calls that a step holds straight after it."""
    found = _Spans()
    for entry in entries:
        found.follow(entry)
    began = sorted(found.all, key=lambda span: (span.start, max(len(span.path), 1), span.seq))
    places: dict[Path, tuple[int, ...]] = {}  # of each step's newest bar
    ordered = []
    for number, span in enumerate(began):
        place = (*places.get(span.path[:-1], ()), number)
        if span.kind == "step":
            places[span.path] = place
        ordered.append((place, span))
    return [span for _, span in sorted(ordered)]


class _Spans:
    def __init__(self) -> None:
        self.all: list[Span] = []
        self._newest: dict[CallId | str, int] = {}  # by call, or else by kind: its place in `all`
        self._of_the_attempt: list[CallId | str] = []
        self._implied: set[int] = set()
        self._record: e.Record

    def follow(self, entry: Moment) -> None:
        self._record, before, after = entry.record, entry.before, entry.after
        self._follow_calls(entry.record.event, after)
        if before.waiting != after.waiting:
            self._end("start")
            if after.waiting in ("earlier", "time"):
                self._begin("start", "delay", "until its start")
            elif after.waiting == "turn":
                self._begin("start", "queue", after.spec.queue or "")
        if before.open and not after.open:
            self._end(*(before.keys[key] for key in before.open))
        if after.phase in HANDLED and before.phase is Phase.QUEUED:
            self._begin("attempt", "attempt", f"attempt {after.attempt}")
            self._of_the_attempt = ["attempt"]
        elif after.phase not in HANDLED:
            self._end(*self._of_the_attempt)
            self._of_the_attempt = []
        if not after.live:
            self._end(*self._newest)

    def _follow_calls(self, event: e.Event, state: State) -> None:
        calls = calls_in(state, event)
        match event:
            case e.StepBegun():
                self._begin_call(event.call)
                self._of_the_attempt.append(event.call)
            case e.StepRecorded(began_at=began_at):
                self._step(event.call, began_at)
                self._end(*calls)
            case e.StepFailed(began_at=began_at, retry_at=retry_at):
                self._step(event.call, began_at)
                self._end(*calls, outcome="failed")
                if retry_at is not None:
                    self._begin(event.call, "backoff", event.call.name, end=retry_at)
            case e.SleepBegun(until=until):
                self._begin_call(event.call, end=until)
            case e.Asked() | e.Waiting(message=str()):
                for call in itertools.filterfalse(self._goes_on, calls):
                    self._begin_call(call)
            case e.Answered() | e.Waiting() | e.Joined() | e.Received(missed=False):
                self._end(*calls)
            case e.Withdrawn(reason="timeout") | e.Received():
                self._end(*calls, outcome="timed out")
            case e.Withdrawn() | e.GaveUp():
                if calls and calls[0].kind == "step" and not self._goes_on(calls[0]):
                    self._begin_call(calls[0])  # its start is not on record
                self._end(*calls, outcome="given up")
            case e.Unwound():
                self._end(*calls, outcome="cancelled")
                if not self._goes_on("unwind"):
                    self._begin("unwind", "unwind", "after the stop")

    def _step(self, call: CallId, began_at: float) -> None:
        """Most steps have no event for their start."""
        if not self._runs(call):
            self._begin_call(call, start=began_at)
        elif (place := self._newest[call]) in self._implied:
            self.all[place] = attrs.evolve(self.all[place], start=began_at, seq=self._record.seq)

    def _runs(self, step: CallId) -> bool:
        return self._goes_on(step) and self.all[self._newest[step]].kind == "step"

    def _begin_call(
        self, call: CallId, start: float | None = None, end: float | None = None
    ) -> None:
        if call.inside and not self._runs(outer := CallId("step", call.inside)):
            self._begin_call(outer, start)  # until it ends, only the calls that it holds tell of it
            self._implied.add(self._newest[outer])
            self._of_the_attempt.append(outer)
        label = short_id(call.name) if call.kind == "task" else call.name
        self._begin(call, cast(Kind, call.kind), label, start, end)

    def _goes_on(self, key: CallId | str) -> bool:
        if key not in self._newest:
            return False
        end = self.all[self._newest[key]].end
        return end is None or end > self._record.at

    def _begin(
        self,
        key: CallId | str,
        kind: Kind,
        label: str,
        start: float | None = None,
        end: float | None = None,
    ) -> None:
        self._end(key)
        self._newest[key], record = len(self.all), self._record
        start, path = (
            record.at if start is None else start,
            () if isinstance(key, str) else key.path,
        )
        self.all.append(Span(kind, label, start, end, record.seq, path=path))

    def _end(self, *keys: CallId | str, outcome: Outcome | None = None) -> None:
        for key in filter(self._goes_on, keys):
            place = self._newest.pop(key)
            self.all[place] = attrs.evolve(self.all[place], end=self._record.at, outcome=outcome)
