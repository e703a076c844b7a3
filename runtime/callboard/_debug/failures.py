"""Why a task failed, read from its last event: the exception, and the line that raised it."""

import itertools
import re
from collections.abc import Iterator
from typing import Literal, TypeAlias

import attrs
import msgspec

from callboard_statemachine import events as e
from callboard_statemachine.effects import INTERNAL_ERROR

from .timeline import clip

WIDEST_LINE = 500
MESSAGE_LINES = 6

_Role: TypeAlias = Literal["seam", "frame", "code", "message"]

_MARGIN = re.compile(r"(?: {2,}[|+](?: |$))?")  # of a member of an exception group
_SEAM = re.compile(
    r"(?:Exception Group )?Traceback \(most recent call last\):$| +\+-[-+ .\d]*$"
    r"|(?:The above exception was the direct cause|During handling of the above exception)"
)
_FRAME = re.compile(r'  File ".*", line \d+')
_CLASS = re.compile(r"(?:[\w<>]++\.)*+(\w++)(?=:|$)")
_LIBRARY = re.compile(r"-packages[/\\]|[/\\]lib[/\\]python|[/\\]Lib[/\\]|<frozen |callboard[/\\]_")


@attrs.frozen
class Frame:
    place: str
    code: str = ""


@attrs.frozen
class Raised:
    """One exception of a traceback. `text` is its class and the first line of its message."""

    kind: str
    text: str
    frames: list[Frame]

    @property
    def origin(self) -> list[Frame]:
        """The line that raised it. If that is a library's, the user's own last line comes first."""
        own = [frame for frame in self.frames if not _LIBRARY.search(frame.place)]
        return list(dict.fromkeys([*own[-1:], *self.frames[-1:]]))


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
    error, chain = event.error, list(_exceptions(event.traceback or ""))[::-1]
    match msgspec.json.decode(error.data):
        case {"reason": str(reason)} if error.code == INTERNAL_ERROR:
            return Failure(clip(reason), error.message, chain)
    if not chain:
        return Failure("unknown", error.message)
    last = chain[0]
    stated = last.text == clip(f"{last.kind}: {error.message}".partition("\n")[0], WIDEST_LINE)
    return Failure(last.kind, error.message if stated else last.text, chain)


def shortened(traceback: str) -> str:
    """The traceback with only the start of each message, which would push the frames from view."""
    kept = []
    for role, run in itertools.groupby(_lines(traceback), key=lambda each: each[0]):
        lines = [clip(line, WIDEST_LINE) for _, line, _ in run]
        if role == "message" and (more := len(lines) - MESSAGE_LINES) > 2:
            lines[MESSAGE_LINES:] = [f"... and {more:,} more lines", ""]
        kept += lines
    return "\n".join(kept)


def _exceptions(traceback: str) -> Iterator[Raised]:
    frames: list[Frame] = []
    named = False
    for role, _, text in _lines(traceback):
        if role == "seam":
            frames, named = [], False
        elif role == "frame":
            frames.append(Frame(text.strip()))
        elif role == "code" and not frames[-1].code:
            frames[-1] = Frame(frames[-1].place, text.strip())
        elif role == "message" and not named and (found := _CLASS.match(text)):
            named = True
            yield Raised(clip(found[1]), clip(text[found.start(1) :], WIDEST_LINE), frames)


def _lines(traceback: str) -> Iterator[tuple[_Role, str, str]]:
    """Each line's role, the line, and the line without its margin."""
    role: _Role = "seam"
    for line in traceback.rstrip("\n").split("\n"):
        text = _MARGIN.sub("", line, count=1)
        if _SEAM.match(text):
            # A message may quote a traceback, as a remote call's does. That begins no exception.
            quoted = role == "message" and text.startswith("Traceback")
            role = "message" if quoted else "seam"
        elif role != "message" and _FRAME.match(text):
            role = "frame"
        elif role in ("frame", "code") and text.startswith(" "):
            role = "code"
        elif text or role != "seam":
            role = "message"
        yield role, line, text
