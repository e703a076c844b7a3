"""Fail the first SQL statement of one scenario, then the second, and so on to the last."""

from typing import get_args

import attrs
import pytest

from callboard import TaskConfig
from callboard_statemachine.events import Format1

from .plans import Call, Life, Plan, start

SCENARIO = Plan(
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


def test_scenario_writes_every_kind_of_event_and_prunes(simulate):
    simulation = simulate(SCENARIO)
    simulation.check()
    totals = simulation.totals()
    assert not [kind.kind() for kind in get_args(Format1) if not totals[kind.kind()]]
    assert totals["pruned"]


@pytest.mark.parametrize(
    ("only", "fault"),
    [
        pytest.param("", {"landing": 0}, id="once"),
        pytest.param("", {"fail_for": 1.2}, id="persistently"),
        pytest.param("COMMIT", {"landing": 1}, id="after the commit has landed"),
    ],
)
def test_every_rule_holds_whichever_statement_fails(simulate, only, fault):
    statements = simulate(SCENARIO).disk.statements
    chosen = [(n, sql) for n, sql in enumerate(statements, 1) if sql.startswith(only)]
    assert chosen
    for number, sql in chosen:
        simulation = simulate(attrs.evolve(SCENARIO, fail_statement=number, **fault))
        simulation.check(f"Statement {number} was made to fail: {sql}")
        assert simulation.disk.statements[number - 1] == sql
        assert simulation.disk.faults
