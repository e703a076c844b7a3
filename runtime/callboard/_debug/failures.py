"""Why a task failed, read from its last event: the exception, and the line that raised it."""

import itertools
import re

import attrs
import msgspec

from callboard_statemachine import events as e
from callboard_statemachine.effects import INTERNAL_ERROR

from .timeline import clip
from .tracebacks import Raised, exceptions_in, lines_of

WIDEST_LINE = 500
MESSAGE_LINES = 6
TOOL_ERROR = "Tool error"

# What differs from task to task: a URL, an address, or a word with a digit that is no error code.
_VARIES = re.compile(
    r"(?i)\b(?P<code>(?:http|status|code|errno|error|sqlstate)\W{1,3}\d{1,5})\b"
    r"|\w+://\S+|[\w.+-]+@[\w.-]+|[\w-]*\d(?:[.,:]?[\w-])*"
)


@attrs.frozen
class Failure:
    """`cause` is an exception's class, or a reason like `timeout`.

    `chain` has the exception that ended the task first, and then those that led to it.
    """

    cause: str
    text: str
    chain: list[Raised] = attrs.Factory(list)

    @property
    def message(self) -> str:
        return "" if self.text == self.cause else self.text.removeprefix(f"{self.cause}: ")

    @property
    def group(self) -> str:
        """What failures that belong together share: the cause, and the message less its ids."""
        return f"{self.cause}: {_pattern(self.message[:500])[:120]}".strip()

    def is_of(self, cause: str) -> bool:
        """Whether that is its group, or its cause with any message."""
        return cause in (self.cause, self.group)


def _pattern(message: str) -> str:
    first_line = " ".join(message.partition("\n")[0].split())
    return _VARIES.sub(lambda found: found["code"] or "#", first_line)


def raised_in(traceback: str | None) -> list[Raised]:
    """The last exception first."""
    return [*map(_clipped, exceptions_in(traceback or ""))][::-1]


def failure_of(event: e.Event) -> Failure | None:
    """Of a task that failed, or of a tool that completed with an `isError` result."""
    if isinstance(event, e.Completed) and b'"isError":true' in bytes(event.result):
        match msgspec.json.decode(event.result):
            case {"isError": True, "content": list(blocks)}:
                texts = (each.get("text") for each in blocks if isinstance(each, dict))
                text = " ".join(each for each in texts if isinstance(each, str))
                text = re.sub(r"^Error executing tool \S+: ", "", text)  # the SDK's own words
                return Failure(TOOL_ERROR, f"{TOOL_ERROR}: {clip(text, 2000)}")
    if not isinstance(event, e.Failed):
        return None
    error, chain = event.error, raised_in(event.traceback)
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
