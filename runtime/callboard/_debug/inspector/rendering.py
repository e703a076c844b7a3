"""The templates' environment, and how they show times, JSON and users' text."""

import functools
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import jinja2
import msgspec

from callboard_statemachine.events import encode

from ..._text import escaped
from ..failures import shortened
from ..timeline import clip, duration, holder_name, short_id
from ..traffic import LONGEST_OUTPUT
from ..turns import without_call_ids

LONGEST_VALUE = 20_000  # characters

_JSON_TOKEN = re.compile(
    r'(?P<key>"(?:[^"\\]|\\.)*+"(?=:))|(?P<string>"(?:[^"\\]|\\.)*+"?)'
    r'|(?P<literal>[\w.+-]+)|(?P<plain>[^"\w.+-]+)'
)


@functools.cache
def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_spelled_out,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(LONGEST_VALUE=LONGEST_VALUE, LONGEST_OUTPUT=LONGEST_OUTPUT)
    templates.filters.update(
        clip=clip,
        duration=duration,
        holder_name=holder_name,
        indented=_indented,
        local_time=_local_time,
        short_id=short_id,
        shortened=shortened,
        thousands="{:,}".format,
        tokens=_tokens,
        without_call_ids=without_call_ids,
    )
    return templates


def _spelled_out(value: object) -> object:
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    return escaped(value, keep="\t\n")


def _local_time(
    timestamp: float, form: str = "%Y-%m-%d %H:%M:%S %Z", zone: str | None = None
) -> str:
    try:
        moment = datetime.fromtimestamp(timestamp, UTC)
        return moment.astimezone(ZoneInfo(zone) if zone else None).strftime(form)
    except (OverflowError, OSError, ValueError, KeyError):
        return f"{timestamp:g}"


def _indented(value: object) -> str:
    return msgspec.json.format(encode(value)).decode(errors="replace")


def _tokens(json: str) -> Iterator[tuple[str | None, str]]:
    """JSON text, which may be cut short, as pairs of a kind and its text."""
    return ((token.lastgroup, token[0]) for token in _JSON_TOKEN.finditer(json))
