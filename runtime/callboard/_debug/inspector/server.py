"""The inspector's application, and the socket that it is served on."""

import socket
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from callboard_storage.errors import CallboardError

from ..._errors import InvalidInput, quoted
from ..sources import Source
from .access import Access, Guard
from .acting import Acting
from .pages import Pages


def application(source: Source, access: Access, by: str | None = None) -> ASGIApp:
    """With `by`, the name that its forms suggest, it can act on a log. An export is only read."""
    root = f"/{access.token}"
    pages = Pages(source, root, acts=by is not None and not source.is_export)
    routes = [
        Route(f"{root}/", pages.front),
        Route(f"{root}/tasks", pages.tasks),
        Route(f"{root}/find", pages.find),
        Route(f"{root}/tasks/{{id}}", pages.task),
        Route(f"{root}/tasks/{{id}}/export", pages.export),
        *(Acting(pages, by or "").routes() if pages.acts else ()),
        Mount(f"{root}/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    errors = dict.fromkeys([CallboardError, HTTPException, Exception], pages.error)
    return Guard(Starlette(routes=routes, exception_handlers=errors), access, pages.acts)


def listen(host: str, port: int) -> socket.socket:
    """A socket that takes connections already, so that its URL works as soon as it is printed."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InvalidInput(
            f"The inspector cannot listen on {quoted(host)}, port {port}: {cause}."
            " Choose another with --host or --port."
        ) from error


def server_of(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        access_log=False,  # every path holds the token
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)
