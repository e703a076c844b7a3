"""Why a task failed, read from its last event: the exception, and the line that raised it."""

import itertools

import attrs
import msgspec

from callboard_statemachine import events as e
from callboard_statemachine.effects import INTERNAL_ERROR

from .timeline import clip
from .tracebacks import Raised, exceptions_in, lines_of

WIDEST_LINE = 500
MESSAGE_LINES = 6


@attrs.frozen
class Failure:
    """Failures with one `cause` belong together: an exception's class, or a reason like `timeout`.

    `chain` has the exception that ended the task first, and then those that led to it.
    """

    cause: str
    text: str
    chain: list[Raised] = attrs.Factory(list)


def failure_of(event: e.Event) -> Failure | None:
    if not isinstance(event, e.Failed):
        return None
    error, chain = event.error, [*map(_clipped, exceptions_in(event.traceback or ""))][::-1]
    match msgspec.json.decode(error.data):
        case {"reason": str(reason)} if error.code == INTERNAL_ERROR:
            return Failure(clip(reason), error.message, chain)
    if not chain:
        return Failure("unknown", error.message)
    last = chain[0]
    stated = last.text == clip(f"{last.kind}: {error.message}".partition("\n")[0], WIDEST_LINE)
    return Failure(last.kind, error.message if stated else last.text, chain)


def _clipped(raised: Raised) -> Raised:
    return attrs.evolve(raised, kind=clip(raised.kind), text=clip(raised.text, WIDEST_LINE))


def shortened(traceback: str) -> str:
    """The traceback with only the start of each message, which would push the frames from view."""
    kept = []
    for role, run in itertools.groupby(lines_of(traceback), key=lambda line: line.role):
        lines = [clip(line.whole, WIDEST_LINE) for line in run]
        if role == "message" and (more := len(lines) - MESSAGE_LINES) > 2:
            lines[MESSAGE_LINES:] = [f"... and {more:,} more lines", ""]
        kept += lines
    return "\n".join(kept)
