"""A handler's questions: under which keys the log has them, and waiting for their answers."""

import collections
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from callboard_statemachine import commands as c
from callboard_statemachine.calls import CallId
from callboard_statemachine.events import Asked, Json

from .._errors import InvalidInput, Unanswered, failure
from .._values import Refused, canonical, from_json, refusal_in, spellings
from .journal.calls import Scope, previous


class Position(NamedTuple):
    """Where in the handler a question with a default key is asked."""

    after: str | None = None
    twin: bool = False


class DefaultKeys:
    """Finds a question again by what it asks and by the call before it in its branch.

    Its number alone would not do, since branches may come to their questions in another order.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope, state = scope, scope.calls.attempt.state
        self._prefix = "".join(f"{name}/" for name in scope.path) + "q"
        self._count = 0
        self._latest: dict[tuple[bytes, str], tuple[str, bool, Callable[[], bool]]] = {}
        self._recorded: dict[object, collections.deque[str]] = {}
        self._twins: dict[str, None] = {}
        default_key = re.compile(rf"{re.escape(self._prefix)}\d+")
        for call in scope.recorded:
            asked, key = state.entry(call).began, state.as_given(call.name)
            if isinstance(asked, Asked) and default_key.fullmatch(key):
                request = canonical(asked.requests[call.name])
                for likeness in (request, asked.after), request, None:
                    self._recorded.setdefault(likeness, collections.deque()).append(key)
                self._twins |= dict.fromkeys([key] * asked.twin)

    async def take(self, request: Json) -> tuple[str, Position]:
        scope, calls = self._scope, self._scope.calls
        before = previous.get()
        asks, after = (
            canonical(request),
            str(before) if before and before.inside == scope.path else "",
        )
        if not self._unused((asks, after)) and self._unused(None):
            await scope.caught_up()  # the branch that asked it before may be about to
        twin = twin_on_record = False
        if (sibling := self._latest.get((asks, after))) is not None:
            its_key, twin_on_record, same_turn = sibling
            its_call = CallId("question", (*scope.path, calls.attempt.state.in_round(its_key)))
            twin = its_call in calls.under_way and not same_turn()
        alike = self._unused((asks, after))
        if not alike and not scope.under_way:  # alone, so new code may have moved it
            alike = self._unused(asks) or self._unused(None)
        elif not alike:
            alike = self._unused((asks, None))  # release 1.0 did not note where
            if len(alike) > 1:
                twin = twin_on_record = True
        if (twin and twin_on_record) or not self._twins.keys().isdisjoint(alike):
            message = (
                "Two branches of the handler ask the same question, and a resumed run cannot tell"
                " whose answer is whose. Pass key= to each."
            )
            raise calls.attempt.fail(failure("ambiguous", message))
        key = alike[0] if alike else self._fresh()
        self._latest[asks, after] = key, bool(alike), calls.attempt.host.this_turn()
        return key, Position(after, twin)

    def _unused(self, likeness: object) -> list[str]:
        """The first two at most."""
        keys = self._recorded.get(likeness)
        while keys and ("key", keys[0]) in self._scope.used:
            keys.popleft()
        return [keys[n] for n in range(min(len(keys), 2))] if keys else []

    def _fresh(self) -> str:
        while True:
            self._count += 1
            key, calls = f"{self._prefix}{self._count}", self._scope.calls
            logged = calls.attempt.state.in_round(key)
            if logged not in calls.attempt.state.keys and logged not in calls.keys:
                return key


class PendingInput:
    """Questions that are open, and that the handler has not yet waited for."""

    def __init__(self, scope: Scope, ask: c.Ask, on_asking: Callable[[], None]) -> None:
        self._scope = scope
        self._attempt = scope.calls.attempt
        self._requests = ask.requests
        self._ask = ask
        self._on_asking = on_asking
        self._waited = False
        self._find_keys(given_up=True)

    async def wait(self) -> dict[str, Any]:
        """Return `{key: response}` once all are answered. It works once.

        A wait that is given up, by a timeout of the handler's own for one, withdraws the questions.
        """
        if self._waited:
            raise InvalidInput("These questions have been waited for already.")
        self._waited = True
        attempt = self._attempt
        for given_up in True, False:
            with self._scope.call(*map(self._id, self._keys.values())) as call:
                await call.replay()
                if given_up and self._was_given_up():  # and this time it was not
                    self._find_keys(given_up=False)
                    continue
                call.on_give_up = self._withdraw
                if call.open:
                    await self._open()
                await call.wait()
                break
        questions = {key: attempt.state.questions[logged] for key, logged in self._keys.items()}
        if late := [key for key, question in questions.items() if question.closed == "timeout"]:
            error = Unanswered(
                f"The question {late[0]!r} was not answered in time.", data={"reason": "unanswered"}
            )
            call.failed(error)
            raise error
        call.heard()
        responses = {key: from_json(question.response) for key, question in questions.items()}
        for response in responses.values():
            if (refusal := refusal_in(response)) is not None:
                raise Refused(refusal)
        return responses

    def _id(self, key: str) -> CallId:
        return CallId("question", (*self._scope.path, key))

    def _was_given_up(self) -> bool:
        questions = self._attempt.state.questions
        return any(
            k in questions and questions[k].closed == "given_up" for k in self._keys.values()
        )

    def _find_keys(self, *, given_up: bool) -> None:
        """The keys under which these questions are in the log, or will be.

        One that an earlier attempt gave up on is asked under a fresh key, unless `given_up` is set
        and this attempt is to give it up too.
        """
        attempt, state = self._attempt, self._attempt.state
        self._keys: dict[str, str] = {}
        for key, request in self._requests.items():
            first = next(iter(self._keys.values()), None)
            for logged in map(state.in_round, spellings(key)):
                recorded = state.questions.get(logged)
                replayed = given_up and state.entry(self._id(first or logged)).cut is not None
                if recorded is None or recorded.closed != "given_up" or replayed:
                    break
            path = self._scope.path
            has_it = (
                state.keys[logged].inside if recorded else self._scope.calls.keys.get(logged, path)
            )
            if has_it != path:
                raise InvalidInput(
                    f"The key {key!r} has been used already, in another step or none."
                )
            self._scope.calls.keys[logged] = path
            if recorded is not None and not _same_question(recorded.request, request):
                changed = (
                    f"The handler now asks a different question under the key {key!r} than the one"
                    " on record. Its code has changed, or it is not deterministic."
                )
                raise attempt.fail(failure("changed", changed))
            self._scope.used.add(("key", state.as_given(logged)))
            self._scope.come_to(self._id(logged))
            self._keys[key] = logged

    async def _open(self) -> None:
        attempt = self._attempt
        requests = {self._keys[key]: request for key, request in self._requests.items()}
        new = {key: each for key, each in requests.items() if key not in attempt.state.questions}
        if new and attempt.state.stop_by is None:
            try:
                self._on_asking()
                await attempt.send(replace(self._ask, requests=new))
            except BaseException:
                self._withdraw()
                raise
        if not attempt.state.spec.unwind and any(k not in attempt.state.questions for k in new):
            await attempt.raise_stop()

    def _withdraw(self) -> None:
        attempt = self._attempt
        # At a shutdown the questions stay open for the next attempt, and a cancel has closed them.
        if attempt.stop_reason is None and attempt.state.stop_by is None:
            attempt.submit(c.Withdraw(attempt.number, tuple(self._keys.values()), "given_up"))


def _same_question(recorded: Json, asked: Json) -> bool:
    match old := from_json(recorded), new := from_json(asked):
        case (
            {"params": {"message": said, "requestedSchema": {"properties": dict(had)}}},
            {"params": {"message": says, "requestedSchema": {"properties": dict(has)}}},
        ) if said == says and had.keys() == has.keys() and had != has:
            return all(had[name] == has[name] or _respelled(had[name], has[name]) for name in has)
    return bool(old == new)


def _respelled(had: Any, has: Any) -> bool:
    """Release 1.0 spelled some fields in ways that MCP's schema forbids."""
    marks = {"x-format", "x-enum"}
    both = isinstance(had, dict) and isinstance(has, dict)
    return both and marks.isdisjoint(had) and not marks.isdisjoint(has)
