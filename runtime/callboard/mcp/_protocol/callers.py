"""Who is calling, and what they can do."""

import functools
import hashlib
import hmac
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from mcp.server.auth.middleware.auth_context import auth_context_var, get_access_token
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.context import ServerRequestContext
from mcp.types import ClientCapabilities

from .wire import EXTENSION, is_modern

Request = ServerRequestContext[Any, Any]
OwnerOf = Callable[[AccessToken], str]

# Where a verifier that leaves `subject` empty names the user. The first is the standard's.
_USER_CLAIMS = ("sub", "oid", "user_id", "uid", "username", "preferred_username", "email")
# These change when a token is refreshed, and grant nothing. The last three are Entra ID's.
_PASSING_CLAIMS = ("exp", "iat", "nbf", "jti", "auth_time", "nonce", "sid", "aio", "rh", "uti")
# Headers by which middleware may tell callers apart. Most others differ from request to request.
_CREDENTIAL = re.compile(
    "^(?!mcp-|idempotency-|user-agent).*(auth|key|token|secret|role|scope|tenant|account|org|user)"
)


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


def owner_of(request: Request | None, chosen: OwnerOf | None) -> str | None:
    """The caller as an owner, or None with no token."""
    if (token := _token(request)) is None:
        return None
    if chosen is None:
        return _default_owner(token)
    if not (isinstance(owner := chosen(token), str) and owner):  # None would be shared by all
        raise TypeError(f"The server's owner= must return a name, not {type(owner).__name__}.")
    return owner


def _default_owner(token: AccessToken) -> str:
    """`[issuer, client, subject]` as JSON. A token that names no user is an owner of its own."""
    issuer = (token.claims or {}).get("iss")
    parts = [None if issuer is None else str(issuer), token.client_id, *_user(token)]
    if not parts[2]:
        parts.append(hashlib.sha256(token.token.encode(errors="surrogatepass")).hexdigest())
    return json.dumps(parts, separators=(",", ":"))


def act_for(owner: str | None) -> None:
    """Give a run with no request a token that names its owner, and has no bearer and no scope."""
    if owner is None:
        auth_context_var.set(None)
        return
    try:
        parts = json.loads(owner)
    except ValueError:
        parts = None
    match parts:
        case [str() | None as issuer, str(client), str(user), str(claim)]:
            subject, claims = None, {"iss": issuer, claim: user}
        case [str() | None as issuer, str(client), str() | None as subject, *_]:
            claims = {"iss": issuer, "sub": subject}
        case _:  # the application chose the name
            client, subject, claims = "", owner, {"sub": owner}
    claims = {name: value for name, value in claims.items() if value is not None}
    token = AccessToken(token="", client_id=client, scopes=[], subject=subject, claims=claims)
    auth_context_var.set(AuthenticatedUser(token))


_is_credential = functools.lru_cache(maxsize=256)(_CREDENTIAL.search)


def rights_of(request: Request, secret: bytes) -> str:
    """A digest that is the same for two callers whom middleware would treat alike."""
    token, headers = _token(request), getattr(request.request, "headers", {})
    rights: dict[str, Any] = {name: headers[name] for name in filter(_is_credential, headers)}
    if token is not None:
        claims = {k: v for k, v in (token.claims or {}).items() if k not in _PASSING_CLAIMS}
        rights["authorization"] = token.client_id, token.subject, sorted(token.scopes), claims
    if not rights:
        return ""
    text = json.dumps(rights, sort_keys=True, default=str)
    return hmac.digest(secret, f"rights:{text}".encode(), "sha256")[:16].hex()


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
