"""Fresh processes and fresh folders, none of which outlives its measurement."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .environment import CACHE, ROOT, BenchmarkError, program, scripts, variables

PATIENCE = 300  # seconds, for any one process


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder beside the cache, as the system's temporary folder may be in memory."""
    with tempfile.TemporaryDirectory(prefix="run-", dir=CACHE) as folder:
        yield Path(folder)


def output_of(what: str, command: Sequence[str | Path], env: Mapping[str, str] = {}) -> str:
    with running(command, env, stdout=subprocess.PIPE) as process:
        return _finish(what, process)


def probe(name: str, /, *, env: Mapping[str, str] = {}, **arguments: Any) -> Any:
    """Call `module.function` of `probes` in a fresh process, and return what it returned."""
    return json.loads(output_of(name, _probe_command(name, arguments), env).splitlines()[-1])


def offline_probe(name: str, /, **arguments: Any) -> Any:
    """The same in a network that has nothing but loopback, as has each process that it starts."""
    unshare = [
        program("unshare", "util-linux"),
        *(["--map-root-user"] if os.geteuid() else []),
        "--net",
        "--pid",
        "--kill-child",
    ]
    connect = ["sh", "-c", '"$0" link set lo up && exec "$@"', program("ip", "iproute2")]
    return json.loads(output_of(name, [*unshare, *connect, *_probe_command(name, arguments)]))


@contextlib.contextmanager
def server(
    name: str, *, env: Mapping[str, str] = {}, **arguments: Any
) -> Iterator[tuple[int, int]]:
    """Run a probe that serves HTTP on loopback. Yields its port and its process id."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port, fd = listener.getsockname()[1], listener.fileno()
        command = _probe_command(name, {**arguments, "listener": fd})
        with running(command, env, stdout=subprocess.DEVNULL, pass_fds=[fd]) as process:
            listener.close()  # so that a server that dies refuses its clients
            yield port, process.pid
            _finish(name, process)


def _probe_command(name: str, arguments: Mapping[str, Any]) -> list[str | Path]:
    encoded = json.dumps(arguments, default=os.fspath)
    return [scripts() / "python", "-m", "benchmarks.probes", name, encoded]


@contextlib.contextmanager
def running(
    command: Sequence[str | Path], env: Mapping[str, str], **options: Any
) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        command, cwd=ROOT, env={**variables(), **env}, stdin=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _finish(what: str, process: subprocess.Popen[str]) -> str:
    """Close its input, which is a server's signal to stop, and wait for it."""
    try:
        output, _ = process.communicate(timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        raise BenchmarkError(f"{what} did not end within {PATIENCE} s.") from None
    if process.returncode:
        raise BenchmarkError(f"{what} ended with status {process.returncode}.")
    return output
