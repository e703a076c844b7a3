"""MCP replicas behind a load balancer that gives each request to the next of them."""

import concurrent.futures
import itertools
import signal
import threading

import pytest

from tests.postgres.proxy import Proxy
from tests.processes.mcp_peers import OverHttp
from tests.processes.process import Gone, Process, Refused, eventually, free_port, listening

pytestmark = pytest.mark.postgres


class Client(OverHttp):
    """It has a new connection for each request, and sends again one that a replica let go."""

    running = True

    def __init__(self, port):
        self.port, self.notifications, self._numbers = port, [], itertools.count(1)

    def call(self, method, /, **params):
        for _ in range(5):
            try:
                return super().call(method, **params)
            except Gone:
                continue
            except Refused as error:
                if "Try again shortly" not in str(error):
                    raise
        raise Gone


def test_replacing_each_replica_under_load_fails_no_task(url, log, own, journal, postgres, schema):
    def launch(port):
        module = "tests.postgres.processes.mcp_replica"
        return own(Process("-m", module, log, port, env={"TASKS_URL": url}))

    def ask():
        n = next(numbers)
        id = client.tool("order", arguments={"n": n})["taskId"]
        client.reach(id, "input_required")
        return id, n

    def finish(id, n):
        client.answer(id, value=1000)
        assert client.reach(id, "completed")["result"]["structuredContent"] == {"result": n + 1000}
        finished.append(id)

    def load():
        while not enough.is_set():
            finish(*ask())

    def await_load():
        target = len(finished) + 5
        eventually(lambda: len(finished) >= target or any(run.done() for run in runs))

    numbers, finished, enough = itertools.count(), [], threading.Event()
    replicas = {port: launch(port) for port in [free_port() for _ in range(3)]}
    eventually(lambda: all(map(listening, replicas)))
    with Proxy(*replicas) as balancer, concurrent.futures.ThreadPoolExecutor() as pool:
        client = Client(balancer.port)
        left_open = [ask() for _ in range(9)]
        runs = [pool.submit(load) for _ in range(4)]
        try:
            for port, old in replicas.items():
                await_load()
                old.signal(signal.SIGTERM)
                old.wait()
                assert "Traceback" not in old.stderr
                launch(port)
                eventually(lambda port=port: listening(port))
            await_load()
        finally:
            enough.set()
        for run in runs:
            run.result()
        for each in left_open:
            finish(*each)

    kinds = dict(postgres.query(f"SELECT kind, count(*) FROM {schema}.events GROUP BY 1"))
    assert kinds["interrupted"] >= len(left_open)
    assert not kinds.keys() & {"failed", "cancelled"}
    charged = [note["task"] for note in journal.notes(what="charged")]
    assert len(charged) == len(set(charged))
