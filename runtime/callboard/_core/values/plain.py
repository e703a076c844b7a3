"""Users' values on their way into the log: as JSON or as text, and within the limits."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import msgspec

from callboard_statemachine.events import NULL, Json

from ..config import Limits, exceeded
from ..errors import InvalidInput, LimitExceeded


def _dump(value: Any) -> Any:
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _dump_to_rebuild(value: Any) -> Any:
    """What a pydantic model dumps for others to read is not always what it reads itself."""
    if not hasattr(value, "model_validate_json"):
        return _dump(value)
    model = type(value)
    fields = itertools.chain.from_iterable(_levels(value.model_dump(round_trip=True)))
    if any(hasattr(field, "get_secret_value") for field in fields):
        raise TypeError(f"{model.__name__} holds a secret, of which only the mask would be kept")
    for by_alias in (True, False):
        dump = functools.partial(model.model_dump, mode="json", by_alias=by_alias, round_trip=True)
        with contextlib.suppress(ValueError):
            if dump(model.model_validate_json(_encode(dumped := dump(value)))) == dumped:
                return dumped
    raise TypeError(f"{model.__name__} does not read back the values that it writes")


_encode = msgspec.json.Encoder(enc_hook=_dump).encode
_encode_to_rebuild = msgspec.json.Encoder(enc_hook=_dump_to_rebuild).encode
from_json = msgspec.json.Decoder().decode


def canonical(data: Json) -> bytes:
    """The same for the same JSON. Python's own equality would take `true` for 1."""
    return msgspec.json.encode(from_json(data), order="sorted")


def to_json(value: object, what: str, limits: Limits, *, to_rebuild: bool = False) -> Json:
    """Encode a value. `what` names it in the error if it is not JSON or is past a limit.

    `to_rebuild` is for a value that a handler will get back as the type that it has now.
    """
    try:
        data = _encode_to_rebuild(value) if to_rebuild else _encode(value)
        if len(data) > limits.value_size:
            raise exceeded(limits, "value_size", f"{what} takes {len(data)} bytes")
        decoded = from_json(data)  # the log must never hold what it cannot read back
        if b"null" in data:  # which is how the encoder writes NaN and the infinities
            _refuse_non_finite(msgspec.to_builtins(value, enc_hook=_dump))
    except LimitExceeded:
        raise
    except RecursionError:
        raise exceeded(limits, "value_depth", f"{what} is nested too deeply") from None
    except Exception as error:  # a model's own serializer may raise anything
        raise InvalidInput(f"{what} cannot be written as JSON: {error}.") from None
    if data.count(b"[") + data.count(b"{") > limits.value_depth < _depth(decoded):
        raise exceeded(limits, "value_depth", f"{what} is nested too deeply")
    return Json(data)


def meta_to_json(meta: object, what: str, limits: Limits) -> Json:
    """Encode metadata, which is an object or nothing."""
    if meta is None:
        return NULL
    if not isinstance(meta, Mapping):
        raise InvalidInput(f"{what} must be a mapping, not {type(meta).__name__}.")
    return to_json(dict(meta), what, limits) if meta else NULL


def _levels(value: object) -> Iterator[list[object]]:
    """Yield all the values at each level of nesting, outermost first."""
    level = [value]
    while level:
        yield level
        level = [
            child
            for item in level
            if isinstance(item, dict | list | tuple)
            for child in (item.values() if isinstance(item, dict) else item)
        ]


def _refuse_non_finite(value: object) -> None:
    for level in _levels(value):
        for item in level:
            if isinstance(item, float) and not math.isfinite(item):
                raise ValueError(f"{item} has no JSON form")


def _depth(value: object) -> int:
    return sum(any(isinstance(item, dict | list) for item in level) for level in _levels(value))


def storable(text: str) -> str:
    """Text with its lone surrogates, such as those of a file name, written as escapes."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def to_message(text: object, what: str, limits: Limits) -> str:
    """Check text that is meant for a person."""
    if not isinstance(text, str):
        raise InvalidInput(f"{what} must be a string, not {type(text).__name__}.")
    if len(text) > limits.message_length:
        raise exceeded(limits, "message_length", f"{what} has {len(text)} characters")
    return storable(str(text))


def to_name(text: object, what: str, limits: Limits) -> str:
    """Check text that identifies something, and so must be stored exactly."""
    name = to_message(text, what, limits)
    if not name or name != text or "\0" in name:
        raise InvalidInput(f"{what} must be valid text and not empty; it is {text!r}.")
    return name
