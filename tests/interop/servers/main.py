"""`main.py NAME LOG [FD]` serves the module NAME over stdio, or over HTTP on the socket FD."""

import importlib
import socket
import sys

import uvicorn


def main(name, log, fd=None):
    server = importlib.import_module(name).build(log)
    is_fastmcp = hasattr(server, "http_app")
    if fd is None:
        server.run("stdio", **{"show_banner": False} if is_fastmcp else {})
    else:
        app = server.http_app() if is_fastmcp else server.streamable_http_app()
        config = uvicorn.Config(app, log_level="warning")
        uvicorn.Server(config).run([socket.socket(fileno=int(fd))])


if __name__ == "__main__":
    main(*sys.argv[1:])
