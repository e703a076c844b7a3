"""Text on its way into the log or into an error's message."""

from typing import Any

from .._config import Limits
from .._errors import InvalidInput, LimitExceeded, quoted


def too_much(what: str, limits: Limits, name: str = "value_size") -> LimitExceeded:
    return LimitExceeded(f"{what}: the limit is {getattr(limits, name)} (Limits.{name}).")


def brief(text: object, length: int = 300) -> str:
    """The two ends of a message that may quote a user's value."""
    said = str(text)
    return said if len(said) <= length else f"{said[: length // 2]}…{said[-length // 2 :]}"


def errors_of(error: Any) -> list[Any]:
    """The entries of pydantic's `ValidationError`, without their input, which may be secret."""
    if (count := error.error_count()) > 10_000:  # it lists all or none, and that holds the loop
        return [{"type": "too_many", "loc": (), "msg": f"{count} parts are invalid"}]
    return list(error.errors(include_url=False, include_context=False, include_input=False))


def problems_in(error: Any) -> str:
    """What pydantic's `ValidationError` says, in a few words."""
    found = errors_of(error)
    reasons = [brief(": ".join([*map(str, each["loc"]), each["msg"]]), 200) for each in found[:5]]
    return "; ".join(reasons) + f"; and {len(found) - 5} more" * (len(found) > 5)


def storable(text: str) -> str:
    """Text with its lone surrogates, such as those of a file name, written as escapes."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def to_message(text: object, what: str, limits: Limits) -> str:
    """Check text that is meant for a person."""
    if not isinstance(text, str):
        raise InvalidInput(f"{what} must be a string, not {type(text).__name__}.")
    if len(text) > limits.message_length:
        raise too_much(f"{what} has {len(text)} characters", limits, "message_length")
    return storable(str(text))


def to_name(text: object, what: str, limits: Limits) -> str:
    """Check text that identifies something, and so must be stored exactly."""
    name = to_message(text, what, limits)
    if not name or name != text or "\0" in name:
        raise InvalidInput(f"{what} must be valid text and not empty; it is {quoted(text)}.")
    return name
