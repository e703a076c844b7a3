"""The targets. Each is one figure, computed from the results, and one bound on it."""

import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from .figures import PLAIN_STEPS, Results, closed_loop, latency, number
from .measuring import HEADLINE

_RELATIONS = {
    "over": operator.gt,
    "at least": operator.ge,
    "at most": operator.le,
    "under": operator.lt,
}


@attrs.frozen
class Target:
    """The parameters of `figure` name the parts whose results it takes."""

    what: str
    relation: str
    bound: float
    unit: str
    figure: Callable[..., float]

    @property
    def parts(self) -> list[str]:
        return [name.replace("_", "-") for name in inspect.signature(self.figure).parameters]


@attrs.frozen
class Verdict:
    target: Target
    figure: float

    @property
    def met(self) -> bool:
        return _RELATIONS[self.target.relation](self.figure, self.target.bound)

    def row(self) -> list[str]:
        target = self.target
        return [
            target.what,
            f"{target.relation} {round(target.bound, 3):,g}{target.unit}",
            f"{number(self.figure)}{target.unit}",
            "met" if self.met else "**missed**",
        ]


def _throughput(system: Any) -> float:
    return closed_loop(system, HEADLINE)["throughput"]


def _p99(system: Any) -> float:
    return latency(closed_loop(system, HEADLINE), "p99")


def _lone_median(system: Any) -> float:
    return latency(closed_loop(system, 1), "p50")


def _faster(setups: Any) -> Any:
    return max(setups.values(), key=_throughput)


def _against_release(work: str, figure: str) -> Callable[..., float]:
    return lambda released: released[work]["now"][figure] / released[work]["then"][figure]


def _hold(case: str) -> Callable[..., float]:
    return lambda holds: 1000 * holds[case]["held"]


TIMES = "\N{MULTIPLICATION SIGN}"
_NO_WORSE = {"empty": "Empty tasks", "http": "Empty tasks over HTTP", "children": "Five children"}

# ruff: noqa: E501 - one target, two lines
# fmt: off
TARGETS = (
    Target("Ten steps, 32 callers: throughput against 1.1's", "at least", 1.5, TIMES,
           _against_release("steps", "throughput")),
    Target("Ten steps, 32 callers: throughput against Restate's", "over", 3, TIMES,
           lambda steps, restate: _throughput(steps["SQLite"][PLAIN_STEPS]) / _throughput(restate)),
    Target("Ten steps, one caller: median against 1.1's", "at most", 0.85, TIMES,
           _against_release("steps", "median")),
    Target("Resuming 10,000 steps: time against 1.1's", "at most", 1 / 3, TIMES,
           _against_release("resume", "seconds")),
    *(target for work, title in _NO_WORSE.items() for target in (
        Target(f"{title}, 32 callers: throughput against 1.1's", "at least", 1, TIMES,
               _against_release(work, "throughput")),
        Target(f"{title}, one caller: median against 1.1's", "at most", 1, TIMES,
               _against_release(work, "median")),
    )),
    Target("Parked tasks: memory against 1.1's", "at most", 1, TIMES,
           _against_release("parked", "bytes")),
    Target("The longest hold, gather: against a gather of bare sleeps", "under", 3, TIMES,
           lambda holds: holds["gather"]["held"] / holds["sleeps"]["held"]),
    *(Target(f"The longest hold, {case}", "under", 100, " ms", _hold(case))
      for case in ("close", "reopen", "retry", "resume", "messages", "prune")),
    Target("In process, one caller: median against Huey's", "under", 1, TIMES,
           lambda board, huey: _lone_median(board["asyncio"]) / _lone_median(huey)),
    Target("In process, 32 callers: p99 against Huey's", "under", 0.2, TIMES,
           lambda board, huey: _p99(board["asyncio"]) / _p99(huey)),
    Target("A start in another process: median against that within one", "at most", 4, TIMES,
           lambda wake: wake["across"]["start"]["p50"] / wake["within"]["start"]["p50"]),
    Target("An answer in another process: the same", "at most", 4, TIMES,
           lambda wake: wake["across"]["answer"]["p50"] / wake["within"]["answer"]["p50"]),
    Target("HTTP, 32 clients: throughput against the faster FastMCP's", "at least", 4, TIMES,
           lambda http, fastmcp: _throughput(http["asyncio"]) / _throughput(_faster(fastmcp))),
    Target("HTTP, 32 clients: p99 against the faster FastMCP's", "at most", 0.33, TIMES,
           lambda http, fastmcp: _p99(http["asyncio"]) / _p99(_faster(fastmcp))),
    Target("HTTP, a quick tool: throughput against one with no task", "at least", 0.9, TIMES,
           lambda inline: inline["task"]["throughput"] / inline["plain"]["throughput"]),
    Target("Overload: what completes, against the peak, in the worse place", "at least", 0.7, TIMES,
           lambda overload: min(each["completed"] / each["peak"] for each in overload.values())),
    Target("Beside a busy coroutine: p99, on the worse host", "under", 100, " ms",
           lambda busy: 1000 * max(latency(host, "p99") for host in busy.values())),
    Target("Slow disk: our longest stall of the loop, on the worse host", "at most", 5, " ms",
           lambda stalls: 1000 * max(host["loaded"]["own"]["max"] for host in stalls["hosts"].values())),
    Target("Parked tasks: memory for each", "at most", 15, " KB",
           lambda parked: parked["tasks"]["bytes"] / 1000),
    Target("Parked tools: memory for each", "at most", 40, " KB",
           lambda parked: parked["tools"]["bytes"] / 1000),
    Target("Parked tasks: share of one core", "under", 1, "%",
           lambda parked: 100 * parked["tasks"]["cpu"]),
    Target("Parked tasks: other tasks' median, against none parked", "at most", 1.2, TIMES,
           lambda parked: parked["tasks"]["median"] / parked["median_with_none"]),
    Target("Full log: throughput against an empty one's", "at least", 0.7, TIMES,
           lambda full_log: full_log["full"] / full_log["empty"]),
    Target("Import and open, a new log", "under", 300, " ms",
           lambda startup: 1000 * startup["new"]["total"]),
    Target("Import and open, an existing log", "under", 300, " ms",
           lambda startup: 1000 * startup["existing"]["total"]),
    Target("After a crash: open and first answer", "under", 1000, " ms",
           lambda reopen: 1000 * reopen["full"]["answer"]),
    Target("After a crash: the same, against no finished tasks", "at most", 1.5, TIMES,
           lambda reopen: reopen["full"]["answer"] / reopen["empty"]["answer"]),
    Target("Command line: the slowest of `list`, `show` and `replay`", "under", 1000, " ms",
           lambda cli: 1000 * max(cli["seconds"].values())),
    Target("What the proxy adds to a call, at the median", "under", 5, " ms",
           lambda proxy: 1000 * (proxy["proxied"]["p50"] - proxy["direct"]["p50"])),
    Target("An agent's turn: against DBOS's, at the worse length", "under", 1, TIMES,
           lambda agents: max(each["callboard"]["turn"] / each["dbos"]["turn"] for each in agents.values())),
    Target("Resuming an agent: the same", "under", 1, TIMES,
           lambda agents: max(each["callboard"]["resume"] / each["dbos"]["resume"] for each in agents.values())),
)
# fmt: on


def verdicts(results: Results) -> Iterator[Verdict]:
    """Judge each target whose parts are all in `results`."""
    for target in TARGETS:
        if all(part in results for part in target.parts):
            yield Verdict(target, target.figure(*(results[part] for part in target.parts)))
