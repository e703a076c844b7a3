"""Finding tasks by what no index holds: an argument, or the cause of a failure.

A search goes back through the list, and stops when it has enough or has read its share.
"""

import contextlib
import json
import re
import time
import unicodedata
from collections.abc import Callable, Iterator

import attrs
import msgspec

from callboard_statemachine.events import NULL, Json
from callboard_statemachine.state import Status
from callboard_storage.browsing import listing

from .._errors import InvalidInput
from .failures import TOOL_ERROR
from .sources import Filter, Listed, Source

DEPTH = 50_000  # tasks
SECONDS = 3.0  # for a log with large events, which are slower to go through
BATCH = 1000
LONGEST_TEXT = 1000


@attrs.frozen
class Found:
    """`last` is the oldest task that was looked at, if there are older ones."""

    tasks: list[Listed]
    looked: int
    last: Listed | None


def find(
    source: Source,
    which: Filter,
    *,
    text: str | None = None,
    cause: str | None = None,
    before: str | None = None,
    limit: int,
) -> Found:
    """Those of `which` that have `text` in their key or arguments, and failed of `cause`."""
    if text is None and cause is None:
        rows = source.listed(which, before, limit + 1)
        return Found(rows[:limit], len(rows[:limit]), rows[limit - 1] if rows[limit:] else None)
    wanted = None if text is None else _Wanted(text)
    if wanted is None:
        event = last_event(source, of_tools=is_of_tools(cause))
    else:
        event = listing.event_data(source.reader, listing.ROUNDS_FIRST_EVENT)

    def fits(task: Listed, key: str | None, data: bytes | None) -> bool:
        if wanted is not None:
            if not wanted.is_in(source, task, key, data):
                return False
            data = None
        return cause is None or (data != b"" and source.failure(task, data).is_of(cause))

    tasks, looked, last, deadline = list[Listed](), 0, None, time.monotonic() + SECONDS
    for task, key, data in _scan(source, which, before, event):
        if last and (len(tasks) == limit or looked == DEPTH or time.monotonic() > deadline):
            return Found(tasks, looked, last)
        if fits(task, key, data):
            tasks.append(task)
        looked, last = looked + 1, task
    return Found(tasks, looked, None)


def is_of_tools(cause: str | None) -> bool:
    return cause is not None and cause.partition(":")[0] == TOOL_ERROR


def status_with(cause: str) -> Status:
    return Status.COMPLETED if is_of_tools(cause) else Status.FAILED


def last_event(source: Source, *, of_tools: bool) -> str:
    like = '%"isError":true%' if of_tools else None
    return listing.event_data(source.reader, listing.LAST_EVENT, like)


def _scan(
    source: Source, which: Filter, before: str | None, event: str
) -> Iterator[tuple[Listed, str | None, bytes | None]]:
    while rows := listing.scan(source.reader, which, before, BATCH, event):
        yield from rows
        if len(rows) < BATCH:
            return
        before = rows[-1][0].id


class _Start(msgspec.Struct, gc=False):
    """As much of a `Created` or a `Continued` as a search needs."""

    arguments: Json = NULL
    spec: "_Start | None" = None


_read_start: Callable[[bytes], _Start] = msgspec.json.Decoder(_Start).decode


class _Wanted:
    """Text in any case, though 1042 is not in 10420. `NAME=VALUE` is whole, at any depth."""

    def __init__(self, text: str) -> None:
        if not (text := _folded(text).strip()) or len(text) > LONGEST_TEXT:
            raise InvalidInput(f"A search takes a text of 1 to {LONGEST_TEXT:,} characters.")
        before, after = r"(?<!\d)" * text[0].isdigit(), r"(?!\d)" * text[-1].isdigit()
        self._search = re.compile(before + re.escape(text) + after).search
        name, equals, value = text.partition("=")
        self._pair = (name.strip(), value.strip().strip("\"'")) if equals else None
        part = self._pair[1] if self._pair else text
        self._in_json = json.dumps(part, ensure_ascii=False)[1:-1]

    def is_in(self, source: Source, task: Listed, key: str | None, data: bytes | None) -> bool:
        """`data` rules most tasks out. What is left is read with its secrets masked."""
        in_key = key is not None and self._search(_folded(key))
        with contextlib.suppress(ValueError, msgspec.DecodeError):
            if data and not in_key:
                start = _read_start(data)
                if self._in_json not in _folded(str((start.spec or start).arguments, "utf-8")):
                    return False
        if (spec := source.spec(task.id)) is None:
            return False
        if in_key and not spec.unkeyed:
            return True
        return any(
            self._search(value) or (name, value) == self._pair
            for name, value in _values(msgspec.json.decode(spec.arguments))
        )


def _values(arguments: object) -> Iterator[tuple[str, str]]:
    """Each scalar as text, with the name that it stands under."""
    left = [("", arguments)]
    while left:
        match left.pop():
            case _, dict(fields):
                left += fields.items()
            case name, list(items):
                left += [(name, each) for each in items]
            case name, value:
                yield _folded(name), _folded(value if isinstance(value, str) else json.dumps(value))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
