"""Comparing one call of today's handler with the record."""

from typing import Literal, TypeAlias

import attrs

from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId
from callboard_statemachine.state import Phase, State

from ..._engine.outcomes import GENERIC
from ..._errors import TaskCancelled, TaskFailed, UnknownTask
from ..._values import canonical, from_json
from ..timeline import call_text, preview, question_text, result_text
from ..tracebacks import headline
from .marks import Mark
from .script import Take
from .tracebacks import came_from_a_step, headline_of, is_same
from .trail import Trail, Visit

Verdict: TypeAlias = Literal["matches", "gets_past", "reproduces", "raises", "departs", "stops"]
Finding: TypeAlias = tuple[Verdict, str]


_CHILDREN = (
    "A rerun starts no task. It finds a child again if that is in the same log or export file."
)


@attrs.frozen(kw_only=True)
class Observed:
    """What came of a call."""

    trail: Trail
    state: State
    ended: bool  # otherwise it was halted, waiting for what the record cannot give
    waits: bool  # for the board, when it was halted
    error: BaseException | None
    started_child: Visit | None  # the start at which it was halted
    giving_up: CallId | None  # the call at which it was halted, if the record has that given up
    where: str | None = None  # the line of the user's code at which it ended


def judge(run: Observed) -> Finding:
    call, missed = run.trail.call, run.trail.missed()
    if run.started_child:
        return "stops", f"The handler starts a task that is not on record. {_CHILDREN}"
    if finding := _judge_error(run):
        return finding
    if run.giving_up is not None:
        return "stops", (
            f"The rerun stops at {call_text(run.giving_up)}, which on record the handler gave up."
            " If that was by a timer of its own, a rerun cannot move it."
        )
    if departure := _out_of_order(run) or (missed and _instead_of(run, missed[0])):
        return _departs(departure)
    if (trace := _recorded_exception(call)) is not None:
        return _judge_against_exception(run, trace)
    outran_the_stop = call.stop is not None and run.state.stop_by is None
    if call.ending is None or (outran_the_stop and not _ends_alike(run)):
        return "matches", f"The handler matches the record as far as that goes. {_next(run)}"
    if isinstance(failed := call.ending.event, e.Failed) and not (call.stop or _fails(run)):
        return _judge_against_exception(run, failed.traceback or failed.error.message)
    if (call.stop is None or call.unwinds) and (extra := additions(run)):
        return _departs(f"it comes to {extra[0]}, which is not on record")
    if not _ends_alike(run):
        recorded = _ending(call.ending.event, call.returned_questions)
        if recorded == _doing(run):  # they differ in what a preview leaves out
            recorded = _unseen_difference(call.ending.event, run.state.end) or recorded
        return _departs(f"it {_doing(run)}, but on record (event {call.ending.seq}) it {recorded}")
    return "matches", _sentence(f"The handler matches the record: it {_doing(run)}")


def _departs(how: str) -> Finding:
    return "departs", _sentence(f"The handler departs from the record: {how}")


def _sentence(text: str) -> str:
    return text if text.endswith("...") else f"{text}."


def _judge_error(run: Observed) -> Finding | None:
    """An exception outweighs the rest, as it cuts the handler short of all that it would do."""
    error, end = run.error, run.state.end
    if error is None or not isinstance(end, e.Failed) or isinstance(error, TaskCancelled):
        return None
    if end.traceback is None or (isinstance(error, TaskFailed) and not _is_ours(end.error)):
        return None
    trace = _recorded_exception(run.trail.call)
    if trace is not None and is_same(error, trace):
        if (step := run.trail.call.fatal_step) is not None:
            return _stops_at(f"at {step}, whose exception the handler lets through", trace)
        return "reproduces", f"The handler raises the recorded exception: {headline_of(error)}"
    if isinstance(error, UnknownTask) or isinstance(error.__context__, UnknownTask):
        return "stops", f"The handler looks for a task that is not on record. {_CHILDREN}"
    if reason_of(end.error) == "changed":
        return "departs", end.error.message
    on_record = "" if trace is None else f" (on record: {headline(trace)})"
    return "raises", f"The handler raises a new exception: {headline_of(error)}{on_record}"


def _judge_against_exception(run: Observed, trace: str) -> Finding:
    if (held := run.trail.held) and run.trail.call.fatal_step is None and came_from_a_step(trace):
        return _stops_at(f"before {held[0]}, which is not on record", trace)
    return (
        "gets_past",
        f"The handler gets past the recorded failure ({headline(trace)}). {_next(run)}",
    )


def _stops_at(where: str, trace: str) -> Finding:
    return "stops", (
        f"The rerun stops {where}. The recorded exception came from inside a step, so only running"
        f" steps can show whether it recurs: {headline(trace)}"
    )


def _recorded_exception(call: Take) -> str | None:
    """The traceback of the recorded ending, unless the handler meant to fail."""
    match call.ending and call.ending.event:
        case e.AttemptFailed(trace):
            return trace
        case e.Failed(error, str(trace)) if error.message.startswith(GENERIC.message) or _is_ours(
            error
        ):
            return trace
        case e.Failed(error, str(trace)) if error.message.partition("\n")[0] not in headline(trace):
            return trace  # `on_error` chose what to show for an unexpected exception
    return None


