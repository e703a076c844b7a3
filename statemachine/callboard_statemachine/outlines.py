"""Events with their large values left out, so that knowing a task's state does not cost them.

In an **outline**, a stub stands for each large result of a step, message or piece of output. The
fold takes an outline as it takes the event, and whoever needs the value reads it by its stub.
"""

import hashlib
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from . import events as e
from .events import Json, Record

LARGE = 2**16  # bytes of JSON

_MAY_BE_LARGE = frozenset({e.StepRecorded, e.Sent, e.Emitted, e.Inherited})
_STUB = b'{ "left out" :'  # no encoder writes these spaces, so no user's value begins like this


class Stub(NamedTuple):
    seq: int  # of the event that has the value
    place: int  # among that event's large values
    size: int
    digest: bytes  # of a message with a key, which is compared with its repeats


def stub_of(value: Json) -> Stub | None:
    """None if it is a value itself."""
    if len(value) < len(_STUB) or (text := memoryview(value))[: len(_STUB)] != _STUB:
        return None
    return msgspec.json.decode(text[len(_STUB) : -1], type=Stub)


def respaced(value: Json) -> Json:
    """A stub again, if it was one before it was written out as ordinary JSON."""
    match len(value) < 200 and msgspec.json.decode(value):
        case {"left out": [int(), int(), int(size), str()] as stub} if size > LARGE:
            return Json(b"%b%b}" % (_STUB, e.encode(stub)))
    return value


def size(value: Json) -> int:
    return stub.size if (stub := stub_of(value)) else len(value)


def digest(value: Json) -> bytes:
    if stub := stub_of(value):
        return stub.digest
    return hashlib.blake2b(value, digest_size=16).digest()


def outline(record: Record) -> Record:
    """The record itself, if it has no large value."""
    if not large_values(record.event):
        return record
    places = itertools.count()

    def leave_out(value: Json, keyed: bool) -> Json:
        if len(value) <= LARGE:
            return value
        stub = Stub(record.seq, next(places), len(value), digest(value) if keyed else b"")
        return Json(b"%b%b}" % (_STUB, e.encode(stub)))

    # Through JSON, since the values that stay may be views, which would keep all of its bytes.
    return replace(record, event=e.decode(e.encode(_map(record.event, leave_out))))


def large_values(event: e.Event) -> list[Json]:
    # Every event passes here, and `match` would take four times as long.
    if type(event) not in _MAY_BE_LARGE:
        return []
    if type(event) is e.StepRecorded:
        return [event.result] if len(event.result) > LARGE else []
    if type(event) is e.Sent:
        return [event.value] if len(event.value) > LARGE else []
    if type(event) is e.Emitted:
        return [value for value in event.values if len(value) > LARGE]
    if type(event) is e.Inherited:
        return [value for each in event.events for value in large_values(each.event)]
    return []


def _map(event: Any, change: Callable[[Json, bool], Json]) -> Any:
    match event:
        case e.StepRecorded():
            return replace(event, result=change(event.result, False))
        case e.Sent():
            return replace(event, value=change(event.value, event.key is not None))
        case e.Emitted():
            return replace(event, values=tuple(change(value, False) for value in event.values))
        case e.Inherited(earlier):
            return e.Inherited(tuple(replace(x, event=_map(x.event, change)) for x in earlier))
    return event
