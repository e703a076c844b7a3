"""From a row of the table `events` to its record, so that all readers agree on what is damaged."""

import msgspec

from callboard_statemachine.events import Record, decode

# Text is fetched as bytes, or one row of bad UTF-8 would fail the whole query.
COLUMNS = "seq, at, CAST(by AS BLOB), CAST(data AS BLOB)"

_YEAR_9999 = 253_370_764_800


def record_of(task: str, seq: int, at: float, by: bytes, data: bytes) -> Record:
    """Takes the task and its `COLUMNS`. Raises `ValueError` if they are not an event."""
    if not isinstance(seq, int):
        raise ValueError(f"{seq!r} is not an event's number")
    if not (isinstance(at, float) and 0 <= at < _YEAR_9999):
        raise ValueError(f"{at!r} is not a time")
    data.decode()  # msgspec does not look at the text inside users' values
    try:
        return Record(task, seq, at, by.decode(), decode(data))
    except msgspec.DecodeError as error:  # which older releases do not derive from ValueError
        raise ValueError(error) from error
