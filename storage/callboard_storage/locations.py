"""Where a log is, from whatever its user wrote. No message quotes what may hold a password."""

import os
import re
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote, unquote

import attrs

from .errors import PASSWORD, LogError

HOW = "Give the path of a file, or a URL like postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
LONGEST = 10_000

_POSTGRES = re.compile(r"(?i)(?:jdbc:)?(?:postgres|postgresql|postgis|pgsql|psql)(?:\+\w+)?:")
_SQLITE = re.compile(r"(?i)(?:jdbc:)?(sqlite3?(?:\+\w+)?|file):")
_LIBPQ = re.compile(r"(?i)(?:host|hostaddr|port|dbname|user|password|service|ssl\w+)\s*=")
_LIBPQ_PAIR = re.compile(r"(\w+)\s*=\s*(?:'((?:\\.|[^\\'])*)'|((?:\\.|[^\\\s'])+))\s*")
_FILE_OF_A_KEY = re.compile(r"\w+=[^\s=]*\.(?:db|sqlite3?)")  # such as user=ann.db

# Text that was surely not meant as a file's name, with what it seems to be.
_NOT_A_FILE = {
    r"^(?:jdbc:)?[a-z][\w+.-]+:/": "is the URL of something other than PostgreSQL or SQLite",
    r"\w\w:/": "has a URL inside it",
    r"^(?:jdbc|odbc|mysql|sqlsrv):": "names a database other than PostgreSQL or SQLite",
    r"^[^/\\:]+:(?![/\\])[^@]*@|^[\w.-]{2,}:\d+(?:/|$)": "looks like a URL without its scheme",
    r"^\{.*:": "looks like a program's settings",
    r"^data source\s*=|^[\w ]+=[^;]*;[\w ]+=": "looks like another driver's connection string",
    PASSWORD.pattern: "holds a password, in no form that PostgreSQL takes",
    r"^(?:\$\{?\w+\}?|%\w+%)(?:$|[/\\])": "begins with a variable that has not been expanded",
}


@attrs.frozen(repr=False)
class Url:
    """Stands wherever a log's path does. It prints without its password, which `fspath` gives."""

    _text: str

    def __fspath__(self) -> str:
        return self._text

    @property
    def name(self) -> str:
        try:
            from .postgres.address import Address

            return Address.of(self._text).name
        except (ImportError, LogError):  # opening it says which
            return "postgresql://..."

    def __repr__(self) -> str:
        return self.name


Location: TypeAlias = Path | Url


def locate(given: object) -> Location:
    """Raises `LogError` for what is neither a file nor a place on PostgreSQL."""
    if isinstance(given, Url):
        return given
    literal = _text_of(given)
    if len(literal) > LONGEST or "\0" in literal:
        raise _refusal("is far too long, or holds a NUL")
    text = literal.strip().lstrip("\ufeff")
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1].strip()
    url = _as_url(text)
    if os.path.isfile(literal):  # whatever it looks like, it may hold tasks
        if url or PASSWORD.search(text):
            raise _refusal("looks like a connection string, yet a file has that name. Rename it")
        return Path(literal)
    return Url(url) if url else _as_path(text)


def _text_of(given: Any) -> str:
    if isinstance(given, str | bytes | os.PathLike):
        return os.fsdecode(given)
    if hasattr(given, "render_as_string"):  # SQLAlchemy's URL, whose `str` masks the password
        return str(given.render_as_string(hide_password=False))
    if hasattr(given, "scheme") and hasattr(given, "unicode_string"):  # pydantic's
        return str(given)
    raise _refusal(f"is of the type {type(given).__name__}, and not a str or a path")


def _as_url(text: str) -> str | None:
    if scheme := _POSTGRES.match(text):
        return f"postgresql:{text[scheme.end() :]}"
    if not _LIBPQ.match(text) or (_FILE_OF_A_KEY.fullmatch(text) and not PASSWORD.search(text)):
        return None
    pairs, end = [], 0
    while pair := _LIBPQ_PAIR.match(text, end):
        value, end = re.sub(r"\\(.)", r"\1", pair[2] or pair[3] or ""), pair.end()
        pairs.append(f"{pair[1].lower()}={quote(value, safe='', errors='replace')}")
    if end < len(text):
        raise _refusal("begins like libpq's host=... form, but is not all key=value or key='value'")
    return f"postgresql://?{'&'.join(pairs)}"


def _as_path(text: str) -> Path:
    if scheme := _SQLITE.match(text):
        text = text[scheme.end() :]
        if "?" in text:
            raise _refusal("is a SQLite URL with options, which Callboard sets itself")
        if scheme[1].lower() == "file":
            text = unquote(re.sub(r"^//(localhost)?(/(?=\w:)|(?=/))", "", text))
        elif text.startswith("///") or text == "//":  # as SQLAlchemy and Django read it
            text = text[3:]
        elif text.startswith("/") and not scheme[0].lower().startswith("jdbc"):
            raise _refusal("is unclear: write sqlite:///relative.db or sqlite:////absolute.db")
    if text.lower() in ("", ":memory:"):
        raise _refusal("names no file, and a log cannot be kept in memory")
    for pattern, cause in _NOT_A_FILE.items():
        if re.search(pattern, text, re.IGNORECASE):
            raise _refusal(cause)
    return Path(os.path.expanduser(text))


def _refusal(cause: str) -> LogError:
    return LogError(f"The log's location {cause}. {HOW}")
