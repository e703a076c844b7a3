"""The rules, held against every move that the table can make. They are restated here on purpose."""

import itertools
import operator
from typing import get_args

import pytest
from msgspec.structs import replace

from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.fold import evolve, fold
from callboard_statemachine.state import Phase, State
from callboard_statemachine.table import TABLE, decide

from .exploration import NOTE, STEP, THEMES, Exploration

HANDLER_RUNS = {Phase.RUNNING, Phase.ASKING, Phase.STOPPING}
HANDLER_STOPPED = (c.Complete, c.Continue, c.Fail, c.Stop, c.Suspend, c.Interrupt)


def is_current(state, command):
    return state.phase in HANDLER_RUNS and command.attempt == state.attempt


def ends_once_when_its_handler_has_stopped(state, command, now, decision):
    after, kinds = decision.state, [type(record.event) for record in decision.records]
    if state.end is not None or (
        isinstance(command, c.OfAttempt) and not is_current(state, command)
    ):
        assert not kinds
        return
    if state.phase in HANDLER_RUNS and after.phase not in HANDLER_RUNS:
        assert isinstance(command, HANDLER_STOPPED) != (e.Abandoned in kinds)
    if e.Abandoned in kinds:
        assert state.phase in HANDLER_RUNS or state.unwinds
        assert after.end is not None
        assert after.stop_by is not None
        assert isinstance(command, c.Abandon) or after.stop_by <= now
    if state.stop_by is not None:
        assert after.stop_by <= state.stop_by
        assert after.phase is Phase.STOPPING or after.end is not None or state.unwinds
    assert after.cancel_requested >= state.cancel_requested
    match command:
        case c.Cancel(with_parent=True) if state.spec.spared:
            assert not kinds
        case c.Cancel(grace) if state.live:
            assert after.cancel_requested
            if grace == 0 or not (state.phase in HANDLER_RUNS or state.unwinds):
                assert after.phase is Phase.CANCELLED
            elif state.unwinds and now < after.stop_by:
                assert after.live
        case c.Interrupt(cause="shutdown") if state.unwinds:
            assert after.phase is Phase.QUEUED
        case c.Complete(result=result) if state.stop_by is None or state.cancel_requested:
            assert after.end == e.Completed(result)
        case c.Abandon() if state.phase is Phase.STOPPING:
            assert after.end is not None


def answer_reaches_only_its_question(state, command, now, decision):
    after = decision.state
    in_time = {key for key in state.open if (state.questions[key].deadline or now + 1) > now}
    for key, question in after.questions.items():
        before = state.questions.get(key)
        if before is not None and before.closed:
            assert question == before
        elif before is not None:
            assert (question.request, question.deadline) == (before.request, before.deadline)
            given = isinstance(command, c.Answer) and key in command.responses and key in in_time
            given = given and not (command.from_owner and state.is_for_operator(key))
            assert (question.closed == "answered") == given
            assert question.response == (command.responses[key] if given else e.NULL)
        assert (key in after.open) == (question.closed is None)
    assert state.questions.keys() <= after.questions.keys()
    for record in decision.records:
        if isinstance(record.event, e.Asked):
            assert state.questions.keys().isdisjoint(record.event.requests)
    assert (after.status == "input_required") == bool(after.open)
    assert not after.open or (after.stop_by is None and after.end is None)


def runs_again_only_if_asked(state, command, now, decision):
    after = decision.state
    if after.attempt != state.attempt:
        assert state.phase in (Phase.NEW, Phase.QUEUED)
        assert after.attempt == state.attempt + 1
        assert after.holder is not None
    if state.phase in HANDLER_RUNS:
        assert after.holder == state.holder
        if after.phase is Phase.QUEUED and not isinstance(command, c.Suspend):
            assert state.spec.resume or state.spec.retries
    assert after.failures <= after.spec.retries
    if after.crashes > state.crashes >= 2:
        assert (after.end is not None) == (command.suspects == 1)
    assert not (after.waiting and (after.attempt or after.holder))
    for call, entry in state.calls.items():
        assert entry.result is None or after.calls[call].result == entry.result
        assert call.kind != "sleep" or after.calls[call].began == entry.began


def no_message_or_output_is_lost_or_doubled(state, command, now, decision):
    after, emits = decision.state, isinstance(getattr(command, "event", None), e.Emitted)
    taken = [each for each in after.calls.values() if each.message and not each.passed_over]
    assert after.inbox.unread == sum(len(line.messages) for line in after.inbox.lines.values())
    assert after.inbox.unread + len(taken) == len(after.inbox.keys)
    assert after.output.count == max(state.output.count, emits)
    for entry in taken:
        assert entry.cut is None
        assert entry.message.at <= entry.outcome.event.deadline


