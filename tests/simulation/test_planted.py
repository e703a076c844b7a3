"""Faults that are planted on purpose, to show that the referee finds their kind."""

import pytest
from msgspec.structs import replace

from callboard import Queue, TaskConfig, TaskContext
from callboard._api import starting
from callboard._engine.states import States
from callboard_statemachine import fold
from callboard_statemachine.inbox import Inbox
from callboard_statemachine.state import State
from callboard_storage.sqlite.store import SQLiteStore

from . import rules
from .plans import Call, Life, Plan, start


@pytest.fixture
def broken_rule(simulate):
    """Run a plan in two processes over a remote store, and return the rule that it breaks."""

    def run(*calls, seeds=1, **config):
        configs, lives = {"a": TaskConfig(timeout=None, **config)}, [Life(), Life()]
        for seed in range(seeds):
            plan = Plan(
                seed=seed,
                configs=configs,
                lives=lives,
                calls=calls,
                latencies=(0, 0, 0.1),
                hints=1,
            )
            if broken := simulate(plan).referee.broken:
                return broken.rule
        return None

    return run


def test_store_that_reads_from_an_old_snapshot_is_caught(broken_rule, monkeypatch):
    load = SQLiteStore.load

    async def load_all_but_the_end(store, *asked, **how):
        loaded = await load(store, *asked, **how)
        return {task: [r for r in found if r.seq < 3] for task, found in loaded.items()}

    calls = start("finish", through=0), Call(1, "get", through=1)
    assert broken_rule(*calls) is None
    monkeypatch.setattr(SQLiteStore, "load", load_all_but_the_end)
    assert broken_rule(*calls) == rules.COMMIT_FIRST


def test_board_that_trusts_a_late_reply_to_be_the_newest_is_caught(broken_rule, monkeypatch):
    observe = States.observe

    def observe_and_never_read_again(states, state, observer):
        known = observe(states, state, observer)
        states._unread.discard(state.id)
        return known

    calls = (
        start("ask", "finish", through=0),
        Call(0.5, "answer", {"keys": ["ask0"]}, through=0),
        Call(0.5, "wait", through=1),
    )
    assert broken_rule(*calls) is None
    monkeypatch.setattr(States, "observe", observe_and_never_read_again)
    assert broken_rule(*calls, seeds=30) == rules.NO_LOST_WAKE_UP


def test_queue_that_is_counted_short_is_caught(broken_rule, monkeypatch):
    async def nobody(store, queue):
        return {}

    calls, queue = [start("hang"), start("hang")], Queue("line", concurrency=1)
    assert broken_rule(*calls, queue=queue) is None
    monkeypatch.setattr(SQLiteStore, "admitted", nobody)
    assert broken_rule(*calls, queue=queue) == rules.IN_TURN


def test_round_that_drops_unread_messages_is_caught(broken_rule, monkeypatch):
    calls = start("ask", "again", "receive", "finish"), Call(0.4, "send")
    assert broken_rule(*calls) is None
    monkeypatch.setattr(Inbox, "for_next_round", lambda inbox: ((), {}))
    assert broken_rule(*calls) == rules.DELIVERED_ONCE


def test_round_that_forgets_a_late_cancel_is_caught(broken_rule, monkeypatch):
    new_round = fold._new_round

    def without_the_cancel(record, event):
        return new_round(record, replace(event, stop=None))

    calls = start(*["work"] * 10, "again", "step", "finish"), Call(0.4, "cancel", {"grace": None})
    assert broken_rule(*calls, on_cancel="unwind") is None
    monkeypatch.setattr(fold, "_new_round", without_the_cancel)
    assert broken_rule(*calls, on_cancel="unwind") == rules.CANCEL_KEPT


@pytest.mark.parametrize(
    ("move", "fault", "rule"),
    [
        ("step", (TaskContext, "first_id", property(lambda task: task.id)), rules.OWN_ROUND),
        ("await_child", (starting, "_is_of_past_round", lambda *_: False), rules.OWN_ROUND),
        ("ask", (State, "in_round", lambda state, name: name), rules.RIGHT_ANSWER),
    ],
    ids=["idempotency key", "child", "question"],
)
def test_key_that_serves_two_rounds_is_caught(broken_rule, monkeypatch, move, fault, rule):
    call = start(move, "again", move, "finish")
    assert broken_rule(call) is None
    monkeypatch.setattr(*fault)
    assert broken_rule(call) == rule


def test_time_that_is_read_from_the_newest_event_is_caught(broken_rule, monkeypatch):
    call = start("tell_time", "suspend", "finish")
    assert broken_rule(call) is None
    monkeypatch.setattr(TaskContext, "now", lambda task: task._attempt.state.updated_at)
    assert broken_rule(call) == rules.FAITHFUL
