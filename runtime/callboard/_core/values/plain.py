"""Users' values on their way into the log: as JSON or as text, and within the limits."""

import contextlib
import functools
import inspect
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

import attrs
import msgspec

from callboard_statemachine.events import NULL, Json

from ..config import Limits, exceeded
from ..errors import InvalidInput, LimitExceeded
from .annotations import adapter, brief, validated
from .records import (
    VIEWS,
    fields_of,
    is_excluded,
    is_model,
    is_record,
    is_secret,
    keys_of,
    same,
    within,
)
from .sizes import measure


def _dump(value: Any) -> Any:
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError("it is a coroutine, so an await is missing")
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "model_dump"):
        try:
            return value.model_dump(mode="json", by_alias=True, **_quietly(value))
        except ValueError:
            if not is_model(type(value)):
                raise
            return _dump_model(value, _fields_beyond_pydantic(value))
    if isinstance(value, deque):
        return list(value)
    for scalar, exact in _SCALARS.items():
        if isinstance(value, scalar):
            return exact(value)
    if _is_key(value):
        raise TypeError(
            f"{'None' if value is None else type(value).__name__} as a key has no JSON form"
        )
    with contextlib.suppress(TypeError, ValueError):  # such as a URL or an IP address
        if (dumped := adapter(type(value)).dump_python(value, mode="json")) is not value:
            return dumped
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _is_key(value: object) -> bool:
    """msgspec writes these itself, unless one is a key."""
    is_native = is_record(type(value)) and not is_model(type(value))
    return value is None or is_native or isinstance(value, tuple | frozenset | dict)


def _quietly(model: object) -> dict[str, Any]:
    """pydantic warns of a field that has another type by quoting it, and it may be secret."""
    return {"warnings": False} if is_model(type(model)) else {}


def _dump_result(value: Any) -> Any:
    """A step has had its effect, so what JSON can come near is recorded, and not refused."""
    if _is_key(value):
        return str(value)
    if isinstance(value, range):
        return list(value) if len(value[:10_001]) <= 10_000 else str(value)
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, VIEWS) else _dump_to_rebuild(value)


def _dump_to_rebuild(value: Any) -> Any:
    """What a pydantic model dumps for others to read is not always what it reads itself."""
    if is_secret(value):
        return value.get_secret_value()
    if not is_model(type(value)):
        return _dump(value)
    read = functools.partial(validated, value.model_validate_json)
    apart = _fields_beyond_pydantic(value)
    if apart:
        with contextlib.suppress(ValueError):  # it may have serializers of its own for these
            dumped = _dump_model(value, {}, round_trip=True)
            if same(read(_encode(dumped)), value):
                return dumped
        apart = msgspec.to_builtins(apart, enc_hook=_dump_to_rebuild)
    for by_alias in (True, False):
        dump = functools.partial(_dump_model, apart=apart, by_alias=by_alias, round_trip=True)
        dumped = dump(value)
        with contextlib.suppress(ValueError):
            if dump(read(_encode(dumped))) == dumped:
                return dumped
    return _dump_model(value, apart, round_trip=True)


def _dump_model(model: Any, apart: dict[str, Any], by_alias: bool = True, **options: Any) -> Any:
    """The fields in `apart` are put in as they are."""
    if "root" in apart and model.__pydantic_root_model__:
        return apart["root"]
    options |= {"by_alias": by_alias, "exclude": set(apart) or None, "warnings": False}
    dumped = model.model_dump(mode="json", **options)
    for name, field in apart.items():
        dumped[keys_of(type(model), name)[0] if by_alias else name] = field
    return dumped


def _fields_beyond_pydantic(model: Any) -> dict[str, Any]:
    """It masks secrets, and refuses bytes that are not text, attrs classes and Structs."""
    return {
        name: field
        for name, field in fields_of(model).items()
        if not (name.startswith("_") or is_excluded(type(model), name))
        and any(map(_is_beyond_pydantic, within(field)))
    }


def _is_beyond_pydantic(value: object) -> bool:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="ignore").encode() != value
    return is_secret(value) or attrs.has(type(value)) or isinstance(value, msgspec.Struct)


_SCALARS: dict[type, Any] = {str: str.__str__, int: int.__int__, float: float.__float__}
_encode = msgspec.json.Encoder(enc_hook=_dump).encode
from_json = msgspec.json.Decoder().decode


def plain(value: object) -> Any:
    """A value as JSON's own lists, objects and scalars, with its secrets in the clear."""
    return from_json(msgspec.json.encode(value, enc_hook=_dump_result))


def canonical(data: Json) -> bytes:
    """The same for the same JSON. Python's own equality would take `true` for 1."""
    return msgspec.json.encode(from_json(data), order="sorted")


def as_shown(value: object, what: str, limits: Limits) -> Json:
    """The JSON of a value for anyone to read, with masks for its secrets."""
    return _to_json(value, what, limits, _dump)


def encode(value: object, what: str, limits: Limits, *, of_step: bool = False) -> Json:
    """The JSON of a value that is stored with its `Types`, which say what JSON cannot."""
    return _to_json(value, what, limits, _dump_result if of_step else _dump_to_rebuild)


def _to_json(value: object, what: str, limits: Limits, dump: Callable[[Any], Any]) -> Json:
    try:
        if type(value) not in (int, float, bool, type(None)):
            measure(value, what, limits)
        data = msgspec.json.encode(value, enc_hook=dump)
        if len(data) > limits.value_size:
            raise exceeded(limits, "value_size", f"{what} takes {len(data)} bytes")
        decoded = from_json(data)  # the log must never hold what it cannot read back
        if dump is not _dump_result and b"null" in data:  # as NaN and the infinities are written
            _refuse_non_finite(msgspec.to_builtins(value, enc_hook=dump))
    except LimitExceeded:
        raise
    except RecursionError:
        raise exceeded(limits, "value_depth", f"{what} is nested too deeply") from None
    except Exception as error:  # a model's own serializer may raise anything
        raise InvalidInput(f"{what} cannot be written as JSON: {brief(error)}.") from None
    if data.count(b"[") + data.count(b"{") > limits.value_depth < _depth(decoded):
        raise exceeded(limits, "value_depth", f"{what} is nested too deeply")
    return Json(data)


def meta_to_json(meta: object, what: str, limits: Limits) -> Json:
    """Encode metadata, which is an object or nothing."""
    if meta is None:
        return NULL
    if not isinstance(meta, Mapping):
        raise InvalidInput(f"{what} must be a mapping, not {type(meta).__name__}.")
    return as_shown(dict(meta), what, limits) if meta else NULL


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
        raise InvalidInput(f"{what} must be valid text and not empty; it is {brief(repr(text))}.")
    return name
