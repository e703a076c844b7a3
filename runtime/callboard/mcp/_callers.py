"""Who is calling, and what they can do."""

import json
from typing import Any

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.context import ServerRequestContext
from mcp.types import ClientCapabilities

from ._wire import EXTENSION, is_modern

Request = ServerRequestContext[Any, Any]


def current_owner() -> str | None:
    """The owner for the request being served: `[issuer, client, subject]` as JSON, or None."""
    token = get_access_token()
    if token is None:
        return None
    issuer = (token.claims or {}).get("iss")
    parts = [None if issuer is None else str(issuer), token.client_id, token.subject]
    return json.dumps(parts, separators=(",", ":"))


def can_be_told_apart(request: Request) -> bool:
    """Over HTTP with no auth, all callers are one owner, and a list would show each the others'."""
    return request.request is None or get_access_token() is not None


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
