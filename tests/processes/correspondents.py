"""Clients that send messages, read output and retry, each through whichever server is up."""

import collections
import concurrent.futures
import itertools
import random
import time

from .process import PATIENCE, Gone, Refused
from .workload import MESSAGES

CORRESPONDENTS = 2


class Correspondents:
    """Each sees one `conversation` after another to its end, and keeps all that it has read."""

    def __init__(self, servers, seed):
        self._servers = servers
        self.chains = {}  # by `n`: the first task, and its retries
        self.read = collections.defaultdict(list)  # by id: the chunks, over all connections
        self._numbers = itertools.count()
        self._stopping = False
        self._pool = concurrent.futures.ThreadPoolExecutor(CORRESPONDENTS)
        self._runs = [
            self._pool.submit(self._run, random.Random(f"{seed}/correspondent {n}"))
            for n in range(CORRESPONDENTS)
        ]

    def stop(self):
        self._stopping = True
        self._pool.shutdown()
        for run in self._runs:
            run.result()

    def _run(self, rng):
        while not self._stopping:
            n = next(self._numbers)
            task = self._call(rng, "start", name="conversation", arguments={"n": n}, key=str(n))
            chain = self.chains[n] = [task["id"]]
            unsent = collections.deque(range(MESSAGES))
            while self._converse(rng, chain[-1], unsent)["status"] != "completed":
                assert len(chain) < 10, f"{chain} gets nowhere"
                chain.append(self._call(rng, "retry", id=chain[-1])["id"])

    def _converse(self, rng, id, unsent):
        """A message that was acknowledged is not sent to a retry, so one that is lost is missed."""
        while unsent:
            try:
                for _ in range(rng.choice([1, 2])):
                    message = {"name": "number", "value": unsent[0], "key": str(unsent[0])}
                    self._call(rng, "send", id=id, **message)
            except Refused as error:
                if "has ended" not in str(error):
                    raise
                break
            self._read(rng, id, until=["said", unsent.popleft()])
        self._read(rng, id, until=None)
        return self._call(rng, "get", id=id)

    def _read(self, rng, id, until):
        read = self.read[id]
        while until not in [chunk["value"] for chunk in read]:
            after = read[-1]["position"] if read else 0
            if not (chunks := self._call(rng, "stream", id=id, after=after, until=until)):
                return
            read += chunks

    def _call(self, rng, method, **params):
        """Send it again until there is a reply."""
        deadline = time.monotonic() + PATIENCE
        if method == "stream":
            params["most"] = rng.randrange(1, 5)
        while True:
            try:
                return rng.choice(self._servers).call(method, **params)
            except Gone:
                assert time.monotonic() < deadline, "no server came back"
                time.sleep(0.005)
