"""The peers' servers: on loopback only, with fsync on, and with telemetry off."""

import contextlib
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .environment import BenchmarkError, program, restate_server, scripts, temporal_server
from .processes import running

LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def redis(folder: Path) -> Iterator[str]:
    """Yields its URL."""
    [port] = _free_ports(1)
    command = [
        *(program("redis-server", "redis-server"), "--bind", LOOPBACK, "--port", str(port)),
        *("--appendonly", "yes", "--appendfsync", "always", "--save", ""),
        *("--auto-aof-rewrite-percentage", "0", "--dir", folder),
    ]
    with _listening(command, folder, [port]):
        yield f"redis://{LOOPBACK}:{port}/0"


@contextlib.contextmanager
def restate(folder: Path, partitions: int, web: str) -> Iterator[tuple[int, int, int]]:
    """The server, and the handler's service under the web server `web`. Yields their ports."""
    node, admin, ingress, service = _free_ports(4)
    settings = {
        "BASE_DIR": str(folder),
        "LISTEN_MODE": "tcp",
        "BIND_IP": LOOPBACK,
        "BIND_ADDRESS": f"{LOOPBACK}:{node}",
        "ADVERTISED_ADDRESS": f"http://{LOOPBACK}:{node}",
        "ADVERTISED_HOST": LOOPBACK,
        "ADMIN__BIND_ADDRESS": f"{LOOPBACK}:{admin}",
        "INGRESS__BIND_ADDRESS": f"{LOOPBACK}:{ingress}",
        "DISABLE_TELEMETRY": "true",
        "DISABLE_PROMETHEUS": "true",
        "LOG_FILTER": "warn",
        "DEFAULT_NUM_PARTITIONS": str(partitions),
        "DEFAULT_JOURNAL_RETENTION": "0s",
    }
    options = {
        "granian": f"--interface asginl --http 2 --loop uvloop --host {LOOPBACK} --port {service}",
        "hypercorn": f"--worker-class uvloop --workers 0 --bind {LOOPBACK}:{service}",
    }
    serve = [scripts() / "python", "-m", web, *options[web].split()]
    env = {f"RESTATE_{name}": value for name, value in settings.items()}
    with (
        _listening([*serve, "benchmarks.probes.restate_service:app"], folder, [service]),
        _listening([restate_server()], folder, [admin, ingress], env),
    ):
        yield admin, ingress, service


@contextlib.contextmanager
def temporal(folder: Path) -> Iterator[int]:
    """The development server, on a SQLite file. Yields its port."""
    [port] = _free_ports(1)
    settings = {
        "frontend.enableServerVersionCheck": "false",
        "system.enableEagerWorkflowStart": "true",
        "system.enableActivityEagerExecution": "true",
    }
    command = [
        *(temporal_server(), "server", "start-dev", "--headless", "--log-level", "error"),
        *("--disable-config-file", "--ip", LOOPBACK, "--port", str(port)),
        *("--db-filename", folder / "temporal.db"),
        *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"),
        *(f"--dynamic-config-value={name}={value}" for name, value in settings.items()),
    ]
    with _listening(command, folder, [port]):
        yield port


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in taken]


def _accepts(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0


@contextlib.contextmanager
def _listening(
    command: Sequence[str | Path], folder: Path, ports: list[int], env: Mapping[str, str] = {}
) -> Iterator[None]:
    log, deadline = folder / f"{ports[0]}.log", time.monotonic() + 60
    with log.open("w") as file, running(command, env, stdout=file, stderr=file) as process:
        while not all(map(_accepts, ports)):
            if process.poll() is not None or time.monotonic() > deadline:
                raise BenchmarkError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)
        try:
            yield
        finally:
            process.terminate()  # and not only a kill, which would leave a web server's worker
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(20)
