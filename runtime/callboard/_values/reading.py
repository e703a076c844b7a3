"""JSON to the type that an annotation names: by pydantic if it has a say, and else by msgspec."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import PurePath
from typing import Any, get_args, get_origin

import msgspec

from callboard_statemachine.events import Json

from .annotations import cached, field_hints, is_typed_dict
from .text import brief, problems_in

Converter = Callable[[Json], Any]  # raises ValueError if the value does not fit

from_json = msgspec.json.Decoder().decode


def canonical(data: Json) -> bytes:
    """The same for the same JSON. Python's own equality would take `true` for 1."""
    return msgspec.json.encode(from_json(data), order="sorted")


@cached
def converter(annotation: Any) -> Converter:
    """Raises TypeError if no JSON could ever be turned into this type."""
    if needs_pydantic(annotation):
        return pydantic_converter(annotation)
    try:
        return _explaining(msgspec.json.Decoder(annotation, dec_hook=_read_other).decode)
    except TypeError:  # such as a union of dataclasses, which pydantic can tell apart
        return pydantic_converter(annotation)


def convert(annotation: Any, data: Any) -> Any:
    """Decoded JSON as a type. Raises ValueError or TypeError."""
    return converter(annotation)(Json(msgspec.json.encode(data)))


@cached
def pydantic_converter(annotation: Any) -> Converter:
    validate = adapter(annotation).validate_json
    return _explaining(lambda data: validate(bytes(data)))


@cached
def adapter(annotation: Any) -> Any:
    """pydantic's reader and writer for a type. Raises TypeError if it has none."""
    from pydantic import PydanticUserError, TypeAdapter  # slow to load, and often not needed

    try:
        return TypeAdapter(annotation)
    except PydanticUserError:
        name = annotation.__name__ if inspect.isclass(annotation) else repr(annotation)
        raise TypeError(f"{name} cannot be made from JSON") from None


def _explaining(read: Converter) -> Converter:
    def convert(data: Json) -> Any:
        try:
            return read(data)
        except Exception as error:  # a validator may raise anything
            said = problems_in(error) if hasattr(error, "from_exception_data") else brief(error)
        raise ValueError(said)

    return convert


def _read_other(cls: Any, data: Any) -> Any:
    """msgspec asks for each class that it does not know."""
    if inspect.isclass(cls) and issubclass(cls, PurePath):
        return cls(data)
    return data if cls is object else pydantic_converter(cls)(Json(msgspec.json.encode(data)))


def needs_pydantic(annotation: Any) -> bool:
    marks = ("__get_pydantic_core_schema__", "__pydantic_fields__")
    if any(hasattr(annotation, mark) for mark in marks) or _has_constraints(annotation, set()):
        return True
    return any(map(needs_pydantic, get_args(annotation)))


def _has_constraints(annotation: Any, seen: set[int]) -> bool:
    """Whether one of pydantic's constraints is anywhere in it, which msgspec would skip."""
    if type(annotation).__module__.startswith(("pydantic", "annotated_types")):
        return not inspect.isclass(annotation)
    inner, named = [*get_args(annotation)], get_origin(annotation) or annotation
    if id(named) not in seen:
        seen.add(id(named))
        if type(named).__name__ == "TypeAliasType":
            inner.append(named.__value__)
        elif inspect.isclass(named) and (is_dataclass(named) or is_typed_dict(named)):
            inner += field_hints(named).values()
    return any(_has_constraints(each, seen) for each in inner)
