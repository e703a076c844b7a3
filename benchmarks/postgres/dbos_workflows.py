"""DBOS on the server at $BENCH_URL, with a connection for each caller."""

import json
import os
import sys

from dbos import DBOS

from ..probes.load import WARM_UP, Spans, expect, now, on_threads
from .cores import cores_busy

callers, seconds = int(sys.argv[1]), float(sys.argv[2])
DBOS(
    config={
        "name": "bench",
        "system_database_url": os.environ["BENCH_URL"],
        "sys_db_pool_size": callers + 8,
        "enable_otlp": False,
        "log_level": "WARNING",
    }
)


@DBOS.workflow()
def noop(n: int) -> int:
    return n


def call(n: int, due: float) -> Spans:
    expect(noop(n), n)
    return {"result": now() - due}


def start_and_wait(n: int, due: float) -> Spans:
    expect(DBOS.start_workflow(noop, n).get_result(), n)
    return {"result": now() - due}


DBOS.launch()
results = {}
for name, work in {"started and awaited": start_and_wait, "called inline": call}.items():
    on_threads(work, callers, WARM_UP * seconds)
    with cores_busy() as figures:
        figures["throughput"] = on_threads(work, callers, seconds)["throughput"]
    figures["median"] = on_threads(work, 1, seconds / 2)["spans"]["result"]["p50"]
    results[name] = figures
DBOS.destroy()
print(json.dumps(results))
