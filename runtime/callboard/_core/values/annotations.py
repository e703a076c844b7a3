"""Turning JSON into the type that an annotation names, with msgspec or with pydantic."""

import functools
import inspect
import typing
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import is_dataclass
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import msgspec

from callboard_statemachine.events import Json

Converter = Callable[[Json], Any]  # raises ValueError if the value does not fit


def hint_of(fn: Callable[..., Any], name: str) -> Any:
    """One annotation of any callable, or None. Raises NameError if it cannot be resolved.

    The others are left alone, as they may name types that were imported only for type checkers.
    """
    while isinstance(fn, functools.partial):
        fn = fn.func
    if inspect.isclass(fn):
        return fn if name == "return" else None
    target = fn if inspect.isroutine(fn) else type(fn).__call__
    written = getattr(target, "__annotations__", {})
    if name not in written:
        return None
    only = SimpleNamespace(__annotations__={name: written[name]})
    scope = getattr(inspect.unwrap(target), "__globals__", {})
    return typing.get_type_hints(only, scope, include_extras=True)[name]


def awaited(annotation: Any) -> Any:
    """What is left of a return annotation once the value has been awaited."""
    if typing.get_origin(annotation) in (Awaitable, Coroutine):
        return (typing.get_args(annotation) or [Any])[-1]
    return annotation


def is_async(fn: Callable[..., Any]) -> bool:
    while isinstance(fn, functools.partial):
        fn = fn.func
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def mentions(annotation: Any, cls: type) -> bool:
    """Whether an annotation is `cls`, or something like `cls | None`."""
    return annotation is cls or any(each is cls for each in typing.get_args(annotation))


def needs_pydantic(annotation: Any) -> bool:
    if hasattr(annotation, "__get_pydantic_core_schema__") or hasattr(
        annotation, "__pydantic_fields__"
    ):
        return True
    if _is_pydantics(annotation) or _has_constraints(annotation, set()):
        return True
    return any(needs_pydantic(each) for each in typing.get_args(annotation))


def _is_pydantics(annotation: Any) -> bool:
    return type(annotation).__module__.startswith(("pydantic", "annotated_types"))


def _has_constraints(annotation: Any, seen: set[int]) -> bool:
    """Whether an alias or a field hides one of pydantic's constraints, which msgspec would skip."""
    if not inspect.isclass(annotation) and _is_pydantics(annotation):
        return True
    inner = [*typing.get_args(annotation)]
    named = typing.get_origin(annotation) or annotation
    if id(named) not in seen:
        seen.add(id(named))
        if type(named).__name__ == "TypeAliasType":
            inner.append(named.__value__)
        elif inspect.isclass(named) and (is_dataclass(named) or hasattr(named, "__total__")):
            inner += typing.get_type_hints(named, include_extras=True).values()
    return any(_has_constraints(each, seen) for each in inner)


def _load(annotation: Any, value: Any) -> Any:
    if hasattr(annotation, "model_validate_json"):
        return annotation.model_validate_json(msgspec.json.encode(value))
    if inspect.isclass(annotation) and issubclass(annotation, PurePath):
        return annotation(value)
    if annotation is object:
        return value
    raise TypeError(f"{getattr(annotation, '__name__', annotation)} cannot be made from JSON")


def converter(annotation: Any) -> Converter:
    """Raises TypeError if no JSON could ever be turned into this type."""
    try:
        return _cached_converter(annotation)
    except TypeError:  # the annotation cannot be hashed
        return _converter(annotation)


def _converter(annotation: Any) -> Converter:
    if needs_pydantic(annotation):
        return _pydantic_converter(annotation)
    try:
        decode = msgspec.json.Decoder(annotation, dec_hook=_load).decode
    except TypeError:  # such as a union of dataclasses, which pydantic can tell apart
        return _pydantic_converter(annotation)

    def convert(data: Json) -> Any:
        try:
            return decode(data)
        except msgspec.DecodeError as error:
            raise ValueError(str(error)) from None

    return convert


def _pydantic_converter(annotation: Any) -> Converter:
    from pydantic import PydanticUserError, TypeAdapter

    try:
        validate = TypeAdapter(annotation).validate_json
    except PydanticUserError:
        raise TypeError(f"{annotation!r} cannot be made from JSON") from None
    return lambda data: validate(bytes(data))


_cached_converter = functools.lru_cache(maxsize=1024, typed=True)(_converter)
