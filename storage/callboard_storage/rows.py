"""The rows that both stores keep for an event and for a task, and from a row back to its event."""

import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast, get_args

import msgspec

from callboard_statemachine.events import Continued, Event, Record, Sent, decode, encode
from callboard_statemachine.outlines import large_values, outline, stub_of
from callboard_statemachine.state import State

from .errors import damaged
from .store import Key

WAITING = ""  # the holder of a task that waits its turn or its time, which keeps it out of scans
UNCANCELLED = "expires_at IS NULL AND cancelling = 0"  # a live task that has heard of no cancel
# The table of events, in which each that has an outline is replaced by it. `coalesce` does not read
# what it does not need.
OUTLINED = """(
    SELECT task, seq, at, by, coalesce(outlines.data, events.data) AS data,
        coalesce(outlines.checksum, events.checksum) AS checksum
    FROM events LEFT JOIN outlines USING (task, seq)
) AS outlined"""
INDEX_COLUMNS = (
    *("id", "name", "owner", "parent", "key", "created_at", "updated_at"),
    *("seq", "status", "holder", "cancelling", "due_at", "expires_at", "key_parent", "replaces"),
)

_pack = struct.Struct(">qd").pack
_KINDS = {cls: cls.kind() for cls in get_args(Event)}
YEAR_9999 = 253_370_764_800


def checksum_of(task: str, seq: int, at: float, by: bytes, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(task.encode() + _pack(seq, at) + by))


def row_of(record: Record) -> tuple[str, int, float, str, str, bytes, int]:
    """The columns from `task` to `checksum`."""
    task, seq, at, by, event = record.task, record.seq, record.at, record.by, record.event
    checksum = checksum_of(task, seq, at, by.encode(), data := encode(event))
    return task, seq, at, by, _KINDS[type(event)], data, checksum


def outline_rows(records: Iterable[Record]) -> list[tuple[str, int, bytes, int]]:
    """Their rows in `outlines`. Only an event with a large value has one."""
    rows = [row_of(outline(record)) for record in records if large_values(record.event)]
    return [(task, seq, data, checksum) for task, seq, *_, data, checksum in rows]


def round_rows(records: Iterable[Record]) -> list[tuple[str, int, float, float | None]]:
    """Their rows in `rounds`, which has one for each `Continued` that may have events before it.

    Those go when it expires. It never does if it has a stub, whose value is in one of them.
    """
    rows = []
    for record in records:
        if type(event := record.event) is Continued:
            needs_them = any(stub_of(cast(Sent, each.event).value) for each in event.unread)
            expires_at = None if needs_them else record.at + event.spec.ttl
            rows.append((record.task, record.seq, record.at, expires_at))
    return rows


def record_of(
    task: str, seq: int, at: float, by: bytes, data: bytes, checksum: int | None = None
) -> Record:
    """Raises `ValueError` if these are no event."""
    if not isinstance(seq, int):
        raise ValueError(f"{seq!r} is not an event's number")
    if not (isinstance(at, float) and 0 <= at < YEAR_9999):
        raise ValueError(f"{at!r} is not a time")
    if checksum is not None and checksum != checksum_of(task, seq, at, by, data):
        raise ValueError("its checksum does not match")
    data.decode()  # msgspec does not look at the text inside users' values
    try:
        return Record(task, seq, at, by.decode(), decode(data))
    except msgspec.DecodeError as error:  # which older releases do not derive from ValueError
        raise ValueError(error) from error


def sound_record(log: Path | str, task: str, seq: int, *columns: Any) -> Record:
    """Like `record_of`, but it raises `LogDamaged`."""
    try:
        return record_of(task, seq, *columns)
    except ValueError as error:
        raise damaged(log, f"event {seq} is unreadable ({error})", task) from error


def key_of(state: State) -> Key | None:
    spec = state.spec
    if spec.key is None and spec.replaces is None:
        return None
    return Key(spec.owner, spec.name, spec.parent, spec.key, spec.replaces)


def queued_row(state: State) -> tuple[object, ...] | None:
    """The task's row in `queued`, which it has while it waits its turn or counts in its queue."""
    spec = state.spec
    if spec.queue is None or not state.live or state.waiting in ("earlier", "time"):
        return None
    return state.id, spec.queue, spec.name, spec.priority, spec.group, int(state.admitted)


def index_row(state: State) -> tuple[object, ...]:
    """The task's row in `tasks`, which holds nothing that its events do not."""
    spec = state.spec
    return (
        state.id,
        spec.name,
        spec.owner,
        state.parent,
        spec.key,
        state.created_at,
        state.updated_at,
        state.seq,
        str(state.status),
        # One that waits for earlier tasks is unheld, so that every look for work finds it.
        WAITING if state.waiting in ("time", "turn") and state.live else state.holder,
        int(state.cancelling),
        state.due_at,
        state.expires_at,
        key_of(state) and spec.parent,  # a key stays with the first parent, even after an adoption
        spec.replaces,
    )
