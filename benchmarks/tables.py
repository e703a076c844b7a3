"""The results as Markdown, for the terminal and for the docs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from .figures import (
    PLACES,
    STORES,
    Results,
    closed_loop,
    empty_tasks,
    latency,
    ms,
    number,
    systems,
    table,
    with_steps,
)
from .measuring import HEADLINE
from .probes.holds import CASES
from .targets import Verdict

PERCENTILES = ("p50", "p99", "p99.9")
_STEPS = ("One caller: p50", "32 callers: tasks/s", "p99", "CPU a task")

Descriptions: TypeAlias = dict[str, tuple[str, Callable[[Any], str]]]
"""By a part's name, its heading and what describes its result."""


def of_targets(verdicts: Iterable[Verdict]) -> str:
    return table(["Figure", "Target", "Measured", ""], [each.row() for each in verdicts], text=4)


def of_results(results: Results) -> Iterator[str]:
    """Headings, sentences and tables for whichever parts are in `results`."""
    if measured := list(with_steps(results)):
        yield "### Ten steps"
        rows = [[name, _setups(system), *_steps(system)] for name, system in measured]
        yield table(["System", "Set-up", *_STEPS], rows, text=2)
    yield from _described(results, _OF_STEPS)
    for place in PLACES:
        if measured := list(systems(results, place)):
            yield f"### {empty_tasks(place)}"
            yield from _loads(measured)
    yield from _described(results, _OTHER_PARTS)


def _described(results: Results, parts: Descriptions) -> Iterator[str]:
    for part, (title, describe) in parts.items():
        if part in results:
            yield f"### {title}"
            yield describe(results[part])


def _times(percentiles: Any) -> list[str]:
    return [ms(percentiles[each]) for each in PERCENTILES]


def _loads(measured: list[tuple[str, Any]]) -> Iterator[str]:
    closed = [(name, load) for name, system in measured for load in system["closed"]]
    rows = [[name, _setup(load), str(load["callers"]), *_run(load)] for name, load in closed]
    yield table(["System", "Set-up", "Callers", "Tasks/s", *PERCENTILES, "Tasks"], rows, text=2)


def _run(load: Any) -> list[str]:
    return [number(load["throughput"]), *_times(load["spans"]["result"]), f"{load['count']:,}"]


def _setup(load: Any) -> str:
    match load["setup"]:
        case {"workers": workers, "poll": poll}:
            return f"workers: {workers}, poll: {1000 * poll:g} ms"
        case {"style": style}:
            return style
        case {"partitions": partitions, "web": web}:
            return f"{web}, partitions: {partitions}"
        case {"eager": eager}:
            return "eager" if eager else "not eager"
    return "defaults"


def _setups(system: Any) -> str:
    """The lone caller's and the many callers', if they differ."""
    return "; ".join(dict.fromkeys(map(_setup, system["closed"])))


def _steps(system: Any) -> list[str]:
    lone, many = closed_loop(system, 1), closed_loop(system, HEADLINE)
    median, p99 = latency(lone, "p50"), latency(many, "p99")
    return [ms(median), number(many["throughput"]), ms(p99), ms(many["cpu"])]


def _kinds(steps: Any) -> str:
    rows = [[store, work, *_steps(each)] for store in STORES for work, each in steps[store].items()]
    return table(["Store", "Work", *_STEPS], rows, text=2)


def _holds(holds: Any) -> str:
    rows = [
        [
            CASES[name].title.format(round(each["count"])),
            *(ms(each[figure]) for figure in ("held", "raw", "own", "seconds")),
        ]
        for name, each in holds.items()
    ]
    return table(["Work", "Longest hold", "Raw", "Less the collector", "The whole work"], rows)


def _commit(commit: Any) -> str:
    row = [number(commit["throughput"]), *_times(commit["spans"]["commit"])]
    return table(["Commits/s", *PERCENTILES], [row], text=0)


def _proxy(proxy: Any) -> str:
    rows = [[way, *_times(times)] for way, times in proxy.items()]
    return table(["One caller, over stdio", *PERCENTILES], rows)


