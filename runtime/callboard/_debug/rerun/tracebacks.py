"""Exceptions in a rerun: whether one is the recorded one, and where in the user's code it arose."""

import functools
import linecache
import re
import sysconfig
import traceback
from pathlib import Path
from types import FrameType, TracebackType

from ..tracebacks import headline, lines_of

_OWN_CODE = Path(__file__).parents[2]
_LIBRARIES = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]

_STEP_FRAME = re.compile(r'_core\S+(?:context|blocking)\.py", line \d+, in step$')
# The module of a class depends on how the program was started, and an address on luck.
_INCIDENTAL = re.compile(r"^[\w.<>]+\.(?=\w+(?::|$))|0x[0-9a-fA-F]{6,}")


def headline_of(error: BaseException) -> str:
    return headline("".join(traceback.format_exception(error)))


def is_same(error: BaseException, trace: str) -> bool:
    """Whether the type and the message are the recorded ones. Line numbers move with each edit."""
    return _INCIDENTAL.sub("", headline_of(error)) == _INCIDENTAL.sub("", headline(trace))


def ends_with(trace: str, exception: str) -> bool:
    """The same for `Class: message`, of which the log may have kept only the start."""
    start = _INCIDENTAL.sub("", exception.partition("\n")[0])[:200]
    return _INCIDENTAL.sub("", headline(trace))[:200].rstrip(": ") == start.rstrip(": ")


def came_from_a_step(trace: str) -> bool:
    """For a record by release 1.0, which has no event for that."""
    return any(line.role == "frame" and _STEP_FRAME.search(line.text) for line in lines_of(trace))


@functools.cache
def _rank(filename: str) -> int:
    """How likely it is that someone debugging their handler wants to stand in this file."""
    if Path(filename).is_relative_to(_OWN_CODE):
        return 0
    return (
        1 if filename.startswith("<") or any(map(Path(filename).is_relative_to, _LIBRARIES)) else 2
    )


def _ranked(error: BaseException) -> list[tuple[int, TracebackType]]:
    found, entry = [], error.__traceback__
    while entry is not None:
        found.append((_rank(entry.tb_frame.f_code.co_filename), entry))
        entry = entry.tb_next
    return found


def origin(error: BaseException) -> BaseException:
    """The exception that passed through the user's code: this one, or one that it wraps."""
    chain = [error]
    while True:
        last = chain[-1]
        inner = last.exceptions[0] if isinstance(last, BaseExceptionGroup) else last.__cause__
        if inner is None or inner in chain:
            break
        chain.append(inner)
    plain = [each for each in chain if not isinstance(each, BaseExceptionGroup)] or chain
    return max(plain, key=lambda each: max((rank for rank, _ in _ranked(each)), default=0))


def users_traceback(error: BaseException) -> TracebackType | None:
    """The traceback without the machinery that called the handler."""
    ranked = _ranked(error)
    return max(ranked, key=lambda each: each[0])[1] if ranked else None


def users_frame(error: BaseException) -> tuple[FrameType, int] | None:
    """The innermost frame of the user's code, and its line at the time of the exception."""
    rank, entry = max(reversed(_ranked(error)), key=lambda each: each[0], default=(0, None))
    return (entry.tb_frame, entry.tb_lineno) if rank and entry else None


def location(error: BaseException) -> str | None:
    if (found := users_frame(origin(error))) is None:
        return None
    code, line = found[0].f_code, found[1]
    text = linecache.getline(code.co_filename, line).strip()
    return f"{code.co_filename}:{line}, in {code.co_name}: {text}"
