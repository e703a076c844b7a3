"""Faults that are planted on purpose, to show that the referee finds their kind."""

import pytest

from callboard import Queue, TaskConfig
from callboard._engine.states import States
from callboard_storage.sqlite.store import SQLiteStore

from . import rules
from .plans import Call, Life, Plan, start


@pytest.fixture
def broken_rule(simulate):
    """Run a plan in two processes over a remote store, and return the rule that it breaks."""

    def run(*calls, queue=None, seeds=1):
        configs, lives = {"a": TaskConfig(timeout=None, queue=queue)}, [Life(), Life()]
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