def _busy(busy: Any) -> str:
    rows = [[host, *_run(load)] for host, load in busy.items()]
    return table(["Host", "Tasks/s", *PERCENTILES, "Tasks"], rows)


def _released(released: Any) -> str:
    figures = {
        "median": ("one caller's p50", ms),
        "throughput": ("32 callers' tasks/s", number),
        "seconds": ("time", ms),
        "bytes": ("bytes a task", number),
    }
    rows = [
        [work, title, show(runs["then"][figure]), show(runs["now"][figure])]
        for work, runs in released.items()
        for figure, (title, show) in figures.items()
        if figure in runs["now"]
    ]
    return table(["Work", "Figure", "1.1", "Now"], rows, text=2)


def _inline(inline: Any) -> str:
    titles = {"task": "A task with `inline_within`", "plain": "No task, on the SDK alone"}
    rows = [[titles[how], *_run(load)] for how, load in inline.items()]
    return table(["32 clients", "Calls/s", *PERCENTILES, "Calls"], rows)


def _overload(overload: Any) -> str:
    rates = ("peak", "completed", "refused", "unsent")
    rows = [
        [place, *(number(each[rate]) for rate in rates), number(each["grown"] / 1e6)]
        for place, each in overload.items()
    ]
    return table(["", "Peak/s", "Completed/s", "Refused/s", "Not sent/s", "Growth, MB"], rows)


def _stalls(stalls: Any) -> str:
    runs = {f"32 callers, {host}": each["loaded"] for host, each in stalls["hosts"].items()}
    runs["One caller, whose disk turns slow"] = stalls["lone"]
    runs["Control: no board"] = stalls["hosts"]["asyncio"]["control"]
    rows = [
        [title, ms(run["own"]["p99"]), ms(run["own"]["max"]), str(run["long"])]
        for title, run in runs.items()
    ]
    return table(["Run", "p99", "Longest", "Over 15 ms"], rows)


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
    rows = [
        [call, *(ms(wake[how][call][p]) for how in ("within", "across") for p in ("p50", "p99"))]
        for call in ("start", "answer")
    ]
    return table(["", "One process: p50", "p99", "Two processes: p50", "p99"], rows)


def _cli(cli: Any) -> str:
    header = ["Events", *(f"`{command}`" for command in cli["seconds"])]
    return table(header, [[f"{cli['events']:,}", *map(ms, cli["seconds"].values())]], text=0)


def _agents(agents: Any) -> str:
    titles = {"plain": "pydantic-ai alone (floor)", "callboard": "Callboard", "dbos": "DBOS"}
    header, rows = ["System"], [[title] for title in titles.values()]
    for figure, heading in ("turn", "A turn, of {}"), ("resume", "To resume after {}"):
        for turns, measured in agents.items():
            header.append(heading.format(turns))
            for row, system in zip(rows, titles, strict=True):
                row.append(ms(measured[system][figure]) if figure in measured[system] else "")
    header.append("To import")
    for row, system in zip(rows, titles, strict=True):
        row.append(ms(measured[system]["import"]) if "import" in measured[system] else "")
    return table(header, rows)


_OF_STEPS: Descriptions = {
    "steps": ("Kinds of step", _kinds),
    "holds": ("Holds of the loop", _holds),
}
_OTHER_PARTS: Descriptions = {
    "inline": ("A quick tool", _inline),
    "proxy": ("Through the proxy", _proxy),
    "wake": ("From a call to the handler", _wake),
    "overload": ("Offered four times too much", _overload),
    "released": ("Beside release 1.1", _released),
    "commit": ("A bare SQLite commit", _commit),
    "busy": ("Beside a busy coroutine", _busy),
    "stalls": ("Stalls of the loop on a slow disk", _stalls),
    "parked": ("Parked tasks", _parked),
    "full-log": ("A full log", _full_log),
    "startup": ("Import and open", _startup),
    "reopen": ("After a crash", _reopen),
    "cli": ("The command line", _cli),
    "agents": ("An agent", _agents),
}
