"""Who may see the inspector, and what its pages may do in a browser.

The token is the first part of every path. A cookie would not do: browsers send a host's cookies to
all of its ports, so any other server on this machine would get it.
"""

import ipaddress
import re
import secrets
import socket

import attrs
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # No path, so no token. With "no-referrer" a form would not send its `Origin` either.
    "Referrer-Policy": "strict-origin",
    "X-Content-Type-Options": "nosniff",
}

LARGEST_FORM = 4 * 2**20  # bytes

_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]+)?")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" if address is None else address.is_loopback


@attrs.frozen
class Access:
    """The host that the inspector listens on, and the token that opens it."""

    host: str
    token: str = attrs.field(factory=lambda: secrets.token_urlsafe(24), repr=False)

    @property
    def everywhere(self) -> bool:
        address = _address(self.host)
        return address is not None and address.is_unspecified

    def url(self, port: int) -> str:
        host = socket.gethostname() if self.everywhere else self.host
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/{self.token}/"

    def knows_host(self, header: str) -> bool:
        """Whether a Host header names this server, and not a site that was rebound to it.

        Any port will do, so that a tunnel works.
        """
        match = _HOST_HEADER.fullmatch(header.lower())
        if match is None:
            return False
        host = match[1] or match[2]
        if host == self.host.lower() or is_loopback(host):
            return True
        return self.everywhere and (bool(_address(host)) or host == socket.gethostname().lower())

    def knows_token(self, path: str) -> bool:
        given = path.removeprefix("/").partition("/")[0]
        return secrets.compare_digest(given.encode(errors="replace"), self.token.encode())


@attrs.frozen
class Guard:
    """Lets requests with the token through to `app`, and puts `HEADERS` on every response.

    They may only read, unless it `acts`. Then it takes forms too, from its own pages alone.
    """

    app: ASGIApp
    access: Access
    acts: bool = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await (self._refusal(scope) or self.app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if not self.access.knows_host(host := headers.get("host", "")):
            return PlainTextResponse("The Host header does not name this inspector.\n", 421)
        if not self.access.knows_token(scope["path"]):
            return PlainTextResponse(
                "The token is missing or wrong. Open the URL that `callboard ui` printed.\n", 403
            )
        if scope.get("method") in ("GET", "HEAD"):
            return None
        if not self.acts:
            return PlainTextResponse("The inspector is read-only.\n", 405, {"Allow": "GET, HEAD"})
        # The port counts: another server on this machine is another site. A proxy may add TLS.
        if headers.get("origin", "").lower() not in (
            f"http://{host.lower()}",
            f"https://{host.lower()}",
        ):
            return PlainTextResponse("The Origin header does not name this inspector.\n", 403)
        if (
            int(headers.get("content-length", LARGEST_FORM + 1)) > LARGEST_FORM
            or "transfer-encoding" in headers
        ):
            return PlainTextResponse("A form states its length, which is 4 MiB at most.\n", 413)
        return None
