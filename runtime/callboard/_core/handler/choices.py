"""Which failures a handler has acted on, so that no retry takes the other way as well.

A failure is any call that raised, timed out or was given up. A call follows a failure if it is
made later by the same branch, by one that started that branch, or by a branch that
either of those has started since. A sibling that was at work anyway does not follow it.
"""

import collections
import contextvars
from collections.abc import Callable, Iterator
from typing import NamedTuple

import attrs

from callboard_statemachine.state import State

from ..errors import TaskFailed, held_by


@attrs.define(eq=False)
class Branch:
    """One line of a handler's execution, such as an asyncio task. Times are counts of calls."""

    task: int
    parent: "Branch | None"
    began: int
    failures: collections.deque["_Failure"] = attrs.Factory(collections.deque)  # or its children's
    heard: tuple[int, str] = (0, "")  # its latest answer or message, and when that was asked for

    def line(self) -> Iterator["Branch"]:
        branch: Branch | None = self
        while branch is not None:
            yield branch
            branch = branch.parent


class Place(NamedTuple):
    """Where and when a call was made."""

    number: int
    branch: Branch
    handling: BaseException | None


@attrs.define(eq=False)
class _Failure:
    call: str
    error: BaseException | None
    seen: int
    branch: Branch
    kept_by: str | None


branch: contextvars.ContextVar[Branch | None] = contextvars.ContextVar("branch", default=None)


class Choices:
    """`keep` records that some calls' failures were followed by another call."""

    def __init__(self, keep: Callable[[tuple[str, ...], str], None]) -> None:
        self.calls = 0
        self._keep = keep
        self._root = Branch(0, None, 0)
        self._failures: list[_Failure] = []
        self._by_error: dict[int, _Failure] = {}
        self._cleanups: dict[int, tuple[BaseException, str]] = {}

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

    def failed(self, call: str, place: Place, error: BaseException | None, state: State) -> None:
        failure = _Failure(call, error, self.calls, place.branch, state.kept.get(call))
        self._failures.append(failure)
        self._by_error[id(error)] = failure
        for each in place.branch.line():
            each.failures.append(failure)

    def acted(self, call: str, place: Place) -> None:
        """The call has had an effect, or may have."""
        followed: list[_Failure] = []
        if place.handling is not None:
            self._cleanups.setdefault(id(place.handling), (place.handling, call))
            followed += filter(None, (self._by_error.get(id(e)) for e in held_by(place.handling)))
        for each, before in _reach(place):
            while each.failures and each.failures[0].seen < before:
                followed.append(each.failures.popleft())
        self._keep_all(followed, call)

    def heard(self, call: str, place: Place) -> None:
        """The call got an answer or a message, which may tell of an effect elsewhere."""
        for each, before in _reach(place):
            each.heard = max(each.heard, (before, call))

    def review(self, error: BaseException | None) -> str | None:
        """At the attempt's end: the effect that followed what ended it, if there is one."""
        ending = self._failures_in(error, contexts=False)
        if not ending and isinstance(error, TaskFailed):  # the handler's own words for a failure
            ending = self._failures_in(error, contexts=True)
        for failure in self._failures:
            before, call = max(each.heard for each in failure.branch.line())
            if failure.seen < before and failure not in ending:
                self._keep_all([failure], call)
        for each in held_by(error) if error is not None else ():
            # An exception that is not on record need not come again, so nothing replays the choice.
            if id(each) in self._cleanups and id(each) not in self._by_error:
                return self._cleanups[id(each)][1]
        return next((failure.kept_by for failure in ending if failure.kept_by), None)

    def _failures_in(self, error: BaseException | None, *, contexts: bool) -> dict[_Failure, None]:
        held = () if error is None else held_by(error, contexts=contexts)
        return dict.fromkeys(filter(None, (self._by_error.get(id(each)) for each in held)))

    def _keep_all(self, failures: list[_Failure], by: str) -> None:
        new = dict.fromkeys(failure for failure in failures if failure.kept_by is None)
        for failure in new:
            failure.kept_by = by
        if new:
            self._keep(tuple(failure.call for failure in new), by)


def _reach(place: Place) -> Iterator[tuple[Branch, int]]:
    """The branches whose failures a call follows, each with the time before which it does."""
    before = place.number
    for each in place.branch.line():
        yield each, before
        before = each.began
