import runpy
import sys
import time
from typing import get_args

import pytest

from callboard_statemachine.events import Event

from .campaign import how_to_repeat, run_seeds, run_seeds_on_all_cores
from .plans import random_plan


def check(totals, failures):
    if failures:
        shown = [f"{why}\n  {how_to_repeat(seed)}" for seed, why in list(failures.items())[:10]]
        pytest.fail("\n".join([f"{len(failures)} seeds broke a rule.", *shown]), pytrace=False)
    # A simulation in which little happens would pass for the wrong reason.
    expected = [kind.kind() for kind in get_args(Event)]
    expected += [
        "statements failed",
        "views checked",
        "pruned",
        "rounds pruned",
        "late replies",
        "ticks",
        "chunks read",
    ]
    assert not [name for name in expected if not totals[name]]


def test_every_rule_holds_through_150_random_storms():
    check(*run_seeds(range(-50, 100)))


def test_what_followed_a_forgotten_wait_is_emitted_again():
    assert run_seeds([3582, 4719, 6382])[1] == {}


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param([8135, 13727, 41233], id="the clock is set back before an answer"),
        pytest.param([24239], id="a call is resent after it was given up"),
        pytest.param([11979, 20236, 41108], id="a retry meets the pruning"),
        pytest.param([222, 371, 1053], id="a retry inherits a step that lost its race"),
        pytest.param([990, 2034, -2080], id="a task is pruned while its retry is made"),
        pytest.param([-6232], id="a task is pruned during its retry, and its key is used anew"),
        pytest.param([-19181], id="a start that seemed to fail is pruned before it is resent"),
        pytest.param([18773], id="a cancelled parent expires before its child has heard"),
        pytest.param([4603], id="a retry inherits an answer that came too late"),
        pytest.param([-1014, -1192], id="a child of an earlier round is retried"),
        pytest.param([-1235, -1266], id="a retry publishes anew after a call that it made anew"),
        pytest.param([-7808, -6465], id="a round begins after the clock was set back"),
        pytest.param([-33967, -3304], id="by the clock, a child ends before its round began"),
        pytest.param([-6789], id="a round that began by unwinding is retried"),
        pytest.param([-7420], id="a cancel is raised in a call just as it is given up"),
        pytest.param([-6419, -6418], id="a statement fails while the one before it is unread"),
        pytest.param([25237], id="a stopping parent fills its queue"),
        pytest.param([13277, 15121, 33980, 19487, 38464], id="children and retries cross"),
        pytest.param([13225, 24047, 26737, 86841], id="work begins as other work goes"),
    ],
)
def test_every_rule_holds_in_rare_storms(seeds):
    assert run_seeds(seeds)[1] == {}


@pytest.mark.soak
@pytest.mark.timeout(7200)
def test_every_rule_holds_through_100_000_random_storms():
    began = time.monotonic()
    totals, failures = run_seeds_on_all_cores(range(-40_000, 60_000))
    shown = ["seeds", "processes", "events", "statements failed", "views checked"]
    figures = ", ".join(f"{totals[name]:,} {name}" for name in shown)
    print(f"\nsimulation: {figures}, {time.monotonic() - began:.0f} s")
    print(f"seeds that broke a rule: {list(failures) or 'none'}")
    check(totals, failures)


def test_seed_tells_the_same_story_each_time(simulate):
    first, again = (
        [simulate(random_plan(seed)).diary() for seed in range(-3, 5)] for _ in range(2)
    )
    assert first == again


def test_seeds_come_to_the_same_in_other_processes():
    assert run_seeds_on_all_cores(range(6), per_job=3) == run_seeds(range(6))


def test_command_that_repeats_a_seed_prints_its_story(simulate, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "1234"])
    with pytest.raises(SystemExit) as exit:
        runpy.run_module("tests.simulation", run_name="__main__")
    assert not exit.value.code
    assert capsys.readouterr().out.endswith("\n".join(simulate(random_plan(1234)).diary()) + "\n")
