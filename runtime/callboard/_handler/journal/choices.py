"""Which failures a handler has acted on, so that no retry takes the other way as well.

A failure is any call that raised, timed out or was given up. A call follows a failure if it is
made later by the same branch, by one that started that branch, or by a branch that
either of those has started since. A sibling that was at work anyway does not follow it.
"""

import bisect
import contextvars
import operator
from collections.abc import Callable, Iterator

import attrs
from msgspec import Struct

from callboard_statemachine.calls import CallId
from callboard_statemachine.events import Kept

from ..._errors import TaskFailed, held_by


@attrs.define(eq=False)
class Branch:
    """One line of a handler's execution, such as an asyncio task. Times are counts of calls."""

    task: int
    parent: "Branch | None"
    began: int
    failures: list["FailedCall"] = attrs.Factory(list)  # or its children's
    heard_at: int = 0  # when it asked for its latest answer or message
    heard_by: CallId | None = None

    def line(self) -> Iterator["Branch"]:
        branch: Branch | None = self
        while branch is not None:
            yield branch
            branch = branch.parent


class Place(Struct, frozen=True):
    """Where and when a call was made."""

    number: int
    branch: Branch
    handling: BaseException | None


@attrs.define(eq=False)
class FailedCall:
    call: CallId
    error: BaseException | None
    branch: Branch
    kept_by: CallId | None
    seen: int = 0
    forgotten: bool = False  # by the next try of a step that held it


_seen = operator.attrgetter("seen")

branch: contextvars.ContextVar[Branch | None] = contextvars.ContextVar("branch", default=None)


class Choices:
    def __init__(self, record: Callable[[Kept], None]) -> None:
        self.calls = 0
        self._record = record
        self._root = Branch(0, None, 0)
        self._by_error: dict[int, FailedCall] = {}
        self._cleanups: dict[int, tuple[BaseException, CallId]] = {}

    def branch_of(self, task: int) -> Branch:
        """A new task inherits its starter's context, and so its parent. 0 is the handler's."""
        found = branch.get() or self._root
        if task not in (0, found.task):
            branch.set(found := Branch(task, found, self.calls + 1))
        return found

    def place(self, task: int, handling: BaseException | None) -> Place:
        found = self.branch_of(task)
        self.calls += 1
        return Place(self.calls, found, handling)

    def failed(self, failure: FailedCall, followed_by: CallId | None) -> None:
        failure.seen = self.calls
        if failure.error is not None:
            if (same := self._by_error.get(id(failure.error))) is not None:
                same.error = None  # one reference keeps its id in use
            self._by_error[id(failure.error)] = failure
        for each in failure.branch.line():
            each.failures.append(failure)
        if followed_by is not None:
            self._keep_all([failure], followed_by)

    def acted(self, call: CallId, place: Place) -> None:
        """The call has had an effect, or may have."""
        if place.handling is None and not self._root.failures:  # which has every branch's
            return
        followed: list[FailedCall] = []
        if place.handling is not None:
            self._cleanups.setdefault(id(place.handling), (place.handling, call))
            followed += filter(None, (self._by_error.get(id(e)) for e in held_by(place.handling)))
        for each, before in _reach(place):
            if each.failures and (count := bisect.bisect_left(each.failures, before, key=_seen)):
                followed += each.failures[:count]
                del each.failures[:count]
        self._keep_all(followed, call)

    def heard(self, call: CallId, place: Place) -> None:
        """The call got an answer or a message, which may tell of an effect elsewhere."""
        for each, before in _reach(place):
            if before > each.heard_at:
                each.heard_at, each.heard_by = before, call

    def conclude(
        self,
        error: BaseException | None,
        failures: list[FailedCall],
        before: BaseException | None = None,
    ) -> CallId | None:
        """At the end of an attempt or a try: the effect that followed what ended it, if any.

        `failures` are those that it met. `before` was being handled when it began.
        """
        ending = self._failures_in(error, contexts=False)
        if not ending and isinstance(error, TaskFailed):  # the handler's own words for a failure
            ending = self._failures_in(error, contexts=True)
        for failure in failures:
            latest = max(failure.branch.line(), key=lambda each: each.heard_at)
            if latest.heard_by and failure.seen < latest.heard_at and failure not in ending:
                self._keep_all([failure], latest.heard_by)
        earlier = {id(each) for each in held_by(before)} if before is not None else set()
        for each in map(id, held_by(error)) if error is not None else ():
            # An exception that is not on record need not come again, so nothing replays the choice.
            if each in self._cleanups and each not in self._by_error and each not in earlier:
                return self._cleanups[each][1]
        return next((each.kept_by for each in failures if each.kept_by and each in ending), None)

    def close(self) -> None:
        """Let go of the exceptions, whose frames lead back here."""
        for failure in self._by_error.values():
            failure.error = None
        self._by_error.clear()
        self._cleanups.clear()

    def _failures_in(
        self, error: BaseException | None, *, contexts: bool
    ) -> dict[FailedCall, None]:
        held = () if error is None else held_by(error, contexts=contexts)
        return dict.fromkeys(filter(None, (self._by_error.get(id(each)) for each in held)))

    def _keep_all(self, failures: list[FailedCall], by: CallId) -> None:
        new = dict.fromkeys(
            failure for failure in failures if not (failure.kept_by or failure.forgotten)
        )
        for failure in new:
            failure.kept_by = by
        if new:
            self._record(Kept(tuple(failure.call for failure in new), by))


def _reach(place: Place) -> Iterator[tuple[Branch, int]]:
    """The branches whose failures a call follows, each with the time before which it does."""
    before = place.number
    for each in place.branch.line():
        yield each, before
        before = each.began
