"""A real Python process under test, which may speak JSON-RPC on its standard streams."""

import concurrent.futures
import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from importlib import metadata
from pathlib import Path

from packaging.version import Version

from .forked import Forked

ROOT = Path(__file__).parents[2]
PATIENCE = 30  # far longer than anything takes, so that only a hang fails a test
STARTUP = {"PYTHONPATH": str(ROOT / "tests" / "processes" / "startup")}
WITH_EXAMPLES = {"PYTHONPATH": os.pathsep.join([STARTUP["PYTHONPATH"], str(ROOT / "examples")])}

TWO_WORKERS = ["--workers", 2]  # of uvicorn, which must not take a busy machine for a hung worker
if Version(metadata.version("uvicorn")) >= Version("0.37"):
    TWO_WORKERS += ["--timeout-worker-healthcheck", PATIENCE]


class Gone(Exception):
    """The process ended before it replied."""


class Refused(Exception):
    """The process replied with an error."""


def eventually(look):
    """The first true value of `look()`. Other processes offer no event to wait on."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Fresh(subprocess.Popen):
    def wait_until_stopped(self):
        os.waitpid(self.pid, os.WUNTRACED)


class Process:
    def __init__(self, *arguments, cwd=ROOT, env=None, preload=None):
        """With `preload`, it is forked from a process that has imported that module."""
        self._stderr = tempfile.TemporaryFile("a+")  # noqa: SIM115 - closed by `close`
        arguments, env = [*map(str, arguments)], {**os.environ, **(env or {})}
        if preload:
            assert (arguments[0], cwd) == ("-m", ROOT)
            self._popen = Forked(preload, arguments[1:], stderr=self._stderr, env=env)
        else:
            self._popen = Fresh(
                [sys.executable, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                cwd=cwd,
                env=env,
                start_new_session=True,  # so that `close` reaches its children, and no one else
            )
        self.pid = self._popen.pid
        self.notifications = []
        self._deaf = False
        self._ids = itertools.count(1)
        self._replies = {}
        self._mutex = threading.Lock()
        self._writing = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def send(self, method, /, **params):
        """Send a request, and return the future of its result."""
        reply = concurrent.futures.Future()
        with self._mutex:
            if self._replies is None:
                raise Gone
            id = next(self._ids)
            self._replies[id] = reply
        self.write({"id": id, "method": method, "params": params})
        return reply

    def call(self, method, /, **params):
        return self.send(method, **params).result(PATIENCE)

    def write(self, message):
        with self._writing, contextlib.suppress(BrokenPipeError, ValueError):
            self._popen.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._popen.stdin.flush()

    def _read(self):
        for line in self._popen.stdout:
            if self._deaf:
                self._popen.stdout.close()
                break
            if not (line.startswith(b"{") and line.endswith(b"\n")):
                continue  # an access log, or a reply that a kill cut short
            message = json.loads(line)
            if "method" in message:
                self.notifications.append(message)
            elif "error" in message:
                self._replies.pop(message["id"]).set_exception(Refused(message["error"]))
            else:
                self._replies.pop(message["id"]).set_result(message["result"])
        with self._mutex:
            unanswered, self._replies = self._replies, None
        for reply in unanswered.values():
            reply.set_exception(Gone())

    def signal(self, number):
        self._popen.send_signal(number)

    def close_stdin(self):
        with self._writing, contextlib.suppress(BrokenPipeError):
            self._popen.stdin.close()

    def hang_up(self):
        """Close both pipes, as the death of a client does."""
        self._deaf = True
        self.send("ping").exception(PATIENCE)  # its reply is the last that the reader sees
        self.close_stdin()

    def freeze(self):
        self.signal(signal.SIGSTOP)
        self._popen.wait_until_stopped()

    def kill(self):
        """SIGKILL for the process alone: its children live on."""
        self._popen.kill()
        self.wait()

    def wait(self):
        return self._popen.wait(PATIENCE)

    @property
    def running(self):
        return self._popen.poll() is None

    @property
    def stderr(self):
        size = os.fstat(self._stderr.fileno()).st_size
        return os.pread(self._stderr.fileno(), size, 0).decode()

    def close(self):
        """End the process and its children, and return what they wrote to stderr."""
        if self._stderr.closed:
            return ""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        self._reader.join(PATIENCE)
        self.close_stdin()
        self._popen.stdout.close()
        with self._stderr:
            return self.stderr