def _fails(run: Observed) -> bool:
    return isinstance(run.state.end, e.Failed)


def reason_of(error: e.Error) -> object:
    data = from_json(error.data)
    return data.get("reason") if isinstance(data, dict) else None


def _is_ours(error: e.Error) -> bool:
    """Whether Callboard failed the task, for a mistake in its handler."""
    return reason_of(error) in ("changed", "invalid", "limit")


def additions(run: Observed) -> list[Visit]:
    """What is new. A step that the handler outran is not: it would have left no record then."""
    state, held = run.state, [] if run.ended else run.trail.held
    return [
        visit
        for visit in run.trail.unrecorded()
        if visit.call.kind != "step" or visit in held or state.entry(visit.call).result is not None
    ]


def _out_of_order(run: Observed) -> str | None:
    new, expected = set(additions(run)), run.trail.call.expected
    for place, visit in run.trail.visits.items():
        mark, before = expected.get(place), visit.after
        if mark is None or before is None:
            continue
        if before in new:
            return f"it comes to {before}, which is not on record, before {mark}"
        other = before.mark
        if other and other.attempt == mark.attempt and other.began_at > mark.began_at:
            return f"it comes to {other} before {mark}"
    return None


def _instead_of(run: Observed, mark: Mark) -> str:
    if extra := additions(run):
        return f"it comes to {extra[0]}, which is not on record, where the record has {mark}"
    return f"it {_doing(run)}, and never comes to {mark}"


def _ends_alike(run: Observed) -> bool:
    call = run.trail.call
    match call.ending and call.ending.event, run.state.end:
        case e.Completed() as then, e.Completed() as now:
            return _same(then.result, now.result) and _same(then.meta, now.meta)
        case e.Failed(then_error), e.Failed(error):
            if reason_of(then_error) == "timeout" == reason_of(error):
                return True
            alike = (then_error.code, then_error.message) == (error.code, error.message)
            return alike and _same(then_error.data, error.data)
        case e.Cancelled() as then, e.Cancelled() as now:
            return then == now
        case e.Suspended(), None if run.ended:
            asked, recorded = _returned_questions(run), call.returned_questions
            return asked.keys() == recorded.keys() and all(
                _same(asked[k], recorded[k]) for k in asked
            )
    return False


def _same(one: e.Json, other: e.Json) -> bool:
    return canonical(one) == canonical(other)


def _unseen_difference(then: e.Event, now: e.Event | None) -> str | None:
    if not (isinstance(then, e.Completed) and isinstance(now, e.Completed)):
        return None
    if _same(then.result, now.result):
        return "returns other metadata"
    old, new = (canonical(each.result).decode() for each in (then, now))
    alike = next(n for n, char in enumerate(f"{old}\n") if char != new[n : n + 1])
    start = max(alike - 30, 0)
    return f"returns ...{old[start : start + 60]}... in place of ...{new[start : start + 60]}..."


def _returned_questions(run: Observed) -> dict[str, e.Json]:
    state, visits = run.state, run.trail.visits
    return {k: state.questions[k].request for k in state.open if state.keys[k] not in visits}


def _next(run: Observed) -> str:
    return _sentence(f"Then it {_doing(run)}")


def _doing(run: Observed) -> str:
    state = run.state
    if state.end is not None:
        return _ending(state.end, {})
    if state.round.attempt >= run.trail.call.attempt:
        return f"continues with {preview(state.spec.arguments)}"
    if state.phase in (Phase.SUSPENDED, Phase.QUEUED):
        return _ending(e.Suspended(), _returned_questions(run))
    if held := run.trail.held:
        how = "is not on record" if held[0].mark is None else "is no longer given up"
        return f"comes to {held[0]}, which {how} and was not run"
    if state.open:
        key = next(iter(state.open))
        return f"waits for an answer to {key!r} ({question_text(state.questions[key].request)})"
    if messages := [call for call in state.waits if call.kind == "message"]:
        return f"waits for {call_text(messages[0])}"
    if sleeps := [call for call in state.waits if call.kind == "sleep"]:
        return f"waits for {call_text(sleeps[-1])}"
    return "waits for another task"


def _ending(event: e.Event, questions: dict[str, e.Json]) -> str:
    match event:
        case e.Completed(result, meta):
            with_meta = "" if from_json(meta) is None else f" with the metadata {preview(meta)}"
            return f"returns {result_text(result)}{with_meta}"
        case e.Failed(error) if reason_of(error) == "timeout":
            return "times out"
        case e.Failed(error):
            return f"fails with {error.message!r}"
        case e.Cancelled():
            return "is cancelled"
    asked = ", ".join(f"{key!r} ({question_text(each)})" for key, each in questions.items())
    return f"returns the questions {asked}" if asked else "asks to be called again"
