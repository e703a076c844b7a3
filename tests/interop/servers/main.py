"""`main.py NAME LOG [FD]` serves the module NAME over stdio, or over HTTP on the socket FD."""

import importlib
import socket
import sys

import uvicorn


def main(name, log, fd=None):
    server = importlib.import_module(name).build(log)
    if fd is None:
        server.run("stdio")
    else:
        config = uvicorn.Config(server.streamable_http_app(), log_level="warning")
        uvicorn.Server(config).run([socket.socket(fileno=int(fd))])


if __name__ == "__main__":
    main(*sys.argv[1:])
