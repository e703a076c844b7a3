"""The parts of a run. Each starts its processes one after another, and returns plain JSON."""

import functools
import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from . import logs
from .environment import (
    HERE,
    BenchmarkError,
    release,
    restate_server,
    scripts,
    slow_disk,
    temporal_server,
)
from .measuring import HEADLINE, Result, closed_loops, in_process, medians, over_http, serving
from .probes.holds import CASES
from .processes import output_of, probe, scratch
from .released import released
from .servers import redis
from .sizes import Size
from .steps import dbos_steps, restate, steps, temporal

HOSTS = ("asyncio", "trio")
LOWEST_RATE = 25

HUEY_SETUPS = ({"workers": 1, "poll": 0.0001}, {"workers": 1, "poll": 0.001})
FASTMCP_SETUPS = ({"workers": 256, "poll": 0.05},)


def commit(size: Size) -> Result:
    """The floor in process: a bare SQLite commit."""
    return in_process("sqlite.commits", seconds=size.seconds)


def board(size: Size) -> Result:
    """Callboard in process."""
    return {host: _measure(size, in_process, "board.loads", [{"host": host}]) for host in HOSTS}


def huey(size: Size) -> Result:
    """Huey on SQLite."""
    return _measure(size, in_process, "huey_queue.loads", HUEY_SETUPS)


def dbos(size: Size) -> Result:
    """DBOS on SQLite."""
    return _measure(size, in_process, "dbos_workflows.loads", [{}])


def http(size: Size) -> Result:
    """Callboard over HTTP."""
    return {
        host: _measure(size, over_http, "task_server.serve", [{"host": host}]) for host in HOSTS
    }


def sdk(size: Size) -> Result:
    """The floor over HTTP: the SDK with no runtime behind it."""
    return _measure(size, over_http, "sdk_server.serve", [{}])


def fastmcp(size: Size) -> Result:
    """FastMCP over HTTP, in memory and on Redis."""
    return {
        "memory": _measure(size, over_http, "fastmcp_server.serve", FASTMCP_SETUPS),
        "redis": _measure(size, _over_http_on_redis, "fastmcp_server.serve", FASTMCP_SETUPS),
    }


def inline(size: Size) -> Result:
    """A quick tool as a task that its call answers, against the same tool with no task."""
    loads = [{"work": "call", "callers": HEADLINE, "seconds": 2 * size.seconds}]
    [task] = over_http("task_server.serve", loads=loads, host="asyncio")
    [plain] = over_http("sdk_server.serve_plain", loads=loads)
    return {"task": task, "plain": plain}


def proxy(size: Size) -> Result:
    """What `callboard proxy` adds to a call."""
    result: Result = in_process("proxy.calls", seconds=2 * size.seconds)
    return result


def overload(size: Size) -> Result:
    """Four times the load that a board can do."""
    with serving("task_server.serve", host="asyncio", live_tasks=256) as (port, pid):
        remote = probe("overload.over_http", port=port, pid=pid, seconds=size.seconds)
    local = in_process("overload.in_process", seconds=size.seconds)
    return {"In process": local, "Over HTTP": remote}


def busy(size: Size) -> Result:
    """Tasks beside a coroutine that keeps the loop busy."""
    load = {"callers": HEADLINE, "seconds": 2 * size.seconds}
    return {host: in_process("board.beside_busy_loop", host=host, **load) for host in HOSTS}


def stalls(size: Size) -> Result:
    """Stalls of the host's loop, with 20 ms added to each fsync."""
    load = {"callers": HEADLINE, "seconds": 2 * size.seconds}
    env = {"LD_PRELOAD": str(slow_disk())}
    results = {host: in_process("stalls.measure", env=env, host=host, **load) for host in HOSTS}
    if any(result["commit"] < 0.02 for result in results.values()):
        raise BenchmarkError("A commit took under 20 ms: it made no fsync, or LD_PRELOAD failed.")
    env["DISK_IS_QUICK"] = "1"
    return {
        "hosts": results,
        "lone": in_process("stalls.turning_slow", env=env, seconds=size.seconds),
    }


def holds(size: Size) -> Result:
    """The longest holds of the host's loop, by the largest work that the default limits allow."""
    rounds = [
        {name: in_process("holds.measure", name=name, share=size.share) for name in CASES}
        for _ in range(min(size.repeats, 3))
    ]
    return {name: medians([each[name] for each in rounds]) for name in CASES}


