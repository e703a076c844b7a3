"""Starts the servers of servers/ in processes of their own."""

import contextlib
import http.client
import socket
import subprocess
import sys
from pathlib import Path

SERVERS = Path(__file__).parent / "servers"


def stdio_command(name, log):
    """The command with which a client starts the server `name` for itself."""
    return [sys.executable, str(SERVERS / "main.py"), name, str(log)]


@contextlib.contextmanager
def over_http(name, log):
    """Serve `name` on loopback, and yield its URL once it answers."""
    # Handing over a bound socket leaves no moment in which another process could take the port.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        process = subprocess.Popen([*stdio_command(name, log), str(fd)], pass_fds=[fd])
    try:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as probe:
            probe.request("GET", "/")
            probe.getresponse()
        yield f"http://127.0.0.1:{port}/mcp"
        process.terminate()
        process.wait(30)
    finally:
        process.kill()
        process.wait()
