"""Narrow races and faults, each set up on purpose. The referee says if a rule is broken."""

import attrs
import pytest

from callboard import TaskConfig
from callboard_statemachine.events import Interrupted
from callboard_storage.sqlite.store import SQLiteStore

from .network import RemoteStore
from .plans import EPOCH, Call, Life, Plan, start


@pytest.fixture
def history(simulate):
    """Run a plan that has one task, and return the kinds of its events."""

    def run(*calls, lives=None, ttl=86_400, **faults):
        configs, lives = {"a": TaskConfig(timeout=None, ttl=ttl)}, lives or [Life()]
        simulation = simulate(Plan(seed=0, configs=configs, lives=lives, calls=calls, **faults))
        simulation.check()
        assert simulation.disk.faults or not faults.keys() & {"outage", "fail_next"}
        [story] = simulation.referee.stories.values()
        return [record.event.kind() for record in story.records]

    return run


def test_board_does_not_spin_while_the_log_cannot_be_read(history):
    assert history(start("ask", "finish"), outage=(0.1, 2.5))[-1] == "completed"


def test_answer_from_another_process_is_heard_though_the_first_read_of_it_fails(history):
    events = history(
        start("ask", "finish", through=0),
        Call(0.1, "answer", {"keys": ["ask0"]}, through=1),
        lives=[Life(), Life()],
        fail_next=(0.2, "SELECT max(seq)"),
    )
    assert events[-2:] == ["answered", "completed"]


def test_question_given_up_while_the_log_fails_is_withdrawn_later(history):
    assert "withdrawn" in history(start("give_up", "hang"), outage=(0.0015, 0.9))


def test_last_of_a_flood_of_messages_shows_though_its_commit_fails(history):
    events = history(start("chatter", "hang"), fail_next=(0.1, "COMMIT"), landing=0)
    assert events.count("status_set") == 21


def test_task_that_is_watched_while_its_takeover_commits_still_runs(history):
    events = history(
        start("finish", through=0),
        Call(0.6, "watch", through=1),
        lives=[Life(runs=False), Life(starts=0.5, lag=0.2)],
    )
    assert events == ["created", "claimed", "started", "completed"]


def test_answer_that_lands_while_a_takeover_commits_is_heard(history):
    events = history(
        start("suspend", "finish", through=0),
        Call(0.6, "answer", {"keys": ["suspend0"]}, through=1),
        lives=[Life(stops=0.1), Life(runs=False), Life(starts=0.5, lag=1.5)],
    )
    assert events[-4:] == ["claimed", "answered", "started", "completed"]


def test_task_that_is_taken_over_runs_though_the_next_read_fails(history):
    events = history(
        start("finish", through=0),
        lives=[Life(runs=False), Life(starts=0.5, lag=0.2)],
        fail_next=(0.6, "SELECT"),
    )
    assert events == ["created", "claimed", "started", "completed"]


def test_task_that_ends_while_its_own_commit_is_out_does_not_run_again(history):
    events = history(
        start("ask", "finish", through=0),
        Call(0.4, "cancel", {"grace": 0}, through=1),
        Call(0.5, "get", through=0),
        lives=[Life(lag=0.3), Life(runs=False)],
    )
    assert events[2:] == ["asked", "cancel_requested", "abandoned", "cancelled"]


def test_task_that_is_pruned_while_a_commit_is_out_does_not_come_back(history):
    events = history(
        start("ask", "finish", through=0),
        Call(0.1, "watch", {"pause": 4}, through=1),
        Call(0.2, "answer", {"keys": ["ask0"]}, through=1),
        Call(2.5, "get", through=1),
        lives=[Life(), Life(lacks="a", lag=2.7)],
        ttl=0,
    )
    assert events[-1] == "completed"


def test_shutdown_is_put_down_to_the_board_and_not_to_the_handler(simulate):
    lives = [Life(stops=0.1, how="shutdown"), Life(starts=0.5)]
    simulation = simulate(
        Plan(seed=0, configs={"a": TaskConfig()}, lives=lives, calls=[start("hang")])
    )
    simulation.check()
    [story] = simulation.referee.stories.values()
    assert story.events(Interrupted) == [Interrupted("shutdown")]
    assert [record.by for record in story.records[2:]] == ["board", "board"]


def test_board_that_closes_right_after_a_cancel_cancels_the_children_first(simulate):
    plan = Plan(
        seed=0,
        configs={"a": TaskConfig(resume=True)},
        lives=[Life(stops=1, how="shutdown"), Life(1.5, 2.3, "shutdown", runs=False), Life(10)],
        calls=[
            start("leave_child", "receive", "finish"),
            Call(2, "cancel", {"of": "a", "grace": 0}),
        ],
        latencies=(0.05,),
    )
    simulation = simulate(plan)
    simulation.check()
    _, child = simulation.referee.stories.values()
    assert child.state.cancel_requested
    assert child.state.updated_at < EPOCH + 10


def test_append_in_doubt_is_settled_though_a_later_one_succeeds(simulate, monkeypatch):
    cut_off, settled, settle = iter([True, True]), [], SQLiteStore.settle  # and the first settling

    async def note_and_settle(store):
        settled.append(await settle(store))

    monkeypatch.setattr(RemoteStore, "is_cut_off", lambda store: next(cut_off, False))
    monkeypatch.setattr(SQLiteStore, "settle", note_and_settle)
    calls = [start("finish"), attrs.evolve(start("finish"), at=0.1)]
    plan = Plan(seed=0, configs={"a": TaskConfig()}, lives=[Life()], calls=calls, latencies=(0,))
    simulate(plan).check()
    assert len(settled) == 1