def parked(size: Size) -> Result:
    """The cost of tasks that wait for an answer."""
    lone = {"work": "run", "callers": 1, "seconds": 3 * size.seconds}
    [before] = in_process("board.loads", host="asyncio", loads=[lone])
    tasks = in_process("board.parked", count=size.parked, seconds=lone["seconds"])
    [after] = in_process("board.loads", host="asyncio", loads=[lone])  # in case the machine drifts
    control = statistics.mean(each["spans"]["result"]["p50"] for each in (before, after))
    with serving("task_server.serve", host="asyncio") as (port, pid):
        tools = probe("client.parked", port=port, pid=pid, count=size.parked_tools)
    return {"tasks": tasks, "tools": tools, "median_with_none": control}


def full_log(size: Size) -> Result:
    """Throughput on a log of a million finished tasks, against an empty one."""
    load = {"work": "run", "callers": HEADLINE, "seconds": size.seconds}
    rates: dict[str, list[float]] = {"empty": [], "full": []}
    with scratch() as folder:
        logs.copy(logs.cached(size.finished), folder)
        for _ in range(min(size.repeats, 3)):  # in turns, so that a drift hits both alike
            [empty] = in_process("board.loads", host="asyncio", loads=[load])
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
    return {"new": medians(new[1:]), "existing": medians(existing[1:])}  # the first compiles


def reopen(size: Size) -> Result:
    """The first answer after a crash, with and without finished tasks in the log."""

    def once(finished: int) -> Result:
        with scratch() as folder:
            log = logs.copy(logs.cached(finished, size.reopen_parked), folder)
            newest = logs.nth_task(log, finished + size.reopen_parked)
            return probe("board.reopen", folder=folder, task=newest)

    turns = [(once(0), once(size.reopen_finished)) for _ in range(min(size.repeats, 3))]
    empty, full = map(medians, zip(*turns, strict=True))
    counts = {"finished": size.reopen_finished, "parked": size.reopen_parked}
    return {**counts, "empty": empty, "full": full}


def wake(size: Size) -> Result:
    """From a start or an answer to the handler, within one process and across two."""
    return {
        how: in_process(f"neighbours.{how}", count=size.answers) for how in ("within", "across")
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
    return {"events": tasks * logs.EVENTS_PER_TASK, "seconds": medians(runs)}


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
        repeats = min(size.repeats, 3) if turns < 100 else 1  # a long run evens itself out
        runs = [[once(each, turns) for each in systems] for _ in range(repeats)]
        middles = map(medians, zip(*runs, strict=True))
        results[str(turns)] = dict(zip(systems, middles, strict=True))
    return results


PARTS: dict[str, Callable[[Size], Result]] = {
    part.__name__.replace("_", "-"): part
    for part in (
        *(steps, restate, temporal, dbos_steps, holds, released),
        *(commit, board, huey, dbos, http, sdk, fastmcp, inline, proxy, overload),
        *(busy, stalls, parked, full_log, startup, reopen, wake, cli, agents),
    )
}


def prepare(names: Sequence[str], size: Size) -> None:
    """Install and build what these parts need, so that none of it runs between measurements."""
    scripts()
    if "released" in names:
        release()
    if "restate" in names:
        restate_server()
    if "temporal" in names:
        temporal_server()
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
    closed = closed_loops(size, functools.partial(run, name), setups)["closed"]
    fastest = max(closed, key=lambda r: r["throughput"])
    rate = LOWEST_RATE
    while rate * 16 < fastest["throughput"]:
        rate *= 2
    # Each rate gets as many callers as served this system best, and never fewer than the headline.
    load = {"work": "run", "callers": max(fastest["callers"], HEADLINE), "seconds": size.seconds}
    rising = [{**load, "rate": rate * 2**step} for step in range(size.rates)]
    return {"closed": closed, "open": run(name, loads=rising, **fastest["setup"])}


def _over_http_on_redis(name: str, **arguments: Any) -> Any:
    with scratch() as folder, redis(folder) as url:
        # The default pool is too small for 256 clients, and fails their requests.
        return over_http(name, url=f"{url}?max_connections=1000", **arguments)
