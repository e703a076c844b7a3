"""A handler's questions: under which keys the log has them, and waiting for their answers."""

import collections
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from callboard_statemachine import commands as c
from callboard_statemachine.events import Json

from ..errors import InvalidInput, Unanswered, failure
from ..values import Refused, canonical, from_json, refusal_in, spellings
from .calls import Call, Calls, previous
from .order import QUIET_TURNS

_DEFAULT_KEY = re.compile(r"q\d+")


class Whereabouts(NamedTuple):
    """Where in the handler a question with a default key is asked."""

    after: str | None = None
    twin: bool = False


class DefaultKeys:
    """Finds a question again by what it asks and by the call before it in its branch.

    Its number alone would not do, since branches may come to their questions in another order.
    """

    def __init__(self, calls: Calls, used: set[tuple[str, str]]) -> None:
        self._calls = calls
        self._used = used
        self._count = 0
        self._latest: dict[tuple[bytes, str], tuple[str, bool, Callable[[], bool]]] = {}
        self._recorded: dict[object, collections.deque[str]] = {}
        for key, question in calls.attempt.state.questions.items():
            if _DEFAULT_KEY.fullmatch(key):
                request = canonical(question.request)
                for likeness in (request, question.after), request, None:
                    self._recorded.setdefault(likeness, collections.deque()).append(key)

    async def take(self, request: Json) -> tuple[str, Whereabouts]:
        calls, state = self._calls, self._calls.attempt.state
        asks, after = canonical(request), previous.get()
        if not self._unused((asks, after)) and self._unused(None):
            for _ in range(QUIET_TURNS):  # the branch that asked it before may be about to
                await calls.attempt.host.checkpoint()
        twin = twin_on_record = False
        if (sibling := self._latest.get((asks, after))) is not None:
            its_key, twin_on_record, same_turn = sibling
            twin = f"question:{its_key}" in calls.under_way and not same_turn()
        alike = self._unused((asks, after))
        if not alike and not calls.under_way:  # alone, so new code may have moved it
            alike = self._unused(asks) or self._unused(None)
        elif not alike:
            alike = self._unused((asks, None))  # release 1.0 did not note where
            if len(alike) > 1:
                twin = twin_on_record = True
        if (twin and twin_on_record) or any(state.questions[key].twin for key in alike):
            message = (
                "Two branches of the handler ask the same question, and a resumed run cannot tell"
                " whose answer is whose. Pass key= to each."
            )
            raise calls.attempt.fail(failure("ambiguous", message))
        key = alike[0] if alike else self._fresh()
        self._latest[asks, after] = key, bool(alike), calls.attempt.host.this_turn()
        return key, Whereabouts(after, twin)

    def _unused(self, likeness: object) -> list[str]:
        """The first two at most."""
        keys = self._recorded.get(likeness)
        while keys and ("key", keys[0]) in self._used:
            keys.popleft()
        return [keys[n] for n in range(min(len(keys), 2))] if keys else []

    def _fresh(self) -> str:
        while True:
            self._count += 1
            key = f"q{self._count}"
            if key not in self._calls.attempt.state.questions and ("key", key) not in self._used:
                return key


class PendingInput:
    """Questions that are open, and that the handler has not yet waited for."""

    def __init__(
        self,
        calls: Calls,
        used: set[tuple[str, str]],
        requests: dict[str, Json],
        ask: Callable[[dict[str, Json]], c.Ask],
    ) -> None:
        self._calls = calls
        self._used = used
        self._requests = requests
        self._ask = ask
        self._waited = False
        self._find_keys(given_up=True)

    async def wait(self) -> dict[str, Any]:
        """Return `{key: response}` once all are answered. It works once.

        A wait that is given up, by a timeout of the handler's own for one, withdraws the questions.
        """
        if self._waited:
            raise InvalidInput("These questions have been waited for already.")
        self._waited = True
        attempt = self._calls.attempt
        for given_up in True, False:
            with self._make_call() as call:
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
            for key in late:
                name = f"question:{self._keys[key]}"
                self._calls.choices.failed(name, call.place, error, attempt.state)
            raise error
        call.heard()
        responses = {key: from_json(question.response) for key, question in questions.items()}
        for response in responses.values():
            if (refusal := refusal_in(response)) is not None:
                raise Refused(refusal)
        return responses

    def _make_call(self) -> Call:
        return self._calls.make(*(f"question:{key}" for key in self._keys.values()))

    def _was_given_up(self) -> bool:
        questions = self._calls.attempt.state.questions
        return any(
            k in questions and questions[k].closed == "given_up" for k in self._keys.values()
        )

    def _find_keys(self, *, given_up: bool) -> None:
        """The keys under which these questions are in the log, or will be.

        One that an earlier attempt gave up on is asked under a fresh key, unless `given_up` is set
        and this attempt is to give it up too.
        """
        attempt, state = self._calls.attempt, self._calls.attempt.state
        self._keys: dict[str, str] = {}
        for key, request in self._requests.items():
            first = next(iter(self._keys.values()), None)
            for logged in spellings(key):
                recorded = state.questions.get(logged)
                replayed = given_up and f"question:{first or logged}" in state.cut_short
                if recorded is None or recorded.closed != "given_up" or replayed:
                    break
            if recorded is not None and not _same_question(recorded.request, request):
                changed = (
                    f"The handler now asks a different question under the key {key!r} than the one"
                    " on record. Its code has changed, or it is not deterministic."
                )
                raise attempt.fail(failure("changed", changed))
            self._used.add(("key", logged))
            self._calls.order.asked_for(f"question:{logged}")
            self._keys[key] = logged

    async def _open(self) -> None:
        attempt = self._calls.attempt
        requests = {self._keys[key]: request for key, request in self._requests.items()}
        new = {key: each for key, each in requests.items() if key not in attempt.state.questions}
        if new and attempt.state.stop_by is None:
            try:
                await attempt.send(self._ask(new))
            except BaseException:
                self._withdraw()
                raise
        if not attempt.state.spec.unwind and any(k not in attempt.state.questions for k in new):
            await attempt.raise_stop()

    def _withdraw(self) -> None:
        attempt = self._calls.attempt
        # At a shutdown the questions stay open for the next attempt, and a cancel has closed them.
        if attempt.told is None and attempt.state.stop_by is None:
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
