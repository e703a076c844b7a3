import itertools
import runpy
import signal

import httpx2
import pytest

from callboard._api.board import setup_of
from callboard.testing import Sandbox
from tests.cli.running import data
from tests.processes.events import query
from tests.processes.process import (
    PATIENCE,
    ROOT,
    WITH_EXAMPLES,
    Process,
    eventually,
    free_port,
    listening,
)

ADMITTED = "SELECT at, data ->> 'holder' FROM events WHERE data ->> 'kind' = 'admitted' ORDER BY at"


def test_two_workers_book_what_the_web_process_starts_within_the_rate(own, tmp_path):
    port, log = free_port(), tmp_path / "parcels.db"
    where = {"cwd": tmp_path, "env": WITH_EXAMPLES}
    web = own(Process("-m", "uvicorn", "workers:app", "--port", port, **where))
    workers = [own(Process("-m", "callboard", "worker", "workers:board", **where)) for _ in "12"]
    eventually(lambda: listening(port) and all("Running" in each.stderr for each in workers))

    options = {"timeout": PATIENCE, "trust_env": False, "verify": False}
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", **options) as http:
        orders = [{"shop": "north", "order": f"A-{n}"} for n in range(10)]
        tasks = [http.post("/parcels", json=order).json() for order in orders]
        assert tasks[-1]["message"] == "Waiting for its turn in the queue 'carrier'."
        eventually(lambda: http.get(f"/parcels/{tasks[-1]['id']}").json()["result"])
        assert http.get(f"/parcels/{tasks[-1]['id']}").json()["result"] == "label for A-9"
        assert http.get("/parcels/nothing").status_code == 404

        def both_have_had_work():
            """On a busy machine, one can be too slow to take its turn for a while."""
            http.post("/parcels", json={"shop": "south", "order": f"B-{next(numbers) % 100}"})
            holders = {int(holder.split("-")[0]) for _, holder in query(log, ADMITTED)}
            return holders == {each.pid for each in workers}

        numbers = itertools.count()
        eventually(both_have_had_work)

    times = [at for at, _ in query(log, ADMITTED)]
    assert all(times[n + 5] - times[n] > 1 for n in range(len(times) - 5))
    [schedule] = data("stats", log, "--name", "reconcile")[0]["schedules"]
    assert (schedule["cron"], schedule["timezone"]) == ("0 2 * * *", "Europe/Oslo")
    for process in (web, *workers):
        process.signal(signal.SIGTERM)
        assert process.wait() == -signal.SIGTERM
        assert "Traceback" not in process.stderr


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_nightly_job_runs_within_a_day(anyio_backend):
    board = runpy.run_path(str(ROOT / "examples" / "workers.py"))["board"]
    setup_of(board).run = True  # as in a worker
    async with Sandbox(board) as sandbox:
        await sandbox.advance(25 * 3600)
        assert {task.result for task in await board.list()} == {"the invoice is right"}
