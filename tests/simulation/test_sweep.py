"""Fail the first SQL statement of a scenario, then the second, and so on to the last.

`make soak` fails every one of them, and `make test` a sample.
"""

import collections
from typing import get_args

import attrs
import pytest

from callboard import Queue, TaskConfig
from callboard_statemachine.events import Event

from .plans import Call, Life, Plan, start

CRASH = Plan(
    seed=0,
    configs={
        "a": TaskConfig(retries=1),
        "b": TaskConfig(timeout=0.6, cancel_grace=0, ttl=0),
    },
    lives=[Life(stops=0.7), Life(starts=0.75, cancels_once=True)],
    calls=[
        start("say", "step_once", "ask", "sleep", "finish"),
        start("raise_once", "suspend", "hang", key="key"),
        start("give_up", "hang", name="b"),
        Call(0.6, "list"),
        Call(0.8, "watch", {"of": "a"}),
    ],
    listen_every=1.0,
)
RETRY = Plan(
    seed=0,
    configs={
        "a": TaskConfig(),
        "b": TaskConfig(on_cancel="unwind", queue=Queue("line", concurrency=1)),
    },
    lives=[Life()],
    calls=[
        start("step_fails", "emit_in_step", "receive_corrected", "fail_until_retried"),
        start("await_child", "sleep", "receive", "receive", "hang", name="b", at=0.1),
        Call(0.1, "stream"),
        Call(2.0, "send", {"of": "b"}),
        Call(2.5, "cancel", {"of": "b", "grace": None}),
    ],
    retries=1,
    listen_every=1.0,
)
ROUNDS = Plan(
    seed=0,
    configs={"a": TaskConfig(on_cancel="unwind", ttl=0)},
    lives=[Life(stops=0.7), Life(starts=0.75)],
    calls=[
        start(*["publish", "patch", "receive", "tell_time", "again"] * 3, "hang"),
        Call(0.1, "send"),
        Call(0.1, "send"),
    ],
    listen_every=1.0,
)


def test_scenarios_write_every_kind_of_event_and_prune(simulate):
    totals = collections.Counter()
    for scenario in CRASH, RETRY, ROUNDS:
        simulation = simulate(scenario)
        simulation.check()
        totals += simulation.totals()
    assert not [kind.kind() for kind in get_args(Event) if not totals[kind.kind()]]
    assert totals["pruned"]
    assert totals["rounds pruned"]


@pytest.mark.parametrize("stride", [17, pytest.param(1, marks=pytest.mark.soak)])
@pytest.mark.parametrize("scenario", [CRASH, RETRY, ROUNDS], ids=["crash", "retry", "rounds"])
@pytest.mark.parametrize(
    ("only", "fault"),
    [
        pytest.param("", {"landing": 0}, id="once"),
        pytest.param("", {"fail_for": 1.2}, id="persistently"),
        pytest.param("COMMIT", {"landing": 1}, id="after the commit has landed"),
    ],
)
def test_every_rule_holds_whichever_statement_fails(simulate, only, fault, scenario, stride):
    statements = simulate(scenario).disk.statements
    chosen = [(n, sql) for n, sql in enumerate(statements, 1) if sql.startswith(only)]
    assert chosen
    for number, sql in chosen[:: min(stride, 3) if only else stride]:
        simulation = simulate(attrs.evolve(scenario, fail_statement=number, **fault))
        simulation.check(f"Statement {number} was made to fail: {sql}")
        assert simulation.disk.statements[number - 1] == sql
        assert simulation.disk.faults
