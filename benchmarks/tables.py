"""The results as Markdown, for the terminal and for the docs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .figures import PLACES, Results, ms, number, systems, table
from .targets import Verdict

PERCENTILES = ("p50", "p99", "p99.9")
SPANS = {"start": "start", "answer": "answer to waking", "cancel": "cancel to `cancelled`"}


def of_targets(verdicts: Iterable[Verdict]) -> str:
    return table(["Figure", "Target", "Measured", ""], [each.row() for each in verdicts], text=4)


def of_results(results: Results) -> Iterator[str]:
    """Headings, sentences and tables for whichever parts are in `results`."""
    for place in PLACES:
        if measured := list(systems(results, place)):
            yield f"### {place}"
            yield from _loads(measured)
    for part, (title, describe) in _OTHER_PARTS.items():
        if part in results:
            yield f"### {title}"
            yield describe(results[part])


def _times(percentiles: Any) -> list[str]:
    return [ms(percentiles[each]) for each in PERCENTILES]


def _loads(measured: list[tuple[str, Any]]) -> Iterator[str]:
    closed = [(name, load) for name, system in measured for load in system["closed"]]
    yield "Closed loop, from start to result:"
    yield table(
        ["System", "Set-up", "Callers", "Tasks/s", *PERCENTILES, "Tasks"],
        [
            [name, _setup(load), str(load["callers"]), *_run(load)]
            for name, load in closed
            if load["work"] == "run"
        ],
        text=2,
    )
    yield "Closed loop, the other calls:"
    yield table(
        ["Time", "System", "Callers", *PERCENTILES, "Tasks"],
        [
            [title, name, str(load["callers"]), *_times(load["spans"][span]), f"{load['count']:,}"]
            for span, title in SPANS.items()
            for name, load in closed
            if span in load["spans"]
        ],
        text=2,
    )
    yield "Open loop, from the scheduled start to the result:"
    yield table(
        ["System", "Offered/s", "Tasks/s", *PERCENTILES, "Tasks"],
        [
            [name, f"{load['rate']:,}", *_run(load)]
            for name, system in measured
            for load in system["open"]
        ],
    )


def _run(load: Any) -> list[str]:
    return [number(load["throughput"]), *_times(load["spans"]["result"]), f"{load['count']:,}"]


def _setup(load: Any) -> str:
    match load["setup"]:
        case {"workers": workers, "poll": poll}:
            return f"workers: {workers}, poll: {1000 * poll:g} ms"
        case {"inline": inline}:
            return "direct call" if inline else "`start_workflow`"
    return "defaults"


def _commit(commit: Any) -> str:
    row = [number(commit["throughput"]), *_times(commit["spans"]["commit"])]
    return table(["Commits/s", *PERCENTILES], [row], text=0)


def _busy(busy: Any) -> str:
    rows = [[host, *_run(load)] for host, load in busy.items()]
    return table(["Host", "Tasks/s", *PERCENTILES, "Tasks"], rows)


def _stalls(stalls: Any) -> str:
    rows = [
        [host, title, *(ms(each[run][kind][p]) for kind in ("own", "raw") for p in ("p99", "max"))]
        for host, each in stalls.items()
        for run, title in (("loaded", "under load"), ("control", "control: no board"))
    ]
    return table(["Host", "Run", "Own p99", "Own max", "Raw p99", "Raw max"], rows, text=2)


def _parked(parked: Any) -> str:
    tasks, tools = parked["tasks"], parked["tools"]
    return (
        f"{tasks['count']:,} parked tasks take {number(tasks['bytes'] / 1000)} KB each and"
        f" {number(100 * tasks['cpu'])}% of a core in all. A lone caller's median is"
        f" {ms(tasks['median'])} ms beside them, and {ms(parked['median_with_none'])} ms with none."
        f" {tools['count']:,} parked tools take {number(tools['bytes'] / 1000)} KB each."
    )


def _full_log(log: Any) -> str:
    rows = [["0", number(log["empty"])], [f"{log['finished']:,}", number(log["full"])]]
    return table(["Finished tasks", "Tasks/s"], rows, text=0)


def _startup(startup: Any) -> str:
    rows = [[log, *map(ms, times.values())] for log, times in startup.items()]
    return table(["Log", "Import", "Open", "Together"], rows)


def _reopen(reopen: Any) -> str:
    rows = [
        [f"{finished:,}", f"{reopen['parked']:,}", *map(ms, reopen[log].values())]
        for log, finished in (("empty", 0), ("full", reopen["finished"]))
    ]
    header = ["Finished", "Parked", "To open", "To the answer's commit", "To the result"]
    return table(header, rows, text=0)


def _wake(wake: Any) -> str:
    row = [str(wake["count"]), *(ms(wake[each]) for each in ("p50", "p99", "max"))]
    return table(["Answers", "p50", "p99", "Max"], [row], text=0)


def _cli(cli: Any) -> str:
    header = ["Events", *(f"`{command}`" for command in cli["seconds"])]
    return table(header, [[f"{cli['events']:,}", *map(ms, cli["seconds"].values())]], text=0)


_OTHER_PARTS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "commit": ("A bare SQLite commit", _commit),
    "busy": ("Beside a busy coroutine", _busy),
    "stalls": ("Stalls of the loop on a slow disk", _stalls),
    "parked": ("Parked tasks", _parked),
    "full-log": ("A full log", _full_log),
    "startup": ("Import and open", _startup),
    "reopen": ("After a crash", _reopen),
    "wake": ("An answer from another process", _wake),
    "cli": ("The command line", _cli),
}
