"""Serving the demo's tool over streamable HTTP, to this machine alone."""

import os
import socket

import uvicorn

from .._errors import InvalidInput
from .backup import backup_server
from .workspace import Workspace

HOST = "127.0.0.1"


def listen(port: int = 0) -> socket.socket:
    """A socket that takes connections already, so that its URL works as soon as it is printed."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InvalidInput(
            f"The demo cannot listen on port {port}: {cause}. Choose another with --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}/mcp"


def serve(workspace: Workspace, listener: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    app = backup_server(workspace).streamable_http_app(host=HOST)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
