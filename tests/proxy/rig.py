"""Real proxies in front of upstream.py, in a folder of their own."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import anyio
from mcp import StdioServerParameters

from callboard import Board
from tests.mcp.clients import connect
from tests.processes.process import STARTUP

PROXY = [sys.executable, "-m", "callboard", "proxy"]
SMALL = [sys.executable, "-I", str(Path(__file__).with_name("upstream.py"))]


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.log = folder / "tasks.db"

    def command(self, *options, upstream=SMALL):
        return [*PROXY, str(self.log), *options, "--", *upstream]

    def stdio(self, kind, *options, upstream=SMALL, env=None, **callbacks):
        command, *args = self.command(*options, upstream=upstream)
        server = StdioServerParameters(
            command=command, args=args, cwd=self.folder, env=STARTUP | (env or {})
        )
        return connect(server, kind, **callbacks)

    @contextlib.contextmanager
    def http(self, *options, upstream=SMALL):
        """Yields the URL."""
        command = self.command("--port", "0", *options, upstream=upstream)
        with subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, text=True) as proxy:
            try:
                yield next(line.split()[-1] for line in proxy.stderr if "Serving" in line)
                proxy.terminate()
                proxy.wait(20)
            finally:
                proxy.kill()

    def board(self):
        return Board(self.log, run=False)

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    async def effect(self, line, times=1):
        await until(lambda: self.lines("effects").count(line) >= times)

    def pids(self):
        """Of the newest upstream, and of its parent."""
        return [int(pid) for pid in self.lines("pids")[-1].split()]

    def stored(self):
        return b"".join(
            path.read_bytes() for path in self.folder.glob("tasks.db*") if path.is_file()
        )


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("Z", "")


def value(result):
    return json.loads(result.content[0].text)
