"""From a row of the table `events` to its record, so that all readers agree on what is damaged."""

import struct
import zlib

import msgspec

from callboard_statemachine.events import Record, decode, encode

# Text is fetched as bytes, or one row of bad UTF-8 would fail the whole query.
COLUMNS = "seq, at, CAST(by AS BLOB), CAST(data AS BLOB)"

# The table with its `checksum`. Format 1 has no such column, and then the join supplies a NULL.
EVENTS = "events NATURAL LEFT JOIN (SELECT NULL AS checksum)"

_pack = struct.Struct(">qd").pack
_YEAR_9999 = 253_370_764_800


def checksum_of(task: str, seq: int, at: float, by: bytes, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(b"%b%b%b" % (task.encode(), _pack(seq, at), by)))


def row_of(record: Record) -> tuple[object, ...]:
    """The columns from `task` to `checksum`."""
    task, seq, at, by, data = record.task, record.seq, record.at, record.by, encode(record.event)
    checksum = checksum_of(task, seq, at, by.encode(), data)
    return task, seq, at, by, record.event.kind(), data, checksum


def record_of(
    task: str, seq: int, at: float, by: bytes, data: bytes, checksum: int | None = None
) -> Record:
    """Takes the task, its `COLUMNS` and its checksum. Raises `ValueError` if they are no event."""
    if not isinstance(seq, int):
        raise ValueError(f"{seq!r} is not an event's number")
    if not (isinstance(at, float) and 0 <= at < _YEAR_9999):
        raise ValueError(f"{at!r} is not a time")
    if checksum is not None and checksum != checksum_of(task, seq, at, by, data):
        raise ValueError("its checksum does not match")
    data.decode()  # msgspec does not look at the text inside users' values
    try:
        return Record(task, seq, at, by.decode(), decode(data))
    except msgspec.DecodeError as error:  # which older releases do not derive from ValueError
        raise ValueError(error) from error
