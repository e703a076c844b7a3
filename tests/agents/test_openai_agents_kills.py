"""SIGKILL at each event of a run with parallel tools, a sub-agent, a handoff and an approval."""

import collections
import contextlib
import json
import signal

import pytest

from callboard._agents import INTERRUPTED
from tests.processes.process import Process

VICTIM, PRELOAD = "tests.agents.openai_agents_victim", "callboard.openai_agents"
RESULTS = {
    "reserve tea": "reserved tea",
    "reserve jam": "reserved jam",
    "look_up": "paid",
    "refund": "refunded",
}


def run(folder, *kill):
    """Its exit code, and all the notes so far."""
    folder.mkdir(exist_ok=True)
    with contextlib.closing(Process("-m", VICTIM, folder, *kill, preload=PRELOAD)) as process:
        code = process.wait()
        assert process.stderr == ""
    notes = collections.defaultdict(list)
    for line in (folder / "notes").read_text().splitlines() if (folder / "notes").exists() else ():
        kind, value = json.loads(line)
        notes[kind].append(value)
    return code, notes


@pytest.fixture(scope="module")
def unharmed(tmp_path_factory):
    _, notes = run(tmp_path_factory.mktemp("unharmed"))
    assert sorted(notes["effect"]) == sorted(RESULTS)
    return notes


def check(folder, unharmed, number, when):
    code, _ = run(folder, number, when)
    assert code == -signal.SIGKILL
    code, notes = run(folder)
    [(status, result, _)], [(_, (expected, whole_cart), _)] = notes["ended"], unharmed["ended"]
    assert (code, status) == (0, "completed")
    ended, cart = result

    told = dict(zip(expected[0].split(" | "), ended[0].split(" | "), strict=True))
    cut_short = [tool for tool, result in RESULTS.items() if told[result] == INTERRUPTED]
    for tool in RESULTS:
        assert notes["effect"].count(tool) in ((0, 1) if tool in cut_short else (1,))
    sure = {key for key in whole_cart if f"reserve {key}" not in cut_short}
    assert sure <= cart.keys() <= whole_cart.keys()

    def but_for_those(value):
        text = json.dumps(value)
        for tool in cut_short:
            text = text.replace(RESULTS[tool], INTERRUPTED)
        return text

    assert json.dumps(ended) == but_for_those(expected)
    assert set(map(json.dumps, notes["saw"])) == set(map(but_for_those, unharmed["saw"]))
    assert len(notes["saw"]) <= len(unharmed["saw"]) + 1  # a request that the kill cut short
    return cut_short


def events_in(notes):
    return notes["ended"][0][2]


def test_a_kill_at_some_events_changes_nothing_but_what_it_cuts_short(tmp_path, unharmed):
    for number in range(11, events_in(unharmed), 7):
        check(tmp_path / str(number), unharmed, number, ["before", "after"][number % 2])


@pytest.mark.soak
@pytest.mark.timeout(900)
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_at_any_event_changes_nothing_but_what_it_cuts_short(tmp_path, unharmed, when):
    numbers = range(1, events_in(unharmed) + 1)
    cut_short = [check(tmp_path / str(number), unharmed, number, when) for number in numbers]
    assert {tool for each in cut_short for tool in each} == RESULTS.keys()
