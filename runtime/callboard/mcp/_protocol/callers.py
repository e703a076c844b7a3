"""Who is calling, and what they can do."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.context import ServerRequestContext
from mcp.types import ClientCapabilities

from .wire import EXTENSION, is_modern

Request = ServerRequestContext[Any, Any]


# Where a verifier that leaves `subject` empty names the user. The first is the standard's.
_USER_CLAIMS = ("sub", "oid", "user_id", "uid", "username", "preferred_username", "email")


def _token(request: Request | None) -> AccessToken | None:
    """An app that authenticates without the SDK's `AuthContextMiddleware` sets only the scope."""
    scope = getattr(None if request is None else request.request, "scope", {})
    user = scope.get("user")
    return user.access_token if isinstance(user, AuthenticatedUser) else get_access_token()


def _user(token: AccessToken) -> list[str | None]:
    """The subject, or else the claim that stands for it and that claim's name."""
    if token.subject:
        return [token.subject]
    claims = token.claims or {}
    # A subclass may add fields, and FastMCP's OAuth proxy nests the provider's claims.
    for source in (claims, vars(token), claims.get("upstream_claims")):
        for name in _USER_CLAIMS if isinstance(source, Mapping) else ():
            if (value := source.get(name)) not in (None, ""):  # type: ignore[union-attr]
                return [str(value)] if name == "sub" else [str(value), name]
    return [token.subject]


def owner_of(request: Request | None, *, by_token: bool = False) -> str | None:
    """The caller as an owner: `[issuer, client, subject]` as JSON, or None with no token.

    With `by_token`, each token that names no user is an owner of its own.
    """
    token = _token(request)
    if token is None:
        return None
    issuer = (token.claims or {}).get("iss")
    parts = [None if issuer is None else str(issuer), token.client_id, *_user(token)]
    if by_token and not parts[2]:
        parts.append(hashlib.sha256(token.token.encode(errors="surrogatepass")).hexdigest())
    return json.dumps(parts, separators=(",", ":"))


def can_be_told_apart(request: Request) -> bool:
    """Over HTTP with no auth, all callers are one owner, and a list would show each the others'."""
    return request.request is None or _token(request) is not None


def declares_extension(request: Request) -> bool:
    declared = request.session.client_capabilities
    extensions = declared.extensions if declared else None
    return is_modern(request.protocol_version) and EXTENSION in (extensions or ())


def question_kinds(declared: ClientCapabilities | None) -> tuple[str, ...]:
    """The kinds of question that a client has declared it can answer."""
    if declared is None:
        return ()
    forms, sampling = declared.elicitation, declared.sampling
    kinds = {
        # An elicitation capability that names no mode means forms.
        "form": forms is not None and (forms.form is not None or forms.url is None),
        "url": forms is not None and forms.url is not None,
        "sampling": sampling is not None,
        "sampling with tools": sampling is not None and sampling.tools is not None,
        "roots": declared.roots is not None,
    }
    return tuple(kind for kind, yes in kinds.items() if yes)
