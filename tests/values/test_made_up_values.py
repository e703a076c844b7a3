"""Made-up types and values come back equal and of the same classes."""

import json
import subprocess
import sys

import pytest

from tests.format.release import ROOT, install
from tests.values.made_up import SECRET, cases, spelled
from tests.values.waiting_tasks import board_for

CASES = list(cases(range(300)))


def test_value_comes_back(trip, caplog):
    assert len(CASES) > 250
    for seed, annotation, value in CASES:
        assert spelled(trip(annotation, value)) == spelled(value), f"seed {seed}"
    assert not caplog.records


def test_no_secret_is_shown(trips, trip):
    secretive = [case for case in CASES if SECRET in spelled(case[2])]
    assert secretive
    for seed, annotation, value in secretive:
        trip(annotation, value)
        assert SECRET not in str(trips.shown()), f"seed {seed}"


@pytest.mark.parametrize(("release", "least"), [("1.0", 100), ("1.1", 250)])
def test_value_that_an_earlier_release_stored_comes_back_as_it_did_there(tmp_path, release, least):
    log, command = tmp_path / "old.db", [sys.executable, "-m", "tests.values.waiting_tasks"]
    environment = install(release, tmp_path)
    then = json.loads(subprocess.check_output([*command, log], cwd=ROOT, env=environment))
    assert len(then) > least
    board = board_for(log, CASES, now := {})
    with board.blocking:
        for seed, (id, seen) in then.items():
            board.blocking.answer(id, {"q1": True})
            task = board.blocking.wait(id)
            assert now.get(int(seed)) == seen, f"seed {seed}: {task.message}"
