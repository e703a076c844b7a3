"""Clients that load a changing set of servers, and remember all that they were told."""

import collections
import concurrent.futures
import itertools
import random
import threading
import time
from datetime import datetime

from tests.builders import accept

from .process import Gone
from .workload import KINDS

ENDS = {"completed", "failed", "cancelled"}
CLIENTS = 6
MOST_LIVE = 40


class Clients:
    def __init__(self, servers, seed):
        self.servers = servers
        self.started = {}  # by id: the request that was acknowledged
        self.in_doubt = []  # starts that got no reply
        self.answers = collections.defaultdict(dict)
        self.cancels = set()
        self.cancels_sent = set()
        self.seen = {}  # by id: the newest view
        self.histories = {}
        self.replies = 0
        self._live = {}
        self._numbers = itertools.count()
        self._mutex = threading.Lock()
        self._stopping = False
        self._pool = concurrent.futures.ThreadPoolExecutor(CLIENTS)
        self._runs = [
            self._pool.submit(self._run, random.Random(f"{seed}/{n}")) for n in range(CLIENTS)
        ]

    def check(self):
        """Raise what any client has found wrong."""
        for run in self._runs:
            if run.done():
                run.result()

    def stop(self):
        self._stopping = True
        self._pool.shutdown()
        self.check()

    def _run(self, rng):
        while not self._stopping:
            try:
                self._act(rng.choice(self.servers), rng)
                self.replies += 1
            except Gone:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.004))

    def _act(self, server, rng):
        live, roll = list(self._live), rng.random()
        if not live or (roll < 0.25 and len(live) < MOST_LIVE):
            self.start(server, rng.choice(KINDS))
        elif roll > 0.96:
            self.cancel(server, rng.choice(live), rng.choice([None, 0]))
        elif roll > 0.9:
            id = rng.choice(live)
            self.histories[id] = server.call("history", id=id)
        else:
            self.attend(server, rng.choice(live))

    def start(self, server, kind):
        """Start a task, or send again a start that got no reply."""
        try:
            request = self.in_doubt.pop()
        except IndexError:
            n = next(self._numbers)
            request = {"name": kind, "arguments": {"n": n}, "key": str(n)}
        try:
            id = server.call("start", **request)["id"]
        except Gone:
            self.in_doubt.append(request)
            raise
        self.started[id] = request
        self._live[id] = None

    def cancel(self, server, id, grace):
        self.cancels_sent.add(id)
        if self._view(server, "cancel", id, grace=grace)["cancel_requested"]:
            self.cancels.add(id)

    def attend(self, server, id):
        """Look at a task, and answer its questions with numbers that no one else gives."""
        task = self._view(server, "get", id)
        for key in task["questions"]:
            value = next(self._numbers)
            if server.call("answer", id=id, responses={key: accept(value)}):
                with self._mutex:
                    assert key not in self.answers[id], f"{id} accepted two answers to {key}"
                    self.answers[id][key] = value
        return task

    def _view(self, server, method, id, **params):
        """A view of the task, checked against all that was known before it was asked for."""
        with self._mutex:
            before, answered = self.seen.get(id), set(self.answers[id])
        task = server.call(method, id=id, **params)
        assert answered.isdisjoint(task["questions"]), f"an answered question is open: {task}"
        if before is not None:
            assert _progress(task) >= _progress(before), f"{before} went back to {task}"
            assert task["cancel_requested"] >= before["cancel_requested"], f"{before} to {task}"
            assert before["status"] not in ENDS or task == before, f"{before} changed to {task}"
        with self._mutex:
            self.seen[id] = max(task, self.seen.get(id, task), key=_progress)
        if task["status"] in ENDS:
            self._live.pop(id, None)
        return task


def _progress(task):
    return task["status"] in ENDS, datetime.fromisoformat(task["updated_at"])