def new_round_keeps_what_it_should(state, decision):
    after = decision.state
    assert after == replace(fold(state.id, decision.records), inbox=after.inbox)
    assert not any([after.calls, after.open, after.failures, after.seq - after.unasked])
    kept = operator.attrgetter(
        *("attempt", "holder", "parent", "admitted", "created_at", "published"),
        *("stop_by", "cancel_requested", "inbox.unread", "output.count"),
    )
    assert kept(after) == kept(state)
    assert after.inbox.keys.keys() == state.inbox.keys.keys()
    assert after.spec.first != state.spec.first


def check_rules(state, command, now, decision):
    ends_once_when_its_handler_has_stopped(state, command, now, decision)
    if decision.records:
        for record, kinds in zip(decision.records, decision.row.events, strict=True):
            assert isinstance(record.event, kinds)
        if decision.state.round != state.round:
            return new_round_keeps_what_it_should(state, decision)
        runs_again_only_if_asked(state, command, now, decision)
        no_message_or_output_is_lost_or_doubled(state, command, now, decision)
    else:
        assert decision.state is state
        assert decision.row.then.reason
    if decision.records or isinstance(command, c.Answer):
        answer_reaches_only_its_question(state, command, now, decision)
    return None


def check_map(*explorations, beginnings=()):
    assert not [state for each in explorations for state in each.dead_ends()]
    explorations += tuple(beginnings)
    reached = set().union(*(each.rows for each in explorations))
    assert not [row for row in TABLE if id(row) not in reached]
    tried = set().union(*(each.tried for each in explorations))
    assert tried == set(itertools.product(Phase, get_args(c.Command)))
    states = [state for each in explorations for state in each.states.values()]
    assert any(len(state.open) == 3 and state.crashes == 2 for state in states)


def themes(**bounds):
    return [Exploration(check_rules, work=False, theme=each, **bounds) for each in THEMES]


def test_every_move_keeps_the_rules_every_row_is_reached_and_every_state_can_end():
    check_map(
        Exploration(check_rules, questions=3, work=False),
        Exploration(check_rules, questions=0, work=True),
        *themes(questions=0),
        beginnings=[
            Exploration(check_rules, questions=1, work=True, nearest=500),
            *themes(questions=1, nearest=200),
        ],
    )


@pytest.mark.soak
@pytest.mark.timeout(600)
def test_the_same_holds_with_three_questions_a_step_and_a_sleep_together():
    exploration = Exploration(check_rules, questions=3, work=True)
    check_map(exploration, *themes(questions=1))
    print(f"\ntable: {len(exploration.states):,} states, {exploration.moves:,} moves")


SPEC = e.Created("job", e.NULL, timeout=None, ttl=60, grace=30)


def test_time_of_a_task_never_runs_backward():
    state = decide(State("t"), c.Create(SPEC), 100.0, "test").state
    assert {record.at for record in decide(state, c.Cancel(), 50.0, "test").records} == {100.0}


@pytest.mark.parametrize(
    ("call", "command"),
    [
        (NOTE, c.Receive(1, NOTE, 500.0)),
        (STEP, c.RecordCall(1, e.StepBegun("step"))),
    ],
)
def test_resent_command_does_not_revive_a_call_that_its_attempt_gave_up(call, command):
    state = decide(State("t"), c.Create(SPEC, start=True), 100.0, "test").state
    assert decide(state, command, 100.0, "test").records
    state = decide(state, c.RecordCall(1, e.GaveUp(call, 1.0, 0)), 100.0, "test").state
    assert not decide(state, command, 100.0, "test").records


@pytest.mark.parametrize(
    ("history", "complaint"),
    [
        ([e.Started(1)], "cannot follow new"),
        ([SPEC, SPEC], "cannot follow queued"),
        ([SPEC, e.Cancelled(), e.Started(1)], "cannot follow cancelled"),
        ([SPEC, e.Started(1), e.Answered({"a": e.NULL})], "'a', which is not open"),
    ],
)
def test_history_that_cannot_have_happened_does_not_fold(history, complaint):
    with pytest.raises(ValueError, match=complaint):
        fold("t", [e.Record("t", seq, 0.0, "test", each) for seq, each in enumerate(history, 1)])


def test_gap_in_a_history_is_named():
    with pytest.raises(ValueError, match="event 1 is missing"):
        evolve(State("t"), e.Record("t", 2, 0.0, "test", SPEC))


def test_question_for_the_operator_takes_no_answer_from_the_owner():
    asked = [e.Asked({"own": e.NULL}), e.Asked({"theirs": e.NULL}, for_operator=True)]
    events = enumerate([SPEC, e.Started(1), *asked], 1)
    state = fold("t", [e.Record("t", seq, 0.0, "board", event) for seq, event in events])
    assert (state.open_to_owner, state.status_to_owner) == (["own"], "input_required")
    both = dict.fromkeys(state.open, e.NULL)
    state = decide(state, c.Answer(both, from_owner=True), 1.0, "client").state
    assert (list(state.open), state.status_to_owner) == (["theirs"], "working")
    assert decide(state, c.Answer(both, from_owner=True), 1.0, "client").records == []
    assert not decide(state, c.Answer(both), 1.0, "operator").state.open
