"""The parts of a run. Each starts its processes one after another, and returns plain JSON."""

import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from . import logs
from .environment import HERE, BenchmarkError, release, scripts, slow_disk
from .probes.holds import CASES
from .processes import output_of, probe, redis, scratch, server
from .sizes import Size

Result: TypeAlias = dict[str, Any]

HOSTS = ("asyncio", "trio")
HEADLINE = 32  # callers
LOWEST_RATE = 25

HUEY_SETUPS = (
    {"workers": 1, "poll": 0.0001},
    {"workers": 1, "poll": 0.001},
    {"workers": 4, "poll": 0.001},
)
DBOS_SETUPS = ({"inline": True}, {"inline": False})
FASTMCP_SETUPS = ({"workers": 256, "poll": 0.005}, {"workers": 256, "poll": 0.05})


def commit(size: Size) -> Result:
    """The floor in process: a bare SQLite commit."""
    return _in_process("sqlite.commits", seconds=size.seconds)


def board(size: Size) -> Result:
    """Callboard in process."""
    return {host: _measure(size, _in_process, "board.loads", [{"host": host}]) for host in HOSTS}


def released(size: Size) -> Result:
    """Release 1.0 in process, in turns with today's code, so that a drift hits both alike."""
    loads = [{"work": "run", "callers": n, "seconds": size.seconds} for n in (1, HEADLINE)]

    def once(host: str, env: dict[str, str]) -> dict[str, float]:
        lone, many = _in_process("board.loads", env=env, host=host, loads=loads)
        median, p99 = lone["spans"]["result"]["p50"], many["spans"]["result"]["p99"]
        return {"median": median, "throughput": many["throughput"], "p99": p99}

    results = {}
    for host in HOSTS:
        turns = [(once(host, release()), once(host, {})) for _ in range(min(size.repeats, 3))]
        results[host] = dict(
            zip(("1.0", "now"), map(_medians, zip(*turns, strict=True)), strict=True)
        )
    return results


def huey(size: Size) -> Result:
    """Huey on SQLite."""
    return _measure(size, _in_process, "huey_queue.loads", HUEY_SETUPS)


def dbos(size: Size) -> Result:
    """DBOS on SQLite."""
    return _measure(size, _in_process, "dbos_workflows.loads", DBOS_SETUPS)


def http(size: Size) -> Result:
    """Callboard over HTTP."""
    return {
        host: _measure(size, _over_http, "task_server.serve", [{"host": host}]) for host in HOSTS
    }


def sdk(size: Size) -> Result:
    """The floor over HTTP: the SDK with no runtime behind it."""
    return _measure(size, _over_http, "sdk_server.serve", [{}])


def fastmcp(size: Size) -> Result:
    """FastMCP over HTTP, in memory and on Redis."""
    return {
        "memory": _measure(size, _over_http, "fastmcp_server.serve", FASTMCP_SETUPS),
        "redis": _measure(size, _over_http_on_redis, "fastmcp_server.serve", FASTMCP_SETUPS),
    }


def inline(size: Size) -> Result:
    """A quick tool as a task that its call answers, against the same tool with no task."""
    loads = [{"work": "call", "callers": HEADLINE, "seconds": 2 * size.seconds}]
    [task] = _over_http("task_server.serve", loads=loads, host="asyncio")
    [plain] = _over_http("sdk_server.serve_plain", loads=loads)
    return {"task": task, "plain": plain}


def proxy(size: Size) -> Result:
    """What `callboard proxy` adds to a call."""
    result: Result = _in_process("proxy.calls", seconds=2 * size.seconds)
    return result


def overload(size: Size) -> Result:
    """Four times the load that a board can do."""
    with _serving("task_server.serve", host="asyncio", live_tasks=256) as (port, pid):
        over_http = probe("overload.over_http", port=port, pid=pid, seconds=size.seconds)
    in_process = _in_process("overload.in_process", seconds=size.seconds)
    return {"In process": in_process, "Over HTTP": over_http}


def busy(size: Size) -> Result:
    """Tasks beside a coroutine that keeps the loop busy."""
    load = {"callers": HEADLINE, "seconds": 2 * size.seconds}
    return {host: _in_process("board.beside_busy_loop", host=host, **load) for host in HOSTS}


