import time
from typing import get_args

import pytest

from callboard_statemachine.events import Event

from .campaign import run_seeds, run_seeds_on_all_cores
from .plans import random_plan


def check_reach(totals):
    """A simulation in which little happens would pass for the wrong reason."""
    expected = [kind.kind() for kind in get_args(Event)]
    expected += ["statements failed", "views checked", "pruned"]
    assert not [name for name in expected if not totals[name]]


def test_every_rule_holds_through_300_random_storms():
    check_reach(run_seeds(range(300)))


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_every_rule_holds_through_100_000_random_storms():
    began = time.monotonic()
    totals = run_seeds_on_all_cores(range(100_000))
    check_reach(totals)
    shown = ["seeds", "processes", "events", "statements failed", "views checked"]
    figures = ", ".join(f"{totals[name]:,} {name}" for name in shown)
    print(f"\nsimulation: {figures}, no rule broken, {time.monotonic() - began:.0f} s")


def test_seed_tells_the_same_story_each_time(simulate):
    first, again = ([simulate(random_plan(seed)).diary() for seed in range(15)] for _ in range(2))
    assert first == again
