"""Turning JSON into the type that an annotation names, with msgspec or with pydantic."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any

import msgspec

from callboard_statemachine.events import Json

Converter = Callable[[Json], Any]  # raises ValueError if the value does not fit


def hints_of(fn: Callable[..., Any]) -> dict[str, Any]:
    """The annotations of any callable. Raises NameError if one cannot be resolved."""
    while isinstance(fn, functools.partial):
        fn = fn.func
    if inspect.isclass(fn):
        return {"return": fn}
    target = fn if inspect.isroutine(fn) else type(fn).__call__
    return typing.get_type_hints(target, include_extras=True)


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
    if type(annotation).__module__.startswith(("pydantic", "annotated_types")):
        return True
    return any(needs_pydantic(each) for each in typing.get_args(annotation))


def _load_model(annotation: Any, value: Any) -> Any:
    if hasattr(annotation, "model_validate_json"):
        return annotation.model_validate_json(msgspec.json.encode(value))
    if annotation is object:
        return value
    raise TypeError(f"{getattr(annotation, '__name__', annotation)} cannot be made from JSON")


def converter(annotation: Any) -> Converter:
    try:
        return _cached_converter(annotation)
    except TypeError:  # the annotation cannot be hashed
        return _converter(annotation)


def _converter(annotation: Any) -> Converter:
    if needs_pydantic(annotation):
        from pydantic import TypeAdapter

        validate = TypeAdapter(annotation).validate_json
        return lambda data: validate(bytes(data))

    decode = msgspec.json.Decoder(annotation, dec_hook=_load_model).decode

    def convert(data: Json) -> Any:
        try:
            return decode(data)
        except msgspec.DecodeError as error:
            raise ValueError(str(error)) from None

    return convert


_cached_converter = functools.lru_cache(maxsize=1024, typed=True)(_converter)
