"""Prints the table of docs/replicas.md: `python -m benchmarks.postgres`."""

import itertools
import json
import multiprocessing
import os
import statistics
import sys
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from tests.postgres.proxy import Proxy
from tests.postgres.servers import Postgres

from ..environment import CACHE, BenchmarkError, scripts
from ..probes.load import now, percentiles
from ..processes import output_of
from . import replica

CALLERS = 32
DELAY = 0.001
HEADINGS = (
    "| | Round trip | Tasks a second, 32 callers | Cores busy: Python, in all"
    " | One caller, median | Answer to another replica: median, p99 |\n|---|--:|--:|--:|--:|--:|"
)

Figures = dict[str, Any]


def of_callboard(url: str, count: int, seconds: float) -> Figures:
    spawning = multiprocessing.get_context("spawn")
    with spawning.Manager() as shared, ProcessPoolExecutor(count, spawning) as pool:
        together = shared.Barrier(count, timeout=60)
        runs = [
            pool.submit(replica.main, url, number, together, CALLERS // count, seconds)
            for number in range(count)
        ]
        results = [run.result() for run in runs]
    totals = {name: sum(each[name] for each in results) for name in ("throughput", "python")}
    return results[0] | totals


def of_dbos(url: str, seconds: float) -> dict[str, Figures]:
    command = [scripts() / "python", "-m", "benchmarks.postgres.dbos_workflows"]
    output = output_of("DBOS", [*command, str(CALLERS), str(seconds)], {"BENCH_URL": url})
    return json.loads(output.splitlines()[-1])


def round_trip(server: Postgres, port: int) -> float:
    with server.connect(port) as connection:
        times = [(connection.pgconn.exec_(b"SELECT 1"), now())[1] for _ in range(200)]
    return statistics.median(after - before for before, after in itertools.pairwise(times))


def row(name: str, trip: float, figures: Figures) -> str:
    answers = ""
    if figures.get("answers"):
        answers = "{p50:.1f} ms, {p99:.1f} ms".format(
            **percentiles([1000 * each for each in figures["answers"]])
        )
    return (
        f"| {name} | {trip * 1000:.2f} ms | {figures['throughput']:,.0f}"
        f" | {figures['python']:.1f}, {figures['machine']:.1f}"
        f" | {figures['median'] * 1000:.1f} ms | {answers} |"
    )


def measure(server: Postgres, port: int, seconds: float, with_dbos: bool) -> str:
    """Print the rows for one way to the server, and return how the two compare."""
    trip, ours = round_trip(server, port), {}
    for count in (1, 2, 4):
        url = server.url(port, schema=f"bench_{port}_{count}")
        ours[count] = of_callboard(url, count, seconds)
        print(row(f"Callboard, {count} replica{'s' * (count > 1)}", trip, ours[count]), flush=True)
    if not with_dbos:
        return ""
    theirs = of_dbos(server.url(port), seconds)
    for name, figures in theirs.items():
        print(row(f"DBOS, {name}", trip, figures), flush=True)
    throughput = ours[1]["throughput"] / max(each["throughput"] for each in theirs.values())
    median = ours[1]["median"] / min(each["median"] for each in theirs.values())
    return (
        f"At {trip * 1000:.2f} ms, one replica has {throughput:.1f} times DBOS's better throughput"
        f" and {median:.2f} of its better median."
    )


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.postgres", description=__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="the length of each load")
    parser.add_argument("--without-dbos", action="store_true", help="install and run no peer")
    options = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    with Postgres(max_connections=200) as server, Proxy(server.port, delay=DELAY) as slow:
        [(version,)] = server.query("SHOW server_version")
        cores = len(os.sched_getaffinity(0))
        print(f"PostgreSQL {version.split()[0]} with fsync on, on {cores} cores.\n\n{HEADINGS}")
        verdicts = [
            measure(server, port, options.seconds, not options.without_dbos)
            for port in (server.port, slow.port)
        ]
    print("", *verdicts, sep="\n")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
