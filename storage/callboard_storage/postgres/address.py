"""A log's URL, connecting to it, and saying what went wrong without showing its password."""

import contextlib
import math
import os
import re
from typing import Any, Self
from urllib.parse import quote, unquote

import attrs
import psycopg
from psycopg.conninfo import conninfo_attempts, conninfo_to_dict

from ..errors import PASSWORD, LogError
from .asking import ask

OLDEST_SERVER = 14
SCHEMA = "callboard"
LEASE = 10.0

# As libpq divides it. A driver's name, which SQLAlchemy's URLs have, means nothing here.
_URL = re.compile(r"[^:]*://(?:([^@/:]*)(:[^@/]*)?@)?([^?]*)(?:\?(.*))?", re.DOTALL)
_MALFORMED = (
    "That is not a PostgreSQL URL. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any"
    " @ / ? % or space in the password percent-encoded, and only libpq's parameters, `schema` and"
    " `lease` after it."
)


@attrs.frozen
class Address:
    name: str  # a URL for the same log, without the password
    schema: str
    lease: float
    _parameters: dict[str, Any] = attrs.field(repr=False)

    @classmethod
    def of(cls, url: str) -> Self:
        # What is wrong with a URL is never quoted, since any part may be a piece of the password.
        if not (match := _URL.fullmatch(url.strip())) or "@" in match[3] or "\0" in url:
            raise LogError(_MALFORMED)
        user, password, place, query = match.groups("")
        pairs = [pair.partition("=") for pair in query.split("&") if pair]
        ours = {key: unquote(value) for key, _, value in pairs if key in ("schema", "lease")}
        rest = "&".join("".join(pair) for pair in pairs if pair[0] not in ours)
        try:
            parameters = conninfo_to_dict(f"postgresql://{user}{password}@{place}?{rest}")
        except (psycopg.Error, UnicodeError):
            raise LogError(_MALFORMED) from None
        if _has_a_stray_password(parameters | ours):
            raise LogError(_MALFORMED)
        shown = ["".join(pair) for pair in pairs if pair[0] in ("host", "port", "dbname", "user")]
        schema = ours.get("schema", SCHEMA)
        shown += [f"schema={quote(schema, safe='')}"] * (schema != SCHEMA)
        name = f"postgresql://{user and f'{user}@'}{place}{'?' * bool(shown)}{'&'.join(shown)}"
        if not 0 < len(schema.encode()) < 64 or not schema.isprintable():
            raise LogError(f"{name} names no schema: `schema` takes 1 to 63 printable bytes.")
        return cls(name, schema, _seconds(name, ours.get("lease", LEASE)), parameters)

    @property
    def timeout(self) -> float:
        """How long the server may take over a query that is not a scan."""
        return max(self.lease, 5)

    def connect(self, *, to_write: bool = True) -> psycopg.Connection[Any]:
        """A connection that leaves nothing in its session, so that a pooler may share it."""
        defaults: dict[str, Any] = {
            "fallback_application_name": "callboard",
            # A server that vanishes without a word must be given up well within the lease.
            "keepalives_idle": math.ceil(self.lease / 5),
            "keepalives_interval": 1,
            "tcp_user_timeout": round(max(self.lease / 3, 2) * 1000),
        }
        if "PGCONNECT_TIMEOUT" not in os.environ:
            defaults["connect_timeout"] = 5
        if to_write and not ("host" in self._parameters or "PGTARGETSESSIONATTRS" in os.environ):
            defaults["target_session_attrs"] = "read-write"  # for hosts that only libpq knows of
        parameters: dict[str, Any] = defaults | self._parameters | {"client_encoding": "UTF8"}
        reasons = []  # as text, since an error holds the failed connection and so the password
        try:
            for one_host in conninfo_attempts(parameters):
                try:
                    return self._connect_to(one_host, to_write)
                except psycopg.Error as error:
                    reasons.append(_reason(error))
        except (psycopg.Error, UnicodeError) as error:
            reasons.append(_reason(error))
        raise LogError(f"{self.name} cannot be reached: {'; '.join(dict.fromkeys(reasons))}.")

    def _connect_to(self, parameters: dict[str, Any], to_write: bool) -> psycopg.Connection[Any]:
        with contextlib.ExitStack() as undo:
            connection = psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)
            undo.callback(connection.close)
            if unfit := _unfit(connection.info):
                raise LogError(f"{self.name} {unfit}.")
            # libpq would go by the greeting, which a pooler repeats from before a failover.
            read_only = b"SHOW transaction_read_only"
            if (
                to_write
                and ask(connection.pgconn, read_only, self.timeout).get_value(0, 0) == b"on"
            ):
                raise psycopg.OperationalError("the server is read-only")
            undo.pop_all()
        return connection

    def explain(self, error: Exception | str) -> LogError:
        """The error to raise in place of the driver's."""
        return LogError(f"{self.name} cannot be used: {_reason(error)}.")


def _has_a_stray_password(parameters: dict[str, Any]) -> bool:
    """Whether one may have slipped into a part that messages quote, ours or the server's."""
    quoted = [str(value) for key, value in parameters.items() if not key.endswith("password")]
    return (
        any(PASSWORD.search(value) or re.search("://.*@", value) for value in quoted)
        or ":" in parameters.get("user", "")
        or not re.fullmatch(r"[\d,]*", str(parameters.get("port", "")))
    )


def _seconds(name: str, lease: str | float) -> float:
    try:
        if 0.5 <= (seconds := float(lease)) <= 3600:
            return seconds
    except ValueError:
        pass
    raise LogError(f"{name} cannot be used: `lease` takes a number of seconds from 0.5 to 3600.")


def _unfit(server: psycopg.ConnectionInfo) -> str | None:
    if (version := server.server_version // 10_000) < OLDEST_SERVER:
        return f"is on PostgreSQL {version}. Callboard needs {OLDEST_SERVER} or newer"
    if (encoding := server.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
        return f"has the encoding {encoding}, which cannot hold all text. Use a database in UTF8"
    return None


def _reason(error: Exception | str) -> str:
    """The first line, which is the cause. Those after it may quote a task's data."""
    line = str(error).strip().partition("\n")[0]
    return " ".join(re.split(r"failed: |FATAL: |ERROR: ", line)[-1].split()).rstrip(".")
