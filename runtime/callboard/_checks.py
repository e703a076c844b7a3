"""The small arguments of the public API: durations, times, numbers and flags.

Each function raises `InvalidInput` for a value that is wrong, or that could be misread.
"""

import inspect
import math
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any, TypeAlias

from callboard_statemachine.state import CENTURY

from ._errors import InvalidInput, quoted

Duration: TypeAlias = float | timedelta
Timeout: TypeAlias = Duration | datetime | None  # of a question or a `receive`
Backoff: TypeAlias = Duration | Callable[[int, Any], Duration | None]

DAY = 86_400.0
YEAR = 365 * DAY

_TYPING = ("types", "typing", "typing_extensions")


def seconds(duration: Duration) -> float:
    """A duration in seconds. Raises `InvalidInput` unless it is between zero and a century."""
    if isinstance(duration, date) or is_timestamp(duration):
        raise InvalidInput(
            f"{quoted(duration)} looks like a date or a Unix timestamp, where a duration belongs."
            " Give the seconds from now, or a timedelta."
        )
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= CENTURY:
        raise InvalidInput(
            f"A duration is seconds or a timedelta, from zero to 100 years, not {quoted(duration)}."
        )
    return float(value)


def optional_seconds(duration: Duration | None) -> float | None:
    return None if duration is None else seconds(duration)


def wake_time(given: datetime | Duration, now: float) -> float:
    """When a sleep ends. One until a time that has passed, or for less than nothing, is over."""
    if isinstance(given, date):
        return max(_timestamp(given, "A wait", now), 0.0)
    return now + _or_no_time(given)


def _timestamp(given: date, what: str, now: float) -> float:
    if not isinstance(given, datetime) or given.utcoffset() is None:
        raise InvalidInput(
            f"{what} needs a datetime with a time zone, such as tzinfo=UTC, not {given}."
        )
    if given.timestamp() - now > CENTURY:
        raise InvalidInput(f"{what} cannot be for more than 100 years from now: {given}.")
    return given.timestamp()


def time_left(given: Timeout, now: float) -> float | None:
    """How long a question or a `receive` may wait. As for a sleep, a deadline may have passed."""
    if isinstance(given, date):
        return max(wake_time(given, now) - now, 0.0)
    return None if given is None else _or_no_time(given)


def _or_no_time(duration: Duration) -> float:
    length = duration.total_seconds() if isinstance(duration, timedelta) else duration
    return 0.0 if isinstance(length, int | float) and length < 0 else seconds(duration)


def checked_backoff(given: Backoff | None) -> Backoff | None:
    if callable(given) and inspect.iscoroutinefunction(given):
        raise InvalidInput("backoff is a duration or a plain function, not an async one.")
    return given if callable(given) else optional_seconds(given)


def pause_after(backoff: Backoff | None, tries: int, error: BaseException) -> float | None:
    """None for the default. What a function raises is only named, since its text may be private."""
    try:
        pause = backoff(tries, error) if callable(backoff) else backoff
    except Exception as fault:
        raise InvalidInput(
            f"The backoff function raised {type(fault).__name__}, after {type(error).__name__}."
        ) from fault
    try:
        return None if pause is None else _or_no_time(pause)
    except InvalidInput as wrong:
        raise InvalidInput(f"The backoff function returned no duration. {wrong}") from error


def is_timestamp(given: object) -> bool:
    """Whether a number is likelier a time since 2001, in seconds or finer units, than a duration.

    As a duration it would be over 31 years, and people write those as whole years.
    """
    if not (isinstance(given, int | float) and 10**9 < given < 10**19):
        return False
    return given > CENTURY or all(given % year for year in (YEAR, YEAR + DAY / 4))


def start_time(at: datetime | Duration, now: float) -> float:
    """The time that `at` stands for: an aware time, a timestamp, or a delay from `now`."""
    if isinstance(at, date):
        return max(_timestamp(at, "at", now), now)
    if not isinstance(at, int | float | timedelta):
        raise InvalidInput(f"at is an aware datetime, a timestamp or a delay, not {quoted(at)}.")
    if isinstance(at, timedelta) or not is_timestamp(at):
        return now + seconds(at)
    if not -YEAR < at - now < 10 * YEAR:  # so that a delay of decades never means "at once"
        raise InvalidInput(
            f"at={quoted(at)} is too far from now for a Unix timestamp in seconds. Is it in"
            " milliseconds? For a distant time give a datetime, or for a long delay a timedelta."
        )
    return max(float(at), now)


def whole(value: object, name: str, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        span = f"from {least} up" if most == math.inf else f"from {least} to {most}"
        raise InvalidInput(f"{name} is a whole number {span}, not {quoted(value)}.")
    return value


def check_text(**given: object) -> None:
    for name, value in given.items():
        if not isinstance(value, str | None):
            raise InvalidInput(f"{name} is a string, not {quoted(value)}.")


def check_type(given: object) -> None:
    """Refuses a value where a type belongs. Aliases and unions are types, but not callable."""
    if not (given is None or callable(given) or type(given).__module__ in _TYPING):
        raise InvalidInput(f"type is a type, such as bool or a dataclass, not {quoted(given)}.")


def flag(value: object, name: str) -> bool:
    """Refuses text above all: "false", as it comes from the environment, would count as true."""
    if not isinstance(value, int | None):
        raise InvalidInput(f"{name} is True or False, not {quoted(value)}.")
    return bool(value)
