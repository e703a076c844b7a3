"""Fresh processes and fresh folders, none of which outlives its measurement."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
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
    with _running(command, env, stdout=subprocess.PIPE) as process:
        return _finish(what, process)


def probe(name: str, /, *, env: Mapping[str, str] = {}, **arguments: Any) -> Any:
    """Call `module.function` of `probes` in a fresh process, and return what it returned."""
    return json.loads(output_of(name, _probe_command(name, arguments), env).splitlines()[-1])


@contextlib.contextmanager
def server(name: str, **arguments: Any) -> Iterator[tuple[int, int]]:
    """Run a probe that serves HTTP on loopback. Yields its port and its process id."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port, fd = listener.getsockname()[1], listener.fileno()
        command = _probe_command(name, {**arguments, "listener": fd})
        with _running(command, {}, stdout=subprocess.DEVNULL, pass_fds=[fd]) as process:
            listener.close()  # so that a server that dies refuses its clients
            yield port, process.pid
            _finish(name, process)


@contextlib.contextmanager
def redis(folder: Path) -> Iterator[str]:
    """Run Redis on loopback with an fsync for every write. Yields its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = folder / "redis.log"
    log.touch()
    command = [
        *(program("redis-server", "redis-server"), "--bind", "127.0.0.1", "--port", str(port)),
        *("--appendonly", "yes", "--appendfsync", "always", "--save", ""),
        *("--auto-aof-rewrite-percentage", "0", "--dir", folder, "--logfile", log),
    ]
    with _running(command, {}) as process:
        deadline = time.monotonic() + 30
        while "Ready to accept connections" not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise BenchmarkError(f"redis-server did not start:\n{log.read_text()}")
            time.sleep(0.02)
        yield f"redis://127.0.0.1:{port}/0"


def _probe_command(name: str, arguments: Mapping[str, Any]) -> list[str | Path]:
    encoded = json.dumps(arguments, default=os.fspath)
    return [scripts() / "python", "-m", "benchmarks.probes", name, encoded]


@contextlib.contextmanager
def _running(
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
