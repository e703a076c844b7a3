"""The export file: one task as JSON Lines, an event to a line."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from callboard_statemachine.events import Continued, Event, Json, Record, Sent, decode, encode
from callboard_statemachine.outlines import respaced
from callboard_storage.errors import LogError
from callboard_storage.rows import YEAR_9999

_NOT_PRINTABLE_ASCII = re.compile(r"[^\n -~]+")
_LINE_END = re.compile(r"\r*\n|\r")
_FENCE = "```"  # around an export that was copied out of a bug report


class _Exported(msgspec.Struct, omit_defaults=True):
    task: str
    seq: int
    at: float
    by: str
    event: Json
    masked: bool = False


def ascii_json(text: bytes) -> str:
    """The same JSON in plain ASCII, which no terminal acts on and no code page changes."""
    return _NOT_PRINTABLE_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text.decode())


def lines_of(records: Iterable[Record], masked: Collection[int] = ()) -> Iterator[str]:
    """`masked` has the numbers of the events from which a secret has been taken."""
    for r in records:
        line = _Exported(r.task, r.seq, r.at, r.by, Json(encode(r.event)), r.seq in masked)
        yield ascii_json(msgspec.json.format(encode(line), indent=-1))


def read_export(path: Path) -> tuple[dict[str, list[Record]], dict[str, set[int]]]:
    """Each task's events in order, however the file was saved, and which of them are masked."""
    tasks: dict[str, dict[int, Record]] = {}
    masked: dict[str, set[int]] = {}
    for number, line in enumerate(_LINE_END.split(_text_of(path)), 1):
        # A byte order mark can start any line of files that were joined; Ctrl-Z ends a DOS file.
        line = line.strip().strip("\ufeff\x1a")
        if not line or line.startswith(_FENCE):
            continue
        if not tasks and not line.startswith("{"):
            raise _neither(path)
        try:
            record, is_masked = _record_of(line)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise LogError(
                f"{path}, line {number}, is not an event: {error}. Export the task again."
            ) from error
        if tasks.setdefault(record.task, {}).setdefault(record.seq, record) != record:
            raise LogError(
                f"{path}, line {number}, differs from an earlier line for event {record.seq}."
                " Export the task again."
            )
        if is_masked:
            masked.setdefault(record.task, set()).add(record.seq)
    if not tasks:
        raise _neither(path)
    return {task: [found[seq] for seq in sorted(found)] for task, found in tasks.items()}, masked


def _record_of(line: str) -> tuple[Record, bool]:
    # Through plain values, so that users' JSON is spelled as the log spelled it, byte for byte.
    parts = msgspec.json.decode(encode(msgspec.json.decode(line)), type=_Exported)
    record = Record(parts.task, parts.seq, parts.at, parts.by, _with_stubs(decode(parts.event)))
    if not (0 < record.seq < 2**63 and 0 <= record.at < YEAR_9999):
        raise ValueError("its number or its time is out of range")
    return record, parts.masked


def _with_stubs(event: Event) -> Event:
    """A round carries a large message over as a stub, which only its spaces tell from a value."""
    if not isinstance(event, Continued):
        return event
    unread = (
        replace(each, event=replace(sent, value=respaced(sent.value)))
        for each in event.unread
        if isinstance(sent := each.event, Sent)
    )
    return replace(event, unread=tuple(unread))


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            if b"{" not in file.peek():  # before reading what may be a huge file of another kind
                raise _neither(path)
            data = file.read()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise LogError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise LogError(
            f"{_neither(path)} It is not valid {error.encoding.upper()} at byte {error.start}."
            " If it was an export, save it as UTF-8, or export the task again."
        ) from error


def _neither(path: Path) -> LogError:
    return LogError(f"{path} is neither a Callboard log nor a file from `callboard export`.")
