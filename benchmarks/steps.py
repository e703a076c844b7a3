"""The parts that run a task of ten steps: on Callboard, on a bare loop, and on each peer."""

from functools import partial
from typing import Any

from tests.postgres.servers import Postgres

from . import servers
from .figures import PLAIN_STEPS
from .measuring import Result, closed_loops, in_process
from .processes import offline_probe, probe, scratch
from .sizes import Size

# Each differs from the first in one thing.
WORKS = {
    PLAIN_STEPS: {"handler": "async", "host": "asyncio"},
    "Async steps, under trio": {"handler": "async", "host": "trio"},
    "Sync steps": {"handler": "sync", "host": "asyncio"},
    "Structured values": {"handler": "structured", "host": "asyncio"},
    "Five children, no steps": {"handler": "parent", "host": "asyncio"},
}
DBOS_SETUPS = ({"style": "sync"}, {"style": "async"})
RESTATE_SETUPS = (
    {"partitions": 1, "web": "granian"},
    {"partitions": 4, "web": "granian"},
    {"partitions": 1, "web": "hypercorn"},
)
TEMPORAL_SETUPS = ({"eager": True}, {"eager": False})


def steps(size: Size) -> Result:
    """Ten steps on Callboard, in both stores, and on a bare loop."""
    run = partial(in_process, "steps.loads")
    results = {
        "floor": closed_loops(size, partial(in_process, "bare_steps.loads"), [{}]),
        "SQLite": {title: closed_loops(size, run, [work]) for title, work in WORKS.items()},
    }
    with Postgres() as server:
        results["PostgreSQL"] = {
            title: closed_loops(size, partial(run, url=server.url(schema=f"bench_{n}")), [work])
            for n, (title, work) in enumerate(WORKS.items())
        }
    return results


def dbos_steps(size: Size) -> Result:
    """Ten steps on DBOS, in both stores."""
    run = partial(in_process, "dbos_workflows.steps")
    results = {"SQLite": closed_loops(size, run, DBOS_SETUPS)}
    with Postgres() as server:
        results["PostgreSQL"] = closed_loops(size, partial(run, url=server.url()), DBOS_SETUPS)
    return results


def restate(size: Size) -> Result:
    """Ten steps on Restate."""

    def run(**arguments: Any) -> Any:
        with scratch() as folder:
            # Its server asks GitHub for a newer release, and no setting turns that off.
            return offline_probe("restate_callers.loads", folder=folder, **arguments)

    return closed_loops(size, run, RESTATE_SETUPS)


def temporal(size: Size) -> Result:
    """Ten steps on Temporal's development server, as activities and as local activities."""

    def run(**arguments: Any) -> Any:
        with scratch() as folder, servers.temporal(folder) as port:
            return probe("temporal_workflows.loads", port=port, **arguments)

    kinds = [("local activities", True), ("activities", False)]
    return {
        kind: closed_loops(size, partial(run, local=local), TEMPORAL_SETUPS)
        for kind, local in kinds[: size.setups]
    }