def stalls(size: Size) -> Result:
    """Stalls of the host's loop, with 20 ms added to each fsync."""
    load = {"callers": HEADLINE, "seconds": 2 * size.seconds}
    env = {"LD_PRELOAD": str(slow_disk())}
    results = {host: _in_process("stalls.measure", env=env, host=host, **load) for host in HOSTS}
    if any(result["commit"] < 0.02 for result in results.values()):
        raise BenchmarkError("A commit took under 20 ms: it made no fsync, or LD_PRELOAD failed.")
    env["DISK_IS_QUICK"] = "1"
    return {
        "hosts": results,
        "lone": _in_process("stalls.turning_slow", env=env, seconds=size.seconds),
    }


def holds(size: Size) -> Result:
    """The longest holds of the host's loop, by the largest work that the default limits allow."""
    rounds = [
        {name: _in_process("holds.measure", name=name, share=size.share) for name in CASES}
        for _ in range(min(size.repeats, 3))
    ]
    return {name: _medians([each[name] for each in rounds]) for name in CASES}


def parked(size: Size) -> Result:
    """The cost of tasks that wait for an answer."""
    lone = {"work": "run", "callers": 1, "seconds": 3 * size.seconds}
    [before] = _in_process("board.loads", host="asyncio", loads=[lone])
    tasks = _in_process("board.parked", count=size.parked, seconds=lone["seconds"])
    [after] = _in_process("board.loads", host="asyncio", loads=[lone])  # in case the machine drifts
    control = statistics.mean(each["spans"]["result"]["p50"] for each in (before, after))
    with _serving("task_server.serve", host="asyncio") as (port, pid):
        tools = probe("client.parked", port=port, pid=pid, count=size.parked_tools)
    return {"tasks": tasks, "tools": tools, "median_with_none": control}


def full_log(size: Size) -> Result:
    """Throughput on a log of a million finished tasks, against an empty one."""
    load = {"work": "run", "callers": HEADLINE, "seconds": size.seconds}
    rates: dict[str, list[float]] = {"empty": [], "full": []}
    with scratch() as folder:
        logs.copy(logs.cached(size.finished), folder)
        for _ in range(min(size.repeats, 3)):  # in turns, so that a drift hits both alike
            [empty] = _in_process("board.loads", host="asyncio", loads=[load])
            [full] = probe("board.loads", folder=folder, host="asyncio", loads=[load])
            rates["empty"].append(empty["throughput"])
            rates["full"].append(full["throughput"])
    return {"finished": size.finished} | {log: statistics.median(rates[log]) for log in rates}


def startup(size: Size) -> Result:
    """`import callboard` and opening a board, on a new log and on an existing one."""
    new, existing = [], []
    for _ in range(1 + size.repeats):
        with scratch() as folder:
            # Not the peers' environment: sqlite-utils would import the numpy that draws the plots.
            command = [sys.executable, "-P", HERE / "probes/startup.py", folder / "tasks.db"]
            new.append(json.loads(output_of("startup", command)))
            existing.append(json.loads(output_of("startup", command)))
    return {"new": _medians(new[1:]), "existing": _medians(existing[1:])}  # the first compiles


def reopen(size: Size) -> Result:
    """The first answer after a crash, with and without finished tasks in the log."""

    def once(finished: int) -> Result:
        with scratch() as folder:
            log = logs.copy(logs.cached(finished, size.reopen_parked), folder)
            newest = logs.nth_task(log, finished + size.reopen_parked)
            return probe("board.reopen", folder=folder, task=newest)

    turns = [(once(0), once(size.reopen_finished)) for _ in range(min(size.repeats, 3))]
    empty, full = map(_medians, zip(*turns, strict=True))
    counts = {"finished": size.reopen_finished, "parked": size.reopen_parked}
    return {**counts, "empty": empty, "full": full}


def wake(size: Size) -> Result:
    """From a start or an answer to the handler, within one process and across two."""
    return {
        how: _in_process(f"neighbours.{how}", count=size.answers) for how in ("within", "across")
    }


