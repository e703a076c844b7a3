"""Reading the tracebacks that a log keeps, which are text as Python prints it."""

import itertools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import attrs

# A "divider" opens a traceback, or stands between two exceptions.
Role: TypeAlias = Literal["divider", "frame", "code", "message"]

_MARGIN = re.compile(r"(?: {2,}[|+](?: |$))?")  # of a member of an exception group
_DIVIDER = re.compile(
    r"(?:Exception Group )?Traceback \(most recent call last\):$| +\+-[-+ .\d]*$"
    r"|(?:The above exception was the direct cause|During handling of the above exception)"
)
_GROUP = re.compile(r" \(\d+ sub-exceptions?\)$")
_FRAME = re.compile(r'  File ".*", line \d+')
_CLASS = re.compile(r"(?:[\w<>]++\.)*+(\w++)(?=:|$)")
_LIBRARY = re.compile(r"-packages/|/lib/python|/Lib/|<frozen |callboard/_")
_CALLS_HANDLERS = re.compile(
    r"callboard/(?!_demo)(_|mcp/)|mcp/server/mcpserver/|-packages/outcome/"
)


class Line(NamedTuple):
    role: Role
    whole: str
    text: str  # without its margin


@attrs.frozen
class Frame:
    place: str
    code: str = ""


@attrs.frozen
class Raised:
    """One exception. `text` is its class, without `module`, and the first line of its message."""

    module: str  # with its last dot, or empty
    kind: str
    text: str
    frames: list[Frame]
    in_group: bool = False

    @property
    def only_wraps(self) -> bool:
        """Whether it is an exception group, or what the MCP SDK puts around a tool's exception."""
        is_group = self.in_group and _GROUP.search(self.text) is not None
        return is_group or (self.module.startswith("mcp.") and self.kind == "UnexpectedToolError")

    @property
    def origin(self) -> list[Frame]:
        """The line that raised it. If that is a library's, the user's own last line comes first."""
        own = [frame for frame in self.frames if not _is_in(_LIBRARY, frame.place)]
        return list(dict.fromkeys([*own[-1:], *self.frames[-1:]]))


def lines_of(traceback: str) -> Iterator[Line]:
    role: Role = "divider"
    for line in traceback.rstrip("\n").split("\n"):
        text = _MARGIN.sub("", line, count=1)
        if _DIVIDER.match(text):
            # A message may quote a traceback, as a remote call's does. That begins no exception.
            quoted = role == "message" and text.startswith("Traceback")
            role = "message" if quoted else "divider"
        elif role != "message" and _FRAME.match(text):
            role = "frame"
        elif role in ("frame", "code") and text.startswith(" "):
            role = "code"
        elif text or role != "divider":
            role = "message"
        yield Line(role, line, text)


def exceptions_in(traceback: str) -> list[Raised]:
    """In the order in which they are printed, so the last is the one that ended the task.

    One that only wraps others says nothing of the cause, and is left out.
    """
    found, frames, named = [], list[Frame](), False
    for role, whole, text in lines_of(traceback):
        if role == "divider":
            frames, named = [], False
        elif role == "frame":
            frames.append(Frame(text.strip()))
        elif role == "code" and not frames[-1].code:
            frames[-1] = Frame(frames[-1].place, text.strip())
        elif role == "message" and not named and (name := _CLASS.match(text)):
            named, start = True, name.start(1)
            found.append(Raised(text[:start], name[1], text[start:], frames, whole != text))
    return [each for each in found if not each.only_wraps] or found


def headline(traceback: str) -> str:
    """The line that names the last exception, or else the first line."""
    if found := exceptions_in(traceback):
        return found[-1].module + found[-1].text
    return traceback.partition("\n")[0]


def from_the_handler(traceback: str) -> str:
    """The traceback without the frames that only led to the handler, if others follow them."""
    kept: list[Line] = []
    for _, run in itertools.groupby(lines_of(traceback), lambda line: line.role == "divider"):
        lines = list(run)
        own = (
            number
            for number, line in enumerate(lines)
            if line.role == "frame" and not _is_in(_CALLS_HANDLERS, line.text)
        )
        kept += lines[next(own, 0) :]
    return "".join(f"{line.whole}\n" for line in kept)


def _is_in(folders: re.Pattern[str], place: str) -> bool:
    return folders.search(place.replace("\\", "/")) is not None
