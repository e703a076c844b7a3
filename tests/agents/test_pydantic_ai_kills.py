"""An agent with parallel tools, a sub-agent and an approval, killed at each of its events."""

import collections
import contextlib
import json
import signal

import pytest

from tests.processes.process import Process

RESULTS = ["notified ada", "notified depot", "notified bob", "refunded 7"]
STEPS = [
    "support/tool notify c1",
    "clerk/tool notify c1",
    "support/tool notify c3",
    "support/tool refund c4",
]


def work(folder, *kill):
    module = "tests.agents.pydantic_ai_worker"
    with contextlib.closing(Process("-m", module, folder, *kill, preload=module)) as process:
        status = process.wait()
        assert status == (-signal.SIGKILL if kill else 0), process.stderr
        assert "goes on without" not in process.stderr


def check(folder):
    """Returns the task's events, and how many of its tools were cut short."""
    (output, requests), events = json.loads((folder / "end").read_text())
    trace = collections.defaultdict(list)
    for line in (folder / "trace").read_text().splitlines():
        who, what = json.loads(line)
        trace[who].append(what)

    cut = [data["name"] for kind, data in events if kind == "step_failed"]
    results = output.split(" | ")
    assert requests == 5
    assert set(cut) <= set(STEPS)
    for step, result, expected in zip(STEPS, results, RESULTS, strict=True):
        assert result.startswith("This call was interrupted" if step in cut else expected)
        assert trace["effect"].count(expected) in ((0, 1) if step in cut else (1,))
    assert [kind for kind, _ in events].count("asked") == 1
    assert trace["effect"].index("asked") < [*trace["effect"], "refunded 7"].index("refunded 7")
    # A request that was cut short is made again, with the same conversation.
    for who, saw in {"support": [[], results[:3], results], "clerk": [[], results[1:2]]}.items():
        assert [each for n, each in enumerate(trace[who]) if each not in trace[who][:n]] == saw
        assert len(trace[who]) <= len(saw) + 1
    return events, len(cut)


@pytest.mark.parametrize("size", ["sample", pytest.param("all", marks=pytest.mark.soak)])
@pytest.mark.timeout(900)
def test_killed_run_ends_as_one_with_no_kill_but_for_interrupted_tools(tmp_path, size):
    work(tmp_path)
    events, cut = check(tmp_path)
    assert cut == 0
    kills = [(when, seq) for seq in range(1, len(events) + 1) for when in ("before", "after")]
    if size == "sample":
        seq_of = {data.get("name", kind): seq for seq, (kind, data) in enumerate(events, 1)}
        kills = [("before", seq_of[each]) for each in (*STEPS[::3], "clerk/turn 2")]
        kills.append(("after", seq_of["asked"]))
    for when, seq in kills:
        (folder := tmp_path / f"{when}-{seq}").mkdir()
        work(folder, when, seq)
        work(folder)
        cut += check(folder)[1]
    print(f"{len(kills)} kills, in a run of {len(events)} events, cut {cut} tools short")
    assert cut