def cli(size: Size) -> Result:
    """The command line on a log of a million events."""
    tasks = _cli_tasks(size)
    with scratch() as folder:
        log = logs.copy(logs.cached(tasks), folder)
        task = logs.nth_task(log, tasks // 2)

        def timed(command: str, *arguments: str) -> float:
            began = time.perf_counter()
            output = output_of(command, [scripts() / "callboard", command, log, *arguments])
            if "completed" not in output:
                raise BenchmarkError(f"`callboard {command}` showed no finished task:\n{output}")
            return time.perf_counter() - began

        runs = [
            {"list": timed("list"), "show": timed("show", task), "replay": timed("replay", task)}
            for _ in range(min(size.repeats, 3))
        ]
    return {"events": tasks * logs.EVENTS_PER_TASK, "seconds": _medians(runs)}


def agents(size: Size) -> Result:
    """An agent's turn, and resuming it, beside DBOS's adapter."""

    def once(system: str, turns: int) -> dict[str, float]:
        with scratch() as folder:
            times = probe(f"agents.{system}", folder=folder, turns=turns, resume=False)
            if system != "plain":
                times |= probe(f"agents.{system}", folder=folder, turns=turns, resume=True)
        return times

    results, systems = {}, ("plain", "callboard", "dbos")
    for turns in size.turns:  # the systems take turns, so that a drift hits all alike
        runs = [[once(each, turns) for each in systems] for _ in range(min(size.repeats, 3))]
        medians = map(_medians, zip(*runs, strict=True))
        results[str(turns)] = dict(zip(systems, medians, strict=True))
    return results


PARTS: dict[str, Callable[[Size], Result]] = {
    part.__name__.replace("_", "-"): part
    for part in (
        *(commit, board, released, huey, dbos, http, sdk, fastmcp, inline, proxy, overload),
        *(busy, stalls, holds, parked, full_log, startup, reopen, wake, cli, agents),
    )
}


def prepare(names: Sequence[str], size: Size) -> None:
    """Install and build what these parts need, so that none of it runs between measurements."""
    scripts()
    if "released" in names:
        release()
    if "fastmcp" in names:
        with scratch() as folder, redis(folder):
            pass
    if "stalls" in names:
        slow_disk()
    if "full-log" in names:
        logs.cached(size.finished)
    if "reopen" in names:
        logs.cached(0, size.reopen_parked)
        logs.cached(size.reopen_finished, size.reopen_parked)
    if "cli" in names:
        logs.cached(_cli_tasks(size))


def _cli_tasks(size: Size) -> int:
    return -(-size.events // logs.EVENTS_PER_TASK)


def _measure(
    size: Size,
    run: Callable[..., list[Result]],
    name: str,
    setups: Sequence[Result],
) -> Result:
    """Closed loops in each set-up, of which the best count; then open loops in the fastest."""
    loads = [
        {"work": "run", "callers": n, "seconds": size.seconds * (2 if n == HEADLINE else 1)}
        for n in size.callers
    ]
    trials = [
        [{**result, "setup": setup} for result in run(name, loads=loads, **setup)]
        for setup in setups[: size.setups]
    ]
    closed = [max(same, key=lambda each: each["throughput"]) for same in zip(*trials, strict=True)]

    fastest = max(closed, key=lambda r: r["throughput"])
    rate = LOWEST_RATE
    while rate * 16 < fastest["throughput"]:
        rate *= 2
    # Each rate gets as many callers as served this system best, and never fewer than the headline.
    load = {"work": "run", "callers": max(fastest["callers"], HEADLINE), "seconds": size.seconds}
    rising = [{**load, "rate": rate * 2**step} for step in range(size.rates)]
    return {"closed": closed, "open": run(name, loads=rising, **fastest["setup"])}


def _in_process(name: str, /, **arguments: Any) -> Any:
    with scratch() as folder:
        return probe(name, folder=folder, **arguments)


@contextlib.contextmanager
def _serving(name: str, **setup: Any) -> Iterator[tuple[int, int]]:
    with scratch() as folder, server(name, folder=folder, **setup) as address:
        yield address


def _over_http(name: str, *, loads: list[Result], **setup: Any) -> Any:
    with _serving(name, **setup) as (port, _):
        return probe("client.loads", port=port, loads=loads)


def _over_http_on_redis(name: str, **arguments: Any) -> Any:
    with scratch() as folder, redis(folder) as url:
        # The default pool is too small for 256 clients, and fails their requests.
        return _over_http(name, url=f"{url}?max_connections=1000", **arguments)


def _medians(runs: Sequence[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}
