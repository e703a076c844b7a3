"""What the journal knows of one call."""

from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

from . import events as e
from .calls import CallId

Order: TypeAlias = tuple[int, int]


class Ending(Struct, frozen=True, gc=False):
    """How a call ended. Every attempt is handed its calls' endings by their `order`."""

    order: Order
    at: float
    event: e.Event
    attempt: int


class Question(NamedTuple):
    """An entry, as the question that it is."""

    request: e.Json
    deadline: float | None
    closed: Literal["answered", "timeout", "given_up", "stopped"] | None
    response: e.Json


class Entry(Struct, frozen=True, gc=False):
    since: int = 0  # the number of its first event
    began: e.Asked | e.SleepBegun | e.Waiting | e.ChildStarted | e.Patched | None = None
    outcome: Ending | None = None
    cut: Ending | None = None  # the handler saw this instead: it gave up, or its task unwound
    kept_by: CallId | None = None  # the call that followed its failure

    tries: int = 0  # of a step: how many have failed
    retry_at: float | None = None
    under_way: bool = False
    holds: bool = False  # calls inside it are on record
    began_once: bool = False  # with `once=True`, so it may never begin again

    withdrawn: bool = False  # a question whose wait was given up
    message: e.Record | None = None  # the `Sent` that it took
    passed_over: bool = False

    @property
    def ending(self) -> Ending | None:
        return self.cut or self.outcome

    @property
    def given_up(self) -> bool:
        return self.cut is not None and type(self.cut.event) is e.GaveUp

    @property
    def result(self) -> e.Json | None:
        """That of a step that succeeded."""
        event = self.outcome and self.outcome.event
        return event.result if isinstance(event, e.StepRecorded) else None

    @property
    def timed_out(self) -> bool:
        """For a call that failed: whether by its `timeout=`, which only a new task lifts."""
        return self.ending is not None and isinstance(self.ending.event, e.Withdrawn | e.Received)

    @property
    def wakes_at(self) -> float | None:
        """For a sleep, or a step between two tries."""
        return self.began.until if isinstance(self.began, e.SleepBegun) else self.retry_at

    def is_past(self, attempt: int) -> bool:
        """Whether it was cut short for that attempt. A later one may go on after a give-up."""
        return self.cut is not None and (self.cut.attempt == attempt or not self.given_up)

    def question(self, key: str, *, is_open: bool) -> Question:
        asked = self.began
        assert isinstance(asked, e.Asked)
        request, deadline = asked.requests[key], asked.deadline
        match self.outcome and self.outcome.event:
            case e.Answered(responses):
                return Question(request, deadline, "answered", responses[key])
            case e.Withdrawn():
                return Question(request, deadline, "timeout", e.NULL)
        if is_open:
            return Question(request, deadline, None, e.NULL)
        return Question(request, deadline, "given_up" if self.withdrawn else "stopped", e.NULL)


BLANK = Entry()
