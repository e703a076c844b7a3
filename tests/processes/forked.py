"""The test's side of `template`: processes that start with their imports done.

Importing the MCP SDK takes far longer than most tests do, and they start hundreds of servers.
"""

import atexit
import concurrent.futures
import contextlib
import functools
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path


def start_template(module):
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-m", "tests.processes.template", module],
            stdin=theirs,
            stdout=subprocess.PIPE,  # as a fork's will be, which keeps its `sys.stdout`
            cwd=Path(__file__).parents[2],
            start_new_session=True,
        )
    atexit.register(process.communicate)
    atexit.register(ours.close)  # which comes first, and ends it
    return ours


@functools.cache
def templates(module):
    """Two take turns, so that a server and the next differ in their hashes and addresses."""
    return itertools.cycle(start_template(module) for _ in range(2))


class Forked:
    """As much of a `Popen` as `Process` uses, for `python -m` in a session of its own."""

    def __init__(self, preload, arguments, *, stderr, env):
        (its_stdin, stdin), (stdout, its_stdout) = os.pipe(), os.pipe()
        self.stdin, self.stdout = open(stdin, "wb"), open(stdout, "rb")  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                descriptors = [its_stdin, its_stdout, stderr.fileno(), theirs.fileno()]
                socket.send_fds(next(templates(preload)), [b"."], descriptors)
            os.close(its_stdin)
            os.close(its_stdout)
            ours.sendall(json.dumps([arguments, env]).encode() + b"\n")
            line = ours.makefile("rb")
        self.pid = int(line.readline())
        self._stops = threading.Semaphore(0)
        self._end = concurrent.futures.Future()
        threading.Thread(target=self._listen, args=[line], daemon=True).start()

    def _listen(self, line):
        with line:
            for status in map(int, line):
                if os.WIFSTOPPED(status):
                    self._stops.release()
                else:
                    self._end.set_result(os.waitstatus_to_exitcode(status))

    def poll(self):
        return self._end.result() if self._end.done() else None

    def wait(self, timeout):
        return self._end.result(timeout)

    def wait_until_stopped(self):
        self._stops.acquire()

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
